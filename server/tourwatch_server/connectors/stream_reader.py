"""Decodes one camera's stream on a dedicated thread, and keeps only the latest frame."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Generator
from typing import NamedTuple

import av

from tourwatch import RawFrame
from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.connectors.rate_limiter import DecodeMode, FrameRateLimiter
from tourwatch_server.video.decoder import FrameDecoder
from tourwatch_server.video.packets import PacketReader, VideoPacket
from tourwatch_server.video.planes import I420Converter
from tourwatch_server.video.reconnecting import read_with_reconnect
from tourwatch_server.video.tls import CameraTls


class LiveFrame(NamedTuple):
    image: RawFrame
    capture_time: float
    """Unix time in seconds."""


def decode_at_rate(packets: PacketReader, fps: float) -> Generator[LiveFrame]:
    """Yield about ``fps`` frames per second, decoding as few ``packets`` as possible. Corrupt frames are skipped."""
    limiter, converter, decoder = FrameRateLimiter(fps), I420Converter(), FrameDecoder(packets.stream)
    packets.stream.codec_context.thread_count = 1  # each camera already has its own thread
    with packets:
        for packet in filter(None, packets):
            ticks = packet.pts if packet.dts is None else packet.dts
            timestamp = None if ticks is None else float(ticks * (packet.time_base or 0))
            limiter.record_packet(timestamp, packet.is_keyframe, time.monotonic())
            capture_time = time.time() - limiter.lag
            if frame := _decode_if_due(decoder, packet, limiter):
                yield LiveFrame(converter.convert_frame(frame), capture_time)


def _decode_if_due(decoder: FrameDecoder, packet: VideoPacket, limiter: FrameRateLimiter) -> av.VideoFrame | None:
    if limiter.decode_mode is DecodeMode.ALL:
        frame = _decode_latest_frame(decoder, packet)
        return frame if frame and limiter.try_acquire() else None
    if limiter.decode_mode is DecodeMode.KEYFRAMES and packet.is_keyframe and limiter.try_acquire():
        return _decode_latest_frame(decoder, packet, None)  # None flushes the decoder's reordering buffer
    return None


def _decode_latest_frame(decoder: FrameDecoder, *packets: VideoPacket | None) -> av.VideoFrame | None:
    results = [result for packet in packets for result in decoder.decode_packet(packet) or ()]
    return results[-1].frame if results and results[-1].is_intact else None


class StreamReader:
    """Reads ``endpoint`` at ``fps`` frames per second, reconnecting with backoff, from construction until ``stop``."""

    def __init__(self, camera_id: str, endpoint: Endpoint, fps: float, tls: CameraTls) -> None:
        self.is_disconnected = False
        """The last connection failed or ended, and no frame has arrived since."""
        self._camera_id, self._endpoint, self._fps, self._tls = camera_id, endpoint, fps, tls
        self._loop = asyncio.get_running_loop()
        # At most one frame. The reader thread replaces the list and the consumer pops from it, so no lock is needed.
        self._frame_slot: list[LiveFrame] = []
        self._frame_available = asyncio.Event()
        self._stop_event = threading.Event()
        threading.Thread(target=self._read_until_stopped, name="tourwatch-stream", daemon=True).start()

    def stop(self) -> None:
        """Signal the thread without joining it, since a stalled camera blocks it until the read timeout."""
        self._stop_event.set()

    async def pop_latest_frame(self, timeout: float) -> LiveFrame | None:
        """Return the latest frame that has not been returned yet, or None if none arrives in ``timeout`` seconds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (slot := self._frame_slot):
                    self._frame_available.clear()
                    await self._frame_available.wait()
                return slot.pop()
        return None

    def _read_until_stopped(self) -> None:
        for frame in read_with_reconnect(self._connect, f"camera {self._camera_id!r}", self._stop_event):
            self.is_disconnected, self._frame_slot = frame is None, [frame] if frame else []
            if frame:
                self._loop.call_soon_threadsafe(self._frame_available.set)

    def _connect(self) -> Generator[LiveFrame]:
        packets = PacketReader(self._endpoint.format_url_with_credentials(), name=str(self._endpoint), tls=self._tls)
        return decode_at_rate(packets, self._fps)
