"""The API's run-length encoding of a mask."""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.masks.runs import Runs, compute_pixel_edges
from tourwatch_models.types import Int32Array, Size, UInt32Array


def encode_run_lengths(runs: Runs, size: Size, frame_size: Size) -> UInt32Array:
    """Encode the runs of a mask of ``size``, scaled to ``frame_size``.

    Returns:
        Alternating background and foreground lengths in pixels, in row-major order and continuing across row ends.
        Only the first length can be 0.
    """
    return _encode_run_lengths(runs, *compute_pixel_edges(size, frame_size))


@jit
def _encode_run_lengths(runs: Runs, x_edges: Int32Array, y_edges: Int32Array) -> UInt32Array:
    max_row_copies = -(-y_edges[-1] // (len(y_edges) - 1))
    lengths = np.empty(2 * len(runs) * max_row_copies + 1, np.uint32)
    return lengths[: _write_lengths(runs, x_edges, y_edges, lengths)].copy()


@jit_no_alloc
def _write_lengths(runs: Runs, x_edges: Int32Array, y_edges: Int32Array, lengths: UInt32Array) -> int:
    count = position = first_run = 0
    while first_run < len(runs):
        end_run = first_run
        while end_run < len(runs) and runs[end_run, 0] == runs[first_run, 0]:
            end_run += 1
        for row in range(y_edges[runs[first_run, 0]], y_edges[runs[first_run, 0] + 1]):
            for run in range(first_run, end_run):
                start, end = row * x_edges[-1] + x_edges[runs[run, 1]], row * x_edges[-1] + x_edges[runs[run, 2]]
                if start == position and count:
                    lengths[count - 1] += end - start
                    position = end
                elif start < end:
                    lengths[count], lengths[count + 1] = start - position, end - start
                    count, position = count + 2, end
        first_run = end_run
    lengths[count] = y_edges[-1] * x_edges[-1] - position
    return count + int(lengths[count] > 0)
