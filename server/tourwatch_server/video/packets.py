"""Demultiplexes the encoded video packets of a file or a stream."""

import errno
import logging
from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Self, cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from tourwatch_server.video.frame import SourceError
from tourwatch_server.video.tls import DEFAULT_CAMERA_TLS, CameraTls
from tourwatch_server.video.urls import is_url, redact_urls

type VideoPacket = av.Packet[av.VideoStream]

DEFAULT_TIMEOUT_SECONDS = 10.0
_STREAM_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and a lost packet corrupts every frame up to the next keyframe
    "allowed_media_types": "video",
    "analyzeduration": "1000000",  # microseconds of video used to probe the format; 5 s by default
}
# An intact file may end this much before its declared duration, because of rounding and audio delay.
_DURATION_TOLERANCE_SECONDS = 0.25
_DECODING_TIME_FORMATS = {"avi", "asf"}
_TLS_SCHEMES = ("rtsps:", "https:", "rtmps:")
_TIMEOUT_MESSAGE = "timed out"
_ERROR_MESSAGES: dict[type[Exception], str] = {
    av.error.ExitError: _TIMEOUT_MESSAGE,
    av.error.HTTPUnauthorizedError: "the username or the password is wrong",
    av.error.InvalidDataError: "it is not a video, or it is damaged or incomplete",
}

_logger = logging.getLogger(__name__)


class PacketReader:
    """Opens an input that FFmpeg supports, and iterates over its video packets. Exiting the context closes it.

    Args:
        source: A file path or a URL.
        timeout: Seconds allowed for opening a URL, and for each read from it.
        name: Identifies the source in messages. By default, ``source`` with its secrets redacted.
        tls: How the certificate of an rtsps or https URL is verified.

    Raises:
        SourceError: The source cannot be opened, or contains no video.
    """

    def __init__(
        self,
        source: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        name: str | None = None,
        tls: CameraTls = DEFAULT_CAMERA_TLS,
    ) -> None:
        self.name = name or redact_urls(source)
        self._container = self._open_container(source, timeout, tls)
        self.stream = self._select_video_stream()
        self.duration = (self._container.duration or 0) / av.time_base
        """The declared duration in seconds, or 0 if there is none."""
        if self._container.format.name == "avi":  # FFmpeg scales a truncated AVI's duration down to the file's size
            self.duration = max(self.duration, float(self.stream.frames * (self.stream.time_base or 0)))
        self.has_presentation_times = not (
            self._container.format.name in _DECODING_TIME_FORMATS
            or self._container.format.flags & Flags.no_timestamps.value
        )
        """False if the container stores at most decoding times, from which FFmpeg guesses wrongly for B-frames."""
        self.is_unbounded = is_url(source) and not self.duration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[VideoPacket | None]:
        """The last item is None, which flushes the decoder. After a disconnection, ``SourceError`` follows it."""
        # Timestamps before a rollover are negative.
        start_time, end_time = min(self._container.start_time or 0, 0) / av.time_base, 0.0
        try:
            # The declared duration includes the audio, which may continue after the last video frame.
            for packet in self._container.demux([self.stream, *self._container.streams.audio]):
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None and packet.time_base:
                    end_time = max(
                        end_time, float((timestamp + (packet.duration or 0)) * packet.time_base) - start_time
                    )
                if packet.size and packet.stream_index == self.stream.index:
                    yield cast("VideoPacket", packet)
        except av.FFmpegError as error:
            yield None
            raise SourceError(f"{self.name} disconnected ({_describe_error(error)})") from None
        yield None
        if self.is_unbounded:
            raise SourceError(f"{self.name} disconnected (the stream was closed)")
        if 0 < end_time < self.duration - _DURATION_TOLERANCE_SECONDS:
            _logger.warning(
                "%s is truncated: it ends after %.1f s of the declared %.1f s", self.name, end_time, self.duration
            )

    def _open_container(self, source: str, timeout: float, tls: CameraTls) -> InputContainer:
        deadline = monotonic() + timeout
        try:
            if is_url(source):
                return av.open(source, "r", options=_STREAM_OPTIONS | tls.format_ffmpeg_options(), timeout=timeout)
            # FFmpeg would parse a relative path such as 12:30.mp4 as a protocol prefix.
            return av.open(str(Path(source).absolute()), "r")
        except av.FFmpegError as error:
            # The RTSP demuxer reports a timeout as invalid data.
            cause = _TIMEOUT_MESSAGE if is_url(source) and monotonic() >= deadline else _describe_error(error)
            if error.errno == errno.EIO and tls.verify and source.lower().startswith(_TLS_SCHEMES):
                cause = tls.describe_failure()
            raise SourceError(f"cannot open {self.name} ({cause})") from None

    def _select_video_stream(self) -> av.VideoStream:
        streams = (
            stream for stream in self._container.streams.video if not stream.disposition & Disposition.attached_pic
        )
        stream = next(streams, None)
        # FFmpeg's tty demuxer would render a text file as video.
        if stream is None or stream.codec_context is None or self._container.format.name == "tty":
            self._container.close()
            raise SourceError(f"{self.name} contains no decodable video")
        return stream


def _describe_error(error: av.FFmpegError) -> str:
    """Avoids ``str(error)``, which includes the URL and its credentials."""
    return _ERROR_MESSAGES.get(type(error)) or str(error.strerror)
