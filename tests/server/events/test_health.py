"""Each fault must reach the events, the listings and the metrics, in time and with the same state."""

import numpy as np
import pytest

from tests.programs import wait_until
from tests.server.tour.harness import A, B, C, CameraHarness, D
from tourwatch import Client, Pose, Zone
from tourwatch_server.simulator import Lighting, Tour

SQUARE = [(0.3, 0.3), (0.7, 0.3), (0.7, 0.7), (0.3, 0.7)]


@pytest.fixture
def get_states(server, client):
    """Return a function that gives the listed states by preset id, "" for the camera, if the metrics agree."""

    def get_listed_states():
        (camera,) = client.list_cameras()
        states = {"": camera.health.state} | {preset.id: preset.health.state for preset in client.list_presets("gate")}
        families = server.service.context.metrics.registry.collect()
        samples = [sample for family in families if family.name.endswith("_health") for sample in family.samples]
        assert {sample.labels.get("preset", ""): sample.labels["state"] for sample in samples} == states
        return states

    return get_listed_states


def get_camera_health(client):
    return client.list_cameras()[0].health


def send_rounds(harness, round_count, **views):
    for _ in range(round_count):
        for preset, view in views.items():
            harness.send_visit(view, preset)


def render_corrupt_image(harness):
    image = harness.render_image(A)
    image[128:] = (0, 135, 0)
    return image


def test_camera_learns_and_then_watches(client, get_states):
    harness = CameraHarness(client, "a", "b")
    assert get_states() == {"": "learning", "a": "learning", "b": "learning"}
    harness.send_dwell(A, "a")
    assert get_states() == {"": "watching", "a": "watching", "b": "learning"}
    health = get_camera_health(client)
    harness.send_visit(B, "b")
    assert (get_camera_health(client), health.reason) == (health, "")
    client.reset_preset("gate", "a")
    assert get_states() == {"": "watching", "a": "learning", "b": "watching"}
    assert harness.read_events() == []


def test_camera_that_never_connects_is_stalled(client, clock, get_states):
    harness = CameraHarness(client, "a")
    clock.skip(30)
    assert wait_until(harness.read_events) == ["detection_stalled started"]
    wait_until(lambda: get_camera_health(client).state == "stalled")
    assert get_states() == {"": "stalled", "a": "stalled"}
    assert "no valid frame" in get_camera_health(client).reason
    assert get_camera_health(client).since.timestamp() == pytest.approx(clock.wall(), abs=10)
    harness.send_dwell(A, "a")
    assert harness.read_events() == ["detection_stalled ended cleared"]
    assert get_states() == {"": "watching", "a": "watching"}


@pytest.mark.parametrize("status", ["unknown_view", "learning", "moving", "bad_frame"])
def test_frames_that_are_never_processed_stall_the_camera_within_silence_seconds(client, get_states, status):
    harness = CameraHarness(client, silence_seconds=8)
    client.register_pose("gate", "a", pan=0.1)
    if status in ("moving", "bad_frame"):
        harness.send_dwell(A, "a")
    send_frame = {
        "unknown_view": lambda _: harness.send_frame(A, gap_seconds=0.25, pose=Pose(0.12)),
        "learning": lambda _: harness.send_frame(A, "a", gap_seconds=0.25, learn=False),
        "moving": lambda index: harness.send_frame(
            harness.camera.offset_pose(A, right=0.06 * (index + 1)), gap_seconds=0.25
        ),
        "bad_frame": lambda _: harness.send_frame(render_corrupt_image(harness), gap_seconds=0.25),
    }[status]
    for index in range(30):
        send_frame(index)
    assert harness.read_events() == []
    assert {send_frame(index).status for index in range(30, 33)} == {status}
    assert harness.read_events("detection_stalled") == ["detection_stalled started"]
    assert get_states() == {"": "stalled", "a": "stalled"}
    assert f"frames are {status}" in get_camera_health(client).reason


