"""The frame source for consecutive recordings of one camera."""

import logging
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path

from tourwatch_server.video.frame import SourceError, SourceFrame
from tourwatch_server.video.reader import VideoSource

_VIDEO_SUFFIXES = {
    *(".264", ".265", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpg", ".mts", ".ts", ".webm"),
}
_DATE_TIME_PATTERN = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(Z?)")
_UNIX_TIME_PATTERN = re.compile(r"(?<!\d)1\d{9}(?=(\d{3})?(?!\d))")  # in seconds or milliseconds

_logger = logging.getLogger(__name__)


class SegmentSource:
    """Reads video files as one video. A file that cannot be read is skipped with a warning.

    If every name has a time, that gives the order and the gaps. Otherwise each file starts where the previous ends.

    Args:
        paths: The files.
        frame_interval: Seconds between the frames of a file. It overrides their timestamps.
        time_zone: Of the times in the names. None is the local time zone.
    """

    is_live = is_real_time = False
    frame_count: int | None = None
    max_frame_number: int | None = None

    def __init__(
        self, paths: Sequence[Path], frame_interval: float | None = None, time_zone: tzinfo | None = None
    ) -> None:
        if invalid_paths := [path for path in paths if not path.is_file()]:
            raise SourceError(f"{invalid_paths[0]} is not a file; several sources must all be video files")
        self.name, self._frame_interval = str(paths[0]), frame_interval
        self.start_time: float | None = None
        """The Unix time of the first frame in seconds, if the names give it."""
        self._segments = [(0.0, path) for path in paths]  # each with its earliest offset in seconds
        times = [time for path in paths if (time := parse_start_time(path, time_zone)) is not None]
        if len(times) == len(paths):
            self.start_time = start_time = min(times)
            segments = zip((time - start_time for time in times), paths, strict=True)
            self._segments = sorted(segments, key=lambda segment: segment[0])

    def read_frames(self) -> Generator[SourceFrame]:
        number, end_time = 0, 0.0
        for min_offset, path in self._segments:
            offset = max(min_offset, end_time)  # times in names are rounded, so files may seem to overlap
            try:
                source = VideoSource(str(path), self._frame_interval)
                with closing(source.read_frames()) as frames:
                    for frame in frames:
                        number, end_time = number + 1, offset + frame.time + source.nominal_interval
                        yield replace(frame, number=number, time=round(offset + frame.time, 6), file_name=path.name)
            except SourceError as error:
                _logger.warning("%s; continuing with the next file", error)


def is_video_file(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and not path.name.startswith(".") and path.is_file()


def parse_start_time(path: Path, time_zone: tzinfo | None) -> float | None:
    """Return the first date and time in the name of ``path`` as Unix time in seconds, or None if it has none."""
    if match := _DATE_TIME_PATTERN.search(path.stem):
        with suppress(ValueError):
            time = datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*match.groups()))
            return time.replace(tzinfo=time.tzinfo or time_zone).timestamp()
    match = _UNIX_TIME_PATTERN.search(path.stem)
    return int(match[0]) + int(match[1] or 0) / 1000 if match else None
