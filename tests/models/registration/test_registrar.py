import cv2
import numpy as np
import pytest

from tests.models.scenes import (
    SIZE,
    add_noise,
    change_illumination,
    draw_timestamp,
    draw_water,
    make_scene,
    make_texture,
    make_transform,
    to_infrared,
    to_uint8,
    warp_scene,
)
from tourwatch_models import Registration
from tourwatch_models.geometry import IDENTITY, compute_max_shift
from tourwatch_models.registration import (
    ImageRegistrar,
    RegistrationFailure,
    compute_visible_mask,
    warp_to_frame,
    warp_to_model,
)
from tourwatch_models.types import Size

SCENE = make_scene()
OFFSET = make_transform(7.3, -4.6, 1.01, 0.3)
UNIFORM = np.full_like(SCENE, 90)


def compute_mean_error(result, model_to_frame, size=SIZE):
    assert isinstance(result, Registration), result
    grid = np.mgrid[0 : size.width : 8, 0 : size.height : 8].reshape(2, -1).T[None].astype(float)
    return np.linalg.norm(cv2.perspectiveTransform(grid, result.frame_to_model @ model_to_frame) - grid, axis=2).mean()


@pytest.mark.parametrize(
    "expected",
    [
        make_transform(),
        make_transform(0.4, -0.3),
        make_transform(16, -12),
        make_transform(-28, 5),
        make_transform(5, 5, zoom=1.07),
        make_transform(-5, 8, zoom=0.94, degrees=2),
        make_transform(16, 0) @ np.array([[1, 0, 0], [0, 1, 0], [1e-4, 0, 1]]),
    ],
)
def test_register_recovers_transform(expected):
    result = ImageRegistrar(SCENE).register(add_noise(warp_scene(SCENE, expected), 1))
    assert compute_mean_error(result, expected) < 0.1
    assert result.quality > 0.8


@pytest.mark.parametrize("size", [Size(96, 72), Size(241, 427), Size(768, 576), Size(1920, 1080)])
def test_register_supports_any_image_size(size):
    scene, expected = make_scene(size), make_transform(0.05 * size.width, -0.02 * size.height, 1.02, 0.4, size)
    assert compute_mean_error(ImageRegistrar(scene).register(warp_scene(scene, expected)), expected, size) < 0.15


@pytest.mark.parametrize(
    "change",
    [
        change_illumination,
        to_infrared,
        lambda frame: 255 - frame,
        lambda frame: add_noise(frame * 0.2, 1),
        lambda frame: np.hstack([frame[:, :160], make_scene(seed=5)[:, 160:]]),
    ],
    ids=["illumination", "infrared", "inverted", "low light", "half occluded"],
)
def test_register_is_robust_to_appearance_changes(change):
    assert compute_mean_error(ImageRegistrar(SCENE).register(change(warp_scene(SCENE, OFFSET))), OFFSET) < 0.3


def test_register_uses_static_region_beside_water():
    result = ImageRegistrar(draw_water(SCENE, 80, 0)).register(warp_scene(draw_water(SCENE, 80, 1), OFFSET))
    assert compute_mean_error(result, OFFSET) < 0.5


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("expected", [OFFSET, make_transform(1.2, 0.8)])
def test_timestamp_overlay_does_not_bias_low_contrast_scene(masked, expected):
    low_contrast = add_noise(SCENE * 0.25 + 40, 0, 1)
    screen_mask = cv2.rectangle(np.zeros(SIZE[::-1], np.uint8), (0, 0), (230, 24), 255, cv2.FILLED) if masked else None
    result = ImageRegistrar(draw_timestamp(low_contrast, 0), screen_mask).register(
        draw_timestamp(warp_scene(low_contrast, expected), 30), None, screen_mask
    )
    assert compute_mean_error(result, expected) < 0.2


def test_initial_registration_extends_search_range():
    expected = make_transform(60, 0)
    result = ImageRegistrar(SCENE).register(warp_scene(SCENE, expected), Registration(make_transform(-50, 0), 1))
    assert compute_mean_error(result, expected) < 0.1


@pytest.mark.parametrize("seed", range(1, 6))
def test_other_view_with_same_overlay_is_mismatch(seed):
    assert (
        ImageRegistrar(draw_timestamp(SCENE, 0)).register(draw_timestamp(make_scene(seed=seed), 30))
        is RegistrationFailure.MISMATCH
    )


@pytest.mark.parametrize(
    ("background", "frame"),
    [
        (UNIFORM, UNIFORM),
        (SCENE, UNIFORM),
        (UNIFORM, SCENE),
        (SCENE, add_noise(UNIFORM // 9, 0, 4)),
        (SCENE[:16, :16], SCENE[:16, :16]),
    ],
    ids=["both", "frame", "background", "night", "tiny"],
)
def test_textureless_image_is_featureless(background, frame):
    assert ImageRegistrar(background).register(frame) is RegistrationFailure.FEATURELESS


def test_register_is_deterministic():
    frame = add_noise(warp_scene(SCENE, OFFSET), 1)
    first, second = (ImageRegistrar(SCENE).register(frame) for _ in range(2))
    assert np.array_equal(first.frame_to_model, second.frame_to_model)


def test_register_incremental_returns_previous_for_static_camera():
    registrar = ImageRegistrar(SCENE)
    previous = registrar.register(add_noise(warp_scene(SCENE, OFFSET), 0))
    assert all(
        registrar.register_incremental(add_noise(warp_scene(SCENE, OFFSET), seed), previous) is previous
        for seed in range(1, 6)
    )


@pytest.mark.parametrize("shift_pixels", [0.5, 1.5, 4, 15])
def test_register_incremental_recovers_camera_shake(shift_pixels):
    registrar, expected = ImageRegistrar(SCENE), make_transform(shift_pixels, -shift_pixels / 2) @ OFFSET
    previous = registrar.register(warp_scene(SCENE, OFFSET))
    assert compute_mean_error(registrar.register_incremental(warp_scene(SCENE, expected), previous), expected) < 0.1


def test_warps_map_between_frame_and_model():
    result = Registration(make_transform(-10, 6), 1)
    visible_mask = compute_visible_mask(result, SIZE)
    assert cv2.boundingRect(visible_mask) == (0, 6, 310, 234)
    assert np.array_equal(
        warp_to_model(warp_scene(SCENE, make_transform(10, -6)), result)[visible_mask > 0], SCENE[visible_mask > 0]
    )
    assert cv2.boundingRect(warp_to_frame(visible_mask, result)) == (10, 0, 310, 234)
    assert compute_max_shift(result, IDENTITY, SIZE) == pytest.approx(np.hypot(10, 6))


@pytest.mark.parametrize("seed", [2, 3])
def test_register_finds_faint_texture_under_changed_cloud_shadows(seed):
    snow, expected = 170 + 3 * make_texture(SIZE, seed, 1.5), make_transform(9, -6)
    background, frame = (to_uint8(snow * np.exp(0.12 * make_texture(SIZE, seed + offset, 14))) for offset in (10, 20))
    assert compute_mean_error(ImageRegistrar(background).register(warp_scene(frame, expected)), expected) < 1
