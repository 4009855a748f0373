import cv2
import numpy as np
import pytest

from tests.models.scenes import make_scene, make_transform, warp_scene
from tourwatch_models import Status, create_subtractor
from tourwatch_models.types import Size
from tourwatch_models.views.alignment import SimilarityTransform, search_alignment
from tourwatch_models.views.template import ViewTemplate, rank_views
from tourwatch_models.views.thumbnail import SIZE, Thumbnail
from tourwatch_server.simulator import Lighting, Street, VirtualCamera, create_street_presets

CAMERA = VirtualCamera(Street(seed=3))
POSES = list(create_street_presets(8).values())


def render_thumbnail(pose, **options):
    return Thumbnail(CAMERA.render_frame(pose, **options).image)


def matches_view(view, thumbnail):
    return view.is_match(thumbnail, view.match_frame(thumbnail))


@pytest.mark.parametrize(("right", "down", "zoom"), [(0.013, -0.02, 0), (-0.3, 0.1, 0), (0, 0, 0.3), (0.1, 0, -0.15)])
def test_search_recovers_a_known_transform_under_other_illumination(right, down, zoom):
    reference, lighting = render_thumbnail(POSES[0]), Lighting(exposure=0.6, gamma=1.2, cloud=0.3)
    moved = render_thumbnail(CAMERA.offset_pose(POSES[0], right, down, zoom), lighting=lighting)
    shift, scale = search_alignment(reference.texture, reference.spectrum, moved).transform
    assert abs(scale - (1 + zoom)) < 0.005
    assert abs(shift + (1 + zoom) * complex(right * SIZE.width, down * SIZE.height)) < 0.25


@pytest.mark.parametrize(
    "lighting", [Lighting(infrared=True, exposure=0.5), Lighting(exposure=0.08), Lighting(exposure=1.6)]
)
def test_only_the_correct_view_matches_under_any_illumination(lighting):
    views = {index: ViewTemplate(render_thumbnail(pose)) for index, pose in enumerate(POSES)}
    for index, pose in enumerate(POSES):
        frame = render_thumbnail(CAMERA.offset_pose(pose, 0.04, -0.03, 0.02), lighting=lighting)
        assert [key for key, view, match in rank_views(views, frame) if view.is_match(frame, match)] == [index]


def test_letterbox_and_timestamp_do_not_make_views_match():
    def render_with_overlays(pose):
        image = cv2.copyMakeBorder(CAMERA.render_frame(pose).image[30:-30], 30, 30, 0, 0, cv2.BORDER_CONSTANT)
        return Thumbnail(cv2.putText(image, "2027-01-02 18:04:11", (4, 20), 0, 0.6, (255, 255, 255), 2))

    view = ViewTemplate(render_with_overlays(POSES[0]))
    assert [matches_view(view, render_with_overlays(pose)) for pose in POSES] == [True] + 7 * [False]


def test_view_state_is_small_and_restores_exactly():
    view = ViewTemplate(render_thumbnail(POSES[0]))
    frame = render_thumbnail(CAMERA.offset_pose(POSES[0], 0.01), time=1)
    view.update_mean(frame, view.match_frame(frame))
    assert sum(array.nbytes for array in view.get_state().values()) < 15_000
    view = view.with_alias(ViewTemplate(render_thumbnail(POSES[1])))
    restored = ViewTemplate.from_state(view.get_state())
    for template in (view, restored):
        template.update_mean(frame, template.match_frame(frame))
    np.testing.assert_equal(restored.get_state(), view.get_state())
    assert restored.match_frame(render_thumbnail(POSES[1])).texture_index == 1


def test_view_state_without_max_contrast_uses_its_contrast():
    view = ViewTemplate(render_thumbnail(POSES[0]))
    view.max_contrast = 2 * view.contrast
    state = view.get_state()
    assert ViewTemplate.from_state(state).max_contrast == 2 * view.contrast
    del state["max_contrast"]
    assert ViewTemplate.from_state(state).max_contrast == view.contrast


def test_view_state_has_the_stored_keys_and_layout():
    thumbnail = render_thumbnail(POSES[0])
    state = ViewTemplate(thumbnail).get_state()
    expected = {
        "looks": (1, 96, 128),
        "greyness": (1,),
        "max_focus": (1,),
        "max_contrast": (1,),
        "numbers": (7,),
        "sharpness": (2,),
        "row_detail": (96,),
    }
    assert {key: array.shape for key, array in state.items()} == expected
    np.testing.assert_equal(state["numbers"], [*thumbnail.frame_size, 1, 1, thumbnail.contrast, np.nan, 0])