@pytest.mark.parametrize("history", ["none", "pause", "earlier turn"])
@pytest.mark.parametrize("discover_presets", [False, True])
def test_fixed_camera_that_is_turned_away_loses_its_view_within_silence_seconds(
    client, get_states, discover_presets, history
):
    presets, preset_id = ((), "view-1") if discover_presets else (("a",), "a")
    harness = CameraHarness(client, *presets, discover_presets=discover_presets)
    harness.send_dwell(A)
    harness.send_dwell(A, frame_count=30, gap_seconds=2)
    if history != "none":
        harness.send_visit(C if history == "earlier turn" else A, frame_count=8, gap_seconds=3)
        harness.send_visit(A, gap_seconds=3)
    harness.send_dwell(B, frame_count=29, gap_seconds=1)
    assert harness.read_events() == []
    harness.send_frame(B, gap_seconds=1.001)
    assert harness.read_events() == [f"view_lost started {preset_id}"]
    harness.send_dwell(B, gap_seconds=1)
    assert (get_states()[""], get_states()[preset_id]) == ("view_lost", "view_lost")
    harness.send_visit(A)
    assert get_states()[""] == "watching"


@pytest.mark.parametrize("interruption", ["outage", "turn"])
def test_repeated_interruptions_do_not_make_a_fixed_camera_a_tour(start_server, tmp_path, interruption):
    server = start_server(state=tmp_path)
    with Client(server.address) as client:
        harness = CameraHarness(client, "a", silence_seconds=8)
        for _ in range(3):
            harness.send_dwell(A, frame_count=12, gap_seconds=1)
            if interruption == "turn":
                harness.send_dwell(B, frame_count=3, gap_seconds=1)
            harness.send_visit(A, gap_seconds=3)
        server.stop()
        start_server(state=tmp_path, listen=server.address)
        harness.send_dwell(B, frame_count=10, gap_seconds=1)
        assert harness.read_events("view_lost") == ["view_lost started a"]


@pytest.mark.parametrize(
    ("interruption", "durations"), [("outage", (20, 20, 20)), ("cover", (20, 20, 20)), ("turn", (6, 30, 15))]
)
def test_fixed_camera_with_only_short_periods_of_streaming_is_not_a_tour(client, interruption, durations):
    harness, rng = CameraHarness(client, "a", silence_seconds=8), np.random.default_rng(0)
    harness.send_dwell(A)
    for seconds in durations:
        if interruption == "outage":
            harness.time += seconds
        else:
            for _ in range(seconds):
                view = B if interruption == "turn" else rng.integers(8, 12, (192, 256, 3), np.uint8)
                harness.send_frame(view, gap_seconds=1)
        assert harness.send_dwell(A, gap_seconds=0.5)[-1].status == "ok"
    harness.read_events()
    harness.send_dwell(B, frame_count=7, gap_seconds=1)
    assert harness.read_events() == []
    harness.send_frame(B, gap_seconds=1.001)
    assert harness.read_events() == ["view_lost started a"]


@pytest.mark.parametrize("sends_other_views", [False, True])
def test_regular_visits_to_the_only_preset_keep_the_timeouts_of_a_tour(start_server, tmp_path, sends_other_views):
    def send_round():
        if sends_other_views:
            harness.send_dwell(B, frame_count=20, gap_seconds=1)
        else:
            harness.send_frame(B, gap_seconds=20)  # the burst starts before the camera has arrived
        harness.send_dwell(A, gap_seconds=0.5)

    server = start_server(state=tmp_path)
    with Client(server.address) as client:
        harness = CameraHarness(client, "a", silence_seconds=8)
        harness.send_dwell(A)
        for _ in range(2):
            send_round()
        harness.read_events()
        server.stop()
        start_server(state=tmp_path, listen=server.address)
        for _ in range(3):
            send_round()
        assert harness.read_events("view_lost", "detection_stalled") == []


def test_frozen_and_then_silent_stream_has_one_state_at_a_time(client, clock, get_states):
    harness = CameraHarness(client, "a")
    harness.send_dwell(A)
    harness.send_dwell(harness.render_image(A, lighting=Lighting(exposure=0.9)), frame_count=17, gap_seconds=2)
    assert (harness.read_events(), get_states()) == (["stream_frozen started"], {"": "frozen", "a": "frozen"})
    clock.skip(30)
    wait_until(lambda: get_camera_health(client).state == "silent")
    assert harness.read_events() == ["stream_silent started", "stream_frozen ended no_longer_observed"]
    assert get_states() == {"": "silent", "a": "silent"}
    harness.send_frame(A)
    assert (harness.read_events(), get_states()) == (["stream_silent ended cleared"], {"": "watching", "a": "watching"})


