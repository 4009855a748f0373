"""Draws a verdict on its frame, in the frame's own format."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch import Box, PixelFormat, RawFrame, Status, Verdict

# Lines are this fraction of the image's height, and at least two pixels, which a chroma sample spans.
LINE_WIDTH_FRACTION = 1 / 240


class _Colour(NamedTuple):
    bgr: tuple[int, int, int]
    yuv: tuple[int, int, int]


class _Channel(NamedTuple):
    samples: NDArray[np.uint8]
    subsampling: int  # pixels from one sample to the next
    value: int


_MOVING = _Colour((0, 255, 0), (145, 54, 34))
_STATIONARY = _Colour((0, 0, 255), (81, 90, 240))
_NOT_PROCESSED = _Colour((0, 191, 255), (178, 34, 170))


def draw_overlay(frame: RawFrame, verdict: Verdict | None) -> None:
    """Tints the foreground and boxes each blob. A frame that was not processed gets an amber border instead."""
    line_width = 2 * max(round(frame.height * LINE_WIDTH_FRACTION / 2), 1)
    if verdict is None or verdict.status != Status.OK:
        _draw_box(_map_channels(frame, _NOT_PROCESSED), Box(0, 0, frame.width, frame.height), 2 * line_width)
        return
    channels = {False: _map_channels(frame, _MOVING), True: _map_channels(frame, _STATIONARY)}
    for blob in verdict.blobs:
        if verdict.mask is not None:
            _tint_foreground(channels[blob.stationary], blob.box, verdict.mask)
        _draw_box(channels[blob.stationary], blob.box, line_width)


def _map_channels(frame: RawFrame, colour: _Colour) -> list[_Channel]:
    def map_channel(
        value: int, plane: int, subsampling: int = 1, byte_offset: int = 0, pixel_stride: int = 1
    ) -> _Channel:
        shape = -(-frame.height // subsampling), -(-frame.width // subsampling)
        start, strides = frame.offsets[plane] + byte_offset, (frame.strides[plane], pixel_stride)
        return _Channel(np.ndarray(shape, np.uint8, frame.data, start, strides), subsampling, value)

    y, u, v = colour.yuv
    match frame.format:
        case PixelFormat.NV12:
            return [map_channel(y, 0), map_channel(u, 1, 2, 0, 2), map_channel(v, 1, 2, 1, 2)]
        case PixelFormat.I420:
            return [map_channel(y, 0), map_channel(u, 1, 2), map_channel(v, 2, 2)]
        case PixelFormat.GREY:
            return [map_channel(255, 0)]
        case _:
            pixel_bytes = 3 if frame.format == PixelFormat.BGR else 4
            return [map_channel(value, 0, 1, byte, pixel_bytes) for byte, value in enumerate(colour.bgr)]


def _get_box_slices(box: Box, subsampling: int) -> tuple[slice, slice]:
    return slice(box.y // subsampling, -(-(box.y + box.height) // subsampling)), slice(
        box.x // subsampling, -(-(box.x + box.width) // subsampling)
    )


def _tint_foreground(channels: list[_Channel], box: Box, mask: NDArray[np.uint8]) -> None:
    for samples, subsampling, value in channels:
        window = _get_box_slices(box, subsampling)
        np.copyto(
            samples[window], samples[window] // 2 + value // 2, where=mask[::subsampling, ::subsampling][window] > 0
        )


def _draw_box(channels: list[_Channel], box: Box, line_width: int) -> None:
    for samples, subsampling, value in channels:
        inside, width = samples[_get_box_slices(box, subsampling)], line_width // subsampling
        inside[:width] = inside[-width:] = inside[:, :width] = inside[:, -width:] = value
