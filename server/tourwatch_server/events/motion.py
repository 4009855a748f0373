"""Debounced motion and stationary events for one zone. Times are camera times, in seconds."""

from typing import NamedTuple

from tourwatch_server.domain.events import EndReason, EventKind
from tourwatch_server.domain.frames import FrameInfo
from tourwatch_server.events.arrivals import ArrivalFilter
from tourwatch_server.events.clutter import ClutterFilter, get_blob_indices, get_start_times
from tourwatch_server.events.debouncer import Debouncer
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.observation import Observation, create_event_blobs

_SINGLE_FRAME_VISIT_SECONDS = 1.0  # the duration that is attributed to an object in a single-frame visit
_MAX_GAP_FRACTION = 0.25  # of min_duration_seconds: a longer gap in the detections restarts that duration


class MotionRule(NamedTuple):
    """The fields after ``zone`` have the names of the settings that they come from."""

    zone: str  # empty for a preset without include zones
    min_object_area: float
    max_object_area: float
    min_duration_seconds: float

    def accepts_area(self, area_fraction: float) -> bool:
        return self.min_object_area <= area_fraction <= self.max_object_area


class ZoneMonitor:
    """A zone has at most one open motion event, which a new object replaces with its own."""

    def __init__(self, preset_id: str, rule: MotionRule, emitter: EventEmitter) -> None:
        self.rule = rule
        self._scope = preset_id, rule.zone
        self._emitter = emitter
        self._reset()

    def process_frame(self, observation: Observation, zone_index: int, clear_seconds: float) -> None:
        """``zone_index`` is the zone's row in the blobs' membership, and ``clear_seconds`` the setting."""
        frame, blobs, _, time, is_single_frame_visit = observation
        rule = self.rule
        moving, stationary = self._clutter_filter.update_tracks(
            blobs.columns,
            blobs.membership[zone_index],
            (rule.min_object_area, rule.max_object_area),
            time,
            frame.size.pixel_count,
            confirm_all=is_single_frame_visit,
        )
        if len(moving):
            self._process_moving_blobs(observation, get_start_times(moving))
        else:
            is_open = self._emitter.is_open(EventKind.MOTION, *self._scope)
            max_gap_seconds = clear_seconds if is_open else rule.min_duration_seconds * _MAX_GAP_FRACTION
            self._moving.record_miss(time, max_gap_seconds, is_single_frame_visit=is_single_frame_visit)
        if len(stationary):
            self._stationary.record_detection(time)
            if not self._emitter.is_open(EventKind.STATIONARY, *self._scope):
                self._start_event(EventKind.STATIONARY, observation, get_blob_indices(stationary))
        else:
            self._stationary.record_miss(time, clear_seconds, is_single_frame_visit=is_single_frame_visit)
        self._end_cleared_events(frame)

    def end_visit(self) -> None:
        """End the events if the zone was empty for the whole visit."""
        self._clutter_filter.reset()
        self._moving.end_visit()
        self._stationary.end_visit()
        self._end_cleared_events(None)

    def end_all_events(self, reason: EndReason) -> None:
        for kind in (EventKind.STATIONARY, EventKind.MOTION):
            self._emitter.end_event(kind, *self._scope, reason=reason)
        self._reset()

    def _reset(self) -> None:
        self._clutter_filter, self._arrivals = ClutterFilter(), ArrivalFilter()
        self._moving, self._stationary = Debouncer(), Debouncer()

    def _process_moving_blobs(self, observation: Observation, start_times: dict[int, float]) -> None:
        """``start_times`` has the time at which each moving blob appeared in the zone, by its index."""
        frame, _, tracks, time, is_single_frame_visit = observation
        credit_seconds = _SINGLE_FRAME_VISIT_SECONDS if is_single_frame_visit else 0.0
        min_seconds = self.rule.min_duration_seconds
        active_seconds = time - self._moving.record_detection(min(*start_times.values(), time - credit_seconds))
        if self._emitter.is_open(EventKind.MOTION, *self._scope):
            if not (indices := self._arrivals.find_new_objects(tracks, start_times, time, min_seconds, credit_seconds)):
                return
            self._emitter.end_event(EventKind.MOTION, *self._scope, frame=frame)
        elif active_seconds >= min_seconds:
            self._arrivals.forget_reported()
            indices = list(start_times)
        else:
            return
        self._arrivals.mark_reported(tracks, indices)
        self._start_event(EventKind.MOTION, observation, indices)

    def _start_event(self, kind: EventKind, observation: Observation, indices: list[int]) -> None:
        blobs = create_event_blobs(observation.blobs, indices)
        self._emitter.start_event(kind, *self._scope, frame=observation.frame, blobs=blobs)

    def _end_cleared_events(self, frame: FrameInfo | None) -> None:
        if not self._stationary.is_active:
            self._emitter.end_event(EventKind.STATIONARY, *self._scope, frame=frame)
            if not self._moving.is_active:
                self._emitter.end_event(EventKind.MOTION, *self._scope, frame=frame)
