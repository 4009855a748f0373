"""Harris corners at a low threshold, so that keypoints cover the whole image (section 3.1 of Guillot et al.)."""

import numpy as np

from tourwatch_models.algorithms.keypoint_density.tiles import GRID_CELL_PIXELS, TileMask, sum_neighbours
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, Vector, convert, mask_to_bits, maximum, to_float32
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Float32Array, Image, Int32Array

type Points = Int32Array
"""N x 2: x and y in pixels."""

_HARRIS_K = 0.04
_MIN_RESPONSE = 1.0  # (grey levels per pixel)**4; lower covers uniform objects better, and spends time on noise
# The response is negative along a straight edge, so a uniform box on a uniform background has only four corners.
# Edges above this gradient, in grey levels per pixel, are sampled on a grid; lower includes more shadow edges.
_MIN_EDGE_GRADIENT = 8.0
_EDGE_GRID_PIXELS = 3
_EDGE_GRID_BITS = sum(1 << bit for bit in range(_EDGE_GRID_PIXELS - 1, 2 * LANES - 1, _EDGE_GRID_PIXELS))
_SOBEL_GAIN = 8 * 8 * 9  # of a product of two Sobel gradients, summed over 3 x 3
_MARGIN_PIXELS = 2  # at the border, where a response has no complete neighbourhood


@jit
def detect_keypoints(dx: Image, dy: Image, width: int, tiles: TileMask) -> BitMask:
    """Return the Harris maxima and the edge samples, from the output of ``compute_gradients``.

    The result is valid from 2 pixels inside ``tiles``. Only three rows of responses are held, so that they stay in the
    CPU cache. Their column 0 is at index ``LANES``.
    """
    height, tile_count = len(dx), tiles.shape[1]
    keypoints = np.zeros((height, tile_count), np.uint32)
    tensors, responses = np.zeros((2, 3, (tile_count + 2) * LANES), np.float32)
    for y in range(1, height - 1):
        row_tiles = tiles[y // GRID_CELL_PIXELS]
        for tile in range(tile_count):
            if row_tiles[tile]:
                _sum_tensor_columns(dx, dy, y, tile * LANES, tensors)
        for tile in range(tile_count):
            if row_tiles[tile]:
                index = (tile + 1) * LANES  # the structure tensor is [[a, b], [b, c]]
                a, b, c = (
                    sum_neighbours(tensors, 0, index),
                    sum_neighbours(tensors, 1, index),
                    sum_neighbours(tensors, 2, index),
                )
                store(responses, (y % 3, index), a * c - b * b - (a + c) * (a + c) * _HARRIS_K)
        for tile in range(tile_count):
            if row_tiles[tile] and y > 1:
                keypoints[y - 1, tile] = _select_keypoints(responses, y - 1, tile * LANES, width)
    return keypoints


@jit_inline
def _sum_tensor_columns(dx: Image, dy: Image, y: int, x: int, tensors: Float32Array) -> None:
    xx = xy = yy = convert(0, np.float32)
    for row in range(y - 1, y + 2):
        horizontal, vertical = to_float32(load(dx, (row, x))), to_float32(load(dy, (row, x)))
        xx, yy = horizontal * horizontal + xx, vertical * vertical + yy
        xy = horizontal * vertical + xy
    store(tensors, (0, x + LANES), xx)
    store(tensors, (1, x + LANES), xy)
    store(tensors, (2, x + LANES), yy)


@jit_inline
def _get_row_maximum(rows: Float32Array, row: int, index: int) -> Vector:
    return maximum(maximum(load(rows, (row, index - 1)), load(rows, (row, index))), load(rows, (row, index + 1)))


@jit_inline
def _select_keypoints(responses: Float32Array, y: int, x: int, width: int) -> int:
    """Return the word of row ``y`` that starts at column ``x``. Of two equal maxima, the first is selected."""
    row, index = y % 3, x + LANES
    response = load(responses, (row, index))
    before = maximum(_get_row_maximum(responses, (y + 2) % 3, index), load(responses, (row, index - 1)))
    after = maximum(_get_row_maximum(responses, (y + 1) % 3, index), load(responses, (row, index + 1)))
    bits = np.int64(mask_to_bits((response > maximum(before, _MIN_RESPONSE * _SOBEL_GAIN**2)) & (response >= after)))
    if y % _EDGE_GRID_PIXELS == _EDGE_GRID_PIXELS - 1:
        is_edge = response < -_HARRIS_K * (_MIN_EDGE_GRADIENT**2 * _SOBEL_GAIN) ** 2
        bits |= np.int64(mask_to_bits(is_edge)) & _EDGE_GRID_BITS >> x % _EDGE_GRID_PIXELS
    start, end = max(_MARGIN_PIXELS - x, 0), min(max(width - _MARGIN_PIXELS - x, 0), LANES)
    return int(bits >> start << start & (1 << end) - 1)
