import cv2
import numpy as np
import pytest

from tourwatch_models.image.warp import warp_image
from tourwatch_models.types import Size

SCENE = cv2.resize(
    np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (203, 150), None, 0, 0, cv2.INTER_CUBIC
)
TRANSFORMS = {
    "identity": np.eye(3),
    "shift": np.array([[1, 0, -7.3], [0, 1, 4.6], [0, 0, 1]]),
    "zoom and roll": np.array([[1.08, -0.04, 3], [0.04, 1.08, -9], [0, 0, 1]]),
    "tilt": np.array([[0.97, 0, 12], [0, 0.98, 1], [3e-4, -2e-4, 1]]),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize(("image", "factor"), [(SCENE[..., 0], 1), (SCENE, 1), (SCENE, 2)])
def test_warp_image_matches_opencv_inside_image(transform, image, factor):
    size, output_to_image = Size(224 // factor, 150 // factor), np.diag([factor, factor, 1.0]) @ transform
    means = cv2.blur(image.astype(np.float32), (factor, factor), anchor=(0, 0))[: 151 - factor, : 204 - factor]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(means, output_to_image, size, flags=flags, borderValue=(np.nan,) * 3)
    errors = np.abs(warp_image(image, 203, factor, output_to_image, size) - expected)
    assert np.isfinite(errors).mean() > 0.6
    assert np.nanmean(errors) < 0.7
    assert np.nanpercentile(errors, 99.5) < 4


def test_warp_image_replicates_border_and_ignores_padding():
    plane = np.pad(SCENE[..., 0], ((0, 0), (0, 21)), constant_values=255)
    output = warp_image(plane, 203, 1, np.array([[1.0, 0, -20], [0, 1, -10], [0, 0, 1]]), Size(256, 170))
    assert np.array_equal(output, np.pad(SCENE[..., 0], ((10, 10), (20, 33)), mode="edge"))
