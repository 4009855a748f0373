import cv2
import numpy as np
import pytest

from tourwatch_models.image.blur import box_blur_twice


@pytest.mark.parametrize(("shape", "radius"), [((48, 64), 10), ((36, 64), 2), ((33, 9), 3), ((1, 64), 5)])
def test_box_blur_twice_matches_opencv(shape, radius):
    plane, box = np.random.default_rng(0).random(shape, np.float32), (2 * radius + 1,) * 2
    assert box_blur_twice(plane, radius) == pytest.approx(cv2.blur(cv2.blur(plane, box), box), abs=1e-5)
