import cv2
import numpy as np
import pytest

from tourwatch_models.algorithms.hybrid.classifier.patches import PATCH_SHAPE
from tourwatch_server.evaluation import LabeledScene
from tourwatch_server.simulator.conditions.sequences import generate_sequence
from tourwatch_server.training.fitting import Source, create_initial_weights
from tourwatch_server.training.optimizer import FitOptions, fit_network
from tourwatch_server.training.patch_fitting import fit_patch_network, run_forward_pass
from tourwatch_server.training.samples import PATCH_ONE, Table
from tourwatch_server.training.sequences import collect_sequence, plan_footage_sequences, plan_generated_sequences

OPTIONS = FitOptions((16, 8), step_count=600, batch_size=64, learning_rate=0.02, weight_decay=0.01)


def evaluate_network(network, inputs):
    for layer in network:
        outputs = inputs @ layer[:-1] + layer[-1]
        inputs = np.maximum(outputs, 0)
    return outputs


def test_fit_recovers_a_nonlinear_rule_from_unscaled_features_and_is_seeded():
    features = np.random.default_rng(0).normal((50, -3), (10, 1), (4000, 2))
    targets = (features[:, :1] > 50) ^ (features[:, 1:] > -3)
    table = Table(features, targets, np.ones(len(features)), None)
    network = fit_network(table, OPTIONS, seed=1)
    assert np.mean((evaluate_network(network, features)[:, :1] > 0) == targets) > 0.95
    assert all(map(np.array_equal, network, fit_network(table, OPTIONS, seed=1), strict=True))


def test_fit_resolves_samples_with_several_possible_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=3000)
    features, targets = rng.normal(np.eye(3)[classes], 0.1), np.eye(3, dtype=bool)[classes]
    targets[(classes > 0) & (rng.random(len(classes)) < 0.8), 1:] = True
    network = fit_network(Table(features, targets, np.ones(len(classes)), None), OPTIONS, seed=0)
    assert np.mean(evaluate_network(network, features)[:, :3].argmax(axis=1) == classes) > 0.98


def test_patch_fit_learns_a_shape_that_the_features_do_not_show():
    rng = np.random.default_rng(0)
    is_upright, patches = rng.random(400) < 0.5, rng.integers(40, 60, (400, *PATCH_SHAPE), np.int8)
    patches[is_upright, 3:17, 8:12, 0] = patches[~is_upright, 8:12, 3:17, 0] = 100
    features = rng.normal(50, 10, (400, 3)).astype(np.float32)
    table = Table(features, np.column_stack([is_upright, ~is_upright]), np.ones(400), patches)
    network = fit_patch_network(table, FitOptions((4, 8, 8), 150, 32, 0.005, 0.1), seed=0)
    logits, _ = run_forward_pass(network, patches / np.float32(PATCH_ONE), features)
    assert ((logits[:, 0] > logits[:, 1]) == is_upright).all()


def test_generated_sequences_are_seeded_and_give_objects_and_disturbances():
    weights = create_initial_weights()
    specs = plan_generated_sequences(6, first_seed=0)
    tables = [collect_sequence(spec, weights).samples.components for spec in specs]
    is_object = np.concatenate([table.targets[:, 0] for table in tables])
    assert 20 < is_object.sum() < len(is_object) - 20
    assert all(np.isfinite(table.features).all() for table in tables)
    assert np.array_equal(collect_sequence(specs[0], weights).samples.components.features, tables[0].features)


@pytest.mark.parametrize("source", Source)
def test_every_sequence_made_from_footage_names_its_scene(tmp_path, source):
    directory = tmp_path / "yard"
    for name in ("input", "groundtruth"):
        (directory / name).mkdir(parents=True)
    for number, frame in enumerate(generate_sequence(np.random.default_rng(4), 20), 1):
        cv2.imwrite(str(directory / f"input/in{number:06}.jpg"), frame.image)
        cv2.imwrite(str(directory / f"groundtruth/gt{number:06}.png"), frame.labels)
    (directory / "times.txt").write_text("".join(f"{30 * index}\n" for index in range(20)))
    specs = plan_footage_sequences([LabeledScene.from_directory(directory)], still_count=1, first_seed=0)
    sequence = collect_sequence(next(spec for spec in specs if spec.source is source), create_initial_weights())
    assert sequence.scene == "yard"
    assert len(sequence.samples.cells.features) > 100
