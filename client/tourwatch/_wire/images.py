"""Images to bytes, with one copy of their pixels.

Protobuf copies a bytes field into the message and twice more to serialise it. So the fields that enclose the pixels
are written here, and joined with them once. That copy also frees the caller to reuse its buffer.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tourwatch._wire.enums import PIXEL_FORMAT
from tourwatch.enums import PixelFormat
from tourwatch.errors import InvalidArgumentError
from tourwatch.inputs import Image, RawFrame
from tourwatch.v1 import background_subtraction_pb2 as pb

_Parts: TypeAlias = list[bytes | memoryview]

_LENGTH_DELIMITED = 2  # protobuf's wire type for bytes and messages
_FORMAT_BY_CHANNELS = {(): PixelFormat.GREY, (1,): PixelFormat.GREY, (3,): PixelFormat.BGR, (4,): PixelFormat.BGRX}


def encode_image_field(number: int, image: Image) -> _Parts:
    """The parts of a serialised field of type Image."""
    return _encode_field(number, _encode_image(image))


def _encode_image(image: Image) -> _Parts:
    if isinstance(image, bytes | bytearray | memoryview):
        return _encode_field(pb.Image.ENCODED_FIELD_NUMBER, [_flatten_bytes(image)])
    if isinstance(image, np.ndarray):
        image = _array_to_raw_frame(image)
    if not isinstance(image, RawFrame):
        raise InvalidArgumentError(
            f"an image is a NumPy array, the bytes of a JPEG or PNG file, or a RawFrame, not {type(image).__name__}"
        )
    layout = pb.RawImage(
        format=PIXEL_FORMAT.encode(image.format),
        width=image.width,
        height=image.height,
        strides=image.strides,
        offsets=image.offsets,
    )
    pixels = _encode_field(pb.RawImage.DATA_FIELD_NUMBER, [_flatten_bytes(image.data)])
    return _encode_field(pb.Image.RAW_FIELD_NUMBER, [layout.SerializeToString(), *pixels])


def _array_to_raw_frame(array: NDArray[np.uint8]) -> RawFrame:
    if array.ndim < 2 or array.shape[2:] not in _FORMAT_BY_CHANNELS:
        raise InvalidArgumentError(
            f"an image array is height x width (grey), x 3 (BGR) or x 4 (BGRA), but this one's shape is {array.shape}"
        )
    return RawFrame(_FORMAT_BY_CHANNELS[array.shape[2:]], array.shape[1], array.shape[0], array)


def _flatten_bytes(data: bytes | bytearray | memoryview | NDArray[np.uint8]) -> memoryview:
    array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    if array.dtype != np.uint8:
        raise InvalidArgumentError(f"pixels must be uint8, not {array.dtype}; scale them to 0..255 and convert them")
    return np.ascontiguousarray(array).reshape(-1).data


def _encode_field(number: int, content: _Parts) -> _Parts:
    return [_encode_varint(number << 3 | _LENGTH_DELIMITED) + _encode_varint(sum(map(len, content))), *content]


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
