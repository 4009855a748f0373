"""The distance of each cell from its mode, the feature planes, and the costs for belief propagation.

There are three residuals, each relative to the local luma: *luma*, *chroma* (the color difference at equal luma) and
*edge* (the gradient of the luma residual, which smooth illumination cannot cause). The *distance* is their Euclidean
norm after each is divided by its tolerance.
"""

from typing import Any, NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid import feature_planes as plane
from tourwatch_models.algorithms.hybrid.cell_arithmetic import (
    COLOR_ONE,
    DARK_OFFSET_LEVELS,
    DISTANCE_ONE,
    MID_GREY_LEVEL,
    RESIDUAL_SCALE_ONE,
    compute_channel_max,
    compute_luma,
    load_fixed,
    quantize_cost,
    saturate_to_uint8,
    store_fixed,
)
from tourwatch_models.algorithms.hybrid.cells import CellStatistics, convert_to_planar
from tourwatch_models.algorithms.hybrid.feature_planes import (
    FEATURE_ONE,
    compress_magnitude,
    create_feature_planes,
    store_feature,
)
from tourwatch_models.algorithms.hybrid.grid import Grid, TiledImage
from tourwatch_models.algorithms.hybrid.illumination import IlluminationTables, apply_tone_curve, interpolate_gain
from tourwatch_models.algorithms.hybrid.parameters import ResidualParameters
from tourwatch_models.algorithms.hybrid.tile_gating import TILE_ACTIVE, TILE_SKIPPED
from tourwatch_models.algorithms.hybrid.tolerances import ToleranceFactors
from tourwatch_models.illumination import CLIPPED_LEVEL, LOG_OFFSET, get_gain_rows
from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import (
    LANES,
    Vector,
    absolute,
    approx_reciprocal,
    approx_reciprocal_sqrt,
    approx_sqrt,
    bits_to_mask,
    clamp,
    convert,
    mask_to_bits,
    maximum,
    minimum,
    popcount,
    split_channels,
    stack_channels,
    to_float32,
    where,
)
from tourwatch_models.jit.vector_memory import load, load_pixels, prefetch, store
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Float32Array, Image, Plane

_HIGH_DISTANCE = 4.0
_INACTIVE_UNARY_COST = -2  # a typical cost of background, for the tiles that are not evaluated

# The planes of the ring buffer between the two passes over a row. Each has one border column on either side.
# A noise unit is one grey level of the frame, in the unit of that residual.
_LUMA_RESIDUAL, _CHROMA_RESIDUAL, _MODE_LUMA, _COMPENSATED_LUMA, _LUMA_NOISE_UNIT, _CHROMA_NOISE_UNIT = range(6)
_RING_PLANE_COUNT = 6
_RING_ROWS = 4


class ResidualBuffers(NamedTuple):
    """The output of ``compute_residuals``, in the fixed-point formats of cell_arithmetic.py.

    In a tile that is not evaluated, all but ``distance`` and ``unary_cost`` retain the values of an earlier frame.
    """

    color: TiledImage  # uint16: the frame in the model's illumination
    features: Plane  # see feature_planes.py
    distance: Plane  # uint8; 0 where the cell is not visible, has no mode or is not evaluated
    unary_cost: Plane  # int16: the cost of the background label minus that of the foreground label
    right_pairwise_cost: Plane  # int16: the cost of a boundary between this cell and the next in its row
    down_pairwise_cost: Plane  # int16: likewise in its column
    scale_target: TiledImage  # uint16: the clipped residuals that update the residual scale; only in a full pass
    known: BitMask  # visible, and with a mode
    tile_states: Plane  # rows x tiles
    ring: Float32Array  # scratch

    @classmethod
    def from_grid(cls, grid: Grid) -> ResidualBuffers:
        return cls(
            color=grid.create_tiled_image(np.uint16),
            features=create_feature_planes(grid),
            distance=grid.create_plane(np.uint8),
            unary_cost=grid.create_plane(np.int16),
            right_pairwise_cost=grid.create_plane(np.int16),
            down_pairwise_cost=grid.create_plane(np.int16),
            scale_target=grid.create_tiled_image(np.uint16),
            known=np.zeros(grid.tile_shape, np.uint32),
            tile_states=np.full(grid.tile_shape, TILE_ACTIVE, np.uint8),
            ring=np.empty((_RING_PLANE_COUNT, _RING_ROWS, grid.padded_size.width + 2), np.float32),
        )


