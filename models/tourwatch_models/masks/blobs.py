"""The connected components of a mask, measured in frame pixels."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.jit.decorators import jit
from tourwatch_models.masks.contours import find_outlines
from tourwatch_models.masks.runs import Runs, compute_pixel_edges, find_runs, label_runs, sum_components
from tourwatch_models.types import BoolArray, Float64Array, Image, Int32Array, Int64Array, Mask, Size

MAX_BLOBS = 512  # bounds the time and the response size in rain or snow

_COMPONENT_DTYPE = np.dtype(
    [(name, np.int64) for name in ("first_run", "left", "top", "right", "bottom", "area", "sum_x", "sum_y")]
    + [("score", np.float64), ("stationary", np.bool_)],
    align=True,
)
_EMPTY_MASK = np.zeros((0, 0), np.uint8)


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Blob(NamedTuple):
    """One connected component of foreground, in frame pixels."""

    box: Box
    area: int
    centre: tuple[float, float]
    outline: Int32Array  # corners x 2: x, y
    score: float  # 0 to 1
    stationary: bool = False


class BlobColumns(NamedTuple):
    """The fields of ``Blob`` as arrays, with one row per blob."""

    boxes: Int64Array  # blobs x 4: x, y, width, height
    areas: Int64Array
    centres: Float64Array  # blobs x 2: x, y
    corners: Int32Array  # all outlines concatenated, corners x 2: x, y
    corner_ends: Int32Array  # each outline's end index in ``corners``
    scores: Float64Array
    stationary: BoolArray


class Blobs(Sequence[Blob]):
    """A sequence stored in columns. ``Blob`` objects cost more than the measurement, so they are created lazily."""

    def __init__(self, columns: BlobColumns, runs: Runs) -> None:
        self.columns = columns
        self.runs = runs  # of the whole mask, at the analysis size

    @staticmethod
    def empty() -> Blobs:
        return _EMPTY_BLOBS

    def __len__(self) -> int:
        return len(self.columns.areas)

    def __getitem__(self, index: Any) -> Any:
        return self._blobs[index]

    def __iter__(self) -> Iterator[Blob]:
        return iter(self._blobs)

    def __eq__(self, other: object) -> bool:
        return self._blobs == other

    def __repr__(self) -> str:
        return repr(self._blobs)

    @cached_property
    def _blobs(self) -> list[Blob]:
        boxes, areas, centres, corners, corner_ends, scores, stationary = self.columns
        ends = corner_ends.tolist()
        outlines = map(corners.__getitem__, map(slice, [0, *ends], ends, strict=False))
        fields = areas.tolist(), _iterate_rows(centres), outlines, scores.tolist(), stationary.tolist()
        return list(_make_tuples(Blob, zip(_make_tuples(Box, _iterate_rows(boxes)), *fields, strict=True)))


_EMPTY_BLOBS = Blobs(
    BlobColumns(
        boxes=np.zeros((0, 4), np.int64),
        areas=np.zeros(0, np.int64),
        centres=np.zeros((0, 2)),
        corners=np.zeros((0, 2), np.int32),
        corner_ends=np.zeros(0, np.int32),
        scores=np.zeros(0),
        stationary=np.zeros(0, np.bool_),
    ),
    runs=np.zeros((0, 3), np.int32),
)


def find_blobs(mask: Mask, score_map: Image, stationary_mask: Mask | None, frame_size: Size) -> Blobs:
    """Return up to ``MAX_BLOBS`` 8-connected components, largest first.

    Args:
        mask: The foreground at the analysis size.
        score_map: uint8, at the size of ``mask`` or half of it. A blob's score is its mean value divided by 255.
        stationary_mask: At the size of ``mask`` or half of it. A blob is stationary if over half its pixels are set.
        frame_size: The size to which all measurements are scaled.
    """
    edges = compute_pixel_edges(Size(*mask.shape[::-1]), frame_size)
    stationary_mask = _EMPTY_MASK if stationary_mask is None else stationary_mask
    runs, components, sort_keys = _measure_components(mask, score_map, stationary_mask, *edges)
    if not len(runs):
        return _EMPTY_BLOBS
    order = sort_keys.argsort(kind="stable")
    return Blobs(BlobColumns(*_build_columns(mask, runs, components, order, *frame_size)), runs)


def _iterate_rows(table: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield tuples without creating a list per row, which the garbage collector would have to traverse."""
    return zip(*table.T.tolist(), strict=True)


