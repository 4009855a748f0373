"""Writes blobs in protobuf's wire format directly: setting each field would cost as much as finding the blobs."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_server.codec.wire_format import FIXED_32, FIXED_64, LENGTH_DELIMITED, VARINT
from tourwatch_server.domain.frames import ZonedBlobs

type _Buffer = NDArray[np.uint8]

_BLOB_TAG = pb.SubmitFrameResponse.BLOBS_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_BOX_TAG = pb.Blob.BOX_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_AREA_TAG = pb.Blob.AREA_PIXELS_FIELD_NUMBER << 3 | VARINT
_CENTER_TAG = pb.Blob.CENTRE_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_OUTLINE_TAG = pb.Blob.OUTLINE_XY_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_SCORE_TAG = pb.Blob.SCORE_FIELD_NUMBER << 3 | FIXED_32
_STATIONARY_TAG = pb.Blob.STATIONARY_FIELD_NUMBER << 3 | VARINT
_TRACK_ID_TAG = pb.Blob.TRACK_ID_FIELD_NUMBER << 3 | VARINT
_MAX_COORDINATE_BYTES = 5
_MAX_BLOB_BYTES = 92  # excluding the outline's coordinates and the zones
_ZONE_CACHE_SIZE = 4096  # distinct lists of zone names; a miss costs about a microsecond per zone


def serialize_blobs(blobs: ZonedBlobs) -> bytes:
    """Return a serialised ``SubmitFrameResponse`` whose only field is ``blobs``."""
    zone_fields = _serialize_zone_fields(blobs.zone_names)
    return _write_blobs(*blobs.columns, blobs.track_ids, blobs.membership, *zone_fields).tobytes()


@lru_cache(_ZONE_CACHE_SIZE)
def _serialize_zone_fields(zone_names: tuple[str, ...]) -> tuple[bytes, NDArray[np.int32]]:
    """Return the concatenated ``Blob.zones`` field of each zone (empty for ""), and the offsets that delimit them."""
    fields = [pb.Blob(zones=[name] if name else []).SerializeToString() for name in zone_names]
    return b"".join(fields), np.cumsum([0, *map(len, fields)], dtype=np.int32)


@jit(hold_gil=True)
def _write_blobs(
    boxes: NDArray[np.int64],
    areas: NDArray[np.int64],
    centers: NDArray[np.float64],
    vertices: NDArray[np.int32],
    vertex_ends: NDArray[np.int32],
    scores: NDArray[np.float64],
    stationary: NDArray[np.bool_],
    track_ids: NDArray[np.int64],
    membership: NDArray[np.bool_],
    zone_fields: bytes,
    zone_offsets: NDArray[np.int32],
) -> _Buffer:
    capacity = len(areas) * (_MAX_BLOB_BYTES + len(zone_fields)) + vertices.size * _MAX_COORDINATE_BYTES
    buffer = np.empty(capacity, np.uint8)
    offset = first_vertex = 0
    for index in range(len(areas)):
        blob_start = offset = _begin_field(buffer, offset, _BLOB_TAG)

        box_start = offset = _begin_field(buffer, offset, _BOX_TAG)
        for column in range(4):
            offset = _write_varint(buffer, offset, (column + 1) << 3 | VARINT)
            offset = _write_varint(buffer, offset, boxes[index, column])
        offset = _end_field(buffer, box_start, offset)

        offset = _write_varint(buffer, offset, _AREA_TAG)
        offset = _write_varint(buffer, offset, areas[index])

        center_start = offset = _begin_field(buffer, offset, _CENTER_TAG)
        for axis in range(2):
            offset = _write_varint(buffer, offset, (axis + 1) << 3 | FIXED_64)
            offset = _write_fixed(buffer, offset, int(np.float64(centers[index, axis]).view(np.int64)), 8)
        offset = _end_field(buffer, center_start, offset)

        outline_start = offset = _begin_field(buffer, offset, _OUTLINE_TAG)
        for vertex in range(first_vertex, vertex_ends[index]):
            offset = _write_varint(buffer, offset, vertices[vertex, 0])
            offset = _write_varint(buffer, offset, vertices[vertex, 1])
        first_vertex = vertex_ends[index]
        offset = _end_field(buffer, outline_start, offset)

        offset = _write_varint(buffer, offset, _SCORE_TAG)
        offset = _write_fixed(buffer, offset, int(np.float32(scores[index]).view(np.int32)), 4)
        offset = _write_varint(buffer, offset, _STATIONARY_TAG)
        offset = _write_varint(buffer, offset, 1 if stationary[index] else 0)
        offset = _write_varint(buffer, offset, _TRACK_ID_TAG)
        offset = _write_varint(buffer, offset, track_ids[index])

        for zone in range(len(membership)):
            # The range is empty if the blob is not in the zone.
            for source in range(zone_offsets[zone], zone_offsets[zone + membership[zone, index]]):
                buffer[offset], offset = zone_fields[source], offset + 1
        offset = _end_field(buffer, blob_start, offset)
    return buffer[:offset]


@jit_inline
def _write_varint(buffer: _Buffer, offset: int, value: int) -> int:
    while value > 0x7F:
        buffer[offset], offset, value = value & 0x7F | 0x80, offset + 1, value >> 7
    buffer[offset] = value
    return offset + 1


@jit_inline
def _write_fixed(buffer: _Buffer, offset: int, bits: int, byte_count: int) -> int:
    for index in range(byte_count):
        buffer[offset + index] = bits >> 8 * index & 0xFF
    return offset + byte_count


@jit_inline
def _begin_field(buffer: _Buffer, offset: int, tag: int) -> int:
    """Write the tag of a length-delimited field, and reserve one byte for its length."""
    return _write_varint(buffer, offset, tag) + 1


@jit_inline
def _end_field(buffer: _Buffer, start: int, end: int) -> int:
    """Write the length of the content ``buffer[start:end]``, shifting that if the length needs more than one byte."""
    extra_bytes = 0
    while end - start >> 7 * (extra_bytes + 1):
        extra_bytes += 1
    for index in range(end - 1, start - 1 if extra_bytes else end, -1):
        buffer[index + extra_bytes] = buffer[index]
    _write_varint(buffer, start - 1, end - start)
    return end + extra_bytes
