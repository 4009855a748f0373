"""Converts decoded video to tightly packed I420, the cheapest format for both the sender and the server."""

from typing import Any

import cv2
import numpy as np
from av import VideoFormat, VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from tourwatch import PixelFormat, RawFrame
from tourwatch_models.types import Image
from tourwatch_server.codec.levels import LevelMapper

# The pixel formats of nearly all cameras, which OpenCV converts three times as fast as FFmpeg, each with its number
# of chroma rows per I420 chroma row.
_CHROMA_ROW_STEPS = {"yuv420p": 1, "yuvj420p": 1, "yuvj422p": 2}
# From full range to video range: output = gain * input + offset.
_LUMA_GAIN, _CHROMA_GAIN = 219 / 255, 224 / 255
_LUMA_OFFSET, _CHROMA_OFFSET = 16, 128 * (1 - _CHROMA_GAIN)


class I420Converter:
    """Converts the frames of one stream to upright, progressive, 8-bit I420 in video range."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._level_mapper = LevelMapper()
        self._is_interlaced = False

    def convert_frame(self, frame: VideoFrame) -> RawFrame:
        """Return a converted copy of ``frame``. A rotation by 90 degrees swaps its width and height."""
        quarter_turns = round(frame.rotation / 90)
        # Some streams flag only some frames as interlaced. Deinterlacing all of them keeps the sharpness constant.
        self._is_interlaced |= frame.interlaced_frame
        planes = self._extract_planes(frame)
        if self._is_interlaced:
            planes = [cv2.GaussianBlur(plane, (1, 3), 0) for plane in planes]  # blends the two fields
        if quarter_turns:
            planes = [np.rot90(plane, quarter_turns) for plane in planes]
        height, width = planes[0].shape
        return RawFrame(PixelFormat.I420, width, height, np.concatenate(planes, axis=None))

    def _extract_planes(self, frame: VideoFrame) -> list[Image]:
        format_name = frame.format.name
        if format_name not in _CHROMA_ROW_STEPS:
            converted = self._reformatter.reformat(
                frame, format="yuv420p", src_color_range=frame.color_range, dst_color_range=ColorRange.MPEG
            )
            planes = [_view_plane(plane) for plane in converted.planes]
            if _may_be_thermal(frame.format):
                luma = self._level_mapper.convert_to_uint8(_extract_deep_luma(frame))
                planes[0] = cv2.convertScaleAbs(luma, None, _LUMA_GAIN, _LUMA_OFFSET)
            return planes
        luma, *chroma = map(_view_plane, frame.planes)
        chroma = [plane[:: _CHROMA_ROW_STEPS[format_name]] for plane in chroma]
        if frame.color_range == ColorRange.JPEG or format_name.startswith("yuvj"):
            luma = cv2.convertScaleAbs(luma, None, _LUMA_GAIN, _LUMA_OFFSET)
            chroma = [cv2.convertScaleAbs(plane, None, _CHROMA_GAIN, _CHROMA_OFFSET) for plane in chroma]
        return [luma, *chroma]


def split_planes(frame: RawFrame) -> list[Image]:
    """Return views of the planes of a tightly packed I420 ``frame``.

    Y has shape (height, width). U and V have half of each, rounded up.
    """
    data = np.asarray(frame.data)
    luma_bytes = frame.width * frame.height
    chroma = data[luma_bytes:].reshape(2, (frame.height + 1) // 2, (frame.width + 1) // 2)
    return [data[:luma_bytes].reshape(frame.height, frame.width), *chroma]


def _may_be_thermal(pixel_format: VideoFormat) -> bool:
    """Whether it is grey of more than 8 bits, or has 16 bits. Colour video of 10 or 12 bits uses its whole range."""
    bit_count = pixel_format.components[0].bits
    return bit_count == 16 or (8 < bit_count < 16 and len(pixel_format.components) == 1)


def _extract_deep_luma(frame: VideoFrame) -> NDArray[np.uint16]:
    if not frame.format.name.startswith(("gray", "yuv")):
        frame = frame.reformat(format="gray16le")
    return _view_plane(frame.planes[0], ">u2" if frame.format.is_big_endian else "<u2").astype(np.uint16, copy=False)


def _view_plane(plane: VideoPlane, dtype: str = "u1") -> NDArray[Any]:
    """A (height, width) view without row padding. A negative ``line_size`` means bottom-up rows."""
    rows = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width]
