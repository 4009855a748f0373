"""Operations on the blocks of a thumbnail. A block is a quarter of a cell, and a BoolArray has one element for each."""

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, convert
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import BoolArray, Float32Array
from tourwatch_models.views.thumbnail import CELL_COLUMNS, CELL_PIXELS, CELL_ROWS
from tourwatch_models.views.thumbnail_kernels import WIDTH

BLOCK_GRID = (2 * CELL_COLUMNS, 2 * CELL_ROWS)  # columns and rows
BLOCK_PIXELS = CELL_PIXELS // 2
MIN_VISIBLE_CORRELATION = 0.3  # above it, a cell still shows the view, however faintly

_COLUMN_COUNT, _ROW_COUNT = BLOCK_GRID
_MIN_SPAN_FRACTION = 0.75
_MIN_TEXTURE_ENERGY = 0.2  # mean square of a view's texture in a block that has static detail


class TextureComparison:
    """Correlates two aligned textures in sets of blocks. ``has_detail`` is where ``reference`` has texture."""

    def __init__(self, reference: Float32Array, texture: Float32Array) -> None:
        self._moments = _average_products(reference, texture)
        self.has_detail: BoolArray = self._moments[0] > _MIN_TEXTURE_ENERGY

    def find_uncorrelated_blocks(self, blocks: BoolArray, threshold: float = MIN_VISIBLE_CORRELATION) -> BoolArray:
        """One block may correlate by chance, so each of ``blocks`` is pooled with its neighbours among them."""
        return _find_uncorrelated_blocks(self._moments, blocks, threshold)

    def compute_correlation(self, blocks: BoolArray) -> float:
        """Return the mean correlation of ``blocks``, which reveals a texture that is too faint for one block."""
        reference_energies, products, energies = self._moments[:, blocks]
        return float((products / np.sqrt(reference_energies * energies + 1e-6)).sum() / max(len(products), 1))


@jit(hold_gil=True)
def average_blocks(plane: Float32Array) -> Float32Array:
    means, column_sums = np.empty((_ROW_COUNT, _COLUMN_COUNT), np.float32), np.empty(WIDTH, np.float32)
    for row in range(_ROW_COUNT):
        for x in range(0, WIDTH, LANES):
            total = convert(0, np.float32)
            for y in range(row * BLOCK_PIXELS, (row + 1) * BLOCK_PIXELS):
                total = total + load(plane, (y, x))
            store(column_sums, x, total)
        _average_columns(column_sums, means[row])
    return means


def compute_fraction(blocks: BoolArray) -> float:
    """Return ``blocks.mean()``, in a fifth of its time."""
    return int(np.count_nonzero(blocks)) / blocks.size


def dilate_blocks(blocks: BoolArray, radius: int) -> BoolArray:
    return np.asarray(cv2.dilate(blocks.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0)


def erode_blocks(blocks: BoolArray, radius: int) -> BoolArray:
    return ~dilate_blocks(~blocks, radius)


def find_region(blocks: BoolArray, seeds: BoolArray) -> BoolArray:
    """Return the connected component of ``blocks`` that has the most of ``seeds``, a subset of them."""
    _, labels = cv2.connectedComponents(blocks.view(np.uint8), connectivity=4)
    return np.asarray(blocks & (labels == np.bincount(labels[seeds].astype(np.intp), minlength=1).argmax()))


def spans_border(blocks: BoolArray) -> bool:
    """Return whether ``blocks`` fill most of one border of the frame."""
    lines = (blocks[0], blocks[-1], blocks[:, 0], blocks[:, -1])
    return any(compute_fraction(line) >= _MIN_SPAN_FRACTION for line in lines)


def has_corner(blocks: BoolArray) -> bool:
    """Return whether ``blocks`` reach both a horizontal and a vertical border of the frame."""
    return bool(blocks[[0, -1]].any() and blocks[:, [0, -1]].any())


@jit(hold_gil=True)
def _average_products(reference: Float32Array, texture: Float32Array) -> Float32Array:
    """Return three planes of block means: ``reference`` squared, the product of both, and ``texture`` squared."""
    means, column_sums = np.empty((3, _ROW_COUNT, _COLUMN_COUNT), np.float32), np.empty((3, WIDTH), np.float32)
    for row in range(_ROW_COUNT):
        for x in range(0, WIDTH, LANES):
            rr = rt = tt = convert(0, np.float32)
            for y in range(row * BLOCK_PIXELS, (row + 1) * BLOCK_PIXELS):
                r, t = load(reference, (y, x)), load(texture, (y, x))
                rr, rt, tt = rr + r * r, rt + r * t, tt + t * t
            for index, total in enumerate((rr, rt, tt)):
                store(column_sums, (index, x), total)
        for index in range(3):
            _average_columns(column_sums[index], means[index, row])
    return means


@jit_inline
def _average_columns(column_sums: Float32Array, means: Float32Array) -> None:
    for column in range(_COLUMN_COUNT):
        total = np.float32(0)
        for x in range(BLOCK_PIXELS):
            total += column_sums[column * BLOCK_PIXELS + x]
        means[column] = total / BLOCK_PIXELS**2


@jit(hold_gil=True)
def _find_uncorrelated_blocks(moments: Float32Array, blocks: BoolArray, threshold: float) -> BoolArray:
    uncorrelated = np.zeros((_ROW_COUNT, _COLUMN_COUNT), np.bool_)
    for row in range(_ROW_COUNT):
        for column in range(_COLUMN_COUNT):
            if not blocks[row, column]:
                continue
            rr = rt = tt = 0.0
            for y in range(max(row - 1, 0), min(row + 2, _ROW_COUNT)):
                for x in range(max(column - 1, 0), min(column + 2, _COLUMN_COUNT)):
                    if blocks[y, x]:
                        rr, rt, tt = rr + moments[0, y, x], rt + moments[1, y, x], tt + moments[2, y, x]
            uncorrelated[row, column] = rt * rt <= threshold * threshold * rr * tt
    return uncorrelated