@pytest.mark.parametrize("interpolation", [cv2.INTER_NEAREST, cv2.INTER_CUBIC], ids=["tiles", "smooth shapes"])
def test_coarse_scenes_match_when_half_occluded_but_not_by_chance(interpolation):
    coarse = np.random.default_rng(0).integers(40, 220, (8, 15, 20, 3), np.uint8)
    images = [cv2.resize(scene, (320, 240), interpolation=interpolation) for scene in coarse]
    views = {index: ViewTemplate(Thumbnail(image)) for index, image in enumerate(images[1:], 1)}
    for index, image in enumerate(images):
        frame = Thumbnail(np.hstack([np.full_like(image[:, :150], 90), image[:, 150:]]) if index else image)
        assert [key for key, view in views.items() if matches_view(view, frame)] == [index] * (index in views)


def test_infrared_frame_with_inverted_contrast_matches_a_color_view():
    image = CAMERA.render_frame(POSES[0]).image
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    grey[:, 200:] = ~grey[:, 200:]
    assert ViewTemplate(Thumbnail(image)).match_frame(Thumbnail(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))).score > 0.8


def test_homography_scales_the_shift_and_zooms_about_the_frame_center():
    homography = SimilarityTransform(4 - 2j, 1.25).to_homography(Size(1920, 1080))
    expected_shift = np.array([4 * 1920 / 128, -2 * 1080 / 96])
    center, offset = np.array([959.5, 539.5]), np.array([100, 40])
    assert homography @ [*(center + expected_shift), 1] == pytest.approx([*center, 1])
    assert homography @ [*(center + expected_shift + 1.25 * offset), 1] == pytest.approx([*(center + offset), 1])


@pytest.mark.parametrize("size", [Size(320, 240), Size(640, 360)])
@pytest.mark.parametrize("algorithm", ["hybrid", "keypoint_density", "mode_tracking"])
def test_initial_transform_recovers_a_known_transform_and_is_accepted_by_the_model(size, algorithm):
    scene, model_to_frame = make_scene(size), make_transform(0.06 * size.width, -0.04 * size.height, 1.03, size=size)
    frame = warp_scene(scene, model_to_frame)
    initial_transform = ViewTemplate(Thumbnail(scene)).match_frame(Thumbnail(frame)).get_initial_transform(size)
    subtractor = create_subtractor(algorithm, register_frames=True)
    subtractor.apply(scene, 0)
    result = subtractor.apply(frame, 30, initial_transform=initial_transform)
    assert result.status is Status.OK
    corners = np.array([[0, size.width, 0, size.width], [0, 0, size.height, size.height], [1, 1, 1, 1]])
    for frame_to_model in (initial_transform, result.registration.frame_to_model):
        projected = frame_to_model @ model_to_frame @ corners
        assert projected / projected[2] == pytest.approx(corners, abs=0.25 * size.width / SIZE.width)


@pytest.mark.parametrize("case", ["alias", "crop", "other view"])
def test_match_in_other_coordinates_gives_no_initial_transform(case):
    scene, alias = make_scene(), make_scene(seed=1)
    view = ViewTemplate(Thumbnail(scene)).with_alias(ViewTemplate(Thumbnail(alias)))
    frame = Thumbnail({"alias": alias, "crop": scene[30:210], "other view": make_scene(seed=2)}[case])
    match = view.match_frame(frame)
    assert view.is_match(frame, match) == (case != "other view")
    assert match.get_initial_transform(frame.frame_size) is None


@pytest.mark.parametrize("algorithm", ["keypoint_density", "mode_tracking"])
def test_shift_beyond_the_search_radius_registers_only_with_an_initial_transform(algorithm):
    scene, subtractor = make_scene(), create_subtractor(algorithm, register_frames=True)
    frame = warp_scene(scene, make_transform(70, 0))
    subtractor.apply(scene, 0)
    assert subtractor.apply(frame, 30, learn=False).status is Status.UNKNOWN_VIEW
    result = subtractor.apply(frame, 30, initial_transform=make_transform(-68, 1))
    assert result.registration.frame_to_model[:2, 2] == pytest.approx([-70, 0], abs=0.3)
