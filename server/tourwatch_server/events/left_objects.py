"""``object_left`` events for one preset. Boxes are in the coordinates of the tracks, and times are camera times."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from tourwatch_server.domain.events import EndReason, EventKind
from tourwatch_server.domain.frames import FrameInfo
from tourwatch_server.events.debouncer import Debouncer
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.motion import MotionRule
from tourwatch_server.events.observation import Observation, create_event_blobs
from tourwatch_server.events.tracking.records import (
    TrackBox,
    compute_area,
    compute_gap,
    compute_iou,
    compute_union,
    get_long_side,
    has_person_silhouette,
    is_upright,
)

_CHECK_INTERVAL_SECONDS = 0.5  # shorter costs more time per frame while an object is stationary
_MAX_PART_GAP = 0.4  # in long sides of the larger box: stationary blobs within this distance are one object
_MIN_ATTENDANCE_SECONDS = 4.0  # a person who is near for less is a passer-by
_MAX_POSTURE_AREA_RATIO = 2.5  # between the boxes of one person who walks, and then sits or crouches
_MIN_SAME_OBJECT_IOU = 0.3
_PERSON_HISTORY_SIZE = 16


class _Track(NamedTuple):
    """The fields of a track's record that this module reads."""

    id: int
    blob_index: int
    center: complex
    size: complex
    rest_time: float
    walking_area: float
    is_at_rest: bool
    is_merged: bool


@dataclass(slots=True)
class _StationaryObject:
    box: TrackBox
    parts: list[_Track]


class LeftObjectMonitor:
    """A zone has at most one open event, which a further left object replaces with its own."""

    def __init__(self, preset_id: str, emitter: EventEmitter) -> None:
        self._preset_id, self._emitter = preset_id, emitter
        self.person_boxes: deque[TrackBox] = deque(maxlen=_PERSON_HISTORY_SIZE)  # where people have stood still
        self._check_time = -inf
        self._attendance_times: dict[int, float] = {}  # by the object's track id: when a person was last with it
        self._approach_times: dict[tuple[int, int], float] = {}  # by the track ids of the object and of the person
        self._reported_boxes: dict[str, list[TrackBox]] = {}  # by zone
        self._debouncers: dict[str, Debouncer] = {}  # by zone, while it has reported boxes
        self._occupied_zones: set[str] = set()  # where a reported object was visible at the last check

    def process_frame(
        self, observation: Observation, rules: Sequence[MotionRule], left_seconds: float, clear_seconds: float
    ) -> None:
        """``rules`` are in the order of the blobs' zones. The durations are the preset's settings."""
        frame, blobs, _, time, is_single_frame_visit = observation
        if time - self._check_time >= _CHECK_INTERVAL_SECONDS:
            self._check_time = time
            if self._debouncers or True in blobs.columns.stationary.tolist():
                self._check_objects(observation, rules, left_seconds)
        if self._debouncers:
            for zone, debouncer in self._debouncers.items():
                if zone in self._occupied_zones:
                    debouncer.record_detection(time)
                else:
                    debouncer.record_miss(time, clear_seconds, is_single_frame_visit=is_single_frame_visit)
            self._end_cleared_events(frame)

    def end_visit(self) -> None:
        self._check_time = -inf
        for debouncer in self._debouncers.values():
            debouncer.end_visit()
        self._end_cleared_events(None)

    def end_zone_event(self, zone: str, reason: EndReason, frame: FrameInfo | None = None) -> None:
        self._reported_boxes.pop(zone, None)
        self._debouncers.pop(zone, None)
        self._emitter.end_event(EventKind.OBJECT_LEFT, self._preset_id, zone, frame=frame, reason=reason)

    def _end_cleared_events(self, frame: FrameInfo | None) -> None:
        for zone in [zone for zone, debouncer in self._debouncers.items() if not debouncer.is_active]:
            self.end_zone_event(zone, EndReason.CLEARED, frame)

    def _check_objects(self, observation: Observation, rules: Sequence[MotionRule], left_seconds: float) -> None:
        frame, blobs, tracks, time, _ = observation
        all_tracks = list(map(_Track, *(tracks.records[name].tolist() for name in _Track._fields), strict=True))
        visible = [track for track in all_tracks if track.blob_index >= 0]
        self._update_reported_boxes(all_tracks)
        self._update_attendance(all_tracks, visible, time)
        indices_by_track = defaultdict(list)
        for index, track_id in enumerate(tracks.track_ids.tolist()):
            indices_by_track[track_id].append(index)
        for item in _group_parts([track for track in visible if track.is_at_rest and track.id in indices_by_track]):
            indices = sorted(index for part in item.parts for index in indices_by_track[part.id])
            if any(part.is_merged for part in item.parts) or not blobs.columns.stationary[indices[0]]:
                continue
            area_pixels = int(blobs.columns.areas[indices].sum())
            if _is_person(item, area_pixels / frame.size.width**2):
                if not _overlaps_any(item.box, self.person_boxes):
                    self.person_boxes.append(item.box)
                continue
            main = item.parts[0]
            if time - max(main.rest_time, self._attendance_times.get(main.id, -inf)) >= left_seconds:
                for rule, membership in zip(rules, blobs.membership, strict=True):
                    if rule.accepts_area(area_pixels / frame.size.pixel_count) and membership[indices].any():
                        self._report_object(observation, rule.zone, item.box, indices)

    def _update_reported_boxes(self, tracks: list[_Track]) -> None:
        """Forget the boxes that no track overlaps, and find the zones where one is visible."""
        self._occupied_zones = set()
        for zone, boxes in self._reported_boxes.items():
            matches = [(box, track) for box in boxes for track in tracks if _overlaps_any(box, [_get_box(track)])]
            boxes[:] = {box for box, _ in matches}
            if any(track.blob_index >= 0 for _, track in matches):
                self._occupied_zones.add(zone)

    def _update_attendance(self, tracks: list[_Track], visible: list[_Track], time: float) -> None:
        """A person attends an object after staying within one body height of it."""
        people = [track for track in visible if is_upright(track.size)]
        self._approach_times = {
            (track.id, person.id): self._approach_times.get((track.id, person.id), time)
            for track in tracks
            if track.is_at_rest
            for person in people
            if person is not track
            and compute_gap(track.center, track.size, person.center, person.size) <= person.size.imag
        }
        times = self._attendance_times
        self._attendance_times = {track.id: times[track.id] for track in tracks if track.id in times}
        for (track_id, _), approach_time in self._approach_times.items():
            if time - approach_time >= _MIN_ATTENDANCE_SECONDS:
                self._attendance_times[track_id] = time

    def _report_object(self, observation: Observation, zone: str, box: TrackBox, indices: list[int]) -> None:
        if not self._emitter.is_open(EventKind.OBJECT_LEFT, self._preset_id, zone):
            self._reported_boxes.pop(zone, None)  # disarming has ended their event, so arming reports them again
        if any(compute_gap(*box, *other) < 0 for other in self._reported_boxes.get(zone, ())):
            return
        scope, blobs = (self._preset_id, zone), create_event_blobs(observation.blobs, indices)
        self._emitter.end_event(EventKind.OBJECT_LEFT, *scope, frame=observation.frame)
        self._emitter.start_event(EventKind.OBJECT_LEFT, *scope, frame=observation.frame, blobs=blobs)
        if self._emitter.is_open(EventKind.OBJECT_LEFT, *scope):  # otherwise the zone is disarmed
            self._reported_boxes.setdefault(zone, []).append(box)
            self._debouncers.setdefault(zone, Debouncer())
            self._occupied_zones.add(zone)


