"""The frame source for a video file or a stream."""

import heapq
import math
from collections.abc import Generator, Iterator
from pathlib import Path

import av

from tourwatch import RawFrame
from tourwatch_server.video.decoder import FrameDecoder
from tourwatch_server.video.frame import SourceFrame
from tourwatch_server.video.packets import DEFAULT_TIMEOUT_SECONDS, PacketReader, VideoPacket
from tourwatch_server.video.planes import I420Converter
from tourwatch_server.video.tls import DEFAULT_CAMERA_TLS, CameraTls
from tourwatch_server.video.urls import is_url

_CORRUPT_FRAME_ERROR = "the frame's data is damaged, or it is predicted from a damaged or lost frame"
_DEFAULT_FPS = 25  # for a stream that declares no frame rate
_FRAME_COUNT_SAFETY_FACTOR = 10  # a count derived from the duration is an estimate, since the frame rate may vary


class VideoSource:
    """Decodes an input that FFmpeg supports to I420 frames. The arguments are those of ``open_source``."""

    def __init__(
        self,
        source: str,
        frame_interval: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        tls: CameraTls = DEFAULT_CAMERA_TLS,
    ) -> None:
        self._packets = packets = PacketReader(source, timeout, tls=tls)
        self.name = packets.name
        self._stream = packets.stream
        self._frame_interval = frame_interval
        # Without presentation times, the container's rate and count are defaults, or include filler frames.
        average_rate, declared_count = (
            (self._stream.average_rate, self._stream.frames) if packets.has_presentation_times else (None, 0)
        )
        self._fps = float(average_rate or self._stream.guessed_rate or _DEFAULT_FPS)
        self.nominal_interval = frame_interval or 1 / self._fps
        """Seconds between frames."""
        is_http = source.lower().startswith("http")
        self.is_live = not (is_http and packets.duration) if is_url(source) else not Path(source).is_file()
        # A pipe blocks until it is read, and HTTP video may arrive in segments of many seconds.
        self.is_real_time = packets.is_unbounded and not is_http
        self.frame_count = None if self.is_live else declared_count or round(packets.duration * self._fps) or None
        self.max_frame_number = self.frame_count and _FRAME_COUNT_SAFETY_FACTOR * self.frame_count

    def read_frames(self) -> Generator[SourceFrame]:
        """Yield the frames in presentation order. A corrupt frame has no image."""
        time_origin, time = None, -1 / self._fps
        with self._packets:
            for index, (timestamp, image) in enumerate(self._decode_packets()):
                if self._frame_interval:
                    time = index * self._frame_interval
                elif timestamp is None:
                    time += 1 / self._fps
                else:
                    if time_origin is None:
                        time_origin = timestamp - (time + 1 / self._fps)
                    time = timestamp - time_origin
                yield SourceFrame(index + 1, round(time, 6), image, "" if image else _CORRUPT_FRAME_ERROR)

    def _decode_packets(self) -> Iterator[tuple[float | None, RawFrame | None]]:
        """Yield each frame's presentation time in seconds, if it has one, and its image, if it is intact."""
        converter, decoder = I420Converter(), FrameDecoder(self._stream, delay_b_frames=True)
        # A min-heap of the undecodable packets' timestamps, which restores presentation order from decoding order.
        failed_timestamps: list[float] = []
        for packet in self._packets:
            frames = decoder.decode_packet(packet)
            if frames is None and packet is not None:
                if (timestamp := self._get_timestamp(packet)) is None:
                    yield None, None
                else:
                    heapq.heappush(failed_timestamps, timestamp)
            for frame, is_intact in frames or ():
                timestamp = self._get_timestamp(frame)
                while failed_timestamps and failed_timestamps[0] <= (math.inf if timestamp is None else timestamp):
                    if (failed_timestamp := heapq.heappop(failed_timestamps)) != timestamp:
                        yield failed_timestamp, None
                yield timestamp, converter.convert_frame(frame) if is_intact else None
        yield from ((timestamp, None) for timestamp in sorted(failed_timestamps))

    def _get_timestamp(self, item: VideoPacket | av.VideoFrame) -> float | None:
        ticks = item.pts if self._packets.has_presentation_times else item.dts
        return None if ticks is None else float(ticks * (self._stream.time_base or 0))
