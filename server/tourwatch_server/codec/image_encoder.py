"""Converts a submitted frame to a JPEG of the same size."""

import sys

import cv2

from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.domain.frames import ImageData

_JPEG_QUALITY = 80  # higher keeps more detail, and fewer images within history_bytes
_MAX_COPIED_BYTES = 2**20  # a larger JPEG is encoded again, which costs CPU time and saves storage
_METADATA_BYTES = 2**17  # how far into a JPEG its EXIF segment is searched for


def convert_to_jpeg(data: ImageData) -> bytes:
    """``data`` must have been validated. A JPEG with EXIF is encoded again, or viewers would rotate it."""
    if (
        isinstance(data, bytes)
        and data.startswith(b"\xff\xd8")
        and len(data) <= _MAX_COPIED_BYTES
        and data.find(b"Exif\0\0", 0, _METADATA_BYTES) < 0
    ):
        return data
    image = decode_image(data, max_pixels=sys.maxsize)
    return cv2.imencode(".jpg", image.to_bgr(image.frame_size), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
