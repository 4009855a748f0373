import itertools

import cv2
import numpy as np
import pytest

from tourwatch_server.simulator import FootageWorld, Lighting, Pose, Street, Tour, VirtualCamera, create_street_presets

POSE = create_street_presets(1)["preset-1"]


def to_grayscale(frame):
    return cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY).astype(np.float32)


def measure_sharpness(frame):
    return np.abs(np.diff(to_grayscale(frame), axis=1)).mean()


def test_seed_and_time_determine_every_pixel():
    first, second = (VirtualCamera(Street(3)).render_frame(POSE, 1.5).image for _ in range(2))
    assert np.array_equal(first, second)
    assert cv2.absdiff(first, VirtualCamera(Street(4)).render_frame(POSE, 1.5).image).mean() > 15


def test_noise_has_the_given_deviation_and_varies_with_time():
    camera = VirtualCamera(noise=3)
    difference = camera.render_frame(POSE, 0).image.astype(float) - camera.render_frame(POSE, 1).image
    assert difference.std() / np.sqrt(2) == pytest.approx(3, abs=0.2)


def test_fifty_presets_all_differ():
    camera = VirtualCamera(size=(64, 48), noise=0)
    correlations = np.corrcoef(
        [to_grayscale(camera.render_frame(pose)).ravel() for pose in create_street_presets(50).values()]
    )
    assert correlations[np.triu_indices(50, 1)].max() < 0.7


@pytest.mark.parametrize("size", [(320, 240), (241, 321), (1280, 720)])
def test_offset_pose_shifts_the_image_by_the_given_fraction(size):
    camera = VirtualCamera(size=size, noise=0)
    shifted = camera.render_frame(camera.offset_pose(POSE, right=0.03, down=-0.02))
    shift, _ = cv2.phaseCorrelate(to_grayscale(shifted), to_grayscale(camera.render_frame(POSE)))
    assert shift == pytest.approx((0.03 * size[0], -0.02 * size[1]), abs=0.6)


def test_pan_wraps_around_for_the_street_and_its_actors():
    camera = VirtualCamera(noise=0)
    camera.add_stationary_actor("car", Pose(pan=0))
    left, right = camera.render_frame(Pose(pan=-1e-9)), camera.render_frame(Pose(pan=1e-9))
    assert cv2.absdiff(left.image, right.image).mean() < 0.5
    assert len(left.objects) == len(right.objects) == 1


@pytest.mark.parametrize("kind", ["person", "car", "lorry"])
def test_labels_cover_what_an_actor_changes(kind):
    camera = VirtualCamera(noise=0)
    empty = camera.render_frame(POSE)
    actor = camera.add_stationary_actor(kind, POSE, position=(0.5, 0.75), height=0.25)
    frame = camera.render_frame(POSE)
    (annotation,) = frame.objects
    x, y, width, height = annotation.box
    assert (annotation.id, annotation.kind, annotation.box) == (actor.id, kind, cv2.boundingRect(frame.ground_truth))
    assert (x + width / 2, y + height, height) == pytest.approx((160, 180, 60), abs=3)
    changed = cv2.absdiff(frame.image, empty.image).max(axis=2) > 8
    assert changed[frame.ground_truth > 0].mean() > 0.9
    assert changed[frame.labels == 50].mean() > 0.9
    assert changed[cv2.dilate(frame.labels, np.ones((7, 7))) == 0].sum() < 10


def test_an_actor_enters_stops_and_leaves():
    camera = VirtualCamera()
    camera.add_actor("car", POSE, [(2, 0.2, 0.7), (4, 0.5, 0.7), (60, 0.5, 0.7), (62, 0.8, 0.7)])
    box_xs = [
        [annotation.box[0] for annotation in camera.render_frame(POSE, time).objects] for time in (1, 3, 5, 59, 61, 63)
    ]
    assert box_xs[0] == box_xs[5] == []
    assert box_xs[1] < box_xs[2] == box_xs[3] < box_xs[4]


def test_each_lighting_parameter_has_its_documented_effect():
    camera = VirtualCamera(noise=0)
    neutral = camera.render_frame(POSE)
    assert to_grayscale(camera.render_frame(POSE, lighting=Lighting(exposure=0.5))).mean() == pytest.approx(
        to_grayscale(neutral).mean() / 2, abs=1
    )
    channel_gains = camera.render_frame(POSE, lighting=Lighting(warmth=0.1)).image.mean((0, 1)) / neutral.image.mean(
        (0, 1)
    )
    assert channel_gains == pytest.approx((0.9, 1, 1.1), abs=0.02)
    cloud_gain = to_grayscale(camera.render_frame(POSE, lighting=Lighting(cloud=0.4))) / to_grayscale(neutral)
    assert np.percentile(cloud_gain, [2, 98]) == pytest.approx((0.6, 1), abs=0.05)
    assert not np.ptp(VirtualCamera().render_frame(POSE, lighting=Lighting(infrared=True)).image, axis=2).any()


def test_tour_dwells_with_pose_error_and_blurs_in_transit():
    presets = create_street_presets(2)
    tour = Tour(VirtualCamera(), presets, dwell_frames=2, move_frames=3, gap_seconds=10, lighting_change=0)
    frames = list(tour.render_frames(rounds=2))
    assert [frame.preset for frame in frames] == 2 * [*2 * ["preset-1"], *3 * [None], *2 * ["preset-2"], *3 * [None]]
    assert frames[10].time == tour.round_seconds == 22
    assert frames[0].pose == frames[1].pose != frames[10].pose
    assert frames[10].pose.center == pytest.approx(presets["preset-1"].center, abs=0.02 * POSE.field_pixels)
    assert max(map(measure_sharpness, frames[2:5])) < 0.6 * measure_sharpness(frames[0])


def test_jitter_offsets_every_frame_of_a_fixed_camera():
    frames = list(itertools.islice(Tour.create_fixed(VirtualCamera(), POSE, jitter=0.01).render_frames(), 4))
    assert len({frame.pose for frame in frames}) == 4
    assert {frame.preset for frame in frames} == {"fixed"}


def test_footage_is_rendered_with_its_labels_and_reverses_at_its_end(tmp_path):
    for subdirectory in ("input", "groundtruth"):
        (tmp_path / subdirectory).mkdir()
    (tmp_path / "temporalROI.txt").write_text("8 9")
    for number in (7, 8, 9):
        labels = cv2.rectangle(np.zeros((120, 160), np.uint8), (10 * number, 40), (10 * number + 30, 80), 255, -1)
        cv2.imwrite(tmp_path / f"groundtruth/gt{number:06}.png", labels)
        cv2.imwrite(tmp_path / f"input/in{number:06}.png", labels)
    world = FootageWorld([tmp_path], frame_seconds=1)
    frames = [VirtualCamera(world, noise=0).render_frame(world.presets[tmp_path.name], time) for time in range(4)]
    assert (frames[0].labels == 85).all()
    assert frames[1].ground_truth.any()
    assert ((to_grayscale(frames[1]) > 127) == (frames[1].ground_truth > 0)).mean() > 0.995
    assert np.array_equal(frames[1].image, frames[3].image)
    assert not np.array_equal(frames[1].image, frames[2].image)
