"""``line_crossed`` events for the tripwires of one preset. Points are in the coordinates of the tracks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tourwatch_models.masks.blobs import MAX_BLOBS
from tourwatch_server.domain.events import CrossingDirection, EventKind
from tourwatch_server.events.clutter import ClutterFilter, get_blob_indices
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.observation import Observation, create_event_blobs
from tourwatch_server.events.tracking.records import TRACK_DTYPE

_MARGIN = 0.08  # in heights of the object: the hysteresis on each side, so that standing on a line raises nothing
_MAX_HEIGHT_ERROR = 0.15  # relative to the track's mean; beyond it, the feet are probably missing from the blob
_MIN_REPEAT_SECONDS = 0.5  # between equal crossings within a group, whose tracks may be parts of one object
_TRACK_FIELDS = TRACK_DTYPE[["id", "group_id", "blob_index", "center", "size", "mean_height", "hit_count", "is_merged"]]
_ALL_INCLUDED = np.ones(MAX_BLOBS, np.bool_)


class TripwireRule(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]  # (x, y), as fractions of the background's width and height
    direction: CrossingDirection


class TripwireMonitor:
    """Reports the crossings that are observed within a visit. The path between two visits is unknown."""

    def __init__(self, preset_id: str, emitter: EventEmitter) -> None:
        self._rules: Sequence[TripwireRule] = ()
        self._preset_id, self._emitter = preset_id, emitter
        self._clutter_filter = ClutterFilter()
        self._segments: list[list[tuple[complex, complex]]] = []  # per rule; needs the frame's aspect ratio
        self._foot_points: dict[int, list[complex | None]] = {}  # by track id, per rule: the last outside the margin
        self._crossing_times: dict[tuple[int, str, CrossingDirection], float] = {}  # by group id and tripwire

    def set_rules(self, rules: Sequence[TripwireRule]) -> None:
        if rules != self._rules:
            self._rules = rules
            self.end_visit()

    def end_visit(self) -> None:
        self._clutter_filter.reset()
        self._segments, self._foot_points = [], {}

    def process_frame(self, observation: Observation, area_range: tuple[float, float]) -> None:
        """``area_range`` is the minimum and maximum area of a blob that can cross, as fractions of the frame."""
        frame, blobs, tracks, time, _ = observation
        is_included = _ALL_INCLUDED[: len(tracks.track_ids)]
        moving = self._clutter_filter.update_tracks(
            blobs.columns, is_included, area_range, time, frame.size.pixel_count
        ).moving
        if not len(is_included):
            return
        if not self._segments:
            scale = frame.size.height / frame.size.width
            self._segments = [list(pairwise(complex(x, y * scale) for x, y in rule.points)) for rule in self._rules]
        confirmed_indices, previous_points, self._foot_points = get_blob_indices(moving), self._foot_points, {}
        for fields in tracks.records.view(_TRACK_FIELDS).tolist():
            track_id, group_id, blob_index, center, size, mean_height, hit_count, is_merged = fields
            points = self._foot_points[track_id] = previous_points.get(track_id) or [None] * len(self._rules)
            # The mean is not updated during a merge, so the test would delay a crossing until the objects separate.
            if blob_index < 0 or (not is_merged and abs(size.imag - mean_height) > _MAX_HEIGHT_ERROR * mean_height):
                continue
            foot, is_confirmed = center + 0.5j * size.imag, hit_count > 1 and blob_index in confirmed_indices
            for rule_index, (start, segments) in enumerate(zip(points, self._segments, strict=True)):
                if (start is None or is_confirmed) and _is_outside_margin(foot, segments, _MARGIN * size.imag):
                    direction = None if start is None else find_crossing(start, foot, segments)
                    if direction and tracks.is_minor_part(track_id):
                        continue  # the crossing is reported if the track separates
                    points[rule_index] = foot
                    if direction:
                        self._report_crossing(observation, self._rules[rule_index], direction, group_id, blob_index)

    def _report_crossing(
        self, observation: Observation, rule: TripwireRule, direction: CrossingDirection, group_id: int, blob_index: int
    ) -> None:
        key, min_time = (group_id, rule.name, direction), observation.time - _MIN_REPEAT_SECONDS
        self._crossing_times = {key: time for key, time in self._crossing_times.items() if time > min_time}
        if rule.direction in (direction, CrossingDirection.BOTH) and key not in self._crossing_times:
            self._crossing_times[key] = observation.time
            self._emitter.emit_instant_event(
                EventKind.LINE_CROSSED,
                self._preset_id,
                frame=observation.frame,
                blobs=create_event_blobs(observation.blobs, [blob_index]),
                tripwire=rule.name,
                direction=direction,
            )


def find_crossing(start: complex, end: complex, segments: list[tuple[complex, complex]]) -> CrossingDirection | None:
    """Return the net direction in which the step from ``start`` to ``end`` crosses a polyline, or None.

    Left and right are as seen along ``segments``, on an image whose y axis points down.
    """
    rightward_count = 0
    for first, second in segments:
        if _is_to_the_right(first, start, end) != _is_to_the_right(second, start, end):
            rightward_count += _is_to_the_right(end, first, second) - _is_to_the_right(start, first, second)
    if not rightward_count:
        return None
    return CrossingDirection.LEFT_TO_RIGHT if rightward_count > 0 else CrossingDirection.RIGHT_TO_LEFT


def _is_to_the_right(point: complex, start: complex, end: complex) -> bool:
    return ((point - start) * (end - start).conjugate()).imag > 0


def _is_outside_margin(point: complex, segments: list[tuple[complex, complex]], margin: float) -> bool:
    for start, end in segments:
        fraction = ((point - start) / (end - start)).real if start != end else 0.0
        if abs(point - start - (end - start) * min(max(fraction, 0.0), 1.0)) < margin:
            return False
    return True
