"""Selects the frame source for a path or a URL."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tourwatch_server.video.frame import FrameSource, SourceError
from tourwatch_server.video.image_directory import ImageDirectorySource, is_image_file, make_natural_sort_key
from tourwatch_server.video.packets import DEFAULT_TIMEOUT_SECONDS
from tourwatch_server.video.reader import VideoSource
from tourwatch_server.video.reconnecting import ReconnectingSource
from tourwatch_server.video.segments import is_video_file
from tourwatch_server.video.tls import DEFAULT_CAMERA_TLS, CameraTls
from tourwatch_server.video.urls import is_url


def list_segments(sources: Sequence[str]) -> list[Path]:
    """Return the files if ``sources`` are several, or one directory with videos and no images. Otherwise none."""
    if len(sources) > 1:
        if any(is_url(source) or ("@" in source and not Path(source).exists()) for source in sources):
            raise SourceError("several sources must all be video files")  # a name could contain a password
        return list(map(Path, sources))
    directory = Path(sources[0])
    if is_url(sources[0]) or not sources[0] or not directory.is_dir() or (directory / "input").is_dir():
        return []
    paths = sorted(directory.iterdir(), key=make_natural_sort_key)
    return [] if any(map(is_image_file, paths)) else list(filter(is_video_file, paths))


def open_source(
    source: str,
    frame_interval: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    reconnect_timeout: float = 0,
    tls: CameraTls = DEFAULT_CAMERA_TLS,
) -> FrameSource:
    """Open a video file, a directory of images or a stream.

    Args:
        source: A path or a URL.
        frame_interval: Seconds between frames. It overrides the source's timestamps.
        timeout: Seconds allowed for opening a URL, and for each read from it.
        reconnect_timeout: Seconds for which a real-time stream is retried after it disconnects; 0 disables retries.
        tls: How a camera's certificate is verified.

    Raises:
        SourceError: The source does not exist, cannot be opened or contains no frames.
    """
    if not is_url(source):
        if not source or not Path(source).exists():
            # It may be a URL with a mistyped scheme, and so contain a password.
            redacted = "***@" + source.rpartition("@")[2] if "@" in source and ":" in source else source
            raise SourceError(f"there is no file or directory {redacted!r}; a stream's URL starts like rtsp://")
        if Path(source).is_dir():
            return ImageDirectorySource(Path(source), frame_interval)
    open_video = partial(VideoSource, source, frame_interval, timeout, tls)
    video = open_video()
    if video.is_real_time and reconnect_timeout:
        return ReconnectingSource(video, open_video, reconnect_timeout)
    return video