def _make_tuples(tuple_type: Any, rows: Iterable[Iterable[Any]]) -> Iterator[Any]:
    """Create named tuples without a Python-level call per row."""
    return map(tuple.__new__, repeat(tuple_type), rows)


@jit
def _measure_components(
    mask: Mask, score_map: Image, stationary_mask: Mask, x_edges: Int32Array, y_edges: Int32Array
) -> tuple[Runs, NDArray[Any], Int64Array]:
    """Each run is a rectangle in the frame. ``sum_x`` and ``sum_y`` add doubled coordinates, to remain integers."""
    runs = find_runs(mask)
    labels, count = label_runs(runs)
    components, sort_keys = np.zeros(count, _COMPONENT_DTYPE), np.empty(count, np.int64)
    for run in range(len(runs) - 1, -1, -1):
        component = components[labels[run]]
        component.first_run = run
        left, right = x_edges[runs[run, 1]], x_edges[runs[run, 2]]
        top, bottom = y_edges[runs[run, 0]], y_edges[runs[run, 0] + 1]
        area = (right - left) * (bottom - top)
        if area:
            component.left, component.top = min(component.left, left) if component.area else left, top
            component.right, component.bottom = max(component.right, right), max(component.bottom, bottom)
            component.area += area
            component.sum_x += area * (left + right - 1)
            component.sum_y += area * (top + bottom - 1)
    score_sums = sum_components(runs, labels, count, score_map, len(score_map) < len(mask))
    stationary_runs = runs if stationary_mask.size else runs[:0]
    stationary_sums = sum_components(stationary_runs, labels, count, stationary_mask, len(stationary_mask) < len(mask))
    for index in range(count):
        component, max_sum = components[index], 255 * score_sums[0, index]
        component.score, component.stationary = score_sums[1, index] / max_sum, 2 * stationary_sums[1, index] > max_sum
        sort_keys[index] = -component.area
    return runs.copy(), components, sort_keys


@jit
def _build_columns(
    mask: Mask, runs: Runs, components: NDArray[Any], order: Int64Array, frame_width: int, frame_height: int
) -> tuple[Any, ...]:
    count = min(len(order), MAX_BLOBS)
    while count and not components[order[count - 1]].area:  # possible if the frame is smaller than the mask
        count -= 1
    boxes, areas, centres = np.empty((count, 4), np.int64), np.empty(count, np.int64), np.empty((count, 2))
    scores, stationary, first_runs = np.empty(count), np.empty(count, np.bool_), np.empty(count, np.int32)
    for row in range(count):
        component = components[order[row]]
        boxes[row, 0], boxes[row, 2] = component.left, component.right - component.left
        boxes[row, 1], boxes[row, 3] = component.top, component.bottom - component.top
        divisor = 2 * component.area
        centres[row, 0], centres[row, 1] = component.sum_x / divisor, component.sum_y / divisor
        areas[row], scores[row], stationary[row] = component.area, component.score, component.stationary
        first_runs[row] = component.first_run
    corners, corner_ends = find_outlines(mask, runs, first_runs)
    for corner in range(len(corners)):
        corners[corner, 0] = (2 * corners[corner, 0] + 1) * frame_width // (2 * mask.shape[1])
        corners[corner, 1] = (2 * corners[corner, 1] + 1) * frame_height // (2 * mask.shape[0])
    return boxes, areas, centres, corners, corner_ends, scores, stationary
