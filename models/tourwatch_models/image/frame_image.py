"""A frame's pixels in any format, converted to a requested size on demand."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property, lru_cache

import cv2
import numpy as np

from tourwatch_models.geometry import MIN_SIDE_PIXELS
from tourwatch_models.image.color_conversion import luma_to_grey, nv12_to_bgr, yuv_to_bgr
from tourwatch_models.image.resize import halve_bgr, resize_plane, upsample_chroma
from tourwatch_models.jit.vector import LANES
from tourwatch_models.types import Image, Size, allocate_like

type _Shape = tuple[int, ...]


class PixelFormat(StrEnum):
    BGR = "bgr"
    RGB = "rgb"
    BGRX = "bgrx"
    RGBA = "rgba"
    GREY = "grey"
    NV12 = "nv12"
    I420 = "i420"


_BGR_CONVERSION_CODES = {
    PixelFormat.RGB: cv2.COLOR_RGB2BGR,
    PixelFormat.BGRX: cv2.COLOR_BGRA2BGR,
    PixelFormat.RGBA: cv2.COLOR_RGBA2BGR,
    PixelFormat.GREY: cv2.COLOR_GRAY2BGR,
}
_YUV_FORMATS = (PixelFormat.NV12, PixelFormat.I420)
_FORMAT_BY_PIXEL_SHAPE = {(): PixelFormat.GREY, (1,): PixelFormat.GREY, (3,): PixelFormat.BGR, (4,): PixelFormat.BGRX}


class FrameImage:
    """A frame and its cached conversions. Callers must not modify the arrays that the ``to_`` methods return.

    Args:
        pixel_format: The layout of ``planes``.
        planes: uint8 arrays, which are never written and may have padded rows. The first is height x width, with a
            channel axis for a packed colour format. NV12 adds one of height / 2 x width / 2 x 2, and I420 adds two of
            height / 2 x width / 2.
        frame_size: The original size in pixels, if ``planes`` are already downscaled, as by a JPEG decoder.
    """

    def __init__(self, pixel_format: PixelFormat, planes: Sequence[Image], frame_size: Size | None = None) -> None:
        self.pixel_format = pixel_format
        self.frame_size = frame_size or Size(*planes[0].shape[1::-1])
        self._planes = planes
        self._bgr_cache: dict[Size, Image] = {}
        self._half_size_cache: dict[Size, Image] = {}
        self._grey_cache: dict[Size, Image] = {}

    @classmethod
    def from_array(cls, image: Image) -> FrameImage:
        """Wrap a uint8 grey, BGR or BGRA array, without copying it."""
        if not isinstance(image, np.ndarray):
            raise TypeError(f"an image must be a NumPy array, not {type(image).__name__}")
        shape = image.shape
        if image.dtype.char != "B" or len(shape) < 2 or not (pixel_format := _FORMAT_BY_PIXEL_SHAPE.get(shape[2:])):
            raise ValueError(f"an image must be uint8, grey or BGR; got {image.dtype} of shape {shape}")
        if min(shape[:2]) < MIN_SIDE_PIXELS:
            raise ValueError(f"an image must have at least {MIN_SIDE_PIXELS} pixels a side; got shape {shape}")
        return cls(pixel_format, [image[..., 0] if shape[2:] == (1,) else image])

    def to_bgr(self, size: Size) -> Image:
        """Return the frame at ``size`` as a contiguous array, height x width x 3."""
        if size not in self._bgr_cache:
            self._bgr_cache[size] = self._convert_to_bgr(size)
        return self._bgr_cache[size]

    def to_half_size_bgr(self, size: Size) -> Image:
        """Return ``to_bgr(size)`` with each side halved, rounding up. YUV skips the conversion at ``size``."""
        if (bgr := self._half_size_cache.get(size)) is None:
            factor = 0 if (size.width | size.height) % 2 else self._get_yuv_factor(size.width // 2, size.height // 2)
            bgr = self._half_size_cache[size] = self._convert_yuv(factor) if factor else halve_bgr(self.to_bgr(size))
        return bgr

    def to_grey(self, size: Size) -> Image:
        """Return the frame at ``size`` as a contiguous array, height x width."""
        if size not in self._grey_cache:
            self._grey_cache[size] = self._convert_to_grey(size)
        return self._grey_cache[size]

    def _get_yuv_factor(self, width: int, height: int) -> int:
        """Return the factor with which ``nv12_to_bgr`` gives exactly this size, or 0 if it does not apply."""
        if self.pixel_format not in _YUV_FORMATS:
            return 0
        planes = self._planes
        return _find_yuv_factor(planes[0].shape, planes[1].shape, planes[-1].shape, width, height)

    @cached_property
    def _interleaved_chroma(self) -> Image:
        return cv2.merge(self._planes[1:])

    def _convert_yuv(self, factor: int) -> Image:
        chroma = self._planes[1] if len(self._planes) == 2 else self._interleaved_chroma
        return nv12_to_bgr(self._planes[0], chroma, factor)

    def _convert_to_bgr(self, size: Size) -> Image:
        if self.pixel_format is PixelFormat.BGR:
            return resize_plane(self._planes[0], size)
        if factor := self._get_yuv_factor(*size):
            return self._convert_yuv(factor)
        pixels = resize_plane(self._planes[0], size)
        if self.pixel_format in _YUV_FORMATS:
            chroma = cv2.split(self._planes[1]) if self.pixel_format is PixelFormat.NV12 else self._planes[1:]
            resize_chroma = upsample_chroma if pixels.shape == self._planes[0].shape else resize_plane
            return yuv_to_bgr(pixels, *(resize_chroma(plane, size) for plane in chroma))
        return cv2.cvtColor(pixels, _BGR_CONVERSION_CODES[self.pixel_format])

    def _convert_to_grey(self, size: Size) -> Image:
        if self.pixel_format is PixelFormat.GREY:
            return resize_plane(self._planes[0], size)
        if self.pixel_format in _YUV_FORMATS:
            return luma_to_grey(resize_plane(self._planes[0], size))
        bgr = self.to_bgr(size)
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY, allocate_like(bgr[..., 0]))


@lru_cache(maxsize=256)
def _find_yuv_factor(luma_shape: _Shape, u_shape: _Shape, v_shape: _Shape, width: int, height: int) -> int:
    if width < LANES:
        return 0
    factor = luma_shape[1] // width
    is_exact = luma_shape == (factor * height, factor * width) and not (luma_shape[0] | luma_shape[1]) % 2
    has_full_chroma = u_shape[:2] == v_shape[:2] == (luma_shape[0] // 2, luma_shape[1] // 2)
    return factor if factor in (1, 2, 4) and is_exact and has_full_chroma else 0
