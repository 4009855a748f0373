import numpy as np
import pytest

from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_NAMES
from tourwatch_models.algorithms.hybrid.classifier.components import CLASS_COUNT, ComponentClass
from tourwatch_models.algorithms.hybrid.removal import compute_ghost_probabilities

LOST_OUTLINE = {"log_contrast_ratio": -2.3, "lost_edge_fraction": 0.7, "new_edge_fraction": 0.05}


@pytest.mark.parametrize(
    ("features", "area", "likely_class", "expected"),
    [
        (LOST_OUTLINE, 200, ComponentClass.OBJECT, 1.0),
        (LOST_OUTLINE | {"lost_edge_fraction": 0.25, "new_edge_fraction": 0}, 200, ComponentClass.OBJECT, 1.0),
        (LOST_OUTLINE, 200, ComponentClass.ILLUMINATION, 0.2),
        (LOST_OUTLINE, 10, ComponentClass.OBJECT, 0.2),
        (LOST_OUTLINE | {"new_edge_fraction": 0.4}, 200, ComponentClass.OBJECT, 0.2),
    ],
    ids=["misclassified", "oversized", "light", "speck", "replaced by an object"],
)
def test_lost_outline_makes_a_solid_component_a_certain_ghost(features, area, likely_class, expected):
    probabilities = np.zeros((CLASS_COUNT, 1), np.float32)
    probabilities[likely_class], probabilities[ComponentClass.GHOST] = 0.8, 0.2
    table = np.array([[features.get(name, 0) for name in FEATURE_NAMES]], np.float32)
    (probability,), maximum = compute_ghost_probabilities(np.array([area], np.float32), table, probabilities)
    assert probability == maximum == pytest.approx(expected)
