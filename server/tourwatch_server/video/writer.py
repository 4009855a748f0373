"""Writes video that browsers can play."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.video.reformatter import ColorRange, Colorspace

from tourwatch_models.types import Image, Size
from tourwatch_server.video.canvas import Canvas

_TIME_BASE = Fraction(1, 90_000)  # seconds per tick
_MAX_FRAME_DURATION_SECONDS = 1.0  # longer gaps are clamped, so that a time-lapse plays at a usable speed
_DEFAULT_FRAME_DURATION_SECONDS = 0.04


class VideoWriter:
    """Encodes H.264 in MP4, at the size of the first frame. If no frame is written, no file is created.

    Args:
        path: The output file.
        crf: x264's constant rate factor. A lower value gives higher quality and a larger file.
        preset: x264's preset, which trades encoding speed against file size.
    """

    def __init__(self, path: Path, crf: int = 26, preset: str = "ultrafast") -> None:
        self._container = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        self._encoder_options = {"crf": str(crf), "preset": preset}
        self._stream: av.VideoStream | None = None
        self._previous_time = 0.0
        self._duration_ticks = round(_DEFAULT_FRAME_DURATION_SECONDS / _TIME_BASE)
        self._pts = 0
        self.bytes_written = 0

    def write_frame(self, image: Canvas | Image, time: float) -> None:
        """Append a frame.

        Args:
            image: A canvas, or uint8 BGR of shape (height, width, 3). It is resized to the size of the first frame.
            time: Seconds from any origin. If it does not increase, the previous frame duration is repeated.
        """
        canvas = image if isinstance(image, Canvas) else Canvas.from_bgr(image)
        if self._stream is None:
            self._stream = self._add_stream(canvas.size)
        else:
            duration = min(time - self._previous_time, _MAX_FRAME_DURATION_SECONDS)
            if (duration_ticks := round(duration / _TIME_BASE)) > 0:
                self._duration_ticks = duration_ticks
            self._pts += self._duration_ticks
        self._previous_time = time
        size = Size(self._stream.codec_context.width, self._stream.codec_context.height)
        if canvas.size != size:
            canvas = Canvas.from_planes(canvas.planes, size)
        frame = av.VideoFrame.from_numpy_buffer(canvas.i420, "yuv420p")
        frame.pts, frame.time_base = self._pts, _TIME_BASE
        self._encode_frame(self._stream, frame)

    def close(self) -> None:
        """Flush the encoder and finalise the file."""
        with self._container:
            if self._stream is not None:
                self._encode_frame(self._stream, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_stream(self, size: Size) -> av.VideoStream:
        stream = self._container.add_stream("libx264", options=self._encoder_options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt = "yuv420p"  # the only pixel format that all browsers play
        stream.time_base = encoder.time_base = _TIME_BASE
        encoder.colorspace, encoder.color_range = Colorspace.ITU601, ColorRange.MPEG  # matches OpenCV's conversion
        encoder.thread_count = 1
        return stream

    def _encode_frame(self, stream: av.VideoStream, frame: av.VideoFrame | None) -> None:
        for packet in stream.encode(frame):
            packet.duration = self._duration_ticks
            self.bytes_written += packet.size
            self._container.mux(packet)
