"""Compiles every kernel on the frame path, or loads it from the cache, so that no real frame waits for that."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import psutil

from tourwatch_models import Algorithm, FrameImage, Result, Status, views
from tourwatch_models.jit.shared_cache import CacheMissError, forbid_compilation, install_cache_locks
from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_models.views.frame_quality import detect_corruption
from tourwatch_models.views.template import ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_models.warmup import KernelGroup, list_kernel_groups
from tourwatch_server.app.compiler_pool import compile_in_workers
from tourwatch_server.cameras.memory_limits import get_default_budget
from tourwatch_server.cgroups import read_cpu_limit
from tourwatch_server.codec.response import CachedResponse
from tourwatch_server.domain.frames import FrameInfo, MaskEncoding
from tourwatch_server.events.clutter import ClutterFilter
from tourwatch_server.events.tracking.tracker import ObjectTracker, TrackIdCounter
from tourwatch_server.presets.config import PresetConfig, Zone
from tourwatch_server.presets.zones import ZoneSet
from tourwatch_server.settings import Settings

_WORKER_BYTES = 500 * 2**20  # about the peak resident memory of a compiler process

_log = logging.getLogger(__name__)

type ProgressCallback = Callable[[float], None]
"""Takes the compiled fraction, from 0 to 1. It is not called if every kernel is in the cache."""


def log_progress(fraction: float) -> None:
    _log.info("compiling the kernels, which only the first start does: %.0f%%", 100 * fraction)


class WarmUpOptions(NamedTuple):
    algorithms: Collection[Algorithm] = tuple(Algorithm)  # any other is compiled by its first frames
    report_progress: ProgressCallback = log_progress


def warm_up(options: WarmUpOptions | None = None, memory_budget: int | None = None) -> None:
    """Load the kernels that a server needs. ``memory_budget``, in bytes, includes the compiler processes."""
    algorithms, report_progress = options or WarmUpOptions()
    server_groups = (
        KernelGroup(_run_event_pipeline, 15),
        KernelGroup(_run_frame_checks, 7),
        KernelGroup(views.warm_up, 6),
    )
    groups = [*list_kernel_groups(algorithms), *server_groups]
    groups.sort(key=lambda group: (not group.is_dependency, -group.compile_seconds))
    load_groups(groups, report_progress, compute_worker_limit(memory_budget or get_default_budget()))


def load_groups(groups: Sequence[KernelGroup], report_progress: ProgressCallback, max_workers: int) -> None:
    """Run every group. Those that miss the cache are first compiled, in order, by up to ``max_workers`` processes."""
    install_cache_locks()
    missing_groups = []
    for group in groups:
        try:
            with forbid_compilation():
                group.run()
        except CacheMissError as miss:
            missing_groups.append(group)
            if not miss.is_cacheable:
                max_workers = 1
    if not missing_groups:
        return
    worker_count = min(max_workers, len(missing_groups))
    total_seconds, completed_seconds = sum(group.compile_seconds for group in missing_groups), 0
    report_progress(0.0)
    for group in compile_in_workers(missing_groups, worker_count) if worker_count > 1 else missing_groups:
        group.run()
        completed_seconds += group.compile_seconds
        report_progress(completed_seconds / total_seconds)


def compute_worker_limit(memory_budget: int) -> int:
    """Return how many compiler processes the CPUs and ``memory_budget`` allow. Below 2, none is worth starting."""
    free_bytes = min(memory_budget - psutil.Process().memory_info().rss, psutil.virtual_memory().available)
    return int(min(os.process_cpu_count() or 1, read_cpu_limit(), free_bytes // _WORKER_BYTES))


def _run_frame_checks() -> None:
    """The first half of ``views.warm_up``, as a group of its own, so that the workers finish at about the same time."""
    thumbnail = Thumbnail(np.random.default_rng(0).integers(0, 255, (96, 128, 3), np.uint8))
    detect_corruption(thumbnail, ViewTemplate(thumbnail))


def _run_event_pipeline() -> None:
    mask, size = np.eye(32, dtype=np.uint8), Size(32, 32)
    result = Result(Status.OK, size, blobs=find_blobs(mask, mask, None, size), analysis_mask=mask)
    tracks = ObjectTracker(TrackIdCounter()).update_tracks(result, FrameImage.from_array(mask), 0.0)
    # Two zones, since blobs are intersected with polygons only if there are several.
    zones = tuple(Zone(name=name, kind="include", polygon=((0, 0), (1, 0), (0, 1))) for name in "ab")
    blobs = ZoneSet(PresetConfig(preset_id="", zones=zones), (), Settings()).assign_blobs(
        result.blobs, tracks.track_ids, result
    )
    ClutterFilter().update_tracks(blobs.columns, blobs.membership[0], (0.0, 1.0), 0.0, size.pixel_count)
    CachedResponse(FrameInfo("", 0.0, size, "", Status.OK, ""), result, blobs).serialize(MaskEncoding.RUN_LENGTHS)
