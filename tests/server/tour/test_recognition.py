"""Recognition of a preset from a preset id, a pose or the image subtractors."""

import cv2
import numpy as np
import pytest

from tests.server.tour.harness import ACCEPTED, A, B, C, CameraHarness, D, get_statuses
from tourwatch import Pose
from tourwatch_models import create_subtractor
from tourwatch_server.simulator import Lighting, Street, Tour, VirtualCamera

CLOCK_POLYGON = [(0, 0), (0.7, 0), (0.7, 0.15), (0, 0.15)]


def create_trained_harness(client, **views):
    harness = CameraHarness(client, *views)
    for _ in range(3):
        for name, view in views.items():
            harness.send_visit(view, name)
    return harness


def test_pose_hint_is_verified_against_the_image(client):
    harness, pose = CameraHarness(client), Pose(pan=0.1, tilt=0)
    client.register_pose("gate", "a", pan=0.1, tilt=0)
    for _ in range(3):
        harness.send_visit(A, pose=pose)
    for other_view in (B, harness.camera.offset_pose(A, right=0.3), harness.camera.offset_pose(A, zoom_in=0.4)):
        assert harness.send_visit(other_view, pose=pose).status == "unknown_view"
    assert harness.get_frames_learnt() == {"a": 12}
    verdict = harness.send_visit(harness.camera.offset_pose(A, right=0.03), pose=pose, frame_count=1)
    assert (verdict.status, verdict.preset, verdict.blobs) == ("ok", "a", [])
    assert verdict.registration.frame_to_model[0][2] == pytest.approx(0.03 * 256, abs=0.5)


def test_zoom_levels_and_similar_views_are_distinguished(client):
    camera = CameraHarness(client).camera
    similar = camera.render_frame(B).image
    similar[:, 190:] = camera.render_frame(C).image[:, 190:]
    views = {
        "wide": A,
        "near": camera.offset_pose(A, zoom_in=0.2),
        "close": camera.offset_pose(A, zoom_in=1),
        "b": B,
        "similar": similar,
    }
    harness = create_trained_harness(client, **views)
    for name, view in reversed(views.items()):
        assert {verdict.preset for verdict in harness.send_dwell(view, frame_count=3)[1:]} == {name}
    assert harness.send_visit(camera.offset_pose(A, zoom_in=0.55)).status == "unknown_view"
    similar[:, 190:] = 90
    assert "equally well" in harness.send_visit(similar).reason


def test_view_is_recognised_in_infrared_under_occlusion(client):
    harness = create_trained_harness(client, a=A, b=B, c=C)
    harness.camera.add_stationary_actor("lorry", B, position=(0.5, 0.8), height=0.55)
    verdict = harness.send_visit(
        harness.render_image(harness.camera.offset_pose(B, 0.02, 0.02), lighting=Lighting(0.5, infrared=True)),
        frame_count=1,
    )
    assert verdict.preset == "b"
    assert verdict.status.value in ACCEPTED


@pytest.mark.parametrize("is_masked", [True, False])
def test_clock_overlay_affects_neither_recognition_nor_registration(client, is_masked):
    harness = CameraHarness(client, discover_presets=True, screen_masks=[CLOCK_POLYGON] * is_masked)

    def send_with_clock(pose):
        image = cv2.rectangle(harness.render_image(pose), (0, 0), (170, 24), (0, 0, 0), cv2.FILLED)
        return harness.send_frame(
            cv2.putText(image, f"02-01 18:{harness.time:05.0f}", (4, 18), 0, 0.6, (255,) * 3, 2), gap_seconds=15
        )

    assert [send_with_clock(pose).preset for pose in (A, B) * 6] == ["view-1", "view-2"] * 6
    verdict = send_with_clock(harness.camera.offset_pose(A, right=0.02))
    assert verdict.registration.frame_to_model[0][2] == pytest.approx(0.02 * 256, abs=0.5)
    # The clock is fixed to the screen, so after registration it is foreground unless it is masked. Nothing else is.
    assert bool(verdict.blobs) is not is_masked
    assert all(blob.box.y + blob.box.height <= 0.15 * 192 for blob in verdict.blobs)