def compute_residuals(
    image: Image,
    visible: BitMask,
    illumination: IlluminationTables,
    factors: ToleranceFactors,
    cells: CellStatistics,
    threshold_scale: Plane,
    tile_states: Plane | None,
    parameters: ResidualParameters,
    out: ResidualBuffers,
) -> float:
    """Compare a frame with the mode of ``cells``, into ``out``. Return the fraction of cells at a high distance.

    Args:
        image: The frame as padded uint8 BGR cells, in model coordinates.
        visible: The cells that the frame shows.
        illumination: The compensation from the frame to the model.
        factors: The noise and contrast that scale the tolerances.
        threshold_scale: The float32 factor on the tolerances: a plane, or one row that applies to all.
        tile_states: Rows x tiles, from the tile gate. None evaluates every tile, and also writes ``scale_target``
            and the feature planes that depend on the model alone.
    """
    is_full_pass = tile_states is None
    states = np.full(cells.mode.shape[:2], TILE_ACTIVE, np.uint8) if tile_states is None else tile_states
    # Numba dispatches on plain tuples several times faster than on named ones.
    high_count = _compute_residuals(
        image,
        visible,
        illumination[:],
        factors[:],
        cells[:],
        threshold_scale,
        states,
        is_full_pass,
        parameters[:],
        out[:],
    )
    return high_count / out.distance.size


def compute_threshold_map(cells: CellStatistics, parameters: ResidualParameters) -> Plane:
    """Return how far the residual scale has raised the luma tolerance of mid grey, from 0 towards 255."""
    dynamic = convert_to_planar(cells.residual_scale)[0] * np.float32(parameters.scale_factor / RESIDUAL_SCALE_ONE)
    min_tolerance = parameters.luma_tolerance + parameters.luma_noise_factor / (MID_GREY_LEVEL + DARK_OFFSET_LEVELS)
    return np.asarray(255 * (1 - min_tolerance / np.hypot(dynamic, min_tolerance)), np.uint8)


@jit_no_alloc
def _compute_residuals(
    image: Image,
    visible: BitMask,
    illumination_tuple: Any,
    factor_tuple: Any,
    cell_tuple: Any,
    threshold_scale: Plane,
    tile_states: Plane,
    is_full_pass: bool,
    parameter_tuple: Any,
    out_tuple: Any,
) -> int:
    """Gradients need the rows above and below, so the costs are computed one row behind the differences."""
    illumination, cells = IlluminationTables(*illumination_tuple), CellStatistics(*cell_tuple)
    parameters, out = ResidualParameters(*parameter_tuple), ResidualBuffers(*out_tuple)
    factors, height, high_count = ToleranceFactors(*factor_tuple), len(image), 0
    for y in range(height + 1):
        if y < height:
            _compute_row_differences(y, image, tile_states[y], illumination, cells, out)
        if y > 0:
            high_count += _compute_row_costs(
                y - 1, tile_states[y - 1], visible, factors, cells, threshold_scale, is_full_pass, parameters, out
            )
    return high_count


