"""Estimates the camera's displacement between two frames, rejecting the motion of objects."""

import numpy as np

from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.types import BoolArray, Float32Array, Float64Array
from tourwatch_models.views.alignment import (
    SimilarityTransform,
    align_textures,
    estimate_shift,
    search_alignment,
)
from tourwatch_models.views.thumbnail import CELL_COLUMNS, CELL_ROWS, Thumbnail

type Displacement = Float64Array
"""Pan, tilt and zoom in thumbnail pixels, as ``SimilarityTransform.displacement``."""

_MIN_OVERLAP_SCORE = 0.25  # two frames with this score show the same part of the scene
_MIN_MOVED_FRACTION = 0.3  # of the cell weights; less is an object in front of a blank wall
_MAX_STATIC_RATIO = 0.2  # of the static to the moved cell weights; more means that a large object moved
_MAX_RESIDUAL_RATIO = 0.8  # for a cell to support one transform; lower rejects more noise, and needs a longer step


def estimate_displacement(previous: Thumbnail, current: Thumbnail, is_moving: bool) -> Displacement | None:
    """Return the camera's displacement: zero if only objects moved, and None if the frames do not overlap.

    ``is_moving`` says that the camera was moving in ``previous``, so that fewer cells are needed as evidence.
    """
    allow_inversion, shift = previous.is_grey != current.is_grey, estimate_shift(previous.spectrum, current.spectrum)
    static = align_textures(previous.texture, current.texture, SimilarityTransform(), 0, allow_inversion)
    shifted = align_textures(previous.texture, current.texture, shift, allow_inversion=allow_inversion)
    unzoomed_score = max(shifted.score, static.score)
    # A fast zoom still matches around its centre, so a moving camera needs a higher score to skip the search.
    if unzoomed_score < (2 * _MIN_OVERLAP_SCORE if is_moving else _MIN_OVERLAP_SCORE):
        searched = search_alignment(previous.texture, previous.spectrum, current, zoom_steps=2)
        if max(searched.score, unzoomed_score) < _MIN_OVERLAP_SCORE:
            return None
        if searched.score > unzoomed_score:
            return searched.transform.displacement
    total_weight, moved_weight, static_weight = _sum_cell_weights(
        shifted.weights, previous.textured_cells, shifted.correlations, static.correlations
    )
    min_weight = _MIN_MOVED_FRACTION * max(total_weight, CELL_ROWS * CELL_COLUMNS / 2)
    is_global_motion = static_weight <= _MAX_STATIC_RATIO * max(moved_weight, min_weight)
    has_moved = is_global_motion and (moved_weight > min_weight or is_moving)
    return shifted.transform.displacement if has_moved or static.score < _MIN_OVERLAP_SCORE else np.zeros(3)


@jit_no_alloc(hold_gil=True)
def _sum_cell_weights(
    weights: Float32Array, is_textured: BoolArray, shifted_correlations: Float32Array, static_correlations: Float32Array
) -> tuple[float, float, float]:
    """Return the weight of the textured cells: all, those that support the shift, and those that support none."""
    total = moved = static = 0.0
    for row in range(CELL_ROWS):
        for column in range(CELL_COLUMNS):
            weight = weights[row, column] * is_textured[row, column]
            shifted_correlation, static_correlation = (
                shifted_correlations[row, column],
                static_correlations[row, column],
            )
            total += weight
            moved += weight * _is_better_match(shifted_correlation, static_correlation)
            static += weight * _is_better_match(static_correlation, shifted_correlation)
    return total, moved, static


@jit_inline
def _is_better_match(correlation: float, alternative: float) -> bool:
    """Return whether a cell matches, with a clearly lower residual than under the ``alternative`` alignment."""
    return 1 - correlation < min(_MAX_RESIDUAL_RATIO * (1 - alternative), 0.5)