def test_covered_lens_is_obscured_and_not_stalled(client, get_states):
    harness, rng = CameraHarness(client, "a"), np.random.default_rng(0)
    harness.send_dwell(A)
    for _ in range(40):
        harness.send_frame(rng.integers(8, 12, (192, 256, 3), np.uint8), gap_seconds=1)
    assert harness.read_events("obscured", "detection_stalled") == ["obscured started"]
    assert get_states() == {"": "obscured", "a": "obscured"}


def test_stuck_tour_loses_the_other_presets_within_three_rounds(client, get_states):
    harness = CameraHarness(client, "a", "b")
    send_rounds(harness, 3, a=A, b=B)
    harness.send_dwell(B, "b", frame_count=26, gap_seconds=2)  # a round is 20.8 s, and "a" was seen 10.4 s ago
    harness.send_frame(B, "b")
    assert harness.read_events() == ["view_lost started a"]
    assert get_states() == {"": "view_lost", "a": "view_lost", "b": "watching"}
    assert get_camera_health(client).reason == "preset 'a': not seen for 62 s; the camera is at preset 'b'"
    client.delete_preset("gate", "a")
    assert (harness.read_events(), get_states()) == (["view_lost ended a deleted"], {"": "watching", "b": "watching"})


@pytest.mark.parametrize("fault", ["stuck", "turned", "covered", "silent", "gap", "held"])
def test_consecutive_faults_do_not_lengthen_the_timeouts_of_a_tour(client, clock, fault):
    harness, rng = CameraHarness(client, "a", "b", silence_seconds=8), np.random.default_rng(0)
    for round_index in range(7):
        for preset, view in (("a", A), ("b", B)):
            harness.send_visit(view, preset, gap_seconds=2.1)  # a round is 5 s
        if round_index < 3:
            continue
        if fault == "held":
            client.hold_tour("gate", 9)
        if fault == "silent":
            clock.skip(10 * 4**round_index)
            wait_until(lambda: get_camera_health(client).state == "silent")
        if fault in ("silent", "gap"):
            harness.time += 20 if fault == "gap" else 9
            continue
        for _ in range(4 if fault in ("covered", "held") else 10):
            view = {"turned": C, "covered": rng.integers(8, 12, (192, 256, 3), np.uint8)}.get(fault, B)
            harness.send_frame(view, "b", gap_seconds=2)
    for preset, view in (("a", A), ("b", B)):
        harness.send_visit(view, preset, gap_seconds=2.1)
    assert [preset.revisit_seconds for preset in client.list_presets("gate")] == pytest.approx([5, 5])
    harness.read_events()
    harness.send_dwell(B, "b", frame_count=16, gap_seconds=1)
    assert harness.read_events("view_lost") == ["view_lost started a"]


