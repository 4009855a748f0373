"""The snapshot format: named numeric arrays and metadata, compressed without loss and checksummed.

    "TWSN" | version: u16 | CRC-32 of all that follows: u32 | header length: u32 | header | one zstd frame per array

Numbers are little-endian. The header is JSON: ``note`` holds the metadata, and ``arrays`` a list of [name, dtype,
shape, row length, frame length]. Before compression an array is split into planes, one for each byte of its dtype, and
each row of a plane is replaced by its difference from the previous row, modulo 256. A row length of 0 disables that.
"""

import json
import math
import struct
import zlib
from compression import zstd
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.jit.decorators import jit
from tourwatch_models.types import State

VERSION = 1

_MAGIC = b"TWSN"
_PREFIX = struct.Struct("<4sHI")
_HEADER_LENGTH = struct.Struct("<I")
_NUMERIC_KINDS = "biufc"
_ZSTD_LEVEL = 1  # higher levels save a few percent on noisy images, at several times the cost
_MIN_IMAGE_SIDE = 48  # an axis shorter than this counts channels or samples, not pixels


class UnusableSnapshotError(ValueError):
    """The bytes are corrupt, or of another format version."""


class Snapshot(NamedTuple):
    arrays: State
    metadata: dict[str, Any]


def encode_snapshot(snapshot: Snapshot) -> bytes:
    compressor, entries, frames = zstd.ZstdCompressor(_ZSTD_LEVEL), [], []
    for name, array in snapshot.arrays.items():
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"{name} holds {array.dtype}; a snapshot holds only numbers")
        dtype, row_length = array.dtype.newbyteorder("<"), _get_row_length(array.shape)
        items = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).reshape(-1, dtype.itemsize)
        planes = np.ascontiguousarray(items.T).reshape(-1)
        if row_length:
            planes = np.concatenate([planes[:row_length], planes[row_length:] - planes[:-row_length]])
        frames.append(compressor.compress(planes.data, compressor.FLUSH_FRAME))
        entries.append([name, dtype.str, array.shape, row_length, len(frames[-1])])
    header = json.dumps({"note": snapshot.metadata, "arrays": entries}).encode()
    body = b"".join([_HEADER_LENGTH.pack(len(header)), header, *frames])
    return _PREFIX.pack(_MAGIC, VERSION, zlib.crc32(body)) + body


def decode_snapshot(data: bytes) -> Snapshot:
    try:
        magic, version, checksum = _PREFIX.unpack_from(data)
        body = memoryview(data)[_PREFIX.size :]
        if magic != _MAGIC or checksum != zlib.crc32(body):
            raise ValueError("its checksum is wrong")
        if version != VERSION:
            raise ValueError(f"its format is version {version}, not {VERSION}")
        return _decode_body(body)
    except (ValueError, TypeError, KeyError, struct.error, zstd.ZstdError) as error:
        raise UnusableSnapshotError(str(error)) from None


def _get_row_length(shape: tuple[int, ...]) -> int:
    """The number of items in one row of an image, whichever axis holds its channels; 0 for other shapes."""
    for axis, sides in enumerate(pairwise(shape)):
        if min(sides) >= _MIN_IMAGE_SIDE:
            return math.prod(shape[axis + 1 :])
    return 0


def _decode_body(body: memoryview) -> Snapshot:
    start = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(body)[0]
    header = json.loads(bytes(body[_HEADER_LENGTH.size : start]))
    arrays = {}
    for name, dtype_name, shape, row_length, frame_length in header["arrays"]:
        dtype = np.dtype(dtype_name)
        if dtype.kind not in _NUMERIC_KINDS:
            raise ValueError(f"{name} does not hold numbers")
        planes = np.frombuffer(zstd.decompress(body[start : start + frame_length]), np.uint8).copy()
        if row_length:
            _accumulate_rows(planes.reshape(-1, row_length))
        items = np.stack(list(planes.reshape(dtype.itemsize, -1)), axis=1) if dtype.itemsize > 1 else planes
        arrays[name] = items.view(dtype).reshape(shape)
        start += frame_length
    return Snapshot(arrays, header["note"])


@jit
def _accumulate_rows(rows: NDArray[np.uint8]) -> None:
    # rows[y] += rows[y - 1], modulo 256
    for y in range(1, len(rows)):
        previous_row, row = rows[y - 1], rows[y]
        for x in range(len(row)):
            row[x] += previous_row[x]
