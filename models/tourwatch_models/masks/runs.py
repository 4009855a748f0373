"""Masks as horizontal runs of foreground, so that their cost grows with the perimeter rather than the area."""

from functools import lru_cache

import numpy as np

from tourwatch_models.jit.decorators import as_read_only, jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, count_trailing_zeros
from tourwatch_models.masks.bit_mask import BitMask, pack_bits
from tourwatch_models.types import Image, Int32Array, Int64Array, Mask, Size

type Runs = Int32Array
"""runs x 3, in row-major order: row, start column, end column (exclusive)."""

_EXPECTED_WORDS_PER_RUN = 2  # sizes the first allocation; a mask with more runs is scanned twice


@jit
def find_runs(mask: Mask) -> Runs:
    """Return the runs of nonzero pixels."""
    return find_bit_mask_runs(pack_bits(mask), mask.shape[1])


@jit(hold_gil=True)
def find_bit_mask_runs(bit_mask: BitMask, width: int) -> Runs:
    """Return the runs of set bits. A run that includes the last bit of a row ends at column ``width``."""
    runs = np.empty((bit_mask.size // _EXPECTED_WORDS_PER_RUN, 3), np.int32)
    run_count = _scan_runs(bit_mask, width, runs)
    if run_count > len(runs):
        runs = np.empty((run_count, 3), np.int32)
        _scan_runs(bit_mask, width, runs)
    return runs[:run_count]


@jit(hold_gil=True)
def label_runs(runs: Runs) -> tuple[Int32Array, int]:
    """Return each run's 8-connected component, numbered from 0 in row-major order, and the component count."""
    labels = np.empty(len(runs), np.int32)
    return labels, _label_components(runs, labels)


@jit(hold_gil=True)
def measure_boxes(runs: Runs, labels: Int32Array, component_count: int) -> Int32Array:
    """Return components x 4: the top, bottom, left and right of each bounding box. Bottom and right are exclusive."""
    boxes = np.zeros((component_count, 4), np.int32)
    for run in range(len(runs)):
        y, start, end, box = runs[run, 0], runs[run, 1], runs[run, 2], boxes[labels[run]]
        if not box[1]:
            box[0], box[2] = y, start
        box[1], box[2], box[3] = y + 1, min(box[2], start), max(box[3], end)
    return boxes


@jit
def sum_components(
    runs: Runs, labels: Int32Array, component_count: int, plane: Image, is_half_size: bool
) -> Int64Array:
    """Return 2 x ``component_count``: each component's pixel count, and the sum of ``plane`` over its pixels.

    ``labels`` comes from ``label_runs``. With ``is_half_size``, each pixel of ``plane`` covers 2 x 2 mask pixels.
    """
    totals = np.zeros((2, component_count), np.int64)
    _accumulate_runs(runs, labels, plane, int(is_half_size), totals)
    return totals


@jit_no_alloc(hold_gil=True)
def count_run_pixels(runs: Runs) -> int:
    pixel_count = 0
    for run in range(len(runs)):
        pixel_count += runs[run, 2] - runs[run, 1]
    return pixel_count


def draw_runs(runs: Runs, size: Size, frame_size: Size) -> Mask:
    """Draw the runs of a mask of ``size`` at ``frame_size``, with nearest-neighbour scaling."""
    return _draw_runs(runs, *compute_pixel_edges(size, frame_size))


@lru_cache(maxsize=64)
def compute_pixel_edges(size: Size, frame_size: Size) -> tuple[Int32Array, Int32Array]:
    """Return ``x_edges`` (width + 1) and ``y_edges`` (height + 1) for scaling a mask of ``size`` to ``frame_size``.

    Column x of the mask covers the columns ``range(x_edges[x], x_edges[x + 1])`` of the frame; rows likewise.
    """
    x_edges, y_edges = (
        as_read_only(((2 * np.arange(length + 1) * frame_length + length - 1) // (2 * length)).astype(np.int32))
        for length, frame_length in zip(size, frame_size, strict=True)
    )
    return x_edges, y_edges


@jit_inline
def fill_row(mask: Mask, row: int, start: int, end: int) -> None:
    mask[row, start:end] = 255


@jit_no_alloc
def _scan_runs(bit_mask: BitMask, width: int, runs: Runs) -> int:
    """Count all runs, and write as many as fit in ``runs``."""
    run_count = start = 0
    for row in range(len(bit_mask)):
        in_run = 0
        for word_index in range(bit_mask.shape[1]):
            word = np.int64(bit_mask[row, word_index])
            transitions = (word ^ (word << 1 | in_run)) & (2**LANES - 1)
            while transitions:
                column = word_index * LANES + count_trailing_zeros(transitions)
                if in_run:
                    run_count = _append_run(runs, run_count, row, start, column)
                start, in_run, transitions = column, 1 - in_run, transitions & (transitions - 1)
        if in_run:
            run_count = _append_run(runs, run_count, row, start, width)
    return run_count


@jit_inline
def _append_run(runs: Runs, run_count: int, row: int, start: int, end: int) -> int:
    if run_count < len(runs):
        runs[run_count, 0], runs[run_count, 1], runs[run_count, 2] = row, start, end
    return run_count + 1


@jit_no_alloc
def _label_components(runs: Runs, parents: Int32Array) -> int:
    """Union-find in which no run precedes its parent, so that one final pass turns ``parents`` into labels."""
    candidate = 0  # the first run that can still be adjacent to this run or a later one
    for run in range(len(runs)):
        row, start, end = runs[run, 0], runs[run, 1] - 1, runs[run, 2] + 1  # widened for diagonal neighbours
        while runs[candidate, 0] < row - 1 or (runs[candidate, 0] < row and runs[candidate, 2] <= start):
            candidate += 1
        root = parents[run] = run
        neighbour = candidate
        while runs[neighbour, 0] < row and runs[neighbour, 1] < end:
            neighbour_root = _find_root(parents, neighbour)
            parents[max(root, neighbour_root)] = min(root, neighbour_root)
            root = min(root, neighbour_root)
            neighbour += 1
    component_count = 0
    for run in range(len(runs)):
        if parents[run] == run:
            parents[run] = component_count
            component_count += 1
        else:
            parents[run] = parents[parents[run]]
    return component_count


@jit_inline
def _find_root(parents: Int32Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@jit_no_alloc
def _accumulate_runs(runs: Runs, labels: Int32Array, plane: Image, shift: int, totals: Int64Array) -> None:
    for run in range(len(runs)):
        start, end = runs[run, 1], runs[run, 2]
        values = plane[runs[run, 0] >> shift, start >> shift : (end + shift) >> shift]
        total = np.uint32(0)
        for index in range(len(values)):
            total = np.uint32(total + values[index])
        # At half size, an odd start or end covers only half of a pixel of the plane.
        excess = (start & shift) * np.int64(values[0]) + (end & shift) * np.int64(values[-1])
        totals[0, labels[run]] += end - start
        totals[1, labels[run]] += (np.int64(total) << shift) - excess


@jit
def _draw_runs(runs: Runs, x_edges: Int32Array, y_edges: Int32Array) -> Mask:
    mask = np.zeros((y_edges[-1], x_edges[-1]), np.uint8)
    for run in range(len(runs)):
        for row in range(y_edges[runs[run, 0]], y_edges[runs[run, 0] + 1]):
            fill_row(mask, row, x_edges[runs[run, 1]], x_edges[runs[run, 2]])
    return mask
