"""The pixel stage: scores the cells that differ from their mode, for belief propagation. It favors recall."""

from typing import Any

import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import (
    DISTANCE_ONE,
    load_fixed,
    quantize_cost,
    saturate_to_uint8,
)
from tourwatch_models.algorithms.hybrid.classifier.cell_features import (
    CELL_FEATURE_COUNT,
    CELL_FEATURE_ONES,
    LARGE_LUMA_MAGNITUDE,
    PADDED_FEATURE_COUNT,
    SMALL_EDGE_MEAN,
    STATISTIC_COUNT,
    compute_tile_features,
)
from tourwatch_models.algorithms.hybrid.classifier.cell_network import FixedNetwork, evaluate_cell_network
from tourwatch_models.algorithms.hybrid.parameters import ProposalParameters
from tourwatch_models.algorithms.hybrid.residuals import ResidualBuffers
from tourwatch_models.jit.decorators import jit, jit_inline, jit_macro
from tourwatch_models.jit.vector import (
    LANES,
    Vector,
    bits_to_mask,
    clamp,
    convert,
    mask_to_bits,
    maximum,
    minimum,
    select_left_neighbours,
    select_right_neighbours,
    where,
)
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, threshold_above
from tourwatch_models.types import Plane

LOG_ODDS_ZERO, LOG_ODDS_ONE = 128, 16  # the uint8 format of a cell's log-odds
# A strong spot in unchanged surroundings, such as a distant person, would not outweigh its boundary cost.
_MIN_SPOT_EDGE_SCORE = int(1.1 * CELL_FEATURE_ONES[SMALL_EDGE_MEAN])
_MAX_SPOT_SURROUNDINGS = int(0.4 * CELL_FEATURE_ONES[LARGE_LUMA_MAGNITUDE])
_SPOT_LOG_ODDS = 2.5
_OWN_COST_SLOPE, _NEUTRAL_COST = 3.0, -0.2
_REGION_COST_SLOPE, _OUTSIDE_REGION_COST = 2 * DISTANCE_ONE // LOG_ODDS_ONE, -4 * DISTANCE_ONE
_EVEN_LANES = 0x55555555
_UNSCORED_LOG_ODDS = LOG_ODDS_ZERO - 4 * LOG_ODDS_ONE


@jit_macro
def threshold_log_odds(log_odds: Plane, min_log_odds: float) -> BitMask:
    """Return the cells above ``min_log_odds`` in a plane from ``score_cells``."""
    return threshold_above(log_odds, LOG_ODDS_ZERO + min_log_odds * LOG_ODDS_ONE)


@jit
def compute_region_costs(log_odds: Plane, region: BitMask, min_log_odds: float) -> tuple[Plane, BitMask]:
    """Return unary costs that favor the cells of ``region`` above ``min_log_odds``, and those cells."""
    unary_cost, positive = np.empty(log_odds.shape, np.int16), np.empty(region.shape, np.uint32)
    for y in range(len(region)):
        for tile in range(region.shape[1]):
            excess = convert(load(log_odds, (y, tile * LANES)), np.int16) - (
                LOG_ODDS_ZERO + min_log_odds * LOG_ODDS_ONE
            )
            cost = where(bits_to_mask(region[y, tile]), excess * _REGION_COST_SLOPE, _OUTSIDE_REGION_COST)
            store(unary_cost, (y, tile * LANES), cost)
            positive[y, tile] = mask_to_bits(cost > 0)
    return unary_cost, positive


def score_cells(
    residuals: ResidualBuffers, changed: BitMask, network: FixedNetwork, parameters: ProposalParameters
) -> tuple[Plane, BitMask]:
    """Return each cell's log-odds of being covered by an object, as uint8, and the cells with a positive unary cost.

    Only the cells in or beside ``changed`` are scored. Their ``residuals.unary_cost`` is overwritten. The network runs
    on the even rows, and in wide areas on every second cell of those. The other cells are interpolated.
    """
    arrays = residuals.features, residuals.distance, residuals.unary_cost
    return _score_cells(*arrays, changed, network, parameters[:])


@jit
def _score_cells(
    planes: Plane,
    distance: Plane,
    unary_cost: Plane,
    changed: BitMask,
    network: FixedNetwork,
    parameter_tuple: Any,
) -> tuple[Plane, BitMask]:
    parameters, scored, values = (
        ProposalParameters(*parameter_tuple),
        dilate_mask(changed),
        np.empty(distance.shape, np.float32),
    )
    features = np.zeros((2, PADDED_FEATURE_COUNT, LANES), np.int16)
    columns = np.empty((2, STATISTIC_COUNT, planes.shape[2]), np.int16)
    scratch = np.empty((2, max(len(network[0]), len(network[1]), len(network[2])), LANES), np.int32)
    _evaluate_rows(planes, changed, scored, network, parameters.max_dense_cells, features, columns, scratch, values)
    log_odds, positive = np.full(distance.shape, _UNSCORED_LOG_ODDS, np.uint8), np.zeros(scored.shape, np.uint32)
    _store_scores(values, distance, scored, parameters, unary_cost, log_odds, positive)
    return log_odds, positive


