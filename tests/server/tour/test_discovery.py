"""Creation, expiry, eviction and merging of discovered presets."""

import cv2
import numpy as np
import pytest

from tests.server.tour.harness import ACCEPTED, A, B, C, CameraHarness, D, E, F, get_statuses
from tourwatch import Zone
from tourwatch_server.simulator import Lighting, Tour


@pytest.fixture
def harness(client):
    return CameraHarness(client, discover_presets=True)


@pytest.mark.parametrize(("fps", "dwell", "move", "jitter"), [(10, 6, 5, 0), (25, 8, 12, 0), (10, 8, 4, 0.005)])
def test_tour_presets_are_discovered_from_video(harness, fps, dwell, move, jitter):
    presets = {"view-1": A, "view-2": B, "view-3": harness.camera.offset_pose(B, zoom_in=0.6)}
    harness.camera.add_traffic(presets.values(), 0, 10)
    tour = Tour(harness.camera, presets, dwell, move, fps, jitter=jitter)
    for index, frame in enumerate(tour.render_frames(rounds=3)):
        verdict = harness.send_frame(frame.image, gap_seconds=1 / fps)
        if frame.visit_index >= 3 and frame.preset:
            assert verdict.preset == frame.preset
            assert verdict.status.value in ACCEPTED or index % (dwell + move) < 2
        elif frame.visit_index >= 3:
            assert not verdict.blobs
    assert list(harness.get_presets()) == list(presets)


def test_fixed_camera_has_one_preset_from_its_first_frame(harness):
    verdicts = harness.send_dwell(A, frame_count=20)
    assert {verdict.preset for verdict in verdicts} == {"view-1"}
    assert verdicts[-1].status == "ok"


@pytest.mark.parametrize("speed", [0.002, 0.05])
def test_video_that_starts_during_a_move_creates_no_preset(harness, speed):
    for step in range(40):
        harness.send_frame(harness.camera.offset_pose(A, right=speed * step), gap_seconds=0.04)
    assert not harness.get_presets()


def test_discovery_requires_learning(harness):
    assert get_statuses(harness.send_dwell(A, learn=False)) == {"unknown_view"}
    assert not harness.get_presets()


def test_unvisited_presets_expire_unless_registered(harness, client):
    for pose in (A, B, C, D, E):
        harness.send_visit(pose)
    client.register_pose("gate", "view-2", name="Door")
    client.register_pose("gate", "view-3", zones=[Zone("path", [(0, 0), (1, 0), (0, 1)])])
    for _ in range(34):
        harness.send_frame(A, gap_seconds=110)
    assert list(harness.get_presets()) == ["view-1", "view-2", "view-3"]
    assert harness.send_visit(E).preset == "view-6"


def test_preset_limit_evicts_only_presets_with_one_visit(harness, client):
    client.configure_camera("gate", max_discovered_presets=3)
    for pose in (A, B, A, B, C, D, E, F, F):
        harness.send_visit(pose)
    assert list(harness.get_presets()) == ["view-1", "view-2", "view-6"]
    assert harness.send_visit(C).status == "unknown_view"


def test_view_discovered_at_night_is_recognised_by_day(harness):
    for lighting in (Lighting(exposure=0.1, infrared=True), Lighting()):
        assert [harness.send_visit(harness.render_image(pose, lighting=lighting)).preset for pose in (A, B)] == [
            "view-1",
            "view-2",
        ]


def test_merged_view_matches_the_merge_target(harness, client):
    for pose in (A, B, harness.camera.offset_pose(A, right=0.15)):
        harness.send_visit(pose)
    client.merge_presets("gate", "view-1", "view-3")
    assert harness.send_visit(harness.camera.offset_pose(A, right=0.15)).preset == "view-1"
    assert list(harness.get_presets()) == ["view-1", "view-2"]


def test_missing_discovered_preset_raises_view_lost(harness):
    for pose in (A, B, C) * 3 + (A, C) * 5:
        harness.send_visit(pose, frame_count=1)
    assert harness.read_events("view_lost") == ["view_lost started view-2"]


@pytest.mark.parametrize(("fps", "dwell", "move", "jitter"), [(5, 8, 4, 0.025), (2, 2, 2, 0.015)])
def test_presets_with_strong_jitter_are_discovered(harness, fps, dwell, move, jitter):
    presets = {"view-1": A, "view-2": C, "view-3": E}
    frames = Tour(harness.camera, presets, dwell, move, fps, jitter=jitter).render_frames(rounds=4)
    results = [(frame, harness.send_frame(frame.image, gap_seconds=1 / fps)) for frame in frames]
    assert len(harness.get_presets()) == 3
    last_round = {
        frame.preset for frame, verdict in results if frame.visit_index >= 9 and verdict.status.value in ACCEPTED
    }
    assert last_round >= set(presets)


