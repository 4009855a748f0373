"""Fits a patch network, with random flips, shifts and gains of the patches."""

from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.patch_network import KERNEL_SIDES, STRIDE, PatchNetwork
from tourwatch_models.algorithms.hybrid.classifier.patches import PATCH_CHANNEL_COUNT, PATCH_SIDE
from tourwatch_models.types import Float32Array, Int64Array, Plane
from tourwatch_server.training.optimizer import (
    FitOptions,
    absorb_standardization,
    compute_layer_gradient,
    compute_output_error,
    create_layer,
    measure_columns,
    optimize_layers,
    sample_rows,
)
from tourwatch_server.training.samples import PATCH_ONE, Table

_TABLE_DROPOUT = 0.3  # fraction of samples without their features, so that the convolutions must learn too
_MAX_SHIFT, _MAX_ZOOM, _GAIN_DEVIATION = 1.2, 0.15, 0.12


class _Convolution(NamedTuple):
    output_side: int
    kernel_side: int
    window_indices: Int64Array  # output positions x kernel positions: the index of each input position

    @classmethod
    def from_shape(cls, input_side: int, kernel_side: int) -> _Convolution:
        positions = np.arange(input_side**2).reshape(input_side, input_side)
        windows = np.lib.stride_tricks.sliding_window_view(positions, (kernel_side, kernel_side))[::STRIDE, ::STRIDE]
        return cls(len(windows), kernel_side, windows.reshape(len(windows) ** 2, -1))


_FIRST_CONVOLUTION = _Convolution.from_shape(PATCH_SIDE, KERNEL_SIDES[0])
_CONVOLUTIONS = _FIRST_CONVOLUTION, _Convolution.from_shape(_FIRST_CONVOLUTION.output_side, KERNEL_SIDES[1])


def run_forward_pass(
    network: PatchNetwork, patches: Float32Array, features: Float32Array
) -> tuple[Float32Array, list[Float32Array]]:
    """Return samples x logits, and the input of each layer as samples x positions x values, for the gradients."""
    count, layer_inputs = len(patches), []
    values = patches.reshape(count, PATCH_SIDE**2, -1)
    for convolution, layer in zip(_CONVOLUTIONS, network, strict=False):
        indices = convolution.window_indices
        layer_inputs.append(values.take(indices, axis=1).reshape(count, len(indices), -1))
        values = _apply_hidden_layer(layer, layer_inputs[-1])
    layer_inputs.append(np.concatenate([values.reshape(count, -1), features], axis=1)[:, None])
    layer_inputs.append(_apply_hidden_layer(network[2], layer_inputs[-1]))
    return (layer_inputs[-1] @ network[3][:-1])[:, 0] + network[3][-1], layer_inputs


def _apply_hidden_layer(layer: Float32Array, inputs: Float32Array) -> Float32Array:
    outputs: Float32Array = inputs @ layer[:-1]
    outputs += layer[-1]
    np.maximum(outputs, 0, out=outputs)
    return outputs


def fit_patch_network(table: Table, options: FitOptions, seed: int) -> PatchNetwork:
    """``options.hidden_units`` has the channel counts of both convolutions, and the width of the dense layer."""
    random = np.random.default_rng(seed)
    rows = sample_rows(random, table, options)
    feature_mean, feature_deviation = measure_columns(table.features[rows[:20_000]].astype(np.float32))
    patch_mean, patch_deviation = measure_columns(
        table.patches[rows[:500]].reshape(-1, PATCH_CHANNEL_COUNT) / np.float32(PATCH_ONE)
    )
    first_count, second_count, dense_count = options.hidden_units
    first, second = _CONVOLUTIONS
    network = (
        create_layer(random, first.kernel_side**2 * PATCH_CHANNEL_COUNT, first_count),
        create_layer(random, second.kernel_side**2 * first_count, second_count),
        create_layer(random, second.output_side**2 * second_count + len(feature_mean), dense_count),
        create_layer(random, dense_count, table.targets.shape[1]),
    )

    def compute_gradients() -> list[Float32Array]:
        batch = random.choice(rows, options.batch_size)
        features = (table.features[batch].astype(np.float32) - feature_mean) / feature_deviation
        features += random.standard_normal(features.shape, np.float32) * np.float32(options.input_noise)
        features *= random.random((len(batch), 1)) > _TABLE_DROPOUT
        patches = _augment_patches(random, table.patches[batch], patch_mean, patch_deviation)
        return _compute_gradients(network, patches, features, table.targets[batch].astype(np.float32))

    optimize_layers(network, compute_gradients, options)
    window_area = first.kernel_side**2
    absorb_standardization(network[0], np.tile(patch_mean, window_area), np.tile(patch_deviation, window_area))
    absorb_standardization(network[2], feature_mean, feature_deviation)
    return network


def _augment_patches(
    random: np.random.Generator, patches: Plane, mean: Float32Array, deviation: Float32Array
) -> Float32Array:
    """Return standardized float32. One batch shares its geometry."""
    offsets = np.arange(PATCH_SIDE) - (PATCH_SIDE - 1) / 2
    scales = np.exp(random.uniform(-_MAX_ZOOM, _MAX_ZOOM, (2, 1))) * [[1], [random.choice([-1, 1])]]
    positions = offsets * scales + (PATCH_SIDE - 1) / 2 + random.uniform(-_MAX_SHIFT, _MAX_SHIFT, (2, 1))
    rows, columns = np.rint(positions).clip(0, PATCH_SIDE - 1).astype(int)
    values: Float32Array = (
        patches.take(rows, axis=1).take(columns, axis=2).astype(np.float32).reshape(len(patches), PATCH_SIDE, -1)
    )
    gains = 1 + random.standard_normal((len(patches), 1, PATCH_CHANNEL_COUNT), np.float32) * np.float32(_GAIN_DEVIATION)
    gains[..., 3] = gains[..., 2]  # the ratio of the two gradients tells an object from a ghost
    values *= np.tile(gains / (PATCH_ONE * deviation), PATCH_SIDE)
    values -= np.tile(mean / deviation, PATCH_SIDE)
    return values


def _compute_gradients(
    network: PatchNetwork, patches: Float32Array, features: Float32Array, targets: Float32Array
) -> list[Float32Array]:
    logits, (first_inputs, second_inputs, dense_inputs, hidden) = run_forward_pass(network, patches, features)
    (first, second), count, channel_count = _CONVOLUTIONS, len(patches), network[0].shape[1]
    output_error = compute_output_error(logits, targets)
    dense_error = output_error @ network[3][:-1].T * (hidden[:, 0] > 0)
    second_error = (dense_error @ network[2][:-1].T * (dense_inputs[:, 0] > 0))[:, : -features.shape[1]]
    second_error = second_error.reshape(-1, network[1].shape[1])
    window_error = second_error @ network[1][:-1].T * (second_inputs.reshape(len(second_error), -1) > 0)
    window_error = window_error.reshape(count, second.output_side, second.output_side, -1, channel_count)
    first_error = np.zeros((count, first.output_side, first.output_side, channel_count), np.float32)
    for index, (y, x) in enumerate(np.ndindex(second.kernel_side, second.kernel_side)):
        view = first_error[:, y::STRIDE, x::STRIDE][:, : second.output_side, : second.output_side]
        view += window_error[:, :, :, index]
    inputs, errors = (
        (first_inputs, second_inputs, dense_inputs, hidden),
        (first_error, second_error, dense_error, output_error),
    )
    return list(map(compute_layer_gradient, inputs, errors, strict=True))