@jit_inline
def _evaluate_rows(
    planes: Plane,
    changed: BitMask,
    scored: BitMask,
    network: FixedNetwork,
    max_dense_cells: int,
    features: Plane,
    columns: Plane,
    scratch: Plane,
    values: Plane,
) -> None:
    """Rows go in pairs. In a wide area, a vector has the even cells of the first and the odd cells of the second."""
    for top in range(0, len(scored), 4):
        needed = 0  # one bit for each row of the pair
        for tile in range(scored.shape[1]):
            x, previous, needed = (
                tile * LANES,
                needed,
                _is_needed(scored, top, tile) + 2 * _is_needed(scored, top + 2, tile),
            )
            for row in range(2):
                if needed >> row & 1:
                    compute_tile_features(
                        planes, top + 2 * row, x, previous >> row & 1 > 0, columns[row], features[row]
                    )
                    store(values, (top + 2 * row, x), _compute_spot_bonus(features[row]))
            is_paired = needed == 3 and _has_long_run(changed[top, tile] & changed[top + 2, tile], max_dense_cells)
            if is_paired:
                _interleave_features(features)
            for row in range(1 if is_paired else 2):
                if needed >> row & 1:
                    log_odds = evaluate_cell_network(network, features[row], scratch)
                    if is_paired:
                        _add_interleaved_values(log_odds, values, top, x)
                    else:
                        _add_values(values, (top + 2 * row, x), log_odds)


@jit_inline
def _is_needed(scored: BitMask, y: int, tile: int) -> int:
    last_row = len(scored) - 1
    return int(y <= last_row and scored[y, tile] | scored[max(y - 1, 0), tile] | scored[min(y + 1, last_row), tile] > 0)


@jit_inline
def _has_long_run(word: int, max_length: int) -> bool:
    for _ in range(max_length):
        word &= word >> 1
    return word != 0


@jit_inline
def _compute_spot_bonus(features: Plane) -> Vector:
    is_spot = load(features, SMALL_EDGE_MEAN) > _MIN_SPOT_EDGE_SCORE
    is_spot = is_spot & (load(features, LARGE_LUMA_MAGNITUDE) < _MAX_SPOT_SURROUNDINGS)
    return where(is_spot, _SPOT_LOG_ODDS, convert(0, np.float32))


@jit_inline
def _interleave_features(features: Plane) -> None:
    first, second = features[0], features[1]
    for index in range(CELL_FEATURE_COUNT):
        store(first, index, where(bits_to_mask(_EVEN_LANES), load(first, index), load(second, index)))


@jit_inline
def _add_interleaved_values(interleaved: Vector, values: Plane, top: int, x: int) -> None:
    is_even = bits_to_mask(_EVEN_LANES)
    interpolated = (select_left_neighbours(interleaved) + select_right_neighbours(interleaved)) * 0.5
    _add_values(values, (top, x), where(is_even, interleaved, interpolated))
    _add_values(values, (top + 2, x), where(is_even, interpolated, interleaved))


@jit_inline
def _add_values(values: Plane, cell: tuple[int, int], addend: Vector) -> None:
    store(values, cell, load(values, cell) + addend)


@jit_inline
def _store_scores(
    values: Plane,
    distance: Plane,
    scored: BitMask,
    parameters: ProposalParameters,
    unary_cost: Plane,
    log_odds: Plane,
    positive: BitMask,
) -> None:
    for y in range(len(scored)):
        upper = y - y % 2
        lower = y + 1 if y != upper and y + 1 < len(scored) else upper
        for tile in range(scored.shape[1]):
            if not scored[y, tile]:
                continue
            x = tile * LANES
            # A distance of 0 marks a cell that was not evaluated.
            is_scored = bits_to_mask(scored[y, tile] & mask_to_bits(load(distance, (y, x)) > 0))
            value = (load(values, (upper, x)) + load(values, (lower, x))) * 0.5
            fixed = saturate_to_uint8(value * LOG_ODDS_ONE + LOG_ODDS_ZERO)
            store(log_odds, (y, x), where(is_scored, fixed, _UNSCORED_LOG_ODDS))
            excess = load_fixed(distance, (y, x), DISTANCE_ONE) - parameters.min_own_distance
            cost = (value + parameters.log_odds_bias) * parameters.cost_per_log_odds
            cost = minimum(cost, maximum(excess * _OWN_COST_SLOPE, _NEUTRAL_COST))
            cost = quantize_cost(clamp(cost, parameters.min_unary_cost, parameters.max_unary_cost))
            cost = where(is_scored, cost, load(unary_cost, (y, x)))
            store(unary_cost, (y, x), cost)
            positive[y, tile] = mask_to_bits(cost > 0)
