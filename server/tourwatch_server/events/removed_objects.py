"""``object_removed`` events for one preset. Boxes are in the coordinates of the tracks, and times are camera times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tourwatch_models.masks.blobs import Blobs
from tourwatch_server.domain.events import EventKind
from tourwatch_server.domain.frames import ZonedBlobs
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.motion import MotionRule
from tourwatch_server.events.observation import Observation, create_event_blobs
from tourwatch_server.events.tracking.records import (
    Records,
    TrackBox,
    compute_area,
    compute_gap,
    compute_intersection,
    compute_iou,
    get_long_side,
    has_person_silhouette,
)

_MIN_SAME_REGION_IOU = 0.5
_MIN_SAME_REGION_OVERLAP = 0.6  # of the smaller box, since the model relearns a region in parts
_MAX_MISSED_FRAMES = 8  # for a region that is not confirmed yet; the model skips the analysis of static frames
_MIN_SINGLE_FRAME_SCORE = 0.9  # confirms a region at once, since the model may relearn it on that frame
_SUPPRESSION_SECONDS = 10.0  # after its last frame, a confirmed region suppresses its neighbors for this long
_MAX_PART_GAP = 0.5  # in long sides of a confirmed region: a region within this distance is part of the same object
_MIN_GHOST_OVERLAP = 0.75  # of a blob's box, with that of a region
_MAX_HEIGHT_RATIO = 1.5  # between a person and the region that the person has left


@dataclass(slots=True)
class _Region:
    box: TrackBox  # the largest, like the next two fields
    blobs: ZonedBlobs
    blob_index: int
    start_time: float
    last_time: float
    missed_frame_count: int = 0
    is_confirmed: bool = False

    def has_expired(self, time: float) -> bool:
        is_suppressing = self.is_confirmed and time - self.last_time <= _SUPPRESSION_SECONDS
        return self.missed_frame_count > _MAX_MISSED_FRAMES and not is_suppressing


class RemovedObjectMonitor:
    """Debounces the regions where the model reports that established background is gone."""

    def __init__(self, preset_id: str, emitter: EventEmitter) -> None:
        self._preset_id, self._emitter = preset_id, emitter
        self._regions: list[_Region] = []

    def expire_regions(self, tracks: Records, time: float) -> None:
        """Call once for each frame, before ``process_regions``."""
        if self._regions:
            # While the model takes a region for a stationary object, it can report its removal again and again.
            resting_boxes = [
                box for *box, is_at_rest in tracks[["center", "size", "is_at_rest"]].tolist() if is_at_rest
            ]
            for region in self._regions:
                if any(compute_iou(*region.box, *box) >= _MIN_SAME_REGION_IOU for box in resting_boxes):
                    region.last_time = time
            self._regions = [region for region in self._regions if not region.has_expired(time)]
            for region in self._regions:
                region.missed_frame_count += 1

    def process_regions(
        self,
        observation: Observation,
        removed: ZonedBlobs,
        detections: Records,
        rules: Sequence[MotionRule],
        person_boxes: Iterable[TrackBox],
    ) -> None:
        """Raise one event in each zone for a region that persists, unless a person has walked away from it.

        Args:
            removed: The frame's regions.
            detections: The records of those regions.
            person_boxes: Where people have stood still, and may have become background.
        """
        time = observation.time
        for index, box in enumerate(zip(detections["center"].tolist(), detections["size"].tolist(), strict=True)):
            if region := self._confirm_region(_Region(box, removed, index, time, time)):
                self._report_region(observation, region, rules, person_boxes)

    def _report_region(
        self, observation: Observation, region: _Region, rules: Sequence[MotionRule], person_boxes: Iterable[TrackBox]
    ) -> None:
        frame, box, removed, index = observation.frame, region.box, region.blobs, region.blob_index
        area_pixels = int(removed.columns.areas[index])
        if any(compute_iou(*box, *other) >= _MIN_SAME_REGION_IOU for other in person_boxes) or (
            has_person_silhouette(box[1].imag, area_pixels / frame.size.width**2)
            and _is_origin_of_track(box, observation.tracks.records)
        ):
            return
        blobs = create_event_blobs(removed, [index])
        zones = set(compress(removed.zone_names, removed.membership[:, index]))
        for rule in rules:
            if rule.zone in zones and rule.accepts_area(area_pixels / frame.size.pixel_count):
                self._emitter.emit_instant_event(
                    EventKind.OBJECT_REMOVED, self._preset_id, rule.zone, frame=frame, blobs=blobs
                )

    def _confirm_region(self, new: _Region) -> _Region | None:
        """Record a region of this frame, and return its largest form if that confirms it for the first time."""
        box, time = new.box, new.last_time
        for region in self._regions:
            if region.is_confirmed and compute_gap(*box, *region.box) <= _MAX_PART_GAP * get_long_side(region.box[1]):
                region.last_time, region.missed_frame_count = time, 0
                return None
        for region in self._regions:
            min_area = min(compute_area(box[1]), compute_area(region.box[1]))
            if compute_intersection(*box, *region.box) >= _MIN_SAME_REGION_OVERLAP * min_area:
                if compute_area(box[1]) > min_area:
                    region.box, region.blobs, region.blob_index = box, new.blobs, new.blob_index
                region.last_time, region.missed_frame_count = time, 0
                region.is_confirmed = time > region.start_time
                return region if region.is_confirmed else None
        new.is_confirmed = bool(new.blobs.columns.scores[new.blob_index] >= _MIN_SINGLE_FRAME_SCORE)
        self._regions.append(new)
        return new if new.is_confirmed else None


def exclude_ghosts(blobs: ZonedBlobs, ghosts: Blobs) -> ZonedBlobs:
    """Return ``blobs`` with no zones for those inside ``ghosts``, which the model has taken for objects."""
    boxes, regions = blobs.columns.boxes[:, None], ghosts.columns.boxes
    ends = np.minimum(boxes[..., :2] + boxes[..., 2:], regions[:, :2] + regions[:, 2:])
    shared_areas = (ends - np.maximum(boxes[..., :2], regions[:, :2])).clip(0).prod(axis=2)
    is_ghost = (shared_areas >= _MIN_GHOST_OVERLAP * boxes[..., 2:].prod(axis=2)).any(axis=1)
    return blobs._replace(membership=blobs.membership & ~is_ghost)


def _is_origin_of_track(box: TrackBox, tracks: Records) -> bool:
    """Whether an object of about the height of ``box`` was first seen beside it."""
    height = box[1].imag
    return any(
        1 / _MAX_HEIGHT_RATIO <= size.imag / height <= _MAX_HEIGHT_RATIO and compute_gap(*box, origin, size) <= height
        for origin, size in zip(tracks["origin"].tolist(), tracks["size"].tolist(), strict=True)
    )
