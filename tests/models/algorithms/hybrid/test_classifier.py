import numpy as np
import pytest

from tests.models.algorithms.hybrid.harness import CAR_BOX, SCENE, SubtractorHarness, draw_box
from tourwatch_models import ModelSettings, Subtractor
from tourwatch_models.algorithms.hybrid import feature_planes
from tourwatch_models.algorithms.hybrid.classifier.cell_features import (
    CELL_FEATURE_COUNT,
    CELL_FEATURE_ONES,
    PADDED_FEATURE_COUNT,
    compute_cell_features,
)
from tourwatch_models.algorithms.hybrid.classifier.cell_network import evaluate_cell_network
from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_COUNT, FEATURE_NAMES
from tourwatch_models.algorithms.hybrid.classifier.components import CLASS_COUNT
from tourwatch_models.algorithms.hybrid.classifier.patch_network import evaluate_patch_network
from tourwatch_models.algorithms.hybrid.classifier.patches import PATCH_SHAPE, sample_patches
from tourwatch_models.algorithms.hybrid.classifier.weights import KernelWeights, load_kernel_weights, load_weights
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.model import Hybrid
from tourwatch_models.jit.decorators import jit
from tourwatch_models.jit.vector_memory import store
from tourwatch_models.masks.bit_mask import pack_bits
from tourwatch_models.masks.runs import find_runs, label_runs, measure_boxes
from tourwatch_models.types import Size
from tourwatch_server.training.patch_fitting import run_forward_pass


def test_shipped_weights_match_the_feature_tables():
    weights = load_weights()
    assert len(weights.cell_network[0]) == CELL_FEATURE_COUNT + 1
    assert len(weights.component_network[0]) == FEATURE_COUNT + 1


def test_window_means_match_numpy():
    planes = np.random.default_rng(0).integers(-100, 100, (feature_planes.PLANE_COUNT, 30, 96), np.int8)
    (features,) = compute_cell_features(planes, np.array([[7, 1]]))
    y, x = 7 + feature_planes.MARGIN_ROWS, 32 + 31 + feature_planes.MARGIN_COLUMNS
    values = planes / feature_planes.FEATURE_ONE
    assert features[:10, 31] == pytest.approx(values[:, y, x])
    assert features[10:15, 31] == pytest.approx(values[:5, y - 1 : y + 2, x - 1 : x + 2].mean(axis=(1, 2)), abs=1e-5)
    assert features[15:20, 31] == pytest.approx(
        values[:5, y - 6 : y + 7 : 2, x - 5 : x + 6].mean(axis=(1, 2)), abs=1e-5
    )


def test_patch_network_matches_direct_convolution():
    network, rng = load_weights().patch_network, np.random.default_rng(0)
    patches, features = rng.random((3, *PATCH_SHAPE), np.float32), rng.random((3, FEATURE_COUNT), np.float32)
    values = patches[1]
    for layer, side in zip(network, (4, 3), strict=False):
        starts = range(0, len(values) - side + 1, 2)
        sums = [[values[y : y + side, x : x + side].ravel() @ layer[:-1] for x in starts] for y in starts]
        values = np.maximum(sums + layer[-1], 0)
    hidden = np.maximum(np.append(values, features[1]) @ network[2][:-1] + network[2][-1], 0)
    logits = evaluate_patch_network(load_kernel_weights().patch_network, patches[1], features[1])
    assert logits[:CLASS_COUNT] == pytest.approx(hidden @ network[3][:-1] + network[3][-1], abs=1e-3)
    assert logits[:CLASS_COUNT] == pytest.approx(run_forward_pass(network, patches, features)[0][1], abs=1e-3)


@jit
def evaluate_tile(network, features):
    log_odds = np.empty(32, np.float32)
    store(log_odds, 0, evaluate_cell_network(network, features, np.empty((2, len(features), 32), np.int32)))
    return log_odds


def test_fixed_point_cell_network_matches_float():
    features = np.random.default_rng(0).integers(-3000, 3000, (PADDED_FEATURE_COUNT, 32), np.int16)
    values = features[:CELL_FEATURE_COUNT].T / CELL_FEATURE_ONES
    for layer in load_weights().cell_network:
        expected = values @ layer[:-1] + layer[-1]
        values = np.maximum(expected, 0)
    assert np.ptp(expected[:, 0]) > 3
    assert evaluate_tile(load_kernel_weights().cell_network, features) == pytest.approx(expected[:, 0], abs=0.06)


def test_cell_weight_beyond_fixed_point_range_is_refused():
    weights = load_weights()
    with pytest.raises(ValueError, match="exceeds its fixed-point range"):
        KernelWeights.from_weights(weights._replace(cell_network=[layer * 100 for layer in weights.cell_network]))


def test_patch_is_centered_on_its_component_and_marks_the_frame_edge():
    mask = np.zeros((40, 64), np.uint8)
    mask[2:6, 40:50] = mask[10:30, :10] = 255
    planes = feature_planes.create_feature_planes(Grid(Size(64, 40), 1, Size(64, 40), Size(64, 40)))
    cells = np.s_[feature_planes.MARGIN_ROWS :, feature_planes.MARGIN_COLUMNS :]
    planes[feature_planes.LUMA_RESIDUAL][cells][:40, :64] = np.where(mask, -32, 0)
    runs = find_runs(mask)
    (patch,) = sample_patches(measure_boxes(runs, *label_runs(runs)), np.array([1]), planes, pack_bits(mask))
    assert patch[10, :, -1].tolist() == [-1] * 5 + [1] * 10 + [0] * 5
    assert patch[:, 10, -1].tolist() == [0] * 4 + [1] * 12 + [0] * 4
    assert patch[10, 10, 0] == pytest.approx(-0.8, abs=0.02)
    assert not patch[:2, :, 0].any()


def test_component_features_and_probabilities_of_a_planted_box():
    harness, results = SubtractorHarness(), []
    harness.subtractor = Subtractor(
        ModelSettings(), model_factory=lambda *arguments: Hybrid(*arguments, observer=results.append)
    )
    harness.submit_frames(SCENE, 20)
    harness.submit_frame(draw_box(SCENE, CAR_BOX))
    components = results[-1].detection.components
    index = components.areas.argmax()
    features = dict(zip(FEATURE_NAMES, components.features[index], strict=True))
    assert np.exp(features["log_area"]) == pytest.approx(40 * 20, rel=0.2)
    assert np.exp(features["log_aspect"]) == pytest.approx(0.5, rel=0.15)
    assert features["log_contrast_ratio"] > 1

    values = components.features[index]
    for layer in load_weights().component_network:
        logits = values @ layer[:-1] + layer[-1]
        values = np.maximum(logits, 0)
    odds = np.exp(logits[:CLASS_COUNT])
    assert components.probabilities[:, index] == pytest.approx(odds / odds.sum(), abs=1e-4)
