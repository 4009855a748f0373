"""Frames so thin that their thumbnails are a single row or column."""

import numpy as np
import pytest

from tourwatch_models import Algorithm, Status, create_subtractor


@pytest.mark.parametrize("shape", [(16, 2700), (2700, 16)])
@pytest.mark.parametrize("algorithm", list(Algorithm))
def test_very_thin_frame_is_segmented_without_registration(algorithm, shape):
    scene = np.random.default_rng(0).integers(60, 200, (*shape, 3), np.uint8)
    subtractor = create_subtractor(algorithm)
    subtractor.apply(scene, 0.0)
    result = subtractor.apply(scene, 30.0)
    assert result.status is Status.OK
    assert result.mask.shape == shape
    assert not result.mask.any()
