"""Relearning after a permanent view change, and the transfer of zones to the new view."""

import numpy as np
import pytest

from tests.server.tour.harness import ACCEPTED, A, B, C, CameraHarness, D, get_statuses
from tourwatch import Tripwire, Zone

SQUARE = [(0.4, 0.4), (0.6, 0.4), (0.6, 0.7), (0.4, 0.7)]
EXCLUDE_ZONES = [Zone("hedge", SQUARE, "exclude")]


@pytest.fixture
def harness(client):
    harness = CameraHarness(client)
    client.register_pose("gate", "a", pan=0, zones=EXCLUDE_ZONES)
    for _ in range(3):
        harness.send_visit(A, "a")
    return harness


def get_zone_polygon(harness):
    return np.array(harness.get_presets()["a"].zones[0].polygon)


def test_resolution_change_keeps_the_model_and_aspect_ratio_change_resets_it(harness):
    harness.camera.size = (400, 300)
    harness.camera.add_stationary_actor("person", A, position=(0.5, 0.68), height=0.2)
    assert ((verdict := harness.send_frame(A)).status, verdict.blobs, harness.get_frames_learnt()) == (
        "ok",
        [],
        {"a": 13},
    )
    assert harness.read_events() == []
    harness.camera.size = (320, 180)
    assert get_statuses(harness.send_dwell(A, frame_count=2, gap_seconds=2)).isdisjoint(ACCEPTED)
    assert harness.get_frames_learnt() == {"a": 13}
    assert get_statuses(harness.send_dwell(A)) <= ACCEPTED
    assert harness.get_frames_learnt() == {"a": 6}
    assert sorted(harness.read_events()) == ["scene_changed happened a", "zones_suspended started a"]


def test_an_unrelated_card_of_another_aspect_ratio_changes_nothing(harness):
    card = np.ascontiguousarray(harness.render_image(B)[24:168])
    assert get_statuses(harness.send_dwell(card, "a", gap_seconds=1)).isdisjoint(ACCEPTED)
    assert harness.send_dwell(A, "a", frame_count=3)[-1].status == "ok"
    assert harness.get_frames_learnt()["a"] > 12
    assert harness.read_events() == []


def test_displaced_camera_raises_view_lost_then_relearns_and_transfers_zones(harness):
    displaced = harness.camera.offset_pose(A, right=0.25)
    assert get_statuses(harness.send_dwell(displaced, frame_count=10, gap_seconds=60)) == {"unknown_view"}
    assert harness.read_events() == ["view_lost started a", "detection_stalled started"]
    assert get_statuses(harness.send_dwell(displaced, frame_count=2, gap_seconds=60)) <= ACCEPTED
    assert harness.read_events() == [
        "scene_changed happened a",
        "view_lost ended a cleared",
        "detection_stalled ended cleared",
    ]
    np.testing.assert_allclose(get_zone_polygon(harness), np.subtract(SQUARE, (0.25, 0)), atol=0.005)


@pytest.mark.parametrize("has_hint", [True, False])
def test_tour_whose_views_all_change_relearns_and_suspends_zones(harness, client, has_hint):
    client.register_pose("gate", "b")
    for _ in range(2):
        harness.send_visit(B, "b"), harness.send_visit(A, "a")
    for _ in range(8):
        verdicts = [
            harness.send_visit(pose, name if has_hint else None, gap_seconds=50) for pose, name in [(D, "b"), (C, "a")]
        ]
    assert get_statuses(verdicts) <= ACCEPTED
    assert [verdict.preset for verdict in verdicts] == ["b", "a"]
    assert harness.get_presets()["a"].zones_suspended
    assert harness.read_events("zones_suspended") == ["zones_suspended started a"]


@pytest.mark.parametrize("preset_ids", [[None], ["a"], ["a", "b"]], ids=["no hint", "stale hint", "cycling hints"])
def test_no_preset_relearns_during_a_manual_hold(harness, client, preset_ids):
    client.register_pose("gate", "b")
    for _ in range(2):
        harness.send_visit(A, "a"), harness.send_visit(B, "b")
    frames_learnt = harness.get_frames_learnt()
    assert get_statuses(
        harness.send_frame(C, preset_ids[step % len(preset_ids)], gap_seconds=60) for step in range(20)
    ) == {"unknown_view"}
    assert harness.get_frames_learnt() == frames_learnt
    assert harness.send_visit(A, "a").status == "ok"