def test_single_frame_visits_match_library_masks(client):
    harness, subtractors = CameraHarness(client, "a", "b"), {"a": create_subtractor(), "b": create_subtractor()}
    cameras = {"a": VirtualCamera(Street(4), (200, 150)), "b": VirtualCamera(Street(5), (240, 135))}
    for camera in cameras.values():
        camera.add_traffic([A], 0, 60)
    tours = {name: Tour(camera, {name: A}, 1, 0, gap_seconds=6).render_frames() for name, camera in cameras.items()}
    for name in "ab" * 8:
        image = next(tours[name]).image
        verdict, result = (
            harness.send_frame(image, name, gap_seconds=3, with_mask=True),
            subtractors[name].apply(image, harness.time),
        )
        assert verdict.status == result.status.value
        np.testing.assert_array_equal(verdict.mask, result.mask)
    assert verdict.status == "ok"


def test_delayed_video_is_not_learnt_under_a_new_preset_id(client):
    harness = create_trained_harness(client, a=A)
    client.register_pose("gate", "b")
    assert get_statuses(harness.send_dwell(A, "b", frame_count=10)) == {"unknown_view"}
    assert harness.get_frames_learnt()["b"] == 0
    assert get_statuses(harness.send_dwell(B, "b")) <= ACCEPTED
    assert "shows preset 'b'" in harness.send_frame(B, "a").reason.replace('"', "'")


def test_model_is_reset_if_the_second_visit_mismatches(client):
    harness = create_trained_harness(client, a=A)
    client.register_pose("gate", "b")
    harness.send_visit(C, "b")
    harness.send_visit(A, "a")
    assert harness.send_visit(B, "b").status.value in ACCEPTED
    assert harness.get_frames_learnt()["b"] == 4
    assert harness.read_events("scene_changed") == ["scene_changed happened b"]


@pytest.mark.parametrize("pan", [None, 0.5])
def test_two_presets_can_share_a_view(client, pan):
    harness = CameraHarness(client)
    for name in "ab":
        client.register_pose("gate", name, pan=pan)
    verdicts = [harness.send_frame(A, name) for name in "ab" * 10]
    assert get_statuses(verdicts[0 if pan else 2 :]) <= ACCEPTED
    assert [(verdict.status, verdict.preset) for verdict in verdicts[-2:]] == [("ok", "a"), ("ok", "b")]


def test_reset_preset_is_still_recognised(client):
    harness = create_trained_harness(client, a=A, b=B)
    client.reset_preset("gate", "a")
    assert harness.send_visit(A).preset == "a"
    assert harness.get_frames_learnt()["a"] == 4


def test_stalled_camera_does_not_train_a_preset_at_another_pose(client):
    harness, poses = CameraHarness(client), {"a": Pose(pan=0.1, tilt=0), "b": Pose(pan=0.5, tilt=0)}
    for name, pose in poses.items():
        client.register_pose("gate", name, pan=pose.pan, tilt=pose.tilt)
    for _ in range(4):
        harness.send_visit(A, pose=poses["a"])
        assert harness.send_visit(A, pose=poses["b"]).status == "unknown_view"
    assert harness.get_frames_learnt()["b"] == 0
    assert harness.send_visit(B, pose=poses["b"]).status.value in ACCEPTED


@pytest.mark.parametrize(
    ("wrong_view", "visit_count"), [(C, 1), (A, 3)], ids=["one long visit", "another preset's view"]
)
def test_two_consistent_visits_override_a_wrong_first_view(client, wrong_view, visit_count):
    harness = create_trained_harness(client, a=A)
    client.register_pose("gate", "b")
    for _ in range(visit_count):
        harness.send_dwell(wrong_view, "b", frame_count=6, gap_seconds=1)
        harness.send_visit(A, "a")
    assert harness.send_visit(B, "b").status == "unknown_view"
    harness.send_visit(A, "a")
    assert harness.send_visit(B, "b").status.value in ACCEPTED
    assert harness.get_frames_learnt()["b"] == 4


@pytest.mark.parametrize("crop", [np.s_[24:168], np.s_[:, 32:224]], ids=["wider", "taller"])
def test_presets_are_recognised_and_relearnt_after_an_aspect_ratio_change(client, crop):
    harness = CameraHarness(client, discover_presets=True)
    for pose in (A, B, C, D) * 2:
        harness.send_visit(pose)
    images = [np.ascontiguousarray(harness.render_image(pose)[crop]) for pose in (A, B, C, D)]
    preset_ids = [harness.send_visit(image).preset for image in images * 2][4:]
    assert preset_ids == list(harness.get_presets()) == ["view-1", "view-2", "view-3", "view-4"]
    assert harness.read_events("scene_changed") == [f"scene_changed happened {name}" for name in preset_ids]
