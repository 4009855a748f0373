"""Serialises the response to a frame, in a form that is small enough to cache for retries and GetMask."""

import struct
from functools import lru_cache

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Result, Status
from tourwatch_models.masks.run_lengths import encode_run_lengths
from tourwatch_models.masks.runs import count_run_pixels, draw_runs
from tourwatch_models.types import Mask, Size
from tourwatch_server.codec.blob_encoder import serialize_blobs
from tourwatch_server.codec.png import encode_mask
from tourwatch_server.codec.values import encode_status
from tourwatch_server.codec.wire_format import FIXED_32, FIXED_64, LENGTH_DELIMITED, encode_message_field
from tourwatch_server.domain.frames import FrameInfo, MaskEncoding, ZonedBlobs
from tourwatch_server.errors import MAX_ID_LENGTH, RequestError

# The fields that change with every frame are packed directly, in a third of the time of a message. Tags are one byte.
_TIME_TAG = pb.SubmitFrameResponse.CAPTURE_TIME_SECONDS_FIELD_NUMBER << 3 | FIXED_64
_SHARE_TAG = pb.SubmitFrameResponse.FOREGROUND_SHARE_FIELD_NUMBER << 3 | FIXED_32
_REGISTRATION_TAG = pb.SubmitFrameResponse.REGISTRATION_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_MATRIX_TAG = pb.Registration.FRAME_TO_MODEL_FIELD_NUMBER << 3 | LENGTH_DELIMITED
_QUALITY_TAG = pb.Registration.QUALITY_FIELD_NUMBER << 3 | FIXED_32
_SCALARS, _REGISTRATION, _FLOAT32 = struct.Struct("<BdBf"), struct.Struct("<4B9dBf"), struct.Struct("<f")
_REGISTRATION_HEADER = _REGISTRATION_TAG, _REGISTRATION.size - 2, _MATRIX_TAG, 9 * 8


class CachedResponse:
    """A serialised ``SubmitFrameResponse`` and its run-length encoded mask, typically a few kilobytes.

    Protobuf parses concatenated messages as one, so the scalar fields, blobs and mask are serialised separately.
    """

    __slots__ = ("_analysis_shape", "_runs", "_serialized", "foreground_share", "frame", "registration_quality")

    def __init__(self, frame: FrameInfo, result: Result, blobs: ZonedBlobs | None) -> None:
        """``blobs`` are those of ``result``, with their zones; None if the status is not OK."""
        self.frame, mask, self._runs = frame, result.analysis_mask, result.blobs.runs
        self._analysis_shape = None if mask is None else mask.shape
        share = count_run_pixels(self._runs) / mask.size if mask is not None and len(self._runs) else 0.0
        scalars = _SCALARS.pack(_TIME_TAG, frame.capture_time_seconds, _SHARE_TAG, share)
        self.foreground_share: float = _FLOAT32.unpack(scalars[-4:])[0]  # rounded, as the caller receives it
        parts = [
            encode_message_field(pb.SubmitFrameResponse.FRAME_ID_FIELD_NUMBER, frame.frame_id.encode()),
            _serialize_constant_fields(frame.status, frame.reason, frame.preset_id, frame.size),
            scalars,
        ]
        self.registration_quality: float | None = None
        if registration := result.registration:
            matrix = registration.frame_to_model.ravel().tolist()
            parts.append(_REGISTRATION.pack(*_REGISTRATION_HEADER, *matrix, _QUALITY_TAG, registration.quality))
            self.registration_quality = _FLOAT32.unpack(parts[-1][-4:])[0]
        if blobs and result.blobs:
            parts.append(serialize_blobs(blobs))
        self._serialized = b"".join(parts)

    def serialize(self, mask_encoding: MaskEncoding) -> bytes:
        """Return the serialised response, with the mask at the frame's size unless ``mask_encoding`` is UNSPECIFIED."""
        if not mask_encoding or self._analysis_shape is None:
            return self._serialized
        analysis_size, size = Size(*self._analysis_shape[::-1]), self.frame.size
        message = pb.SubmitFrameResponse(mask={"width": size.width, "height": size.height, "encoding": mask_encoding})
        if mask_encoding == MaskEncoding.RUN_LENGTHS:
            message.mask.run_lengths.extend(encode_run_lengths(self._runs, analysis_size, size).tolist())
        else:
            mask = draw_runs(self._runs, analysis_size, size)
            message.mask.data = encode_mask(mask) if mask_encoding == MaskEncoding.PNG else mask.tobytes()
        return self._serialized + message.SerializeToString()

    def draw_analysis_mask(self) -> Mask | None:
        """Return the mask at the analysis size, or None if the status is not OK."""
        if self._analysis_shape is None:
            return None
        analysis_size = Size(*self._analysis_shape[::-1])
        return draw_runs(self._runs, analysis_size, analysis_size)


@lru_cache(maxsize=4096)
def _serialize_constant_fields(status: Status, reason: str, preset_id: str, size: Size) -> bytes:
    """Return the fields that the frames of a dwell have in common."""
    message = pb.SubmitFrameResponse(
        status=encode_status(status), reason=reason, preset_id=preset_id, width=size.width, height=size.height
    )
    return message.SerializeToString()


def serialize_stream_response(serialized_frame_response: bytes) -> bytes:
    """Wrap a serialised ``SubmitFrameResponse`` in a ``StreamFramesResponse``."""
    return encode_message_field(pb.StreamFramesResponse.VERDICT_FIELD_NUMBER, serialized_frame_response)


def serialize_stream_error(frame_id: str, error: RequestError) -> bytes:
    """Return the ``StreamFramesResponse`` for a rejected frame. ``frame_id`` may be invalid, so it is truncated."""
    message = pb.FrameError(
        frame_id=frame_id[: 2 * MAX_ID_LENGTH],
        code=error.code.value[0],
        message=str(error),
        retry_after_seconds=error.retry_after_seconds,
    )
    return pb.StreamFramesResponse(error=message).SerializeToString()
