"""Detects lost H.264 reference frames from gaps in ``frame_num``. FFmpeg conceals such a loss without reporting it."""

import re
from collections.abc import Iterator
from contextlib import suppress

_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETER_SET = 1, 5, 7  # NAL unit types
_PROFILES_WITHOUT_CHROMA_FORMAT = {66, 77, 88}  # Baseline, Main and Extended
_START_CODE = b"\0\0\1"
_START_CODE_PATTERN = re.compile(_START_CODE)
_SLICE_HEADER_BYTES = 16  # enough to include frame_num
_MAX_PARAMETER_SET_BYTES = 1024
_AVCC_HEADER_BYTES = 8  # up to the first sequence parameter set


class _BitReader:
    """Reads the payload of a NAL ``unit``. Reading past its end raises ValueError."""

    def __init__(self, unit: memoryview) -> None:
        payload = bytes(unit[1:]).replace(b"\0\0\3", b"\0\0")
        self._value, self._bit_count = int.from_bytes(payload), 8 * len(payload)

    def read_bits(self, count: int) -> int:
        self._bit_count -= count
        result = self._value >> self._bit_count
        self._value ^= result << self._bit_count
        return result

    def read_golomb(self) -> int:
        """Read an unsigned Exp-Golomb code."""
        return self.read_bits(2 * (self._bit_count - self._value.bit_length()) + 1) - 1

    def skip_scaling_list(self, length: int) -> None:
        scale = 8
        for _ in range(length):
            code = self.read_golomb()
            if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
                return


class FrameNumberChecker:
    """Follows one stream. ``extradata`` is an avcC record, Annex B parameter sets, or empty."""

    def __init__(self, extradata: bytes) -> None:
        self.is_reference = False
        """Whether other frames may be predicted from the last packet."""
        self._length_bytes = 0  # of each NAL unit's length prefix; 0 means start codes
        self._frame_number_bits = 0  # 0 until a parameter set is read, and if it permits gaps
        self._colour_plane_bits = 0
        self._reference_number: int | None = None
        if len(extradata) > _AVCC_HEADER_BYTES and extradata[0] == 1:
            self.detect_gap(memoryview(_START_CODE + extradata[_AVCC_HEADER_BYTES:]))
            self._length_bytes = extradata[4] % 4 + 1
        else:
            self.detect_gap(memoryview(extradata))

    def detect_gap(self, packet: memoryview) -> bool:
        """Return whether a reference frame is missing before ``packet``. Call it for each, in decoding order."""
        self.is_reference = False
        with suppress(ValueError, IndexError):  # an unreadable reference frame shows as a gap at the next packet
            for unit in self._split_units(packet):
                if (unit_type := unit[0] % 32) == _SEQUENCE_PARAMETER_SET:
                    self._parse_parameter_set(_BitReader(unit[:_MAX_PARAMETER_SET_BYTES]))
                elif unit_type in (_SLICE, _IDR_SLICE):
                    self.is_reference = unit[0] >> 5 != 0
                    has_gap = self._check_slice(_BitReader(unit[:_SLICE_HEADER_BYTES]))
                    return has_gap and unit_type != _IDR_SLICE
        return False

    def _split_units(self, data: memoryview) -> Iterator[memoryview]:
        """With start codes, a unit extends to the end of ``data``, which saves scanning the slice data."""
        if not self._length_bytes:
            yield from (data[match.end() :] for match in _START_CODE_PATTERN.finditer(data))
            return
        while data:
            end = self._length_bytes + int.from_bytes(data[: self._length_bytes])
            yield data[self._length_bytes : end]
            data = data[end:]

    def _check_slice(self, reader: _BitReader) -> bool:
        if not self._frame_number_bits:
            return False
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            reader.read_golomb()
        reader.read_bits(self._colour_plane_bits)
        number, previous_number = reader.read_bits(self._frame_number_bits), self._reference_number
        self._reference_number = number if self.is_reference else number - 1
        return previous_number is not None and (number - previous_number) % 2**self._frame_number_bits > 1

    def _parse_parameter_set(self, reader: _BitReader) -> None:
        """The syntax is in section 7.3.2.1.1 of ITU-T H.264."""
        self._frame_number_bits = self._colour_plane_bits = 0
        profile = reader.read_bits(24) >> 16
        reader.read_golomb()  # seq_parameter_set_id
        if profile not in _PROFILES_WITHOUT_CHROMA_FORMAT:
            is_444 = reader.read_golomb() == 3
            self._colour_plane_bits = 2 * reader.read_bits(is_444)
            reader.read_golomb()  # bit_depth_luma_minus8
            reader.read_golomb()  # bit_depth_chroma_minus8
            if reader.read_bits(2) % 2:  # seq_scaling_matrix_present_flag
                for index in range(12 if is_444 else 8):
                    if reader.read_bits(1):
                        reader.skip_scaling_list(16 if index < 6 else 64)
        frame_number_bits = reader.read_golomb() + 4
        order_count_type = reader.read_golomb()
        if order_count_type == 0:
            reader.read_golomb()  # log2_max_pic_order_cnt_lsb_minus4
        elif order_count_type == 1:
            reader.read_bits(1)  # delta_pic_order_always_zero_flag
            reader.read_golomb()  # offset_for_non_ref_pic
            reader.read_golomb()  # offset_for_top_to_bottom_field
            for _ in range(reader.read_golomb()):
                reader.read_golomb()  # offset_for_ref_frame
        reader.read_golomb()  # max_num_ref_frames
        if not reader.read_bits(1):  # gaps_in_frame_num_value_allowed_flag
            self._frame_number_bits = frame_number_bits
