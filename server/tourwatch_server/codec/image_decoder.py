"""Decodes a request's image to a FrameImage. Dimensions are validated before any pixel is read."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import FrameImage, PixelFormat
from tourwatch_models.geometry import MIN_SIDE_PIXELS, compute_analysis_size
from tourwatch_models.types import Size
from tourwatch_server.codec.jpeg import decode_jpeg, decode_jpeg_with_ffmpeg, read_jpeg_size
from tourwatch_server.codec.levels import LevelMapper
from tourwatch_server.domain.frames import ImageData, RawImage
from tourwatch_server.errors import InvalidInputError

MAX_SIDE_PIXELS = 16384

_JPEG_PREFIX = b"\xff\xd8"
_PNG_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"  # the width and height follow


class _Plane(NamedTuple):
    channel_count: int
    subsampling: int = 1  # the divisor of the image's width and height


class _PlaneView(NamedTuple):
    shape: tuple[int, ...]
    offset: int  # in bytes
    strides: tuple[int, ...]


_LAYOUTS: dict[int, tuple[PixelFormat, list[_Plane]]] = {
    pb.PIXEL_FORMAT_BGR: (PixelFormat.BGR, [_Plane(3)]),
    pb.PIXEL_FORMAT_RGB: (PixelFormat.RGB, [_Plane(3)]),
    pb.PIXEL_FORMAT_BGRX: (PixelFormat.BGRX, [_Plane(4)]),
    pb.PIXEL_FORMAT_RGBA: (PixelFormat.RGBA, [_Plane(4)]),
    pb.PIXEL_FORMAT_GREY: (PixelFormat.GREY, [_Plane(1)]),
    pb.PIXEL_FORMAT_NV12: (PixelFormat.NV12, [_Plane(1), _Plane(2, 2)]),
    pb.PIXEL_FORMAT_I420: (PixelFormat.I420, [_Plane(1), _Plane(1, 2), _Plane(1, 2)]),
}


def decode_image(
    image: ImageData, max_pixels: int, analysis_pixels: int | None = None, level_mapper: LevelMapper | None = None
) -> FrameImage:
    """Decode a JPEG or PNG file, or wrap raw pixels without copying them.

    Args:
        max_pixels: The maximum width times height.
        analysis_pixels: The largest analysis size of any model, in pixels. A JPEG is decoded at a reduced scale that
            is at least this large. None decodes at full size.
        level_mapper: The camera's mapping for a 16-bit PNG. None fits one to this image.

    Raises:
        InvalidInputError: The image is corrupt, too large, too small, or in an unsupported format.
    """
    if isinstance(image, RawImage):
        return _wrap_raw_image(image, max_pixels)
    if image.startswith(_JPEG_PREFIX):
        return _decode_jpeg(image, max_pixels, analysis_pixels)
    if image.startswith(_PNG_PREFIX) and len(image) >= len(_PNG_PREFIX) + 8:
        return _decode_png(image, max_pixels, level_mapper or LevelMapper())
    actual = f"its {len(image)} bytes start with {image[:8].hex(' ')}" if image else "it is empty"
    raise InvalidInputError(f"the image is neither JPEG nor PNG ({actual}); send one of those, or raw pixels")


def _validate_size(width: int, height: int, max_pixels: int) -> Size:
    if min(width, height) < MIN_SIDE_PIXELS or max(width, height) > MAX_SIDE_PIXELS:
        raise InvalidInputError(
            f"the image is {width}x{height}; width and height must be {MIN_SIDE_PIXELS} to {MAX_SIDE_PIXELS} pixels"
        )
    if width * height > max_pixels:
        raise InvalidInputError(
            f"the image is {width}x{height}, which exceeds max_pixels ({max_pixels}); send a smaller one"
        )
    return Size(width, height)


def _decode_jpeg(data: bytes, max_pixels: int, analysis_pixels: int | None) -> FrameImage:
    try:
        try:
            height, width, color_space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
        except ValueError, KeyError:  # simplejpeg supports only the common kinds of chroma sampling
            _validate_size(*read_jpeg_size(data), max_pixels)
            return FrameImage.from_array(decode_jpeg_with_ffmpeg(data, max_pixels))
        size = _validate_size(width, height, max_pixels)
        is_grayscale = color_space == "Gray"
        pixels = decode_jpeg(data, *_compute_scaled_size(size, analysis_pixels), is_grayscale=is_grayscale)
    except ValueError as error:
        raise InvalidInputError(f"the JPEG of {len(data)} bytes is damaged ({error}); send the whole file") from None
    return FrameImage(PixelFormat.GREY if is_grayscale else PixelFormat.BGR, [pixels], size)


@lru_cache(maxsize=256)
def _compute_scaled_size(size: Size, analysis_pixels: int | None) -> Size:
    """Return the smallest size that holds the analysis size. Only the scales 1/2, 1/4 and 1/8 have a fast IDCT."""
    min_size = compute_analysis_size(size, analysis_pixels)
    divisor = 2 ** min(int(math.log2(min(size.width // min_size.width, size.height // min_size.height))), 3)
    return Size(-(-size.width // divisor), -(-size.height // divisor))


def _decode_png(data: bytes, max_pixels: int, level_mapper: LevelMapper) -> FrameImage:
    width, height = struct.unpack_from(">II", data, len(_PNG_PREFIX))
    _validate_size(width, height, max_pixels)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise InvalidInputError(f"the PNG of {len(data)} bytes is damaged; send the whole file")
    return FrameImage.from_array(level_mapper.convert_to_uint8(pixels))


def _wrap_raw_image(raw: RawImage, max_pixels: int) -> FrameImage:
    format_number, width, height, data, strides, offsets = raw
    pixel_format, size, views = _compute_raw_layout(
        format_number, width, height, len(data), tuple(strides), tuple(offsets), max_pixels
    )
    planes = [np.ndarray(shape, np.uint8, data, offset, steps) for shape, offset, steps in views]
    return FrameImage(pixel_format, planes, size)


@lru_cache(maxsize=256)  # every frame of a camera has the same layout
def _compute_raw_layout(
    format_number: int,
    width: int,
    height: int,
    data_bytes: int,
    strides: tuple[int, ...],
    offsets: tuple[int, ...],
    max_pixels: int,
) -> tuple[PixelFormat, Size, list[_PlaneView]]:
    if format_number not in _LAYOUTS:
        names = ", ".join(pb.PixelFormat.Name(number) for number in _LAYOUTS)
        raise InvalidInputError(f"the raw image's format is {format_number}; set one of {names}")
    pixel_format, planes = _LAYOUTS[format_number]
    size = _validate_size(width, height, max_pixels)
    subject = f"a {width}x{height} {pixel_format.name} image"
    for name, values in (("strides", strides), ("offsets", offsets)):
        if len(values) not in (0, len(planes)):
            raise InvalidInputError(f"{subject} has {len(planes)} plane(s) but {len(values)} {name}; set one per plane")

    views, plane_end, min_length = [], 0, 0
    for index, (channel_count, subsampling) in enumerate(planes):
        row_count, column_count = -(-height // subsampling), -(-width // subsampling)
        row_bytes = column_count * channel_count
        stride = strides[index] if strides else row_bytes
        offset = offsets[index] if offsets else plane_end
        if stride < row_bytes or offset < 0:
            raise InvalidInputError(
                f"plane {index} of {subject} has stride {stride} and offset {offset}; the stride must be at least "
                f"{row_bytes}, and the offset at least 0"
            )
        plane_end = offset + row_count * stride
        min_length = max(min_length, plane_end - stride + row_bytes)  # the last row's padding is optional
        ndim = 2 if channel_count == 1 else 3
        shape, steps = (row_count, column_count, channel_count), (stride, channel_count, 1)
        views.append(_PlaneView(shape[:ndim], offset, steps[:ndim]))
    if data_bytes < min_length or (not offsets and data_bytes > plane_end):
        raise InvalidInputError(
            f"the data is {data_bytes} bytes, but {subject} with this layout needs {max(plane_end, min_length)}; check "
            "the format, size and strides"
        )
    return pixel_format, size, views
