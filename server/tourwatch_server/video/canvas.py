"""Draws overlays directly on I420, the encoder's format, which avoids a round trip through BGR."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tourwatch import PixelFormat, RawFrame
from tourwatch_models.image.resize import resize_plane
from tourwatch_models.types import Image, Mask, Size
from tourwatch_server.video.planes import split_planes

type Color = tuple[int, int, int]
"""Blue, green and red, each from 0 to 255."""

_MASK_OPACITY = 0.55
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_CAPTION_BACKGROUND_LEVEL = 24


class Canvas:
    """An I420 image in video range. H.264 requires even dimensions, so an odd one is scaled up by one pixel.

    Args:
        i420: uint8, shape (height * 3 / 2, width), in OpenCV's layout: Y, then U, then V. It is not copied.
    """

    def __init__(self, i420: Image) -> None:
        self.i420 = i420
        self.size = Size(i420.shape[1], len(i420) * 2 // 3)
        self.planes = split_planes(RawFrame(PixelFormat.I420, *self.size, i420.reshape(-1)))

    @classmethod
    def from_bgr(cls, image: Image) -> Canvas:
        """Convert a uint8 BGR ``image`` of shape (height, width, 3)."""
        size = _round_up_to_even(Size(*image.shape[1::-1]))
        return cls(cv2.cvtColor(resize_plane(image, size), cv2.COLOR_BGR2YUV_I420))

    @classmethod
    def from_planes(cls, planes: Sequence[Image], size: Size) -> Canvas:
        """Copy the Y, U and V ``planes``, resizing them to a canvas of ``size`` pixels."""
        size = _round_up_to_even(size)
        canvas = cls(np.empty((size.height * 3 // 2, size.width), np.uint8))
        for target, source in zip(canvas.planes, planes, strict=True):
            target[:] = resize_plane(source, Size(*target.shape[::-1]))
        return canvas

    def to_bgr(self) -> Image:
        return cv2.cvtColor(self.i420, cv2.COLOR_YUV2BGR_I420)

    def draw_mask(self, mask: Mask, color: Color) -> None:
        """Blend ``color`` in where ``mask`` is nonzero. The mask is uint8 of any size, and is scaled to the canvas."""
        luma_mask = _resize_mask(mask, self.planes[0])
        chroma_mask = _resize_mask(luma_mask, self.planes[1])
        plane_masks = (luma_mask, chroma_mask, chroma_mask)
        for plane, plane_mask, level in zip(self.planes, plane_masks, _convert_to_yuv(color), strict=True):
            blended = cv2.convertScaleAbs(plane, None, 1 - _MASK_OPACITY, _MASK_OPACITY * level)
            cv2.copyTo(blended, plane_mask, plane)

    def draw_polygons(self, polygons: Sequence[ArrayLike], color: Color) -> None:
        """Draw outlines. Each polygon has shape (vertex count, 2): x and y as fractions of the canvas size."""
        luma_vertices = [np.rint(np.multiply(polygon, self.size)).astype(np.int32) for polygon in polygons]
        chroma_vertices = [vertices // 2 for vertices in luma_vertices]
        luma, *chroma = _convert_to_yuv(color)
        cv2.polylines(self.planes[0], luma_vertices, True, (luma,), 1 + self.size.height // 500)
        for plane, level in zip(self.planes[1:], chroma, strict=True):
            cv2.polylines(plane, chroma_vertices, True, (level,))

    def draw_caption(self, text: str) -> None:
        """Draw ``text`` in the top left corner, clipped to the canvas."""
        caption = _render_caption(text, max(self.size.height // 18, 20))
        for target, source in zip(self.planes, caption.planes, strict=True):
            height, width = np.minimum(target.shape, source.shape)
            target[:height, :width] = source[:height, :width]


def _round_up_to_even(size: Size) -> Size:
    return Size(*(length + length % 2 for length in size))


def _resize_mask(mask: Mask, plane: Image) -> Mask:
    return mask if mask.shape == plane.shape else cv2.resize(mask, plane.shape[::-1], interpolation=cv2.INTER_NEAREST)


@lru_cache
def _convert_to_yuv(color: Color) -> list[int]:
    return [int(plane[0, 0]) for plane in Canvas.from_bgr(np.full((2, 2, 3), color, np.uint8)).planes]


@lru_cache(maxsize=256)
def _render_caption(text: str, height: int) -> Canvas:
    font_scale, margin = height / 42, height // 3
    (text_width, _), _ = cv2.getTextSize(text, _FONT, font_scale, 1)
    size = _round_up_to_even(Size(text_width + 2 * margin, height))
    image = np.full((size.height, size.width, 3), _CAPTION_BACKGROUND_LEVEL, np.uint8)
    cv2.putText(image, text, (margin, height * 3 // 4), _FONT, font_scale, (255, 255, 255), 1, cv2.LINE_AA)
    return Canvas.from_bgr(image)
