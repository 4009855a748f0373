"""Parses a ``SubmitFrameRequest`` without copying its raw pixels.

Protobuf would copy them into the message and out again, which at 1080p takes as long as processing the frame.
"""

from functools import lru_cache

from google.protobuf.message import DecodeError

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.codec.methods import create_malformed_request_error
from tourwatch_server.codec.values import decode_image_data, get_present_fields
from tourwatch_server.codec.wire_format import find_dominant_field
from tourwatch_server.domain.frames import FrameRequest, ImageData, RawImage

_IMAGE_FIELD = pb.SubmitFrameRequest.IMAGE_FIELD_NUMBER
_RAW_FIELD = pb.Image.RAW_FIELD_NUMBER
_DATA_FIELD = pb.RawImage.DATA_FIELD_NUMBER
_MAX_RAW_HEADER_BYTES = 256  # of a ``RawImage`` without its pixels; it bounds the cache of headers


def parse_frame_request(data: bytes) -> FrameRequest:
    """Parse a serialised request. Raw pixels are a view of ``data``. Raises InvalidInputError if malformed."""
    try:
        message, image = _split_image(data)
    except DecodeError:
        raise create_malformed_request_error("SubmitFrame") from None
    return FrameRequest(
        message.camera_id,
        image,
        message.preset_id,
        get_present_fields(message.pose) if message.HasField("pose") else None,
        message.capture_time_seconds if message.HasField("capture_time_seconds") else None,
        message.frame_id,
        message.learn or not message.HasField("learn"),
        message.mask_encoding,
        len(data),
    )


def _split_image(data: bytes) -> tuple[pb.SubmitFrameRequest, ImageData]:
    if offsets := _find_raw_pixels(data):
        image_tag, image_end, raw_start, raw_end, pixels_tag, pixels_start, pixels_end = offsets
        message = pb.SubmitFrameRequest.FromString(data[:image_tag] + data[image_end:])
        header = data[raw_start:pixels_tag] + data[pixels_end:raw_end]
        if len(header) <= _MAX_RAW_HEADER_BYTES:
            pixel_format, width, height, other_pixels, strides, plane_offsets = _parse_raw_header(header)
            if not (other_pixels or message.HasField("image")):  # protobuf must merge a field that occurs twice
                pixels = memoryview(data)[pixels_start:pixels_end]
                return message, RawImage(pixel_format, width, height, pixels, strides, plane_offsets)
    message = pb.SubmitFrameRequest.FromString(data)  # a JPEG or PNG, or an unusual layout
    return message, decode_image_data(message.image)


@lru_cache(maxsize=256)  # every frame of a camera has the same header
def _parse_raw_header(header: bytes) -> RawImage:
    raw = pb.RawImage.FromString(header)
    return RawImage(raw.format, raw.width, raw.height, raw.data, tuple(raw.strides), tuple(raw.offsets))


def _find_raw_pixels(data: bytes) -> tuple[int, ...] | None:
    """Return the byte offsets that delimit the fields ``image``, ``image.raw`` and ``image.raw.data``."""
    if not (image := find_dominant_field(data, 0, len(data), _IMAGE_FIELD)):
        return None
    image_tag, image_start, image_end = image
    if not (raw := find_dominant_field(data, image_start, image_end, _RAW_FIELD)):
        return None
    raw_tag, raw_start, raw_end = raw
    if (raw_tag, raw_end) != (image_start, image_end):  # the image has other fields
        return None
    if not (pixels := find_dominant_field(data, raw_start, raw_end, _DATA_FIELD)):
        return None
    return image_tag, image_end, raw_start, raw_end, *pixels
