"""Perceptrons with two hidden ReLU layers, and the dense layer from which the float32 networks are built."""

from collections.abc import Sequence

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, maximum
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array

type Network = tuple[Float32Array, Float32Array, Float32Array]
"""Each layer is (inputs + 1) x units. Its last row is the bias."""


def create_network(layers: Sequence[Float32Array]) -> Network:
    first, second, third = (np.ascontiguousarray(layer, np.float32) for layer in layers)
    return first, second, third


def pad_units(layer: Float32Array) -> Float32Array:
    """Return a layer in the form that the kernels need: with a multiple of ``LANES`` units."""
    return np.pad(layer, ((0, 0), (0, -layer.shape[1] % LANES)))


@jit
def evaluate_network(network: Network, inputs: Float32Array) -> Float32Array:
    """Return samples x padded outputs, for samples x inputs. The layers are from ``pad_units``."""
    values = inputs
    for index in range(len(network)):
        values = evaluate_layer(network[index], values, index < len(network) - 1)
    return values


@jit
def evaluate_layer(layer: Float32Array, inputs: Float32Array, has_relu: bool) -> Float32Array:
    """Return samples x padded units. Columns of ``inputs`` beyond the layer's input count are ignored."""
    outputs = np.empty((len(inputs), layer.shape[1]), np.float32)
    _multiply_rows(layer, inputs, 0.0 if has_relu else -1e30, outputs)
    return outputs


@jit_no_alloc
def _multiply_rows(layer: Float32Array, inputs: Float32Array, min_output: float, outputs: Float32Array) -> None:
    """Two samples share each load of the weights."""
    for row in range(0, len(inputs), 2):
        next_row = min(row + 1, len(inputs) - 1)
        first_inputs, second_inputs = inputs[row], inputs[next_row]
        for unit in range(0, layer.shape[1], LANES):
            first = second = load(layer, (len(layer) - 1, unit))
            for index in range(len(layer) - 1):
                weights = load(layer, (index, unit))
                first, second = first + weights * first_inputs[index], second + weights * second_inputs[index]
            store(outputs, (row, unit), maximum(first, min_output))
            store(outputs, (next_row, unit), maximum(second, min_output))
