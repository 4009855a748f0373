"""JPEG decoding that rejects corrupt data, which would be detected as motion, but accepts the padding of cameras."""

import re
import struct
from collections.abc import Iterator

import numpy as np
import simplejpeg
lazy import av

from tourwatch_models.types import Image, Size

_END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_START_OF_FRAME_PATTERN = re.compile(rb"\xff[\xc0-\xc2]...(....)", re.DOTALL)
_JFIF_VERSION_PATTERN = re.compile(rb"\A(\xff\xe0..JFIF\0)..", re.DOTALL)
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xfe]")
_EXTRANEOUS_BYTES_PATTERN = re.compile(r"(\d+) extraneous bytes before marker")
_MAX_HEADER_SEGMENTS = 256
_MAX_EXTRANEOUS_BYTES = 8  # an encoder that flushes whole words leaves a few; a desynchronised decoder leaves many


def decode_jpeg(data: bytes, min_width: int, min_height: int, *, is_grayscale: bool) -> Image:
    """Decode at the smallest scale that is at least ``min_width`` by ``min_height`` pixels.

    Returns:
        Shape (height, width) if ``is_grayscale``, otherwise (height, width, 3) in BGR order.

    Raises:
        ValueError: The file is corrupt.
    """
    options = {"colorspace": "GRAY" if is_grayscale else "BGR", "min_width": min_width, "min_height": min_height}
    pixels: Image
    try:
        pixels = simplejpeg.decode_jpeg(data, **options)
    except ValueError as error:
        if (normalized := _normalize_header(data)) != data:
            return decode_jpeg(normalized, min_width, min_height, is_grayscale=is_grayscale)
        if not _is_recoverable(str(error), data):
            raise
        pixels = simplejpeg.decode_jpeg(data, strict=False, **options)
    return pixels[..., 0] if is_grayscale else pixels


def read_jpeg_size(data: bytes) -> Size:
    """Return the size in the frame header, for any chroma sampling. Raises ValueError if there is no such header."""
    for segment in _split_segments(data):
        if match := _START_OF_FRAME_PATTERN.match(segment):
            return Size(*struct.unpack(">HH", match[1])[::-1])
    raise ValueError("it has no frame header")


def decode_jpeg_with_ffmpeg(data: bytes, max_pixels: int) -> Image:
    """Decode to BGR at full size. It is slower than ``decode_jpeg``, and supports sampling such as 4:1:0 and 4:4:1.

    Raises:
        ValueError: The file is corrupt, or exceeds ``max_pixels``.
    """
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode", "max_pixels": str(max_pixels), "threads": "1"}
    try:
        (frame,) = decoder.decode(av.Packet(data))
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from None
    return np.ascontiguousarray(frame.to_ndarray(format="bgr24"), np.uint8)


def _normalize_header(data: bytes) -> bytes:
    """Remove padding, and set the JFIF version to 1.01. The decoder rejects both even with ``strict=False``."""
    segments = [_JFIF_VERSION_PATTERN.sub(b"\\1\1\1", segment) for segment in _split_segments(data)]
    return b"".join([data[:2], *segments]) if segments and segments[-1][1] == _START_OF_SCAN else data


def _split_segments(data: bytes) -> Iterator[bytes]:
    """Yield the header's segments without the padding between them, and then all data from the first scan on."""
    offset = 2
    for _ in range(_MAX_HEADER_SEGMENTS):
        marker = _MARKER_PATTERN.search(data, offset)
        if marker is None:
            return
        if marker[0][1] == _START_OF_SCAN:
            yield data[marker.start() :]
            return
        offset = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        yield data[marker.start() : offset]


def _is_recoverable(error_message: str, data: bytes) -> bool:
    match = _EXTRANEOUS_BYTES_PATTERN.search(error_message)
    if match is None:
        return error_message.startswith("Invalid SOS parameters")  # unused fields, which some cameras set to zero
    byte_count, end = int(match[1]), data.rfind(_END_OF_IMAGE)
    if byte_count <= _MAX_EXTRANEOUS_BYTES:
        return True
    return len(set(data[end - byte_count + _MAX_EXTRANEOUS_BYTES - 1 : end])) == 1  # padding repeats one byte
