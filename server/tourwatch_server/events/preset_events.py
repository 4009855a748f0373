"""Tracks the objects in one preset's view, and applies its event rules to them."""

from typing import Protocol

import numpy as np

from tourwatch_models import FrameImage, Result
from tourwatch_models.masks.blobs import Blobs
from tourwatch_models.types import Int64Array
from tourwatch_server.captions.blob_filter import CaptionFilter, exclude_possible_captions
from tourwatch_server.captions.locator import CaptionLocator
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.frames import FrameInfo, ZonedBlobs
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.left_objects import LeftObjectMonitor
from tourwatch_server.events.motion import MotionRule, ZoneMonitor
from tourwatch_server.events.observation import Observation
from tourwatch_server.events.removed_objects import RemovedObjectMonitor, exclude_ghosts
from tourwatch_server.events.tracking.tracker import ObjectTracker, TrackIdCounter, create_detections
from tourwatch_server.events.tripwires import TripwireMonitor, TripwireRule
from tourwatch_server.settings import Settings


class PresetRules(Protocol):
    motion_rules: list[MotionRule]  # one per zone
    tripwire_rules: list[TripwireRule]

    def assign_blobs(self, blobs: Blobs, track_ids: Int64Array, result: Result) -> ZonedBlobs: ...


class PresetEvents:
    """Call ``set_rules`` before the first frame."""

    def __init__(
        self, preset_id: str, emitter: EventEmitter, id_counter: TrackIdCounter, caption_locator: CaptionLocator
    ) -> None:
        """``id_counter`` and ``caption_locator`` are shared by the camera's presets."""
        self._preset_id, self._emitter = preset_id, emitter
        self._caption_locator, self._caption_filter = caption_locator, CaptionFilter()
        self._tracker = ObjectTracker(id_counter)
        self._zone_monitors: dict[str, ZoneMonitor] = {}
        self._tripwires = TripwireMonitor(preset_id, emitter)
        self._left_objects = LeftObjectMonitor(preset_id, emitter)
        self._removed_objects = RemovedObjectMonitor(preset_id, emitter)

    def set_rules(self, rules: PresetRules, settings: Settings) -> None:
        """Replace the rules. A zone that keeps its name keeps its open events; those of other zones end."""
        self._rules, self._settings = rules, settings
        old_monitors, self._zone_monitors = self._zone_monitors, {}
        for rule in rules.motion_rules:
            monitor = old_monitors.pop(rule.zone, None) or ZoneMonitor(self._preset_id, rule, self._emitter)
            monitor.rule, self._zone_monitors[rule.zone] = rule, monitor
        for zone, monitor in old_monitors.items():
            self._left_objects.end_zone_event(zone, EndReason.DELETED)
            monitor.end_all_events(EndReason.DELETED)
        self._tripwires.set_rules(rules.tripwire_rules)

    def process_frame(
        self, frame: FrameInfo, image: FrameImage, result: Result, time: float, *, is_single_frame_visit: bool
    ) -> ZonedBlobs:
        """Start and end events for a frame whose status is OK, and return its blobs with their zones and tracks.

        Args:
            time: The frame's camera time, in seconds.
            is_single_frame_visit: Whether no further frame of this visit is expected to confirm the blobs.
        """
        rules, settings = self._rules, self._settings
        self._caption_locator.process_frame(image, self._preset_id, time)
        result = self._caption_filter.filter_result(result, self._caption_locator)
        tracks = self._tracker.update_tracks(result, image, time)
        self._emitter.images.set_tracks(tracks)
        blobs = rules.assign_blobs(result.blobs, tracks.track_ids, result)
        object_blobs = exclude_ghosts(blobs, result.ghosts) if result.ghosts else blobs
        if self._caption_locator.is_starting and result.blobs:
            object_blobs = exclude_possible_captions(object_blobs, frame.size.height)
        observation = Observation(frame, object_blobs, tracks, time, is_single_frame_visit)
        for zone_index, monitor in enumerate(self._zone_monitors.values()):
            monitor.process_frame(observation, zone_index, settings.clear_seconds)
        if rules.tripwire_rules:
            self._tripwires.process_frame(observation, (settings.min_object_area, settings.max_object_area))
        self._left_objects.process_frame(
            observation, rules.motion_rules, settings.left_object_seconds, settings.clear_seconds
        )
        self._removed_objects.expire_regions(tracks.records, time)
        if result.removed:
            self._removed_objects.process_regions(
                observation,
                rules.assign_blobs(result.removed, np.zeros(len(result.removed), np.int64), result),
                create_detections(result.removed, result, image),
                rules.motion_rules,
                self._left_objects.person_boxes,
            )
        return blobs

    def end_visit(self) -> None:
        """End the events of the zones that were empty for the whole visit."""
        self._tracker.end_visit()
        self._tripwires.end_visit()
        self._left_objects.end_visit()
        for monitor in self._zone_monitors.values():
            monitor.end_visit()

    def end_all_events(self, reason: EndReason) -> None:
        """End every zone's events, and discard the tracks."""
        for zone, monitor in self._zone_monitors.items():
            self._left_objects.end_zone_event(zone, reason)
            monitor.end_all_events(reason)
        self._tracker.reset()
        self._tripwires.end_visit()
        self._removed_objects = RemovedObjectMonitor(self._preset_id, self._emitter)
