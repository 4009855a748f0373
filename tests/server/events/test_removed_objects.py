from unittest.mock import Mock

import numpy as np
import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_server.domain.frames import ZonedBlobs
from tourwatch_server.events.motion import MotionRule
from tourwatch_server.events.removed_objects import RemovedObjectMonitor, exclude_ghosts
from tourwatch_server.events.tracking.records import TRACK_DTYPE

CRATE, PERSON = (200, 150, 30, 26), (100, 130, 18, 54)


def read_removals(collector):
    return [event for event in collector.read_events() if event.kind == "object_removed"]


def send_visits(feeder, visit_count, *boxes, dwell_seconds=1):
    for _ in range(visit_count):
        feeder.time += 20
        feeder.send_dwell(dwell_seconds, *boxes)


@pytest.mark.parametrize("dwell_seconds", [0.1, 1])
def test_removal_between_visits_raises_one_event(client, dwell_seconds):
    feeder, collector = FrameFeeder(client), EventCollector(client)
    send_visits(feeder, 10, CRATE, dwell_seconds=dwell_seconds)
    send_visits(feeder, 5, dwell_seconds=dwell_seconds)
    (event,) = read_removals(collector)
    assert event.blobs[0].box == pytest.approx(CRATE, abs=5)


def test_blob_inside_a_removed_region_is_in_no_zone_but_a_person_who_touches_it_is():
    def create_blobs(*boxes):
        mask = np.zeros((240, 320), np.uint8)
        for x, y, width, height in boxes:
            mask[y : y + height, x : x + width] = 255
        return find_blobs(mask, mask, None, Size(320, 240))

    columns = create_blobs((226, 130, 18, 54), (201, 151, 22, 26)).columns
    blobs = ZonedBlobs(columns, np.ones((1, 2), np.bool_), ("",), np.array([1, 2]))
    assert exclude_ghosts(blobs, create_blobs(CRATE)).membership.tolist() == [[True, False]]


def test_ghost_of_the_first_visit_is_no_removal(client):
    feeder, collector = FrameFeeder(client), EventCollector(client)
    send_visits(feeder, 1, CRATE)
    send_visits(feeder, 5)
    assert collector.read_summaries() == []


def test_person_who_walks_away_is_no_removal(client):
    feeder, collector = FrameFeeder(client), EventCollector(client)
    send_visits(feeder, 10, PERSON)
    feeder.send_moving_object(3, *PERSON[:2], size=PERSON[2:])
    assert collector.read_summaries() == ["motion started north"]


@pytest.mark.parametrize(("is_at_rest", "expected_count"), [(True, 1), (False, 2)])
def test_region_that_remains_a_stationary_blob_is_reported_once(is_at_rest, expected_count):
    mask, size, emitter = np.zeros((240, 320), np.uint8), Size(320, 240), Mock()
    mask[150:176, 200:230] = 255
    removed = ZonedBlobs(find_blobs(mask, mask, None, size).columns, np.ones((1, 1), np.bool_), ("",), np.zeros(1, int))
    monitor, records = RemovedObjectMonitor("north", emitter), np.zeros(1, TRACK_DTYPE)
    records["center"], records["size"], records["is_at_rest"] = 0.67 + 0.51j, 0.09 + 0.08j, is_at_rest
    for time in range(0, 600, 30):
        monitor.expire_regions(records, time)
        if time in (0, 570):
            observation = Mock(time=time, frame=Mock(size=size))
            monitor.process_regions(observation, removed, records, [MotionRule("", 0, 1, 0)], [])
    assert emitter.emit_instant_event.call_count == expected_count
