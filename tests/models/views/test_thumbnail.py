import cv2
import numpy as np
import pytest

from tourwatch_models.views.thumbnail import FREQUENCY_COUNT, SIZE, Thumbnail, compute_spectrum
from tourwatch_models.views.thumbnail_kernels import (
    BOX_TAPS,
    HEIGHT,
    WIDTH,
    apply_band_pass,
    blur_plane,
    compute_texture,
    downscale_to_grey,
)

GREY_WEIGHTS = np.float32([0.25, 0.5, 0.25])


def make_noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("shape", [(96, 128), (135, 240), (333, 401)])
def test_downscaling_matches_opencv_area_resize(shape):
    image = make_noise(*shape, 3)
    expected = cv2.resize(image @ GREY_WEIGHTS, SIZE, interpolation=cv2.INTER_AREA)
    assert downscale_to_grey(image) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("shape", [(16, 16), (95, 131), (240, 320), (541, 333)])
def test_thumbnail_pixel_is_the_exact_area_mean(shape):
    image = make_noise(*shape, 3)
    # Repeating the pixels first makes both ratios integers, for which OpenCV is exact.
    rows = cv2.resize((image @ GREY_WEIGHTS).repeat(WIDTH, 1), (WIDTH, shape[0]), interpolation=cv2.INTER_AREA)
    expected = cv2.resize(rows.repeat(HEIGHT, 0), SIZE, interpolation=cv2.INTER_AREA)
    assert np.abs(Thumbnail(image).grey - expected).max() < 1


def test_frame_smaller_than_the_thumbnail_is_upscaled():
    image = make_noise(16, 16, 1).repeat(3, 2)
    assert downscale_to_grey(image) == pytest.approx(image[..., 0].repeat(6, 0).repeat(8, 1), abs=0.01)


def test_box_blur_matches_opencv():
    plane = make_noise(HEIGHT, WIDTH).astype(np.float32)
    assert blur_plane(plane, BOX_TAPS) == pytest.approx(cv2.blur(plane, (3, 3)), abs=1e-3)


def test_spectrum_is_the_fft_of_the_halved_and_normalized_texture():
    texture = make_noise(HEIGHT, WIDTH).astype(np.float32) - 128
    halved = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    expected = np.fft.fft2(halved / np.linalg.norm(halved))[:, :FREQUENCY_COUNT]
    assert compute_spectrum(texture) == pytest.approx(np.array([expected.real, expected.imag]), abs=1e-4)


def test_texture_matches_the_definition_used_by_stored_views():
    grey = make_noise(HEIGHT, WIDTH).astype(np.float32)
    band_pass = cv2.GaussianBlur(grey, (3, 3), 0) - cv2.GaussianBlur(grey, (11, 11), 2.2)
    detail = band_pass - cv2.blur(band_pass, (25, 1))
    detail -= cv2.blur(detail, (1, 25))
    expected = detail / (cv2.blur(abs(detail), (9, 9)) + 0.25 + 0.15 * abs(detail).mean())
    assert compute_texture(apply_band_pass(grey)) == pytest.approx(expected.clip(-2, 2), abs=1e-3)
