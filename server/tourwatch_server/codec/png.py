"""PNG encoding. Masks use ISA-L, which is ten times as fast as OpenCV's zlib."""

import struct

import cv2
from isal import isal_zlib

from tourwatch_models.types import Image, Mask

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The end of the IHDR chunk: bit depth, colour type, compression, filter and interlace method.
_GRAYSCALE_FORMAT = bytes([8, 0, 0, 0, 0])
_PALETTE_FORMAT = bytes([8, 3, 0, 0, 0])


def encode_png(image: Image) -> bytes:
    """Encode a BGR or grayscale image. Unlike a mask, it needs PNG's row filters to compress well."""
    return cv2.imencode(".png", image)[1].tobytes()


def encode_mask(mask: Mask) -> bytes:
    """Encode a uint8 array of shape (height, width) as grayscale."""
    return _encode_plane(mask, _GRAYSCALE_FORMAT)


def encode_alpha_overlay(alpha: Image) -> bytes:
    """Encode a black image with the opacity ``alpha``, of shape (height, width), in one byte per pixel."""
    palette_chunks = _encode_chunk(b"PLTE", bytes(3 * 256)) + _encode_chunk(b"tRNS", bytes(range(256)))
    return _encode_plane(alpha, _PALETTE_FORMAT, palette_chunks)


def _encode_plane(plane: Image, pixel_format: bytes, palette_chunks: bytes = b"") -> bytes:
    header = _encode_chunk(b"IHDR", struct.pack(">II", plane.shape[1], plane.shape[0]) + pixel_format)
    # Each row starts with its filter type; 0 is no filter.
    rows = cv2.copyMakeBorder(plane, 0, 0, 1, 0, cv2.BORDER_CONSTANT, value=(0,))
    pixels = _encode_chunk(b"IDAT", isal_zlib.compress(rows.data, level=1))
    return _SIGNATURE + header + palette_chunks + pixels + _encode_chunk(b"IEND", b"")


def _encode_chunk(chunk_type: bytes, content: bytes) -> bytes:
    body = chunk_type + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", isal_zlib.crc32(body))