def test_decelerating_camera_is_accepted_from_its_first_static_frame(harness):
    for frame in Tour(harness.camera, {"view-1": A, "view-2": B}, 8, 15, 10).render_frames(rounds=2):
        verdict = harness.send_frame(frame.image)
        if frame.visit_index >= 2:
            assert (verdict.status.value in ACCEPTED) == bool(frame.preset)


def test_fine_texture_is_not_classified_as_noise(harness):
    textures = np.random.default_rng(0).integers(0, 255, (2, 480, 640, 3), np.uint8)
    assert [harness.send_visit(image, frame_count=1).preset for image in [*textures] * 2] == ["view-1", "view-2"] * 2


def test_first_frame_of_a_fast_pan_creates_no_preset(harness):
    for step in range(4, 0, -1):
        pose = harness.camera.offset_pose(B, right=-0.15 * step)
        harness.send_frame(harness.render_image(pose, blur_to=harness.camera.offset_pose(pose, right=0.005)))
    preset_id = harness.send_dwell(B)[-1].preset
    assert list(harness.get_presets()) == [preset_id]


@pytest.mark.parametrize("burst_length", [10, 20])
def test_timestamps_in_bursts_give_the_same_presets(harness, burst_length):
    for index, frame in enumerate(Tour(harness.camera, {"a": A, "b": B, "c": C}, 23, 8, 10).render_frames(rounds=2)):
        gap_seconds = 0.001 if index % burst_length else burst_length * 0.099
        harness.send_frame(frame.image, gap_seconds=gap_seconds)
    assert len(harness.get_presets()) == 3


def test_foggy_view_is_discovered_in_the_first_round(harness):
    for frame in Tour(harness.camera, {"clear": A, "foggy": C}, 10, 4, 4).render_frames(rounds=1):
        is_foggy = frame.time > 2.9
        image = (frame.image * 0.15 + 150).astype(np.uint8) if is_foggy else frame.image
        assert harness.send_frame(image, gap_seconds=0.25).status != "obscured" or not frame.preset
    assert len(harness.get_presets()) == 2


def test_tour_beyond_the_preset_limit_keeps_the_presets_that_fit(harness, client):
    client.configure_camera("gate", max_discovered_presets=4)
    rounds = [[harness.send_visit(pose).preset for pose in (A, B, C, D, E)][:3] for _ in range(3)]
    assert rounds == [["view-1", "view-2", "view-3"]] * 3


def test_camera_without_discovery_or_presets_is_a_fixed_camera(client):
    harness = CameraHarness(client, discover_presets=False)
    assert harness.send_dwell(A, frame_count=20)[-1].status == "ok"
    assert harness.send_visit(B).status == "unknown_view"
    assert list(harness.get_presets()) == ["view-1"]


@pytest.mark.parametrize("next_gap_seconds", [0.2, 2])
def test_frame_in_transit_after_lost_frames_creates_no_preset(harness, next_gap_seconds):
    frames = list(Tour(harness.camera, {"view-1": A, "view-2": F}, 6, 5).render_frames(rounds=2))
    for frame in frames:
        harness.send_frame(frame.image, gap_seconds=0.2)
    for pose in (B, C, D, E):
        image = harness.render_image(pose, blur_to=harness.camera.offset_pose(pose, right=0.25))
        cv2.putText(image, "22:00:00", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))  # it stays sharp
        harness.send_frame(image, gap_seconds=2)
        harness.send_frame(frames[0].image, gap_seconds=next_gap_seconds)
        for frame in frames[1:]:
            harness.send_frame(frame.image, gap_seconds=0.2)
    assert list(harness.get_presets()) == ["view-1", "view-2"]


def test_camera_that_changes_to_one_frame_per_visit_discovers_new_views(harness):
    for frame in Tour(harness.camera, {"view-1": A, "view-2": B}, 6, 5).render_frames(rounds=1):
        harness.send_frame(frame.image, gap_seconds=0.2)
    rounds = [[harness.send_visit(pose, frame_count=1).preset for pose in (A, B, D)] for _ in range(3)]
    assert rounds[-1] == ["view-1", "view-2", "view-3"]