@pytest.mark.parametrize("dwells", [(20,) * 6, (18, 40, 25, 50, 20, 30)], ids=["regular", "irregular"])
def test_tour_that_is_reprogrammed_to_be_slower_is_learnt(client, dwells):
    def send_slow_round(dwell_seconds):
        for preset, view in (("a", A), ("b", B)):
            harness.send_dwell(view, preset, frame_count=dwell_seconds // 2, gap_seconds=2)

    harness = CameraHarness(client, "a", "b", silence_seconds=8)
    for preset, view in [("a", A), ("b", B)] * 3:
        harness.send_visit(view, preset, gap_seconds=2.1)
    for dwell_seconds in dwells:
        send_slow_round(dwell_seconds)
    assert "view_lost started a" in harness.read_events()
    send_slow_round(dwells[-1])
    assert harness.read_events() == []
    assert min(preset.revisit_seconds for preset in client.list_presets("gate")) >= 40


def test_presets_that_are_never_processed_are_stalled_but_an_unused_pose_is_not(client, get_states):
    harness = CameraHarness(client, "a", "b", "never visited")
    client.register_pose("gate", "never learnt", learn=False)
    client.register_pose("gate", "mispositioned", pan=0.5)
    client.register_pose("gate", "unused", pan=-0.5)
    for _ in range(6):
        send_rounds(harness, 1, a=A, b=B, **{"never learnt": C})
        harness.send_visit(D, pose=Pose(0.52))
    stalled_ids = ["mispositioned", "never learnt", "never visited"]
    assert sorted(harness.read_events()) == [f"detection_stalled started {preset_id}" for preset_id in stalled_ids]
    expected = {"a": "watching", "b": "watching", "unused": "learning"}
    assert get_states() == expected | dict.fromkeys(["", *stalled_ids], "stalled")


def test_suspended_zones_are_a_fault_until_they_are_set_again(client, get_states):
    harness = CameraHarness(client)
    client.register_pose("gate", "a", pan=0.1, zones=[Zone("door", SQUARE)])
    harness.send_dwell(A, "a")
    client.register_pose("gate", "a", pan=0.6)
    harness.send_visit(C, "a")
    assert harness.read_events() == ["zones_suspended started a"]
    assert get_states() == {"": "zones_suspended", "a": "zones_suspended"}
    assert client.register_pose("gate", "a", zones=[Zone("door", SQUARE)]).health.state == "watching"
    assert harness.read_events() == ["zones_suspended ended a cleared"]


def test_first_round_of_over_five_minutes_raises_no_event(client):
    harness = CameraHarness(client, "a", "b", "c", "d")
    for preset, view in [("a", A), ("b", B), ("c", C), ("d", D)] * 2:
        harness.send_visit(view, preset, gap_seconds=110)
    assert harness.read_events() == []


@pytest.mark.parametrize("dwells", [(10, 14, 44, 10), (44, 20, 60, 110), (28, 28, 28, 28)])
def test_discovered_tour_with_long_dwells_raises_no_event(client, dwells):
    harness = CameraHarness(client, discover_presets=True)
    for view, dwell_seconds in list(zip((A, B, C, D), dwells, strict=True)) * 2:
        harness.send_dwell(view, frame_count=dwell_seconds // 2, gap_seconds=2)
    assert harness.read_events() == []


def test_fixed_camera_that_is_turned_in_steps_loses_its_view(client):
    harness = CameraHarness(client, discover_presets=True)
    for view, dwell_seconds in ((A, 130), (B, 20), (C, 32)):
        harness.send_dwell(view, frame_count=dwell_seconds // 2, gap_seconds=2)
    assert harness.read_events() == ["view_lost started view-1"]


@pytest.mark.parametrize("has_hint", [True, False])
def test_hour_of_healthy_tour_into_dusk_raises_no_health_event(client, has_hint):
    presets = {"a": A, "b": C, "c": D}
    harness = CameraHarness(client, *(presets if has_hint else ()), discover_presets=not has_hint)

    def get_lighting(time):
        return Lighting(exposure=0.1 ** (time / 3600), cloud=0.2, cloud_drift=time / 50, infrared=time > 3000)

    tour = Tour(harness.camera, presets, dwell_frames=4, move_frames=2, fps=4, gap_seconds=18.5, lighting=get_lighting)
    for frame in tour.render_frames(rounds=round(3600 / tour.round_seconds)):
        client.submit_frame("gate", frame.image, preset=frame.preset if has_hint else None, timestamp=frame.time)
    assert [line for line in harness.read_events() if not line.startswith(("scene_changed", "motion"))] == []
    assert [preset.health.state for preset in client.list_presets("gate")] == ["watching"] * 3


def test_uptime_before_two_turns_to_the_same_view_does_not_delay_view_lost(client, monkeypatch):
    monkeypatch.setattr("tourwatch_server.events.overdue._MAX_FIRST_ROUND_SECONDS", 100)  # instead of an hour of frames
    harness = CameraHarness(client, discover_presets=True)
    harness.send_dwell(A)
    harness.send_dwell(A, frame_count=60, gap_seconds=2)
    for view in (B, A):
        harness.send_dwell(view, frame_count=10, gap_seconds=1)
    harness.send_dwell(B, frame_count=70, gap_seconds=1)
    assert harness.read_events() == ["view_lost started view-1"]


def test_corrupt_stream_stalls_a_slow_tour_within_silence_seconds(client):
    harness = CameraHarness(client, "a", "b")
    send_rounds(harness, 3, a=A, b=B)
    for _ in range(16):
        harness.send_frame(render_corrupt_image(harness), "a", gap_seconds=2.01)
    assert harness.read_events() == ["detection_stalled started"]
