"""The limits of this process's control group and its ancestors, under cgroups v1 or v2."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

CGROUP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def read_memory_limit(cgroup_file: Path = CGROUP_FILE, cgroup_root: Path = CGROUP_ROOT) -> float:
    """Return the limit in bytes, or infinity."""
    limits = [math.inf]
    for directory, is_v2 in _iterate_directories(cgroup_file, cgroup_root):
        with contextlib.suppress(OSError, ValueError):  # another controller, or "max"
            limits.append(int((directory / ("memory.max" if is_v2 else "memory.limit_in_bytes")).read_text()))
    return min(limits)


def read_cpu_limit(cgroup_file: Path = CGROUP_FILE, cgroup_root: Path = CGROUP_ROOT) -> float:
    """Return the quota in cores, rounded up, or infinity."""
    limits = [math.inf]
    for directory, is_v2 in _iterate_directories(cgroup_file, cgroup_root):
        names = ["cpu.max"] if is_v2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with contextlib.suppress(OSError, ValueError):  # another controller, or "max"
            quota, period = (int(field) for name in names for field in (directory / name).read_text().split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def _iterate_directories(cgroup_file: Path, cgroup_root: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each directory, and whether it is of cgroups v2."""
    for line in cgroup_file.read_text().splitlines() if cgroup_file.exists() else ():
        _, controller, group = line.split(":", 2)
        for directory in (Path(group), *Path(group).parents):
            yield cgroup_root / controller / directory.relative_to("/"), not controller
