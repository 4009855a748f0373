"""The parts of protobuf's wire format that the frame path handles directly, to avoid copies."""

# Wire types: the low three bits of a field's tag.
VARINT, FIXED_64, LENGTH_DELIMITED, FIXED_32 = 0, 1, 2, 5

_MAX_FIELDS = 32  # more than any request has; bounds the time spent on a malformed one
_MAX_VARINT_BITS = 70


def encode_message_field(field_number: int, serialized_message: bytes) -> bytes:
    """Return a serialised message whose only field is ``serialized_message``, without parsing that."""
    header = bytearray()
    for value in (field_number << 3 | LENGTH_DELIMITED, len(serialized_message)):
        while value > 0x7F:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header) + serialized_message


def find_dominant_field(data: bytes, start: int, end: int, field_number: int) -> tuple[int, int, int] | None:
    """Find a length-delimited field that occupies more than half of the message in ``data[start:end]``.

    Returns:
        The offsets of its tag, of its content and of its end; None if there is none or the message is malformed.
    """
    offset = start
    for _ in range(_MAX_FIELDS):
        tag_offset = offset
        if offset >= end:
            break
        if (tag := data[offset]) < 0x80:
            offset += 1
        else:
            tag, offset = _read_varint(data, offset, end)
        wire_type = tag & 7
        if wire_type == LENGTH_DELIMITED:
            length, offset = _read_varint(data, offset, end)
            if tag >> 3 == field_number and 2 * length > end - start and offset + length <= end:
                return tag_offset, offset, offset + length
            offset += length
        elif wire_type == VARINT:
            _, offset = _read_varint(data, offset, end)
        elif wire_type in (FIXED_64, FIXED_32):
            offset += 8 if wire_type == FIXED_64 else 4
        else:
            break
    return None


def _read_varint(data: bytes, offset: int, end: int) -> tuple[int, int]:
    """Return the value and the offset after it, or (0, ``end``) if it is truncated or too long."""
    value = shift = 0
    while offset < end and shift < _MAX_VARINT_BITS:
        byte = data[offset]
        offset += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, offset
        shift += 7
    return 0, end
