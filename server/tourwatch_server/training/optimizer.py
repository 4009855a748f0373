"""Fits a network by AdamW on the cross-entropy."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.network import Network, create_network
from tourwatch_models.types import Float32Array, Int64Array, Plane
from tourwatch_server.training.samples import Table

_MAX_SAMPLE_COUNT = 1_500_000
_WARM_UP_STEPS = 50


class FitOptions(NamedTuple):
    hidden_units: tuple[int, ...]
    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    input_noise: float = 0.0  # in standard deviations of each feature; keeps the fit from memorizing scenes


def fit_network(table: Table, options: FitOptions, seed: int) -> Network:
    """One target column gives a logit. More give a softmax, and then mark each sample's possible classes."""
    random, batch_size = np.random.default_rng(seed), options.batch_size
    rows = sample_rows(random, table, options)
    inputs, targets = table.features[rows].astype(np.float32), table.targets[rows].astype(np.float32)
    mean, deviation = measure_columns(inputs[:100_000])
    inputs -= mean
    inputs /= deviation
    noise = random.standard_normal((9 * batch_size, inputs.shape[1]), np.float32) * np.float32(options.input_noise)
    widths = inputs.shape[1], *options.hidden_units, targets.shape[1]
    layers = [create_layer(random, *pair) for pair in pairwise(widths)]

    def compute_gradients() -> list[Float32Array]:
        start, noise_start = random.integers(len(inputs) - batch_size), random.integers(8 * batch_size)
        batch = inputs[start : start + batch_size] + noise[noise_start : noise_start + batch_size]
        return _compute_gradients(layers, batch, targets[start : start + batch_size])

    optimize_layers(layers, compute_gradients, options)
    absorb_standardization(layers[0], mean, deviation)
    return create_network(layers)


def fit_ensemble(table: Table, options: FitOptions, member_count: int, seed: int) -> Network:
    """One network that averages the logits of independent fits. That lowers its confidence on unfamiliar input."""
    members = [fit_network(table, options, seed * member_count + index) for index in range(member_count)]
    first, second, third = zip(*members, strict=True)
    blocks = [[layer[:-1] * (row == column) for column, layer in enumerate(second)] for row in range(member_count)]
    return create_network(
        [
            np.hstack(first),
            np.block([*blocks, [layer[-1:] for layer in second]]),
            np.vstack([*(layer[:-1] for layer in third), np.sum([layer[-1] for layer in third], axis=0)])
            / member_count,
        ]
    )


def sample_rows(random: np.random.Generator, table: Table, options: FitOptions) -> Int64Array:
    """Draw row indices in proportion to their weights."""
    count = min(options.step_count * options.batch_size, _MAX_SAMPLE_COUNT)
    return random.choice(len(table.weights), count, p=table.weights / table.weights.sum(dtype=np.float64))


def measure_columns(inputs: Plane) -> tuple[Float32Array, Float32Array]:
    """Return the mean and the deviation by which each column is standardized."""
    return inputs.mean(axis=0, dtype=np.float64).astype(np.float32), inputs.std(axis=0, dtype=np.float64).astype(
        np.float32
    ) + np.float32(0.02)


def absorb_standardization(layer: Float32Array, mean: Float32Array, deviation: Float32Array) -> None:
    """Change ``layer`` in place, so that its last ``len(mean)`` inputs need no standardization."""
    weights = layer[-1 - len(mean) : -1]
    weights /= deviation[:, None]
    layer[-1] -= mean @ weights


def optimize_layers(
    layers: Sequence[Float32Array], compute_gradients: Callable[[], list[Float32Array]], options: FitOptions
) -> None:
    """Update ``layers`` in place. ``compute_gradients`` uses a new batch each time."""
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(options.step_count):
        rate = options.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / options.step_count)
        for layer, gradient, (first, second) in zip(layers, compute_gradients(), moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            layer[:-1] *= 1 - rate * options.weight_decay
            layer -= rate * first / (np.sqrt(second) + 1e-7)


def compute_output_error(logits: Float32Array, targets: Float32Array) -> Float32Array:
    """Return the gradient of the mean cross-entropy with respect to ``logits``."""
    odds = np.exp(logits.clip(-30, 30))
    if targets.shape[1] == 1:
        error = odds / (1 + odds) - targets
    else:
        error = odds / odds.sum(axis=1, keepdims=True) - odds * targets / (odds * targets).sum(axis=1, keepdims=True)
    return np.asarray(error / len(logits), np.float32)


def compute_layer_gradient(inputs: Float32Array, error: Float32Array) -> Float32Array:
    """The leading axes of both arguments are samples."""
    inputs, error = inputs.reshape(-1, inputs.shape[-1]), error.reshape(-1, error.shape[-1])
    return np.vstack([inputs.T @ error, np.ones(len(error), np.float32) @ error])


def create_layer(random: np.random.Generator, input_count: int, unit_count: int) -> Float32Array:
    layer = random.standard_normal((input_count + 1, unit_count), np.float32) * np.float32(1.5 / input_count) ** 0.5
    layer[-1] = 0
    return layer


def _compute_gradients(layers: list[Float32Array], inputs: Float32Array, targets: Float32Array) -> list[Float32Array]:
    activations = [inputs]
    for layer in layers[:-1]:
        activations.append(np.maximum(activations[-1] @ layer[:-1] + layer[-1], 0))
    error = compute_output_error(activations[-1] @ layers[-1][:-1] + layers[-1][-1], targets)
    gradients: list[Float32Array] = []
    for layer, activation in zip(layers[::-1], activations[::-1], strict=True):
        gradients.insert(0, compute_layer_gradient(activation, error))
        if activation is not inputs:
            error = (error @ layer[:-1].T) * (activation > 0)
    return gradients
