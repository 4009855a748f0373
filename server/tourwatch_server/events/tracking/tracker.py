"""The tracks of one preset."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tourwatch_models import FrameImage, Result
from tourwatch_models.geometry import IDENTITY_MATRIX
from tourwatch_models.masks.blobs import Blobs
from tourwatch_models.types import Int64Array, Size
from tourwatch_server.events.tracking.association import MAX_WALKING_SPEED, MIN_ESTABLISHED_HITS
from tourwatch_server.events.tracking.detections import measure_blobs
from tourwatch_server.events.tracking.identity import MAX_EARLY_SECONDS
from tourwatch_server.events.tracking.records import (
    DETECTION_DTYPE,
    TRACK_DTYPE,
    Records,
    TrackBox,
    compute_area,
    compute_gap,
    get_long_side,
    is_upright,
)
from tourwatch_server.events.tracking.update import update_tracks

_MIN_PART_AREA_RATIO = 16  # lower delays the events of a person beside a vehicle
_MAX_PART_GAP = 0.5  # in long sides of the larger box
_MAX_SHADOW_HEIGHT = 0.2  # in heights of the object that casts it
_VISIT_END_SECONDS = 1.0
_NO_DETECTIONS = np.zeros(0, DETECTION_DTYPE)


@dataclass
class TrackIdCounter:
    """Shared by a camera's presets, so that their track ids differ."""

    last_id: int = 0


class FrameTracks(NamedTuple):
    """The tracks after one frame. ``records`` is valid until the next frame."""

    records: Records  # of ``TRACK_DTYPE``; includes tracks that have no blob in this frame
    track_ids: Int64Array  # per blob
    group_ids: Int64Array  # per blob; equal for blobs that may be parts of one object
    is_early: bool = False  # whether the visit has just started, so that objects which arrived merged may separate
    is_visit_ending: bool = True  # judged by the duration of the previous visit

    def is_sharing_blob(self, track_id: int) -> bool:
        """Whether a slow track is in one blob with another, and there is time in the visit for them to separate."""
        if self.is_visit_ending or (record := self.find_record(track_id)) is None:
            return False
        return _is_slow(record) and self.count_tracks(record["blob_index"]) > 1

    def count_tracks(self, blob_index: int) -> int:
        """Return the number of tracks in a blob, which exceeds 1 if objects have merged."""
        blob_indices: list[int] = self.records["blob_index"].tolist()
        return blob_indices.count(blob_index)

    def is_unresolved(self, track_id: int) -> bool:
        """Whether a new track may yet prove to be an object of the previous visit, once its color is measured alone."""
        if not self.is_early or (record := self.find_record(track_id)) is None:
            return False
        return bool(
            record["is_early"]
            and record["color_count"] < MIN_ESTABLISHED_HITS
            and _is_slow(record)
            and (self.records["is_stale"] & (self.records["blob_index"] < 0)).any()
        )

    def find_record(self, track_id: int) -> np.void | None:
        """Return None for a blob that is beyond the limit on tracks."""
        track_ids = self.records["id"].tolist()
        return self.records[track_ids.index(track_id)] if track_id in track_ids else None

    def is_minor_part(self, track_id: int) -> bool:
        """Whether the track is probably a detached part of a far larger object, or of its shadow."""
        if (record := self.find_record(track_id)) is None:
            return False
        box = complex(record["center"]), complex(record["size"])
        visible = self.records[self.records["blob_index"] >= 0]
        if record["is_merged"] and record["hit_count"] < MIN_ESTABLISHED_HITS:  # a fragment that may have rejoined
            heights = visible["size"].imag[visible["blob_index"] == record["blob_index"]]
            if 2 * box[1].imag < heights.max(initial=0):
                return True
        return any(
            _is_at_base(box, (center, size)) or (not is_at_rest and _is_far_smaller_neighbor(box, (center, size)))
            for center, size, is_at_rest in visible[["center", "size", "is_at_rest"]].tolist()
        )


def _is_far_smaller_neighbor(box: TrackBox, other: TrackBox) -> bool:
    is_far_smaller = compute_area(other[1]) >= _MIN_PART_AREA_RATIO * compute_area(box[1])
    return is_far_smaller and compute_gap(*box, *other) <= _MAX_PART_GAP * get_long_side(other[1])


def _is_at_base(box: TrackBox, other: TrackBox) -> bool:
    """Whether ``box`` is flat on the ground beside ``other``. At that distance, it cannot be a person further away."""
    (center, size), height = box, other[1].imag
    base_offset = abs(center.imag - other[0].imag - height / 2)
    is_flat = size.imag <= _MAX_SHADOW_HEIGHT * height and not is_upright(size)
    return (
        is_flat and base_offset <= _MAX_SHADOW_HEIGHT * height and compute_gap(*box, *other) <= _MAX_PART_GAP * height
    )


def _is_slow(record: np.void) -> bool:
    return bool(abs(record["velocity"]) <= MAX_WALKING_SPEED * record["mean_height"])


_NO_TRACKS = FrameTracks(np.zeros(0, TRACK_DTYPE), np.zeros(0, np.int64), np.zeros(0, np.int64))


class ObjectTracker:
    def __init__(self, id_counter: TrackIdCounter) -> None:
        self._id_counter = id_counter
        self.reset()

    def reset(self) -> None:
        self._records = _NO_TRACKS.records
        self._time: float | None = None  # of the previous frame of this visit
        self._visit_start_time = 0.0
        self._previous_visit_seconds: float | None = None

    def end_visit(self) -> None:
        if self._time is not None:
            self._previous_visit_seconds = self._time - self._visit_start_time
        self._time = None

    def update_tracks(self, result: Result, image: FrameImage, time: float) -> FrameTracks:
        """Assign the blobs of ``result``, whose status is OK, to tracks. ``time`` is the camera time in seconds."""
        previous_time, self._time = self._time, time
        if previous_time is None:
            self._visit_start_time = time
        visit_seconds, expected_seconds = time - self._visit_start_time, self._previous_visit_seconds
        is_early = expected_seconds is not None and visit_seconds < min(expected_seconds / 2, MAX_EARLY_SECONDS)
        is_ending = expected_seconds is not None and visit_seconds >= expected_seconds - _VISIT_END_SECONDS
        blob_count, (width, height) = len(result.blobs), result.frame_size
        if not blob_count and not len(self._records):
            return _NO_TRACKS
        self._records, track_ids, group_ids, last_id = update_tracks(
            self._records,
            create_detections(result.blobs, result, image) if blob_count else _NO_DETECTIONS,
            blob_count,
            float(time),
            0.0 if previous_time is None else float(time - previous_time),
            previous_time is None,
            bool(is_early),
            height / width,
            self._id_counter.last_id,
        )
        self._id_counter.last_id = last_id
        return FrameTracks(self._records, track_ids, group_ids, is_early, is_ending)


def create_detections(blobs: Blobs, result: Result, image: FrameImage) -> Records:
    """Return a ``DETECTION_DTYPE`` record for each of ``blobs``, which belong to ``result``, up to a limit."""
    mask = result.analysis_mask
    assert mask is not None
    frame_to_model = result.registration.frame_to_model if result.registration else IDENTITY_MATRIX
    pixels = image.to_half_size_bgr(Size(mask.shape[1], mask.shape[0]))  # which the hybrid has already computed
    return measure_blobs(blobs.columns.boxes, *result.frame_size, frame_to_model, mask, pixels)