@jit_inline
def _compute_row_differences(
    y: int,
    image: Image,
    tile_states: Plane,
    illumination: IlluminationTables,
    cells: CellStatistics,
    out: ResidualBuffers,
) -> None:
    gain_rows = get_gain_rows(y, len(image), len(illumination.gain))
    ring, ring_row = out.ring, y % _RING_ROWS
    for tile in range(len(tile_states)):
        if tile_states[tile] == TILE_SKIPPED:
            continue
        x = tile * LANES
        _prefetch_tile(min(y + 1, len(image) - 1), tile, cells, out)
        levels, is_clipped = load_pixels(image, (y, x)), load(cells.is_clipped, (y, tile))
        frame_luma = compute_luma(to_float32(levels))
        store_feature(out.features, plane.FRAME_LUMA, (y, x), frame_luma * (FEATURE_ONE / 64))
        toned = apply_tone_curve(to_float32(levels), illumination.tone_polynomial)
        color = toned * interpolate_gain(illumination.gain, gain_rows, tile) - LOG_OFFSET
        luma_gain = (compute_luma(color) + LOG_OFFSET) * approx_reciprocal(frame_luma + LOG_OFFSET)
        mode = load_fixed(cells.mode, (y, tile), COLOR_ONE)
        # A clipped value is a lower bound, so it matches any brighter value.
        if mask_to_bits(compute_channel_max(levels) >= CLIPPED_LEVEL) | mask_to_bits(
            compute_channel_max(is_clipped) > 0
        ):
            color = where(levels >= CLIPPED_LEVEL, maximum(color, mode), color)
            mode = where(is_clipped > 0, maximum(color, mode), mode)
        store_fixed(out.color, (y, tile), COLOR_ONE, color)
        _store_differences(color, mode, maximum(luma_gain, luma_gain * 0.5 + 0.5), ring, ring_row, x + 1)
        # Replicate the border; an evaluated neighbour overwrites it.
        for index in (_LUMA_RESIDUAL, _MODE_LUMA, _COMPENSATED_LUMA):
            ring[index, ring_row, x + LANES + 1] = ring[index, ring_row, x + LANES]
            if tile == 0 or tile_states[tile - 1] == TILE_SKIPPED:
                ring[index, ring_row, x] = ring[index, ring_row, x + 1]


@jit_inline
def _prefetch_tile(y: int, tile: int, cells: CellStatistics, out: ResidualBuffers) -> None:
    """The active tiles are scattered over too many arrays for the CPU to predict."""
    cell = y, tile * LANES
    for image in (cells.mode, cells.residual_scale, out.color):
        prefetch(image, (y, tile))
    prefetch(cells.is_clipped, (y, tile))
    prefetch(cells.weight, cell)
    for costs in (out.unary_cost, out.right_pairwise_cost, out.down_pairwise_cost):
        prefetch(costs, cell)
    for index in range(plane.FRAME_LUMA + 1):
        prefetch(out.features, (index, y + plane.MARGIN_ROWS, cell[1]))


@jit_inline
def _store_differences(color: Vector, mode: Vector, noise_gain: Vector, ring: Float32Array, row: int, x: int) -> None:
    """``noise_gain`` is one grey level of the frame, in the model's illumination."""
    luma, mode_luma = compute_luma(color), compute_luma(mode)
    luma_normalizer = approx_reciprocal((luma + mode_luma) * 0.5 + noise_gain * DARK_OFFSET_LEVELS)
    # The brighter color is scaled down to the darker one, which does not amplify noise.
    max_luma = maximum(luma, mode_luma) + LOG_OFFSET
    chroma_normalizer = approx_reciprocal(max_luma * (minimum(luma, mode_luma) + noise_gain * DARK_OFFSET_LEVELS))
    blue, green, red = split_channels(
        (color + LOG_OFFSET) * (mode_luma + LOG_OFFSET) - (mode + LOG_OFFSET) * (luma + LOG_OFFSET)
    )
    chroma_norm = approx_sqrt(blue * blue * 0.5 + green * green + red * red)
    store(ring, (_LUMA_RESIDUAL, row, x), (luma - mode_luma) * luma_normalizer)
    store(ring, (_CHROMA_RESIDUAL, row, x), chroma_norm * chroma_normalizer)
    store(ring, (_MODE_LUMA, row, x), mode_luma)
    store(ring, (_COMPENSATED_LUMA, row, x), luma)
    store(ring, (_LUMA_NOISE_UNIT, row, x), noise_gain * luma_normalizer)
    store(ring, (_CHROMA_NOISE_UNIT, row, x), noise_gain * max_luma * chroma_normalizer)


