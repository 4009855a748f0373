"""Box blurs for kernels, which cannot call OpenCV. Vectors span columns, so rows are blurred by transposing."""

import numpy as np

from tourwatch_models.image.layout import copy_top_left, transpose_plane
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, convert
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array


@jit
def box_blur_twice(plane: Float32Array, radius: int) -> Float32Array:
    """Apply a box filter of side ``2 * radius + 1`` pixels twice to a 2-D array, with reflected borders."""
    height, width = plane.shape
    padded_height, padded_width = -(-height // LANES) * LANES, -(-width // LANES) * LANES
    buffers = np.zeros((2, padded_height, padded_width), np.float32)
    transposed = np.zeros((2, padded_width, padded_height), np.float32)
    copy_top_left(plane, buffers[0], height, width)
    box_blur_columns(buffers[0], height, radius, buffers[1])
    box_blur_columns(buffers[1], height, radius, buffers[0])
    transpose_plane(buffers[0], transposed[0])
    box_blur_columns(transposed[0], width, radius, transposed[1])
    box_blur_columns(transposed[1], width, radius, transposed[0])
    transpose_plane(transposed[0], buffers[0])
    result = np.empty_like(plane)
    copy_top_left(buffers[0], result, height, width)
    return result


@jit_no_alloc
def box_blur_columns(plane: Float32Array, height: int, radius: int, output: Float32Array) -> None:
    """Write the vertical mean over ``2 * radius + 1`` rows of ``plane[:height]`` to ``output``.

    The width must be a multiple of ``LANES``. Borders are reflected.
    """
    weight = 1 / (2 * radius + 1)
    for x in range(0, plane.shape[1], LANES):
        total = convert(0, np.float32)
        for y in range(-radius, radius):
            total = total + load(plane, (reflect_index(y, height), x))
        for y in range(height):
            total = total + load(plane, (reflect_index(y + radius, height), x))
            store(output, (y, x), total * weight)
            total = total - load(plane, (reflect_index(y - radius, height), x))


@jit_inline
def reflect_index(index: int, length: int) -> int:
    """Map ``index`` into ``range(length)``, as OpenCV's ``BORDER_REFLECT_101`` does for one reflection."""
    return abs(index) if abs(index) < length else max(2 * length - 2 - abs(index), 0)
