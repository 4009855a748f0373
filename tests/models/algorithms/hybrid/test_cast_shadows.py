import numpy as np
import pytest

from tourwatch_models.algorithms.hybrid import feature_planes
from tourwatch_models.algorithms.hybrid.cast_shadows import remove_cast_shadows
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.types import Size

PERSON = np.s_[10:40, 20:30]


@pytest.mark.parametrize(
    ("piece", "residual", "is_removed"),
    [
        (np.s_[36:41, 32:52], -20, True),
        (np.s_[36:41, 2:18], -20, True),
        (np.s_[36:41, 32:52], 20, False),
        (np.s_[12:17, 32:52], -20, False),
        (np.s_[36:41, 60:80], -20, False),
        (np.s_[30:42, 32:37], -20, False),
    ],
    ids=["to the right", "to the left", "bright", "beside the head", "distant", "upright"],
)
def test_only_a_dark_flat_piece_at_the_feet_is_removed(piece, residual, is_removed):
    size = Size(96, 50)
    planes, coverage = feature_planes.create_feature_planes(Grid(size, 1, size, size)), np.zeros(size[::-1], np.uint8)
    planes[feature_planes.LUMA_RESIDUAL] = residual
    coverage[PERSON] = coverage[piece] = 255
    expected = coverage.copy()
    expected[piece] = 0 if is_removed else 255
    remove_cast_shadows(coverage, planes)
    assert np.array_equal(coverage, expected)
