"""The output directory, with a manifest of the files that tourwatch wrote there."""

import os
import re
import threading
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

PRESETS_FILE = "presets.json"
"""Users add names and zones to this file, so the manifest has its checksum, and an edited one is never replaced."""

_MANIFEST_FILE = ".tourwatch-files"
_OUTPUT_NAME_PATTERN = re.compile(
    r"masks/bin\d+\.png|groundtruth/gt\d+\.png|(presets|pictures)/\d+\.(png|jpg)|events/\d+\.(jpg|json)"
    r"|(results|events)\.jsonl|(presets|scores)\.json|(overlay|tour|comparison)\.mp4|comparison\.webp"
    r"|demo-depot\.mp4|alarms/\d+-[a-z_]+\.jpg"
)
_DISK_BLOCK_BYTES = 4096


class OutputDirectory:
    """Lists each file in a manifest before creating it. The next run deletes the listed files, and no others.

    The constructor only validates; entering the context deletes the previous run's files.

    Args:
        path: The directory, which need not exist.
        input_paths: The run's input files and directories.

    Raises:
        ValueError: A run would replace an unlisted file, an edited ``presets.json`` or one of ``input_paths``.
    """

    def __init__(self, path: Path, input_paths: Iterable[Path] = ()) -> None:
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file; --out takes a directory")
        self.path = path
        self.bytes_written = 0
        self._created_directories = {""}  # relative to ``path``
        self._manifest_lock = threading.Lock()  # the demo's two cameras write concurrently
        names = (file.relative_to(path).as_posix() for pattern in ("*", "*/*") for file in path.glob(pattern))
        self._stale_names = sorted(filter(_OUTPUT_NAME_PATTERN.fullmatch, names))
        self._check_manifest()
        self._check_inputs(input_paths)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        for name in self._stale_names:
            (self.path / name).unlink(missing_ok=True)
        self._manifest = (self.path / _MANIFEST_FILE).open("w", buffering=1)
        return self

    def __exit__(self, *_: object) -> None:
        self._manifest.close()

    def register_file(self, name: str) -> Path:
        """Adds the relative path ``name`` to the manifest, creates its parent directory, and returns its full path."""
        self._register_name(name)
        return self.path / name

    def write_file(self, name: str, data: bytes) -> None:
        """Creates the file at the relative path ``name``. ``bytes_written`` counts it in whole disk blocks."""
        self._register_name(name)
        # For a small mask, a ``Path`` and a buffered file would each cost as much as its PNG encoding.
        with open(f"{self.path}{os.sep}{name}", "xb", buffering=0) as file:  # noqa: PTH123
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[file.write(remaining) :]
        if name == PRESETS_FILE:
            self._append_to_manifest(_format_checksum(data))
        self.bytes_written += -(-len(data) // _DISK_BLOCK_BYTES) * _DISK_BLOCK_BYTES

    def _register_name(self, name: str) -> None:
        assert _OUTPUT_NAME_PATTERN.fullmatch(name), f"{name} does not match _OUTPUT_NAME_PATTERN"
        self._append_to_manifest(name)
        self.bytes_written += len(name) + 1
        if (directory := name.rpartition("/")[0]) not in self._created_directories:
            (self.path / directory).mkdir(exist_ok=True)
            self._created_directories.add(directory)

    def _append_to_manifest(self, line: str) -> None:
        with self._manifest_lock:
            self._manifest.write(line + "\n")

    def _check_manifest(self) -> None:
        manifest, presets_path = self.path / _MANIFEST_FILE, self.path / PRESETS_FILE
        entries = set(manifest.read_text(errors="replace").splitlines()) if manifest.exists() else set()
        if unlisted := [name for name in self._stale_names if name not in entries]:
            raise ValueError(
                f"{self.path / unlisted[0]} was not written by tourwatch; move it, or choose another --out"
            )
        if PRESETS_FILE in self._stale_names and _format_checksum(presets_path.read_bytes()) not in entries:
            raise ValueError(f"{presets_path} has been edited, and this run would replace it; choose another --out")

    def _check_inputs(self, input_paths: Iterable[Path]) -> None:
        root = self.path.resolve()
        replaced_paths = {root / part for name in self._stale_names for part in (name, name.partition("/")[0])}
        if conflicts := [path for path in input_paths if path.resolve() in replaced_paths]:
            raise ValueError(f"{conflicts[0]} is an input, and this run would replace it; choose another --out")


def _format_checksum(data: bytes) -> str:
    return f"crc32 {zlib.crc32(data):08x}"
