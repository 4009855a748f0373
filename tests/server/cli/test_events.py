import csv
import json
import time

import cv2
import pytest

from tests.programs import wait_until
from tests.server.cli.commands import expect_error, expect_success, run_cli
from tests.server.scenes import HEIGHT, WIDTH, FrameFeeder
from tourwatch_server.domain.events import CrossingDirection, Event, EventKind, EventPhase

EVENT_COUNT = 1203  # more than one page


@pytest.fixture
def events_command(server, client):
    """Stores one event a minute up to now: every third a crossing at "=gate", and the others changes at "yard"."""
    for camera in ("=gate", "yard"):
        client.configure_camera(camera)
    now = time.time()
    for index in range(EVENT_COUNT):
        fields = {"event_id": str(index), "phase": EventPhase.HAPPENED, "time": now - 60 * (EVENT_COUNT - index) + 30}
        if index % 3:
            event = Event(kind=EventKind.SCENE_CHANGED, camera_id="yard", preset_id="1", **fields)
        else:
            crossing = {"tripwire": "fence", "direction": CrossingDirection.LEFT_TO_RIGHT, "preset_name": "North, top"}
            event = Event(kind=EventKind.LINE_CROSSED, camera_id="=gate", preset_id="2", **fields, **crossing)
        server.service.context.events.publish_event(event)
    wait_until(lambda: [event.id for event in client.list_events(limit=1)] == [str(EVENT_COUNT - 1)])
    return ["events", "--server", server.address]


def test_json_lines_have_every_page_and_filters_apply(events_command):
    def read_ids(*options):
        output = expect_success(*events_command, "--format", "jsonl", *options)
        return [int(json.loads(line)["id"]) for line in output.splitlines()]

    assert read_ids() == list(reversed(range(EVENT_COUNT)))
    assert read_ids("--kind", "line_crossed", "--limit", 2) == [1200, 1197]
    assert read_ids("--camera", "yard", "--since", "5m", "--until", "60s") == [1201, 1199, 1198]
    assert read_ids("--preset", "2", "--since", "2001-01-01", "--limit", 1) == [1200]
    assert read_ids("--phase", "ended") == read_ids("--zone", "drive") == []


def test_the_table_says_that_it_is_truncated(events_command):
    result = run_cli(*events_command)
    assert len(result.stdout.splitlines()) == 101
    assert result.stdout.splitlines()[3].endswith("=gate / North, top / fence (left_to_right)")
    assert "newest 100" in result.stderr


def test_csv_keeps_names_as_text(events_command):
    output = expect_success(*events_command, "--format", "csv", "--kind", "line_crossed", "--limit", 1)
    [row] = csv.DictReader(output.splitlines())
    assert (row["camera"], row["preset_name"], row["direction"]) == ("'=gate", "North, top", "left_to_right")


def test_images_are_saved_by_event_id(server, client, tmp_path):
    FrameFeeder(client, algorithm="mode_tracking").train_models().send_moving_object(1, 100, 100)
    wait_until(lambda: client.list_events(kinds=["motion"]))
    [event] = client.list_events(kinds=["motion"])
    expect_success("events", "--server", server.address, "--images", tmp_path / "images")
    assert cv2.imread(tmp_path / "images" / f"{event.id}.jpg").shape == (HEIGHT, WIDTH, 3)


def test_invalid_filters_are_named(server):
    assert "--since is 'yesterday'" in expect_error("events", "--server", server.address, "--since", "yesterday")
    assert "'moton'" in expect_error("events", "--server", server.address, "--kind", "moton")
