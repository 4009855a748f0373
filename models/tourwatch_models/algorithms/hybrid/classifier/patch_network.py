"""A small convolutional network on a component's patch and its row of the feature table."""

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.network import evaluate_layer
from tourwatch_models.algorithms.hybrid.classifier.patches import PATCH_SIDE
from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.types import Float32Array

KERNEL_SIDES = (4, 3)  # of the two convolutions
STRIDE = 2

type PatchNetwork = tuple[Float32Array, Float32Array, Float32Array, Float32Array]
"""Two convolutions and two dense layers. Each is (inputs + 1) x units, with the bias in its last row."""


@jit
def evaluate_patch_network(network: PatchNetwork, patch: Float32Array, features: Float32Array) -> Float32Array:
    """Return the padded logits of one component. The layers are from ``pad_units``."""
    values, side = patch.reshape(PATCH_SIDE**2, -1), PATCH_SIDE
    for index in range(len(network)):
        layer, input_count = network[index], len(network[index]) - 1
        if index < len(KERNEL_SIDES):
            kernel_side, window_size = KERNEL_SIDES[index], input_count
        else:  # a dense layer has one window, and the first is followed by the features
            kernel_side, window_size = side, input_count - len(features) * (index == len(KERNEL_SIDES))
        output_side = (side - kernel_side) // STRIDE + 1
        windows = np.empty((output_side**2, input_count), np.float32)
        _gather_windows(values, side, kernel_side, window_size // kernel_side**2, windows)
        for column in range(window_size, input_count):
            windows[0, column] = features[column - window_size]
        values, side = evaluate_layer(layer, windows, index < len(network) - 1), output_side
    logits: Float32Array = values[0]
    return logits


@jit_no_alloc
def _gather_windows(
    values: Float32Array, side: int, kernel_side: int, channel_count: int, windows: Float32Array
) -> None:
    """``values`` is the positions of a square of ``side`` x its padded channels."""
    output_side = (side - kernel_side) // STRIDE + 1
    is_contiguous = channel_count == values.shape[1]  # then a row of a window is copied at once
    length, copy_count = (kernel_side * channel_count, 1) if is_contiguous else (channel_count, kernel_side)
    for window in range(len(windows)):
        corner = (window // output_side * side + window % output_side) * STRIDE
        for row in range(kernel_side):
            for column in range(copy_count):
                source = values[corner + row * side + column]
                target = windows[window, (row * kernel_side + column) * channel_count :]
                for index in range(length):
                    target[index] = source[index]
