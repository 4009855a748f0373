"""The frame source for a directory of image files."""

import math
import re
from collections.abc import Generator
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from tourwatch import Image
from tourwatch_server.codec.levels import LevelMapper
from tourwatch_server.video.frame import SourceError, SourceFrame

DEFAULT_FRAME_INTERVAL_SECONDS = 1 / 25
TIMES_FILE = "times.txt"
_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_PASSTHROUGH_SIGNATURES = (b"\xff\xd8", b"\x89PNG")  # JPEG and PNG, which the server decodes
# An EXIF orientation other than 1, in either byte order. OpenCV applies it; the server does not.
_EXIF_ORIENTATION_PATTERN = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]\0")
_EXIF_SEARCH_BYTES = 1 << 16
_PNG_16_BIT_PATTERN = re.compile(rb"\x89PNG.{20}\x10", re.DOTALL)
# A dot is a decimal point only if the whole stem is one number, or after a Unix time. Elsewhere it is a separator.
_NUMBER_PATTERN = re.compile(r"(^\d+\.\d+$|\d{10}\.\d+|\d+)")


class ImageDirectorySource:
    """Reads image files in natural sort order (2 before 10).

    Args:
        directory: Contains the images, or has them in ``input/`` (the CDnet layout).
        frame_interval: Seconds between frames. It overrides ``times.txt``.
    """

    is_live = is_real_time = False

    def __init__(self, directory: Path, frame_interval: float | None = None) -> None:
        self.name = str(directory)
        image_directory = directory / "input" if (directory / "input").is_dir() else directory
        self._paths = sorted(filter(is_image_file, image_directory.iterdir()), key=make_natural_sort_key)
        if not self._paths:
            raise SourceError(f"{image_directory} contains no images ({', '.join(sorted(_IMAGE_SUFFIXES))})")
        if directory.name == "input" and not (directory / TIMES_FILE).exists():
            directory = directory.parent
        self._times = (
            _compute_regular_times(len(self._paths), frame_interval)
            if frame_interval
            else read_frame_times(directory, len(self._paths), DEFAULT_FRAME_INTERVAL_SECONDS)
        )
        self._frame_numbers = _assign_frame_numbers(self._paths)
        self.frame_count: int | None = len(self._paths)
        self.max_frame_number: int | None = self._frame_numbers[-1]

    def read_frames(self) -> Generator[SourceFrame]:
        level_mapper = LevelMapper()
        for number, time, path in zip(self._frame_numbers, self._times, self._paths, strict=True):
            image, error = _read_image(path)
            if isinstance(image, np.ndarray):
                image = level_mapper.convert_to_uint8(image)
            yield SourceFrame(number, time, image, error, path.name)


def read_frame_times(directory: Path, frame_count: int, default_interval: float) -> list[float]:
    """Return the seconds since the first frame, from ``times.txt`` in ``directory`` or else ``default_interval``.

    Raises:
        ValueError: The file does not hold ``frame_count`` non-decreasing numbers.
    """
    path = directory / TIMES_FILE
    if not path.exists():
        return _compute_regular_times(frame_count, default_interval)
    times: list[float] = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), start=1):
        if not line.strip():
            continue
        try:
            time = float(line)
        except ValueError:
            time = math.nan
        if not math.isfinite(time):
            raise ValueError(f"{path}, line {line_number}: expected one number of seconds, not {line[:40]!r}")
        if times and time < times[-1]:
            raise ValueError(f"{path}, line {line_number}: {line.strip()} is less than the previous time")
        times.append(time)
    if len(times) != frame_count:
        raise ValueError(f"{path} has {len(times)} times for {frame_count} images; give one line for each image")
    return [round(time - times[0], 6) for time in times]


def _compute_regular_times(frame_count: int, frame_interval: float) -> list[float]:
    return [round(index * frame_interval, 6) for index in range(frame_count)]


def is_image_file(path: Path) -> bool:
    """Whether ``path`` has an image suffix, and is neither hidden nor a directory."""
    return path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def parse_frame_number(path: Path) -> int | None:
    """Return the last integer in the stem of ``path``, if any. Masks are paired with their labels by this number."""
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def make_natural_sort_key(path: Path) -> tuple[list[Decimal | str], str]:
    """Orders the numbers in file names by value: 2 before 10."""
    parts = _NUMBER_PATTERN.split(path.stem.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _assign_frame_numbers(paths: list[Path]) -> list[int]:
    """Use the numbers in the file names if they are strictly increasing; otherwise count from 1."""
    numbers = [number for number in map(parse_frame_number, paths) if number is not None]
    if len(numbers) == len(paths) and all(earlier < later for earlier, later in pairwise(numbers)):
        return numbers
    return list(range(1, len(paths) + 1))


def _read_image(path: Path) -> tuple[Image | None, str]:
    """Return the image, still encoded if the server can decode it, or None and an error message."""
    try:
        data = path.read_bytes()
    except OSError as error:
        return None, f"the file cannot be read: {error.strerror}"
    needs_decoding = _EXIF_ORIENTATION_PATTERN.search(data, endpos=_EXIF_SEARCH_BYTES) or _PNG_16_BIT_PATTERN.match(
        data
    )
    if data.startswith(_PASSTHROUGH_SIGNATURES) and not needs_decoding:
        return data, ""
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        pixels = None
    return (None, "the file is empty, damaged or not an image") if pixels is None else (np.asarray(pixels), "")
