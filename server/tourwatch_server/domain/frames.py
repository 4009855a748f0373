"""A submitted frame, and the per-frame data that events and responses share."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from operator import attrgetter
from pickle import PickleBuffer
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models import Status
from tourwatch_models.masks.blobs import BlobColumns
from tourwatch_models.types import Size
from tourwatch_server.errors import InvalidInputError


class MaskEncoding(IntEnum):
    """The values are those of the API's enum."""

    UNSPECIFIED = 0
    RUN_LENGTHS = 1
    PNG = 2
    RAW = 3


_MASK_ENCODINGS = {encoding.value: encoding for encoding in MaskEncoding}


def parse_mask_encoding(number: int) -> MaskEncoding:
    """Raises InvalidInputError if ``number`` is not a value of ``MaskEncoding``."""
    try:
        return _MASK_ENCODINGS[number]
    except KeyError:
        names = ", ".join(f"MASK_ENCODING_{encoding.name}" for encoding in MaskEncoding)
        raise InvalidInputError(f"the mask encoding is {number}; set one of {names}") from None


class RawImage(NamedTuple):
    """Uncompressed 8-bit pixels, not yet validated."""

    pixel_format: int  # a value of the API's PixelFormat
    width: int
    height: int
    data: bytes | memoryview
    strides: Sequence[int] = ()  # bytes per row, for each plane; empty if rows have no padding
    offsets: Sequence[int] = ()  # the first byte of each plane; empty if the planes are contiguous

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the pixels out of band, without a copy."""
        return RawImage, (*self[:3], PickleBuffer(self.data), tuple(self.strides), tuple(self.offsets))


type ImageData = bytes | RawImage
"""A JPEG or PNG file, or uncompressed pixels."""


@dataclass(slots=True)
class FrameRequest:
    """The API's ``SubmitFrameRequest``, not yet validated."""

    camera_id: str
    image: ImageData
    preset_id: str = ""
    pose: dict[str, float] | None = None  # by axis name
    capture_time_seconds: float | None = None
    frame_id: str = ""
    learn: bool = True
    mask_encoding: int = MaskEncoding.UNSPECIFIED
    size_bytes: int = 0  # of the serialised request, for admission control

    def __reduce__(self) -> tuple[Any, ...]:
        """Three times as fast as the default for a class with slots."""
        return FrameRequest, _get_request_fields(self)


_get_request_fields = attrgetter(*FrameRequest.__match_args__)


class Repetition(Enum):
    """How a frame's image relates to those before it."""

    CHANGED = auto()
    SIMILAR = auto()  # it differs from the previous image by no more than two encodings of one image do
    DUPLICATE = auto()  # it equals the previous image, or a recent one that was similar
    CYCLE = auto()  # the stream has repeated a sequence of similar images, as an encoder does with a frozen input


class FrameInfo(NamedTuple):
    """The identity and status of a processed frame."""

    frame_id: str
    capture_time_seconds: float
    size: Size
    preset_id: str  # empty if the frame belongs to no preset
    status: Status
    reason: str  # why ``status`` is not OK


class ZonedBlobs(NamedTuple):
    """A frame's blobs, with the include zones and the track of each."""

    columns: BlobColumns
    membership: NDArray[np.bool_]  # shape (zone count, blob count)
    zone_names: tuple[str, ...]  # ("",) for a preset without include zones
    track_ids: NDArray[np.int64]  # per blob; 0 for none
