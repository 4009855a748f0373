"""Compares what the sinks receive with the servers' trace and the injected faults."""

import json
import math
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.faults.cameras import ROUND_SECONDS
from tests.faults.deployment import SILENCE_SECONDS, SINKS

HANG_TIMEOUT_SECONDS = 10  # after which `watch` gives up on a camera or a server that keeps its connection open
_LOSS_KINDS = ("events_missed", "dropped")


class Violation(NamedTuple):
    kind: str  # lost_event, blind_interval, or no_recovery
    detail: str


class BlindInterval(NamedTuple):
    unreported_seconds: float
    includes_hang: bool


class InvariantMonitor:
    """Call ``update`` periodically, on one thread. Times are by ``time.monotonic``, which all processes share.

    Args:
        margin_seconds: The time allowed for a report beyond the product's timeouts, for polling and CPU load.
    """

    def __init__(self, deployment, margin_seconds):
        self.violations, self.blind_intervals = [], []
        self.published_counts, self.delivery_counts = Counter(), Counter()
        self.hang_times = defaultdict(float)  # by camera id: when it, its server or its database last hung
        self._deployment, self._margin_seconds = deployment, margin_seconds
        self._undelivered = {}  # (sink, event id, phase) -> (publication time, description)
        self._delivered, self._retracted_ids = set(), set()
        self._loss_report_times = defaultdict(list)  # by sink
        self._topics = {}  # the latest payload of each MQTT topic
        self._frame_times = defaultdict(float)  # by camera id: the last frame that could have shown an intruder
        self._unavailable_times = defaultdict(float)  # by camera id: when the broker last had it as unavailable
        self._watching_camera_ids, self._overdue_camera_ids = set(), set()

    def update(self):
        now = time.monotonic()
        self._read_trace()
        for sink, topic, payload in self._deployment.read_new_messages():
            self._record_message(sink, topic, payload)
        for camera_id in self._deployment.camera_ids:
            self._check_blind_interval(camera_id, now)

    def is_shown_as_watching(self, camera_id):
        """Whether an MQTT subscriber would conclude that an intruder could be detected now, at every preset."""
        return self._topics.get("tourwatch/status") == "online" and all(
            self._topics.get(f"tourwatch/cameras/{camera_id}/presets/{preset_id}/state") in ("quiet", "motion")
            for preset_id in self._deployment.cameras[camera_id].views
        )

    def is_watching(self, camera_id):
        return self.is_shown_as_watching(camera_id) and time.monotonic() - self._frame_times[camera_id] < 1

    def is_overdue(self, camera_id):
        return camera_id in self._overdue_camera_ids

    def count_pending_events(self, end_time):
        """Count the deliveries of events from before ``end_time`` that are neither complete nor reported as lost."""
        return sum(
            publication_time < end_time and not self._is_reported(sink, publication_time)
            for (sink, event_id, _), (publication_time, _) in self._undelivered.copy().items()
            if event_id not in self._retracted_ids
        )

    def settle_events(self, end_time):
        """Classify the undelivered events from before ``end_time``, so that no later loss report can cover them."""
        for key, (publication_time, description) in self._undelivered.copy().items():
            if publication_time < end_time and self._undelivered.pop(key, None) and key[1] not in self._retracted_ids:
                if self._is_reported(key[0], publication_time):
                    self.delivery_counts[f"reported as lost to {key[0]}"] += 1
                else:
                    self.add_violation("lost_event", f"{key[0]} lacks {description} of {publication_time:.2f}")

    def add_violation(self, kind, detail):
        self.violations.append(Violation(kind, detail))
        self._deployment.write_log(f"VIOLATION {kind}: {detail}")

    def _is_reported(self, sink, publication_time):
        return max(self._loss_report_times[sink], default=-math.inf) > publication_time

    def _read_trace(self):
        while self._deployment.trace:
            trace_time, record_type, camera_id, *fields = json.loads(self._deployment.trace.pop(0))
            if record_type == "frame":
                if not self._deployment.cameras[camera_id].fault:  # the server may consider a faulty frame ok
                    self._frame_times[camera_id] = trace_time
                continue
            if record_type == "retraction":
                self._retracted_ids.update(fields)
                self.delivery_counts["retracted"] = len(self._retracted_ids)
                continue
            event_id, phase, kind = fields
            description = f"{camera_id} {kind} {phase} {event_id}"
            self._deployment.write_log(f"published: {description}")
            self.published_counts[f"{kind} {phase}"] += 1
            for key in {(sink, event_id, phase) for sink in SINKS} - self._delivered:
                self._undelivered[key] = trace_time, description

    def _record_message(self, sink, topic, payload):
        if topic and not topic.endswith(("/events", "/losses")):
            if topic.endswith(("/health", "/status")):
                self._deployment.write_log(f"{topic}: {payload}")
            self._topics[topic] = payload
            return
        message = json.loads(payload)
        if message["kind"] in _LOSS_KINDS:
            self._deployment.write_log(f"{sink}: {payload}")
            self._loss_report_times[sink].append(time.monotonic())
            self.delivery_counts[f"{message['kind']} messages"] += 1
        elif message["kind"] != "state":
            key = sink, message["id"], message["phase"]
            self.delivery_counts["duplicates"] += key in self._delivered
            self._delivered.add(key)
            self._undelivered.pop(key, None)

    def _check_blind_interval(self, camera_id, now):
        start_time = max(self._frame_times[camera_id], self._unavailable_times[camera_id])
        interval = BlindInterval(now - start_time, includes_hang=self.hang_times[camera_id] > start_time)
        detection_seconds = 3 * ROUND_SECONDS if self._deployment.cameras[camera_id].is_touring else SILENCE_SECONDS
        timeout = detection_seconds + HANG_TIMEOUT_SECONDS * interval.includes_hang + self._margin_seconds
        if self.is_shown_as_watching(camera_id):
            self._watching_camera_ids.add(camera_id)
        else:
            if camera_id in self._watching_camera_ids:
                self._watching_camera_ids.remove(camera_id)
                self.blind_intervals.append(interval)
            self._unavailable_times[camera_id] = now
        if interval.unreported_seconds <= timeout:
            self._overdue_camera_ids.discard(camera_id)
        elif start_time and camera_id not in self._overdue_camera_ids:
            self._overdue_camera_ids.add(camera_id)
            fault = self._deployment.cameras[camera_id].fault or "not processed"
            self.add_violation("blind_interval", f"{camera_id} is {fault}, and shown as watching for {timeout} s")
