import pytest

from tests.server.scenes import EventCollector, FrameFeeder

BAG, PERSON = (200, 150, 24, 20), (170, 120, 16, 50)
SETTINGS = {"stationary_seconds": 1, "left_object_seconds": 6}


def read_left_events(collector):
    return [event for event in collector.read_events() if event.kind == "object_left"]


@pytest.fixture
def fixed_camera(client):
    return FrameFeeder(client, **SETTINGS).train_models(), EventCollector(client)


def test_left_object_raises_one_event_that_ends_when_it_is_gone(fixed_camera):
    feeder, collector = fixed_camera
    arrival_time = feeder.time
    (blob,) = feeder.send_dwell(9, BAG).blobs
    feeder.send_dwell(4)
    start, end = read_left_events(collector)
    assert 6 <= start.timestamp - arrival_time <= 7
    assert [item.track_id for item in start.blobs] == [blob.track_id]
    assert (end.id, end.end_reason) == (start.id, "cleared")


def test_second_left_object_gets_its_own_event(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_dwell(3, BAG)
    feeder.send_dwell(8, BAG, (60, 150, 24, 20))
    starts = [event for event in read_left_events(collector) if event.phase == "started"]
    assert [event.blobs[0].box.x for event in starts] == pytest.approx([200, 60], abs=4)


def test_standing_person_is_no_left_object_and_attends_one(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_dwell(10, BAG, PERSON)
    feeder.send_dwell(5, BAG)
    assert read_left_events(collector) == []
    feeder.send_dwell(2, BAG)
    assert len(read_left_events(collector)) == 1


def test_person_who_walks_in_and_crouches_is_no_left_object(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_moving_object(3, 20, 120, size=(16, 50))
    feeder.send_dwell(10, (104, 144, 24, 26))
    assert read_left_events(collector) == []


def test_passer_by_does_not_delay_the_event(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_dwell(3, BAG)
    for step in range(40):
        feeder.send_frame(BAG, (130 + 4 * step, 130, 16, 50))
    assert len(read_left_events(collector)) == 1


@pytest.mark.parametrize("dwell_seconds", [0.1, 1])
def test_left_object_is_reported_on_a_tour_by_default(client, dwell_seconds):
    feeder, collector = FrameFeeder(client, presets=("north", "south")).train_models(), EventCollector(client)
    phases = []
    for boxes in [(), (), *[[BAG]] * 5, ()]:
        feeder.time += 25
        feeder.send_dwell(dwell_seconds, *boxes)
        feeder.send_dwell(dwell_seconds, view=1)
        phases.append([event.phase for event in read_left_events(collector)])
    assert phases == [[], [], [], [], [], ["started"], [], ["ended"]]
