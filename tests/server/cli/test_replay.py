import json
from datetime import datetime

import pytest

from tests.server.cli.commands import expect_error, expect_success, read_json_lines
from tests.server.scenes import render_image
from tests.server.video.clips import write_clip, write_images
from tourwatch import Client, Period, Schedule, Zone
from tourwatch_server.simulator import VirtualCamera, create_street_presets

LEFT_HALF, RIGHT_HALF = ([(x, 0), (x + 0.5, 0), (x + 0.5, 1), (x, 1)] for x in (0, 0.5))


@pytest.fixture
def run_dry(start_server, tmp_path):
    """Replays two files, with an intruder on the left in the second, for a camera that is armed on Wednesday nights."""
    server = start_server(write_token="write", read_token="read")
    (tmp_path / "token").write_text("read")
    intruder_images = [render_image((40 + 4 * index, 100, 30, 60)) for index in range(10)]
    clips = [
        write_clip(tmp_path / name, images, times=[index / 5 for index in range(10)], crf="12")
        for name, images in (("a.mp4", [render_image()] * 10), ("b.mp4", intruder_images))
    ]

    def run_replay(*options):
        server_options = ("--server", server.address, "--token-file", tmp_path / "token", "--camera", "gate")
        expect_success("run", *clips, "--out", tmp_path / "out", *server_options, "--dry-run", *options)
        return [event for event in read_json_lines(tmp_path / "out/events.jsonl") if event["phase"] == "started"]

    with Client(server.address, token="write") as client:
        client.configure_camera("gate", schedule=Schedule("UTC", [Period(["wednesday"], "22:00", "23:00")]))
        client.register_pose("gate", "north", reference=render_image(), zones=[Zone("fence", LEFT_HALF)])
        yield run_replay
        assert [(preset.frames_learnt, preset.zones[0].name) for preset in client.list_presets("gate")] == [
            (1, "fence")
        ]
        assert client.list_events("gate") == []


def test_dry_run_applies_the_live_zones_and_schedule_at_the_recorded_time(run_dry):
    (event,) = run_dry("--start-time", "2030-01-02T23:30:00+01:00")
    assert (event["kind"], event["preset"], event["zone"]) == ("motion", "north", "fence")
    assert event["time"].startswith("2030-01-02T22:30:02")
    assert event["timestamp"] == pytest.approx(datetime.fromisoformat(event["time"]).timestamp(), abs=0.01)
    assert run_dry("--start-time", "2030-01-02T12:00:00Z") == []


def test_setup_file_overrides_the_live_zones(run_dry, tmp_path):
    assert len(run_dry()) == 1
    setup = {"presets": [{"id": "north", "zones": [{"name": "road", "polygon": RIGHT_HALF}]}]}
    (tmp_path / "zones.json").write_text(json.dumps(setup))
    assert run_dry("--setup", tmp_path / "zones.json") == []


@pytest.mark.parametrize(("options", "expects_view_lost"), [((), True), (("--hold", "19-121"), False)])
def test_an_announced_hold_raises_no_view_lost(tmp_path, options, expects_view_lost):
    camera, poses = VirtualCamera(), list(create_street_presets(2).values())
    visits = [index % 2 for index in range(10)] + [0] * 50 + [1, 0, 1]
    images = {f"{index}.png": camera.render_frame(poses[visits[index // 4]], index / 2).image for index in range(252)}
    directory = write_images(tmp_path / "images", images)
    expect_success("run", directory, "--out", tmp_path / "out", "--fps", 2, "--no-overlay", *options)
    kinds = {event["kind"] for event in read_json_lines(tmp_path / "out/events.jsonl")}
    assert ("view_lost" in kinds) == expects_view_lost
    assert len(read_json_lines(tmp_path / "out/results.jsonl")) == 252


@pytest.mark.parametrize("options", [("--hold", "60"), ("--hold", "9-3"), ("--start-time", "noon"), ("--dry-run",)])
def test_an_invalid_replay_option_is_named(tmp_path, options):
    clip = write_clip(tmp_path / "a.mp4", [render_image()])
    assert options[0] in expect_error("run", clip, "--out", tmp_path / "out", *options)
