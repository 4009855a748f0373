"""The memory layouts in which kernels read images, and copies between layouts."""

import numpy as np

from tourwatch_models.jit.decorators import as_read_only, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES
from tourwatch_models.jit.vector_memory import BLOCK_SIZE, load, store, transpose_block
from tourwatch_models.types import Image, Plane


def flatten_pixels(image: Image) -> Image:
    """Return a contiguous read-only array in row-major order: pixels, or pixels x channels."""
    if image.shape[0] * image.shape[1] < LANES:
        raise ValueError(f"an image must have at least {LANES} pixels; got shape {image.shape}")
    return as_read_only(np.ascontiguousarray(image).reshape(-1, *image.shape[2:]))


def as_byte_rows(image: Image) -> Image:
    """Return a contiguous read-only array of height x (width * channels), with the channels interleaved."""
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.setflags(write=False)  # a view of its own, so ``image`` stays writable
    return rows


@jit_inline
def get_vector_start(vector_index: int, length: int) -> int:
    """Return a vector's offset among ``length`` >= ``LANES`` values. A partial last vector is moved back to fit."""
    return min(vector_index * LANES, length - LANES)


@jit_no_alloc
def transpose_plane(source: Plane, target: Plane) -> None:
    """Write the transpose of ``source``, whose height and width are multiples of ``BLOCK_SIZE``, to ``target``."""
    for y in range(0, len(source), BLOCK_SIZE):
        for x in range(0, source.shape[1], BLOCK_SIZE):
            transpose_block(source, target, y, x)


@jit_no_alloc
def copy_top_left(source: Plane, target: Plane, height: int, width: int) -> None:
    """Copy ``source[:height, :width]`` to the same indices of ``target``."""
    for y in range(height):
        for x in range(0, width - LANES + 1, LANES):
            store(target, (y, x), load(source, (y, x)))
        for x in range(width - width % LANES, width):
            target[y, x] = source[y, x]
