"""The outer contours of a mask's connected components, simplified to polygons."""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.masks.runs import Runs
from tourwatch_models.types import Int32Array, Mask

_TOLERANCE_PIXELS = 1  # maximum distance of a contour from its polygon; less gives more corners
_DIRECTION_X = np.array([1, 1, 0, -1, -1, -1, 0, 1])  # the 8 neighbours, clockwise from the right
_DIRECTION_Y = np.roll(_DIRECTION_X, 2)


@jit
def find_outlines(mask: Mask, runs: Runs, first_runs: Int32Array) -> tuple[Int32Array, Int32Array]:
    """Trace the outlines of the selected components.

    Args:
        mask: Nonzero for foreground.
        runs: All runs of ``mask``.
        first_runs: For each component to trace, the index of its first run.

    Returns:
        The concatenated corners of all outlines (corners x 2: x, y), and each outline's end index in them.
    """
    # A contour visits a pixel at most four times, and turns only within a pixel of either end of a run.
    corners = np.empty((16 * len(runs) + 1, 2), np.int32)
    ends = np.empty(len(first_runs), np.int32)
    return corners[: _write_outlines(mask, runs, first_runs, corners, np.empty(len(corners), np.int32), ends)], ends


@jit_no_alloc
def _write_outlines(
    mask: Mask, runs: Runs, first_runs: Int32Array, corners: Int32Array, stack: Int32Array, ends: Int32Array
) -> int:
    corner_count = 0
    for component, run in enumerate(first_runs):
        traced_count = _trace_contour(mask, runs[run, 1], runs[run, 0], corners[corner_count:])
        corner_count += _simplify_contour(corners[corner_count : corner_count + traced_count + 1], stack)
        ends[component] = corner_count
    return corner_count


@jit_inline
def _trace_contour(mask: Mask, start_x: int, start_y: int, corners: Int32Array) -> int:
    """Moore-neighbour tracing, clockwise. Write and count the corners, then append the start to close the path."""
    x, y, corner_count, direction = start_x, start_y, 0, -1
    start_direction = next_direction = _find_next_direction(mask, x, y, 0)
    while next_direction >= 0:
        if next_direction != direction:
            corners[corner_count, 0], corners[corner_count, 1] = x, y
            corner_count += 1
        direction = next_direction
        x, y = x + _DIRECTION_X[direction & 7], y + _DIRECTION_Y[direction & 7]
        next_direction = _find_next_direction(mask, x, y, direction + 7 - (direction & 1))
        if x == start_x and y == start_y and next_direction == start_direction:
            break
    corners[corner_count, 0], corners[corner_count, 1] = start_x, start_y
    return corner_count


@jit_inline
def _find_next_direction(mask: Mask, x: int, y: int, start: int) -> int:
    """Return the first direction from ``start`` on with a foreground neighbour, or -1 for an isolated pixel."""
    for direction in range(start, start + 8):
        # As unsigned values, -1 fails the upper bound too.
        column, row = np.uint64(x + _DIRECTION_X[direction & 7]), np.uint64(y + _DIRECTION_Y[direction & 7])
        if column < np.uint64(mask.shape[1]) and row < np.uint64(mask.shape[0]) and mask[row, column]:
            return direction & 7
    return -1


@jit_inline
def _simplify_contour(corners: Int32Array, stack: Int32Array) -> int:
    """Douglas-Peucker on a closed path. Move the retained corners to the front, and return their count."""
    corner_count = start = depth = 0
    stack[0] = len(corners) - 1
    while depth >= 0:
        farthest = _find_farthest_corner(corners, start, stack[depth])
        if farthest > start:
            depth += 1
            stack[depth] = farthest
        else:
            corners[corner_count, 0], corners[corner_count, 1] = corners[start, 0], corners[start, 1]
            corner_count, start, depth = corner_count + 1, stack[depth], depth - 1
    return corner_count


@jit_inline
def _find_farthest_corner(corners: Int32Array, start: int, end: int) -> int:
    """Return the corner farthest from the segment from ``start`` to ``end``; ``start`` if all are within tolerance."""
    segment_x, segment_y = corners[end, 0] - corners[start, 0], corners[end, 1] - corners[start, 1]
    inverse_squared_length = 1 / max(segment_x**2 + segment_y**2, 1)
    farthest, max_squared_distance = start, float(_TOLERANCE_PIXELS**2)
    for corner in range(start + 1, end):
        x, y = corners[corner, 0] - corners[start, 0], corners[corner, 1] - corners[start, 1]
        fraction = min(max((x * segment_x + y * segment_y) * inverse_squared_length, 0.0), 1.0)
        squared_distance = (x - fraction * segment_x) ** 2 + (y - fraction * segment_y) ** 2
        if squared_distance > max_squared_distance:
            farthest, max_squared_distance = corner, squared_distance
    return farthest
