"""The cell network in 16-bit fixed point, on 32 cells at a time. That is twice as fast as float32."""

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.cell_features import CELL_FEATURE_ONES
from tourwatch_models.algorithms.hybrid.classifier.network import Network
from tourwatch_models.jit.decorators import jit_inline
from tourwatch_models.jit.pair_vectors import multiply_pairs, pack_pairs
from tourwatch_models.jit.vector import Vector, clamp, convert, to_float32
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array, Int32Array, Plane

_SUM_BITS, _HIDDEN_BITS = 19, 8  # fractional bits of a unit's sum, and of its activation
_MAX_INT16 = 2**15 - 1

type FixedNetwork = tuple[Int32Array, Int32Array, Int32Array]
"""Each layer is (input pairs + 1) x units: pairs of int16 weights, and the bias in the last row."""


def quantize_cell_network(network: Network) -> FixedNetwork:
    first, second, third = (
        _quantize_layer(layer, ones)
        for layer, ones in zip(network, (CELL_FEATURE_ONES[:, None], 2**_HIDDEN_BITS, 2**_HIDDEN_BITS), strict=True)
    )
    return first, second, third


def _quantize_layer(layer: Float32Array, input_ones: Float32Array | int) -> Int32Array:
    weights = np.rint(layer[:-1] * 2**_SUM_BITS / input_ones)
    if np.abs(weights).max() > _MAX_INT16:
        raise ValueError(f"a weight of the cell network, {np.abs(layer[:-1]).max():.1f}, exceeds its fixed-point range")
    weights = np.pad(weights, ((0, len(weights) % 2), (0, 0))).astype(np.int32)
    bias = np.rint(layer[-1] * 2**_SUM_BITS + 2 ** (_SUM_BITS - _HIDDEN_BITS - 1))  # rounds the later shift
    pairs = np.vstack([weights[::2] & 0xFFFF | weights[1::2] << 16, bias.astype(np.int32)])
    return np.pad(pairs, ((0, 0), (0, layer.shape[1] % 2)))


@jit_inline
def evaluate_cell_network(network: FixedNetwork, features: Plane, scratch: Plane) -> Vector:
    """Return float32 log-odds. ``features`` is int16, an even count x 32. ``scratch`` is int32, 2 x pairs x 32."""
    for pair in range(len(network[0]) - 1):
        store(scratch[0], pair, pack_pairs(load(features, 2 * pair), load(features, 2 * pair + 1)))
    _evaluate_hidden_layer(network[0], scratch[0], scratch[1])
    _evaluate_hidden_layer(network[1], scratch[1], scratch[0])
    return to_float32(_sum_two_units(network[2], scratch[0], 0)[0]) * 2.0**-_SUM_BITS


@jit_inline
def _evaluate_hidden_layer(layer: Int32Array, inputs: Plane, outputs: Plane) -> None:
    for pair in range(layer.shape[1] // 2):
        first, second = _sum_two_units(layer, inputs, 2 * pair)
        store(outputs, pair, _apply_relu(first) | _apply_relu(second) << 16)


@jit_inline
def _sum_two_units(layer: Int32Array, inputs: Plane, unit: int) -> tuple[Vector, Vector]:
    """More than two would not fit AVX2's registers."""
    weights = layer[len(layer) - 1, unit:]
    first, second = convert(weights[0], np.int32), convert(weights[1], np.int32)
    for pair in range(len(layer) - 1):
        values, weights = load(inputs, pair), layer[pair, unit:]
        first, second = first + multiply_pairs(values, weights[0]), second + multiply_pairs(values, weights[1])
    return first, second


@jit_inline
def _apply_relu(total: Vector) -> Vector:
    return clamp(total >> _SUM_BITS - _HIDDEN_BITS, 0, _MAX_INT16)