@jit_inline
def _compute_row_costs(
    y: int,
    tile_states: Plane,
    visible: BitMask,
    factors: ToleranceFactors,
    cells: CellStatistics,
    threshold_scale: Plane,
    is_full_pass: bool,
    parameters: ResidualParameters,
    out: ResidualBuffers,
) -> int:
    """Return the number of cells at a high distance."""
    ring, height, high_count = out.ring, len(visible), 0
    contrast_row, scale_row = factors.contrast[y * len(factors.contrast) // height], min(y, len(threshold_scale) - 1)
    for tile in range(len(tile_states)):
        x = tile * LANES
        cell = y, x
        was_active, out.tile_states[y, tile] = out.tile_states[y, tile] == TILE_ACTIVE, tile_states[tile]
        if tile_states[tile] != TILE_ACTIVE:
            if was_active:
                store(out.distance, cell, convert(0, np.uint8))
                store(out.unary_cost, cell, convert(_INACTIVE_UNARY_COST * DISTANCE_ONE, np.int16))
            continue
        out.known[y, tile] = visible[y, tile] & mask_to_bits(load(cells.weight, cell) > 0)
        is_known = bits_to_mask(out.known[y, tile])
        local_scale = load(threshold_scale, (scale_row, x))  # much lower tolerances would enlarge the masks
        gain = where(is_known, minimum(approx_reciprocal(local_scale), approx_reciprocal_sqrt(local_scale)), 0)

        luma_residual, left, right, up, down = _load_neighbourhood(ring[_LUMA_RESIDUAL], y, height, x)
        chroma_residual = load(ring, (_CHROMA_RESIDUAL, y % _RING_ROWS, x + 1))
        residuals = stack_channels(absolute(luma_residual), chroma_residual, _compute_gradient(left, right, up, down))
        flat_tolerances = _compute_flat_tolerances(ring, cell, factors.noise, load(contrast_row, x), parameters)
        min_tolerances = flat_tolerances + _compute_misfit_tolerances(luma_residual, ring, y, height, x, parameters)
        scale = load_fixed(cells.residual_scale, (y, tile), RESIDUAL_SCALE_ONE)
        variances = _square(min_tolerances) + _square(scale * parameters.scale_factor)
        inverse_tolerances = approx_reciprocal_sqrt(variances)
        if is_full_pass:
            target = minimum(residuals, scale + variances * inverse_tolerances * parameters.max_scale_step)
            store_fixed(out.scale_target, (y, tile), RESIDUAL_SCALE_ONE, target)
        inverse_tolerances = inverse_tolerances * gain
        distance = _store_scores(residuals * gain, residuals * inverse_tolerances, luma_residual, out.features, cell)
        _store_distance(distance, is_known, parameters, out, cell)
        high_count += popcount(mask_to_bits(distance > _HIGH_DISTANCE))
        step_scale = split_channels(inverse_tolerances)[2] * (1 / parameters.half_cost_step)
        store(out.right_pairwise_cost, cell, _compute_pairwise_cost(right * step_scale, parameters))
        store(out.down_pairwise_cost, cell, _compute_pairwise_cost(down * step_scale, parameters))

        luma_tolerance, _, edge_tolerance = split_channels(flat_tolerances)
        _store_gradient(ring[_COMPENSATED_LUMA], height, edge_tolerance, gain, out.features, plane.FRAME_GRADIENT, cell)
        if is_full_pass:
            _store_gradient(ring[_MODE_LUMA], height, edge_tolerance, gain, out.features, plane.MODE_GRADIENT, cell)
            relative_scale = split_channels(scale)[0] * approx_reciprocal(luma_tolerance)
            store_feature(out.features, plane.RESIDUAL_SCALE, cell, compress_magnitude(relative_scale, 2))
            store_feature(out.features, plane.LUMA_TOLERANCE, cell, compress_magnitude(luma_tolerance, 64))
    return high_count


@jit_inline
def _load_neighbourhood(
    rows: Float32Array, y: int, height: int, x: int
) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """Return a value of a ring plane, and the differences from it to the left, right, upper and lower neighbours."""
    row, upper_row, lower_row = y % _RING_ROWS, max(y - 1, 0) % _RING_ROWS, min(y + 1, height - 1) % _RING_ROWS
    center = load(rows, (row, x + 1))
    left, right = load(rows, (row, x)) - center, load(rows, (row, x + 2)) - center
    return center, left, right, load(rows, (upper_row, x + 1)) - center, load(rows, (lower_row, x + 1)) - center


@jit_inline
def _compute_gradient(left: Vector, right: Vector, up: Vector, down: Vector) -> Vector:
    return approx_sqrt(_square(right - left) + _square(down - up)) * 0.5


@jit_inline
def _compute_flat_tolerances(
    ring: Float32Array, cell: tuple[int, int], noise: float, contrast: Vector, parameters: ResidualParameters
) -> Vector:
    """Return the luma, chroma and edge tolerances of a flat, static background."""
    luma_unit = load(ring, (_LUMA_NOISE_UNIT, cell[0] % _RING_ROWS, cell[1] + 1))
    chroma_unit = load(ring, (_CHROMA_NOISE_UNIT, cell[0] % _RING_ROWS, cell[1] + 1))
    return stack_channels(
        luma_unit * (noise * parameters.luma_noise_factor) + contrast * parameters.luma_tolerance,
        chroma_unit * (noise * parameters.chroma_noise_factor) + contrast * parameters.chroma_tolerance,
        luma_unit * (noise * parameters.edge_noise_factor) + contrast * parameters.edge_tolerance,
    )


@jit_inline
def _compute_misfit_tolerances(
    luma_residual: Vector, ring: Float32Array, y: int, height: int, x: int, parameters: ResidualParameters
) -> Vector:
    """Return the tolerances for errors of registration and illumination."""
    mode_luma, left, right, up, down = _load_neighbourhood(ring[_MODE_LUMA], y, height, x)
    gradient = maximum(absolute(left), absolute(right)) + maximum(absolute(up), absolute(down))
    gradient = gradient * approx_reciprocal(mode_luma + DARK_OFFSET_LEVELS)
    return stack_channels(
        gradient * parameters.luma_gradient_tolerance,
        gradient * parameters.chroma_gradient_tolerance + absolute(luma_residual) * parameters.chroma_per_luma,
        gradient * parameters.edge_gradient_tolerance,
    )


@jit_inline
def _store_scores(
    residuals: Vector, scores: Vector, signed_luma: Vector, features: Plane, cell: tuple[int, int]
) -> Vector:
    """Store the planes of the residuals and their scores, and return the distance. ``signed_luma`` gives the sign."""
    (luma_residual, chroma_residual, _), (luma, chroma, edge) = split_channels(residuals), split_channels(scores)
    sign = where(signed_luma < 0, -1, convert(1, np.float32))
    store_feature(features, plane.LUMA_RESIDUAL, cell, compress_magnitude(luma_residual, 16) * sign)
    store_feature(features, plane.CHROMA_RESIDUAL, cell, compress_magnitude(chroma_residual, 48))
    store_feature(features, plane.LUMA_SCORE, cell, compress_magnitude(luma, 1) * sign)
    store_feature(features, plane.CHROMA_SCORE, cell, compress_magnitude(chroma, 1))
    store_feature(features, plane.EDGE_SCORE, cell, compress_magnitude(edge, 1))
    return approx_sqrt(_square(luma) + _square(chroma) + _square(edge))


@jit_inline
def _store_distance(
    distance: Vector, is_known: Vector, parameters: ResidualParameters, out: ResidualBuffers, cell: tuple[int, int]
) -> None:
    levels = saturate_to_uint8(distance * DISTANCE_ONE)
    store(out.distance, cell, where(is_known, maximum(levels, 1), 0))
    cost = convert(levels, np.int16) - int(parameters.distance_threshold * DISTANCE_ONE)
    cost = clamp(cost, int(parameters.min_unary_cost * DISTANCE_ONE), int(parameters.max_unary_cost * DISTANCE_ONE))
    store(out.unary_cost, cell, where(is_known, cost, int(parameters.unknown_unary_cost * DISTANCE_ONE)))


@jit_inline
def _store_gradient(
    rows: Float32Array, height: int, tolerance: Vector, gain: Vector, features: Plane, index: int, cell: tuple[int, int]
) -> None:
    luma, left, right, up, down = _load_neighbourhood(rows, cell[0], height, cell[1])
    normalizer = gain * approx_reciprocal((luma + DARK_OFFSET_LEVELS) * tolerance)
    store_feature(features, index, cell, compress_magnitude(_compute_gradient(left, right, up, down) * normalizer, 1))


@jit_inline
def _compute_pairwise_cost(relative_step: Vector, parameters: ResidualParameters) -> Vector:
    falloff = approx_reciprocal(_square(relative_step) + 1)
    return quantize_cost(falloff * parameters.pairwise_cost + parameters.min_pairwise_cost)


@jit_inline
def _square(value: Vector) -> Vector:
    return value * value
