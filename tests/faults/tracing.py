"""Runs `tourwatch` with a trace on standard output: each event that it publishes, and each frame that is ``ok``.

The trace is the ground truth of the invariants. It does not pass through the store or the API, which are under test.
"""

import json
import os
import time

from tourwatch_server import service
from tourwatch_server.cli import main
from tourwatch_server.events.frozen_stream import FrozenStreamDetector
from tourwatch_server.events.log import EventLog
from tourwatch_server.storage.event_log_sync import EventLogSync
from tourwatch_server.storage.loss_flag import LossFlag


def write_trace(*fields):
    os.write(1, json.dumps([time.monotonic(), *fields]).encode() + b"\n")


def install_trace():
    publish_event, process_frame = EventLog.publish_event, service.process_frame
    filter_entries = EventLogSync._filter_entries

    def publish_traced_event(log, event):
        publish_event(log, event)
        if event:
            write_trace("event", event.camera_id, event.event_id, event.phase.name.lower(), event.kind.name.lower())

    def process_traced_frame(camera, *arguments):
        response = process_frame(camera, *arguments)
        if camera.events.latest_frame.status.name == "OK":
            write_trace("frame", camera.id)
        return response

    def filter_traced_entries(sync, connection, batch, owners):
        """A replica that resumes after a suspension reports silence for cameras that have moved, and retracts it."""
        entries = filter_entries(sync, connection, batch, owners)
        for entry in batch:
            event = entry.event
            is_silence = event and (event.kind.name, event.phase.name) == ("STREAM_SILENT", "STARTED")
            if is_silence and entry not in entries and owners.get(event.camera_id) != sync._token:
                write_trace("retraction", event.camera_id, event.event_id)
        return entries

    EventLogSync._filter_entries = filter_traced_entries
    EventLog.publish_event, service.process_frame = publish_traced_event, process_traced_frame


def install_defects():
    """Break each invariant: forget unstored events in a crash, and never detect a frozen stream."""
    LossFlag.update = lambda *_: None
    FrozenStreamDetector.detect_freeze = lambda *_: False


def run_traced_command(arguments, stdout, stderr, has_defects):
    """The body of a subprocess. ``stdout`` and ``stderr`` are the write ends of pipes."""
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    install_trace()
    if has_defects:
        install_defects()
    main(arguments)