def test_relearning_requires_learning(harness):
    assert get_statuses(harness.send_dwell(B, frame_count=15, gap_seconds=60, learn=False)) == {"unknown_view"}


def test_zones_are_transferred_after_a_pose_change(harness, client):
    client.register_pose("gate", "a", pan=0.1)
    harness.send_visit(harness.camera.offset_pose(A, right=0.1, zoom_in=0.2), "a")
    np.testing.assert_allclose(get_zone_polygon(harness), 0.5 + 1.2 * np.subtract(SQUARE, (0.6, 0.5)), atol=0.005)
    assert harness.read_events() == []


def test_tripwires_are_transferred_or_suspended_like_zones(harness, client):
    client.register_pose("gate", "a", zones=[], tripwires=[Tripwire("fence", [(0, 0.5), (0.8, 0.5)])])
    client.register_pose("gate", "a", pan=0.1)
    harness.send_visit(harness.camera.offset_pose(A, right=0.1), "a")
    np.testing.assert_allclose(harness.get_presets()["a"].tripwires[0].points, [(0, 0.5), (0.7, 0.5)], atol=0.005)
    client.register_pose("gate", "a", pan=0.5)
    harness.send_visit(B, "a")
    client.register_pose("gate", "a", tripwires=[Tripwire("gate", [(0.5, 0), (0.5, 1)])])
    assert harness.read_events("zones_suspended") == ["zones_suspended started a", "zones_suspended ended a cleared"]


def test_stale_exclude_zone_does_not_mask_a_new_view(harness, client):
    client.register_pose("gate", "a", pan=0.5)
    harness.send_visit(B, "a", frame_count=20)
    harness.camera.add_stationary_actor("person", B, position=(0.5, 0.68), height=0.2)
    assert harness.send_frame(B, "a").blobs
    client.register_pose("gate", "a", zones=EXCLUDE_ZONES)
    assert not harness.send_frame(B, "a").blobs
    assert harness.read_events("zones_suspended") == ["zones_suspended started a", "zones_suspended ended a cleared"]


def test_zones_are_unchanged_after_a_reset_or_when_set_with_a_new_pose(harness, client):
    client.reset_preset("gate", "a")
    harness.send_visit(A, "a")
    np.testing.assert_array_equal(get_zone_polygon(harness), SQUARE)
    client.register_pose("gate", "a", pan=0.5, zones=[Zone("hedge", SQUARE[:3], "exclude")])
    harness.send_visit(B, "a")
    np.testing.assert_array_equal(get_zone_polygon(harness), SQUARE[:3])
    assert not harness.get_presets()["a"].zones_suspended


def test_transferred_zone_is_clipped_to_the_image(harness, client):
    client.register_pose("gate", "a", zones=[Zone("hedge", [(0, 0.2), (0.4, 0.6), (0, 0.6)], "exclude")])
    client.register_pose("gate", "a", pan=0.1)
    harness.send_visit(harness.camera.offset_pose(A, right=0.2), "a")
    np.testing.assert_allclose(get_zone_polygon(harness), [(0, 0.4), (0.2, 0.6), (0, 0.6)], atol=0.005)


@pytest.mark.parametrize("algorithm", ["hybrid", "keypoint_density", "mode_tracking"])
def test_no_model_relearns_before_relearn_seconds(client, algorithm):
    """A mostly blank view passes every frame to its model, whose own registration timeout must not apply."""
    harness = CameraHarness(client, "a", algorithm=algorithm, register_frames=True, relearn_seconds=2000)
    for _ in range(3):
        image = harness.render_image(A)
        image[80:], image[:, 110:] = 90, 90
        harness.send_visit(image, "a")
    assert get_statuses(harness.send_dwell(B, "a", frame_count=19, gap_seconds=100)) == {"unknown_view"}
    assert harness.send_dwell(B, "a", frame_count=3, gap_seconds=100)[-1].status.value in ACCEPTED
    assert harness.read_events("scene_changed") == ["scene_changed happened a"]
