import numpy as np
import pytest

from tourwatch_models import FrameImage, Result, Status
from tourwatch_models.geometry import Registration
from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_server.events.tracking.association import get_max_revisit_distance
from tourwatch_server.events.tracking.colors import compute_color_distance
from tourwatch_server.events.tracking.detections import measure_blobs
from tourwatch_server.events.tracking.identity import matches_extrapolation
from tourwatch_server.events.tracking.records import DETECTION_DTYPE, TRACK_DTYPE
from tourwatch_server.events.tracking.tracker import ObjectTracker, TrackIdCounter

SIZE = Size(320, 240)
RED, BLUE = (30, 30, 200), (200, 60, 30)


class Scene:
    """Feeds a tracker with colored rectangles, each (x, y, width, height, color), at 10 frames per second."""

    def __init__(self):
        self.tracker, self.time = ObjectTracker(TrackIdCounter()), 0.0

    def get_track_ids(self, *objects, shift=0):
        """Return the track id at the center of each object. ``shift`` is a pose error, in pixels."""
        image, mask = np.full((*SIZE[::-1], 3), 120, np.uint8), np.zeros(SIZE[::-1], np.uint8)
        for x, y, width, height, color in objects:
            region = np.s_[y : y + height, x + shift : x + shift + width]
            image[region], mask[region] = color, 255
        registration = Registration(np.array([[1.0, 0, -shift], [0, 1, 0], [0, 0, 1]]), 1.0)
        result = Result(Status.OK, SIZE, "", find_blobs(mask, mask, None, SIZE), registration, mask)
        self.time += 0.1
        self.tracks = self.tracker.update_tracks(result, FrameImage.from_array(image), self.time)
        boxes = result.blobs.columns.boxes
        offsets = [(x + shift + width // 2, y + height // 2) - boxes[:, :2] for x, y, width, height, _ in objects]
        return [int(self.tracks.track_ids[((offset >= 0) & (offset < boxes[:, 2:])).all(1)][0]) for offset in offsets]

    def start_visit(self):
        self.tracker.end_visit()
        self.time += 30


def test_objects_keep_their_ids_after_they_pass_each_other():
    scene = Scene()
    ids = [scene.get_track_ids((60 + 3 * i, 100, 16, 40, RED), (200 - 3 * i, 104, 16, 40, BLUE)) for i in range(45)]
    assert ids[23][0] == ids[23][1]  # one blob
    assert {tuple(pair) for pair in ids[:20] + ids[28:]} == {(1, 2)}


@pytest.mark.parametrize(
    ("hidden_frames", "color", "expected_id"),
    [(15, RED, 1), (15, BLUE, 2), (40, RED, 2)],
    ids=["same", "other", "late"],
)
def test_id_survives_only_a_short_occlusion_of_the_same_object(hidden_frames, color, expected_id):
    scene = Scene()
    for index in range(10 + hidden_frames):
        scene.get_track_ids(*([(20 + 3 * index, 100, 16, 40, RED)] if index < 10 else []))
    assert scene.get_track_ids((50 + 3 * hidden_frames, 100, 16, 40, color)) == [expected_id]


def test_parts_of_a_fragmented_object_share_its_id():
    scene = Scene()
    for index in range(5):
        scene.get_track_ids((20 + 3 * index, 100, 16, 40, RED))
    assert scene.get_track_ids((35, 100, 16, 12, RED), (35, 117, 16, 23, RED)) == [1, 1]
    assert len(scene.tracks.track_ids) == 2


def test_small_blob_is_a_minor_part_only_beside_a_large_moving_one():
    scene = Scene()
    ids = scene.get_track_ids((100, 100, 16, 50, RED), (122, 150, 6, 3, BLUE), (220, 150, 6, 3, BLUE))
    assert list(map(scene.tracks.is_minor_part, ids)) == [False, True, False]


def test_flat_blob_at_the_base_of_a_standing_object_is_a_minor_part_but_a_distant_person_is_not():
    scene = Scene()
    for _ in range(30):
        ids = scene.get_track_ids((100, 100, 16, 50, RED), (122, 148, 13, 5, BLUE), (122, 100, 3, 9, BLUE))
    assert list(map(scene.tracks.is_minor_part, ids)) == [False, True, False]


def test_speck_that_a_passing_vehicle_leaves_stays_in_its_group():
    scene = Scene()
    scene.get_track_ids()
    scene.time += 4
    scene.get_track_ids()
    scene.start_visit()
    for index in range(14):
        scene.get_track_ids((20 + 15 * index, 100, 70, 30, RED), *([(50, 120, 8, 5, BLUE)] if index > 2 else []))
    assert scene.tracks.track_ids.tolist() == [1, 2]
    assert scene.tracks.group_ids.tolist() == [1, 1]


def test_object_that_starts_a_visit_where_another_stood_gets_its_own_group():
    scene = Scene()
    for _ in range(40):
        scene.get_track_ids((100, 100, 30, 54, RED))
    scene.start_visit()
    for index in range(10):
        scene.get_track_ids((80 + 10 * index, 110, 80, 36, BLUE))
    assert scene.tracks.group_ids.tolist() == [2]


@pytest.mark.parametrize(("later_color", "expected_id"), [(RED, 1), (BLUE, 2)])
def test_identity_from_the_first_frame_of_a_visit_is_verified_by_the_following_frames(later_color, expected_id):
    scene = Scene()
    scene.get_track_ids((20, 100, 16, 40, RED))
    scene.start_visit()
    ids = [scene.get_track_ids((200 + 2 * i, 150, 16, 40, later_color if i else RED))[0] for i in range(6)]
    assert (ids[0], ids[-1]) == (1, expected_id)


def test_objects_that_stay_keep_their_ids_across_visits_despite_pose_error():
    scene, objects = Scene(), [(100, 100, 20, 20, RED), (130, 100, 20, 20, RED)]
    for shift in (0, 30, -30):
        assert scene.get_track_ids(*objects, shift=shift) == [1, 2]
        scene.start_visit()


@pytest.mark.parametrize(("color", "expected_id"), [(RED, 1), (BLUE, 2)])
def test_object_elsewhere_on_the_next_visit_is_recognized_by_its_color(color, expected_id):
    scene = Scene()
    scene.get_track_ids((20, 100, 16, 40, RED))
    scene.start_visit()
    assert scene.get_track_ids((200, 150, 16, 40, color)) == [expected_id]


@pytest.mark.parametrize(
    ("observed_seconds", "center", "expected"),
    [(2, 0.65 + 0.5j, True), (2, 0.25 + 0.5j, False), (2, 0.65 + 0.2j, False), (0.2, 0.65 + 0.5j, False)],
    ids=["predicted", "too near", "another lane", "velocity unknown"],
)
def test_velocity_of_the_previous_visit_predicts_the_position(observed_seconds, center, expected):
    (track,), (detection,) = np.zeros(1, TRACK_DTYPE), np.zeros(1, DETECTION_DTYPE)
    track["center"], track["last_time"], detection["center"] = 0.2 + 0.5j, observed_seconds, center
    track["visit_center"] = track["center"] - 0.02 * observed_seconds
    assert matches_extrapolation(track, detection, observed_seconds + 20.0) == expected


def test_attached_shadow_does_not_change_the_identity_between_visits():
    scene = Scene()
    scene.get_track_ids((20, 100, 12, 48, RED))
    scene.start_visit()
    assert scene.get_track_ids((200, 150, 12, 48, RED), (212, 194, 16, 10, (70, 70, 70)))[0] == 1


def test_fast_object_is_not_recognized_on_the_next_visit():
    scene = Scene()
    for index in range(6):
        scene.get_track_ids((20 + 15 * index, 100, 60, 25, RED))
    scene.start_visit()
    assert scene.get_track_ids((60, 160, 60, 25, RED)) == [2]


def test_object_that_starts_a_visit_merged_regains_its_id_after_the_split():
    scene, crate = Scene(), (100, 120, 24, 24, BLUE)
    for _ in range(40):
        person_id, _ = scene.get_track_ids((250, 100, 16, 44, RED), crate)
    scene.start_visit()
    ids = [scene.get_track_ids((120 + 2 * index, 100, 16, 44, RED), crate) for index in range(12)]
    assert ids[0][0] != person_id
    assert ids[-1][0] == person_id


@pytest.mark.parametrize(("color", "expected_id"), [(RED, 1), (BLUE, 2)])
def test_object_that_enters_where_another_leaves_gets_its_own_id(color, expected_id):
    scene = Scene()
    for x in range(280, 312, 3):
        scene.get_track_ids((x, 100, min(16, 320 - x), 40, RED))
    ids = [scene.get_track_ids((x, 100, min(16, 320 - x), 40, color)) for x in range(310, 280, -3)]
    assert ids[-1] == [expected_id]


def test_object_that_enters_beside_a_standing_one_is_not_in_its_group():
    scene, standing = Scene(), (28, 100, 30, 50, RED)
    for _ in range(30):
        scene.get_track_ids(standing)
    scene.get_track_ids(standing, (0, 105, 20, 30, BLUE))
    assert scene.tracks.group_ids.tolist() == [1, 2]


def test_stationary_object_keeps_its_id_when_a_larger_one_emerges_from_it():
    scene, crate = Scene(), (100, 120, 30, 30, BLUE)
    for _ in range(30):
        scene.get_track_ids(crate)
    for width in range(4, 60, 4):
        scene.get_track_ids(crate, (130, 120, width, 30, RED))
    ids = [scene.get_track_ids(crate, (134 + 4 * index, 120, 60, 30, RED)) for index in range(5)]
    assert ids[-1] == [1, 2]


def test_every_blob_has_an_id_and_the_track_count_is_bounded_in_clutter():
    scene, rng = Scene(), np.random.default_rng(0)
    for _ in range(50):
        scene.get_track_ids(*((x, y, 3, 3, RED) for x, y in rng.integers(0, (310, 230), (200, 2)).tolist()))
        assert scene.tracks.track_ids.min() > 0
        assert len(scene.tracks.records) <= 3 * 48


def test_height_of_an_object_that_arrives_merged_is_measured_once_it_is_alone():
    scene, standing = Scene(), (100, 130, 16, 50, BLUE)
    for _ in range(30):
        scene.get_track_ids(standing)
    scene.start_visit()
    for x in (100, 104, 108, 112, 118):
        _, track_id = scene.get_track_ids(standing, (x, 90, 16, 50, RED))
    assert scene.tracks.find_record(track_id)["mean_height"] * SIZE.width == pytest.approx(50)


def test_vehicle_that_enters_beside_a_leaving_one_does_not_inherit_its_id():
    scene = Scene()
    for step in range(22):
        leaving_x, entering_x = 130 + 12 * step, 396 - 12 * step
        leaving = [(leaving_x, 100, min(80, 320 - leaving_x), 36, RED)] * (leaving_x < 320)
        entering = [(entering_x, 130, min(80, 320 - entering_x), 18, BLUE)] * (entering_x < 320)
        ids = scene.get_track_ids(*leaving, *entering)
    assert ids == [2]


def test_vehicle_that_passes_behind_an_obstacle_keeps_one_id():
    scene, ids = Scene(), set()
    for x in range(10, 200, 12):
        parts = [(x, min(x + 84, 110)), (max(x, 145), x + 84)]
        ids.update(scene.get_track_ids(*((left, 100, right - left, 34, RED) for left, right in parts if right > left)))
    assert ids == {1}


def test_color_distance_ignores_direction_gamma_and_box_error_but_not_a_backpack():
    def measure_person(*, has_backpack=True, is_mirrored=False, gamma=1.0, top_error=0):
        image, mask = np.full((100, 100, 3), 120, np.uint8), np.zeros((100, 100), np.uint8)
        image[20:28, 40:60], image[28:50, 40:60], image[50:70, 40:60] = (150, 175, 220), RED, (95, 55, 35)
        image[30:46, 40:48] = BLUE if has_backpack else RED
        mask[20 + top_error : 70, 40:60] = 255
        image = (255 * (image[:, :: -1 if is_mirrored else 1] / 255) ** gamma).astype(np.uint8)
        return measure_blobs(np.array([[40, 20 + top_error, 20, 50 - top_error]]), 100, 100, np.eye(3), mask, image)

    def compute_distance(**changes):
        return compute_color_distance(measure_person()["color"][0], measure_person(**changes)["color"][0])

    threshold = get_max_revisit_distance(0)
    assert compute_distance(is_mirrored=True) < 0.01
    assert max(compute_distance(gamma=1.2), compute_distance(top_error=1)) < threshold
    assert compute_distance(has_backpack=False) > threshold