def _get_box(track: _Track) -> TrackBox:
    return track.center, track.size


def _overlaps_any(box: TrackBox, others: Sequence[TrackBox]) -> bool:
    return any(compute_iou(*box, *other) >= _MIN_SAME_OBJECT_IOU for other in others)


def _group_parts(tracks: list[_Track]) -> list[_StationaryObject]:
    """Join tracks that are stacked vertically or touch. Each object's largest part is its first."""
    objects: list[_StationaryObject] = []
    for track in sorted(tracks, key=lambda track: -compute_area(track.size)):
        for item in objects:
            center, size = item.box
            is_stacked = 2 * abs((track.center - center).real) <= (track.size + size).real
            max_gap = _MAX_PART_GAP * min(get_long_side(size), 2 * get_long_side(track.size)) if is_stacked else 0.0
            if compute_gap(center, size, track.center, track.size) <= max_gap:
                item.box = compute_union(center, size, track.center, track.size)
                item.parts.append(track)
                break
        else:
            objects.append(_StationaryObject(_get_box(track), [track]))
    return objects


def _is_person(item: _StationaryObject, silhouette_area: float) -> bool:
    """Whether ``item`` has the shape of a standing person, or walked to its position at about its present size."""
    size, walking_area = item.box[1], item.parts[0].walking_area
    has_walked = 1 / _MAX_POSTURE_AREA_RATIO <= walking_area / compute_area(size) <= _MAX_POSTURE_AREA_RATIO
    return has_walked or has_person_silhouette(size.imag, silhouette_area)
