"""Spatial regularization: the foreground labelling that minimizes the sum of the unary and pairwise costs.

Min-sum belief propagation is exact along a chain:

    message[i + 1] = clamp(unary_cost[i] + message[i], -pairwise_cost[i], pairwise_cost[i])

Column and row sweeps alternate, and each adds the messages of the last to the unary costs. This fills
uniform interiors, removes isolated cells, and moves boundaries onto the edges of the residual.
"""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, clamp, convert, mask_to_bits
from tourwatch_models.jit.vector_memory import BLOCK_SIZE, load, store, transpose_block
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask
from tourwatch_models.types import Plane

_SWEEP_COUNT = 4  # fewer leave thin bridges between objects; more change almost no labels
_MARGIN_CELLS = 4  # around a positive unary cost; within this distance any message saturates
_UNARY, _RIGHT, _DOWN, _COST, _BELIEF = range(_PLANE_COUNT := 5)  # of a rectangle


@jit
def propagate_beliefs(unary_cost: Plane, right_cost: Plane, down_cost: Plane, positive: BitMask) -> BitMask:
    """Return the foreground. The costs are the int16 planes of ``ResidualBuffers``.

    Only rectangles around ``positive``, the cells with a positive unary cost, are computed.
    """
    regions = dilate_mask(positive, _MARGIN_CELLS)
    foreground = np.zeros(regions.shape, np.uint32)
    for top in range(len(regions)):
        for tile in range(regions.shape[1]):
            if not regions[top, tile]:
                continue
            bottom, first, end = _extract_rectangle(regions, top, tile)
            height, width = bottom - top, (end - first) * LANES
            planes = np.empty((_PLANE_COUNT, height + BLOCK_SIZE, width), np.int16)
            for y in range(height):
                for x in range(0, width, LANES):
                    cell = top + y, first * LANES + x
                    store(planes, (_UNARY, y, x), load(unary_cost, cell))
                    store(planes, (_RIGHT, y, x), load(right_cost, cell))
                    store(planes, (_DOWN, y, x), load(down_cost, cell))
            _propagate_rectangle(planes, height, np.empty((3, width, LANES), np.int16))
            for y in range(height):
                for x in range(0, width, LANES):
                    foreground[top + y, first + x // LANES] |= mask_to_bits(load(planes, (_BELIEF, y, x)) > 0)
    return foreground


@jit_inline
def _extract_rectangle(regions: BitMask, top: int, tile: int) -> tuple[int, int, int]:
    """Grow a rectangle of words until no set bit touches it, and clear it. Return its end row and its tile range."""
    height, tile_count = regions.shape
    y, bottom, first, end = top, top + 1, tile, tile + 1
    while y < bottom:
        if first > 0 and regions[y, first - 1] >> LANES - 1:
            y, first = top, first - 1
        elif end < tile_count and regions[y, end] & 1:
            y, end = top, end + 1
        else:
            y += 1
            for index in range(first, end if y == bottom < height else first):
                bottom = y + 1 if regions[y, index] else bottom
    for y in range(top, bottom):
        for index in range(first, end):
            regions[y, index] = 0
    return bottom, first, end


@jit_inline
def _propagate_rectangle(planes: Plane, height: int, transposed: Plane) -> None:
    """The result is the plane ``_BELIEF``. Rows are swept in transposed bands of 32."""
    unary_cost, cost, belief, width = planes[_UNARY], planes[_COST, :height], planes[_BELIEF], planes.shape[2]
    for sweep in range(_SWEEP_COUNT):
        for y in range(height):
            for x in range(0, width, LANES):
                messages = load(belief, (y, x)) - load(cost, (y, x)) if sweep else convert(0, np.int16)
                store(cost, (y, x), load(unary_cost, (y, x)) + messages)
        if sweep % 2 == 0:
            _sweep_columns(cost, planes[_DOWN], belief)
            continue
        for top in range(0, height, LANES):
            row_count = min(height - top, LANES)
            _transpose_blocks(planes[_COST, top:], transposed[0], row_count, width)
            _transpose_blocks(planes[_RIGHT, top:], transposed[1], row_count, width)
            _sweep_columns(transposed[0], transposed[1], transposed[2])
            _transpose_blocks(transposed[2], belief[top:], width, row_count)


@jit_no_alloc
def _transpose_blocks(source: Plane, target: Plane, height: int, width: int) -> None:
    """``height`` and ``width`` are rounded up to ``BLOCK_SIZE``."""
    for y in range(0, height, BLOCK_SIZE):
        for x in range(0, width, BLOCK_SIZE):
            transpose_block(source, target, y, x)


@jit_no_alloc
def _sweep_columns(unary_cost: Plane, down_cost: Plane, belief: Plane) -> None:
    """Write each cell's unary cost plus the messages that it receives from above and from below."""
    height, width = unary_cost.shape
    for x in range(0, width, LANES):
        message = convert(0, np.int16)
        for y in range(height):
            total, limit = message + load(unary_cost, (y, x)), load(down_cost, (y, x))
            store(belief, (y, x), total)
            message = clamp(total, 0 - limit, limit)
        message = convert(0, np.int16)
        for y in range(height - 1, 0, -1):
            limit = load(down_cost, (y - 1, x))
            message = clamp(message + load(unary_cost, (y, x)), 0 - limit, limit)
            store(belief, (y - 1, x), load(belief, (y - 1, x)) + message)
