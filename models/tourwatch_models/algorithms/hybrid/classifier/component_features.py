"""The table of features that the component network classifies: one record per connected component.

The boundary of an object is an edge that the frame has and the mode lacks; that of a ghost is the reverse. An
illumination change either has a gradual boundary, or ends at an edge that both images have. Scores, gradients and
residuals are in the units of feature_planes.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.algorithms.hybrid import feature_planes as plane
from tourwatch_models.algorithms.hybrid.cell_arithmetic import (
    COLOR_ONE,
    DARK_OFFSET_LEVELS,
    WEIGHT_ONE,
    compute_contrast,
    get_cell_value,
)
from tourwatch_models.algorithms.hybrid.cells import CellStatistics
from tourwatch_models.algorithms.hybrid.feature_planes import get_feature
from tourwatch_models.algorithms.hybrid.grid import TiledImage
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, count_trailing_zeros
from tourwatch_models.masks.bit_mask import BitMask, get_range_bits, is_bit_set
from tourwatch_models.masks.runs import Runs, find_bit_mask_runs, label_runs
from tourwatch_models.types import Float32Array, Int32Array, Plane

_INTERIOR_FEATURES = (  # means over the cells; the first ten are the feature planes, in order
    "luma_score", "chroma_score", "edge_score", "frame_gradient", "mode_gradient",
    "luma_residual", "chroma_residual", "frame_luma", "residual_scale", "luma_tolerance",
    "luma_score_magnitude", "luma_residual_deviation", "gradient_change", "saturated_fraction",
    "provisional_fraction", "candidate_match_fraction", "frame_blueness", "mode_blueness",
)  # fmt: skip
_BOUNDARY_FEATURES = (  # means over the cell sides that adjoin background; the first six become logarithms
    "gained_contrast", "lost_contrast", "frame_contrast", "mode_contrast", "inner_texture", "outer_texture",
    "new_edge_fraction", "lost_edge_fraction", "soft_edge_fraction", "residual_step", "outer_luma_score_magnitude",
    "boundary_edge_score", "boundary_frame_gradient", "boundary_mode_gradient",
    "ring_luma_score", "ring_chroma_score", "ring_edge_score", "ring_frame_gradient", "ring_mode_gradient",
)  # fmt: skip
_SHAPE_FEATURES = (
    "log_area", "log_aspect", "log_elongation", "log_compactness", "log_thickness", "box_fill", "ellipse_fill",
    "obliqueness", "free_boundary_fraction", "runs_per_row", "frame_fraction", "bottom_position", "top_contact",
)  # fmt: skip
_RATIO_FEATURES = ("log_contrast_ratio", "log_texture_ratio", "relative_step", "luma_sign_balance")


class FrameFeatures(NamedTuple):
    """The features that all components of one call share."""

    is_day_night_switch: float
    is_new_visit: float
    changed_fraction: float  # 4 x the square root of the fraction of cells at a high distance
    log_noise: float
    model_novelty: float  # 1 for a new model, falling towards 0
    is_part: float = 0.0  # the mask is a subset of the proposals


FEATURE_NAMES = (*_INTERIOR_FEATURES, *_BOUNDARY_FEATURES, *_SHAPE_FEATURES, *_RATIO_FEATURES, *FrameFeatures._fields)
FEATURE_COUNT = len(FEATURE_NAMES)
MIN_AREA_CELLS = 3  # a smaller component is noise, and is not measured
_FEATURE_DTYPE = np.dtype([(name, np.float32) for name in FEATURE_NAMES], align=True)
_GEOMETRY_FIELDS = (
    "area",
    "sampled_area",
    "perimeter",
    "side_count",
    "next_side",
    "run_count",
    "top",
    "bottom",
    "left",
    "right",
    "x",
    "y",
    "xx",
    "yy",
    "xy",
)
_GEOMETRY_DTYPE = np.dtype([(name, np.float64) for name in _GEOMETRY_FIELDS], align=True)
_BOUNDARY_START = len(_INTERIOR_FEATURES)
_SHAPE_START = _BOUNDARY_START + len(_BOUNDARY_FEATURES)
_FRAME_START = FEATURE_COUNT - len(FrameFeatures._fields)

_SAMPLES_PER_RUN = 6  # at most; more is slower on large objects, and no more accurate
_SAMPLED_ROWS = 16  # of a component, at most
_CELLS_PER_SIDE_STRIDE = 150  # a larger component has only some of its sides measured
_EDGE_RATIO = 3  # of the contrast in one image to that in the other, for an edge that is new or lost
_SOFT_EDGE_SCORE = 1.2
_SATURATED_LUMA = 3.65
_YOUNG_WEIGHT = 3
_MAX_BLUENESS = np.float32(0.3)  # enough for sky and shade; vivid colors would be outside the trained range
_CONTRAST_OFFSET = 0.004  # added before the logarithm

type Records = NDArray[Any]


@jit
def measure_components(
    mask: BitMask,
    background: BitMask,
    color: TiledImage,
    planes: Plane,
    cell_tuple: Any,
    frame_features: tuple[float, ...],
) -> tuple[Runs, Int32Array, Float32Array, Float32Array]:
    """Return the runs of ``mask``, their labels, each component's area in cells, and components x ``FEATURE_NAMES``.

    Boundaries are measured only against the cells of ``background``. ``color`` is the frame in the mode's illumination.
    """
    cells, runs = CellStatistics(*cell_tuple), find_bit_mask_runs(mask, mask.shape[1] * LANES)
    labels, component_count = label_runs(runs)
    records, geometry = np.zeros(component_count, _FEATURE_DTYPE), np.zeros(component_count, _GEOMETRY_DTYPE)
    table = records.view(np.float32).reshape(component_count, FEATURE_COUNT)
    _sum_geometry(runs, labels, geometry)
    _sum_interiors(runs, labels, geometry, color, planes, cells, table, records)
    _sum_boundaries(runs, labels, geometry, background, color, cells.mode, planes, records)
    areas = np.empty(component_count, np.float32)
    for label in range(component_count):
        areas[label] = geometry[label].area
        if areas[label] >= MIN_AREA_CELLS:
            _normalize_sums(geometry[label], table[label], records[label])
            _describe_shape(geometry[label], len(cells.weight), cells.weight.shape[1], records[label])
            for index in range(len(frame_features)):
                table[label, _FRAME_START + index] = frame_features[index]
    return runs, labels, areas, table


@jit_no_alloc
def _sum_geometry(runs: Runs, labels: Int32Array, geometry: Records) -> None:
    for run in range(len(runs)):
        y, start, end, sums = runs[run, 0], runs[run, 1], runs[run, 2], geometry[labels[run]]
        length, x = end - start, (start + end - 1) / 2
        if not sums.area:
            sums.top, sums.left = y, start
        sums.bottom, sums.left, sums.right = y + 1, min(sums.left, start), max(sums.right, end)
        sums.area += length
        sums.run_count += 1
        sums.x += length * x
        sums.y += length * y
        sums.xx += length * (x * x + length * length / 12)
        sums.yy += length * (y * y + 1 / 12)
        sums.xy += length * x * y


@jit_no_alloc
def _sum_interiors(
    runs: Runs,
    labels: Int32Array,
    geometry: Records,
    color: TiledImage,
    planes: Plane,
    cells: CellStatistics,
    table: Float32Array,
    records: Records,
) -> None:
    for run in range(len(runs)):
        y, start, end, label = runs[run, 0], runs[run, 1], runs[run, 2], labels[run]
        stride = 1 + (end - start) // _SAMPLES_PER_RUN
        sums = geometry[label]
        if sums.area < MIN_AREA_CELLS or (y - int(sums.top)) % (1 + int(sums.bottom - sums.top) // _SAMPLED_ROWS):
            continue
        sums.sampled_area += end - start
        samples = range(start + (y % stride), end, stride)
        weight = np.float32((end - start) / len(samples))
        for x in samples:
            for index in range(plane.PLANE_COUNT):
                table[label, index] += weight * get_feature(planes, index, (y, x))
            _add_interior_cell(color, planes, cells, (y, x), weight, records[label])


@jit_inline
def _add_interior_cell(
    color: TiledImage, planes: Plane, cells: CellStatistics, cell: tuple[int, int], weight: np.float32, record: Any
) -> None:
    gradient_change = get_feature(planes, plane.FRAME_GRADIENT, cell) - get_feature(planes, plane.MODE_GRADIENT, cell)
    green = get_cell_value(color, cell, 1)
    candidate_error = abs(green - get_cell_value(cells.candidate_mode, cell, 1))
    is_match = cells.candidate_weight[cell] > 0 and 3 * candidate_error < abs(
        green - get_cell_value(cells.mode, cell, 1)
    )
    record.luma_score_magnitude += weight * abs(get_feature(planes, plane.LUMA_SCORE, cell))
    record.luma_residual_deviation += weight * get_feature(planes, plane.LUMA_RESIDUAL, cell) ** 2
    record.gradient_change += weight * abs(gradient_change)
    record.saturated_fraction += weight * np.float32(get_feature(planes, plane.FRAME_LUMA, cell) > _SATURATED_LUMA)
    record.provisional_fraction += weight * np.float32(cells.weight[cell] < _YOUNG_WEIGHT * WEIGHT_ONE)
    record.candidate_match_fraction += weight * np.float32(is_match)
    record.frame_blueness += weight * _compute_blueness(color, cell)
    record.mode_blueness += weight * _compute_blueness(cells.mode, cell)


@jit_inline
def _compute_blueness(image: TiledImage, cell: tuple[int, int]) -> np.float32:
    blue, red = get_cell_value(image, cell, 0), get_cell_value(image, cell, 2)
    return min(
        max((blue - red) / (blue + red + np.float32(2 * DARK_OFFSET_LEVELS * COLOR_ONE)), -_MAX_BLUENESS), _MAX_BLUENESS
    )


@jit_no_alloc
def _sum_boundaries(
    runs: Runs,
    labels: Int32Array,
    geometry: Records,
    background: BitMask,
    color: TiledImage,
    mode: TiledImage,
    planes: Plane,
    records: Records,
) -> None:
    """Edges are blurred, so each side is measured between the second cell inside it and the second cell outside."""
    height, width = len(background), background.shape[1] * LANES
    for run in range(len(runs)):
        y, start, end = runs[run, 0] + 0, runs[run, 1] + 0, runs[run, 2] + 0  # widened, for one signature of _add_side
        sums, record = geometry[labels[run]], records[labels[run]]
        if sums.area < MIN_AREA_CELLS:
            continue
        for direction in range(-1 if y else 1, 2 if y < height - 1 else 0, 2):
            inner_y = min(max(y - direction, int(sums.top)), int(sums.bottom) - 1)
            outer_y = min(max(y + 2 * direction, 0), height - 1)
            for word in range(start // LANES, (end - 1) // LANES + 1):
                sides = background[y + direction, word] & get_range_bits(word, start, end)
                while sides:
                    x, sides = word * LANES + count_trailing_zeros(sides), sides & (sides - 1)
                    if _count_side(sums):
                        _add_side(color, mode, planes, (y, x), (inner_y, x), (outer_y, x), record)
        if start > 0 and is_bit_set(background, y, start - 1) and _count_side(sums):
            _add_side(color, mode, planes, (y, start), (y, min(start + 1, end - 1)), (y, max(start - 2, 0)), record)
        if end < width and is_bit_set(background, y, end) and _count_side(sums):
            _add_side(color, mode, planes, (y, end - 1), (y, max(end - 2, start)), (y, min(end + 1, width - 1)), record)


@jit_inline
def _count_side(sums: Any) -> bool:
    """Count a side, and return whether it is measured. The stride is odd, so that left and right sides alternate."""
    is_measured = bool(sums.perimeter == sums.next_side)
    sums.perimeter += 1
    if is_measured:
        sums.side_count += 1
        sums.next_side += 1 + 2 * max(min(int(sums.area) // _CELLS_PER_SIDE_STRIDE, 2), int(math.sqrt(sums.area)) // 16)
    return is_measured


@jit_no_alloc
def _add_side(
    color: TiledImage,
    mode: TiledImage,
    planes: Plane,
    cell: tuple[int, int],
    inner: tuple[int, int],
    outer: tuple[int, int],
    record: Any,
) -> None:
    frame_contrast, mode_contrast = compute_contrast(color, inner, outer), compute_contrast(mode, inner, outer)
    ring, edge_score = _extrapolate_cell(inner, outer, color), get_feature(planes, plane.EDGE_SCORE, cell)
    record.gained_contrast += max(frame_contrast - mode_contrast, 0)
    record.lost_contrast += max(mode_contrast - frame_contrast, 0)
    record.frame_contrast += frame_contrast
    record.mode_contrast += mode_contrast
    record.inner_texture += compute_contrast(color, inner, _extrapolate_cell(outer, inner, color))
    record.outer_texture += compute_contrast(color, outer, ring)
    record.new_edge_fraction += frame_contrast > _EDGE_RATIO * mode_contrast
    record.lost_edge_fraction += mode_contrast > _EDGE_RATIO * frame_contrast
    record.soft_edge_fraction += edge_score < _SOFT_EDGE_SCORE
    record.residual_step += abs(
        get_feature(planes, plane.LUMA_RESIDUAL, inner) - get_feature(planes, plane.LUMA_RESIDUAL, outer)
    )
    record.outer_luma_score_magnitude += abs(get_feature(planes, plane.LUMA_SCORE, outer))
    record.boundary_edge_score += edge_score
    record.boundary_frame_gradient += get_feature(planes, plane.FRAME_GRADIENT, cell)
    record.boundary_mode_gradient += get_feature(planes, plane.MODE_GRADIENT, cell)
    record.ring_luma_score += get_feature(planes, plane.LUMA_SCORE, ring)
    record.ring_chroma_score += get_feature(planes, plane.CHROMA_SCORE, ring)
    record.ring_edge_score += get_feature(planes, plane.EDGE_SCORE, ring)
    record.ring_frame_gradient += get_feature(planes, plane.FRAME_GRADIENT, ring)
    record.ring_mode_gradient += get_feature(planes, plane.MODE_GRADIENT, ring)


@jit_inline
def _extrapolate_cell(start: tuple[int, int], end: tuple[int, int], image: TiledImage) -> tuple[int, int]:
    """Return ``2 * end - start``, clamped to the image."""
    max_y, max_x = len(image) - 1, image.shape[1] * LANES - 1
    return min(max(2 * end[0] - start[0], 0), max_y), min(max(2 * end[1] - start[1], 0), max_x)


@jit_inline
def _normalize_sums(sums: Any, row: Float32Array, record: Any) -> None:
    """``row`` and ``record`` are the same memory."""
    for index in range(_BOUNDARY_START):
        row[index] /= sums.sampled_area
    for index in range(_BOUNDARY_START, _SHAPE_START):
        row[index] /= sums.side_count + 0.5
    for index in range(_BOUNDARY_START, _BOUNDARY_START + 6):
        row[index] = math.log(row[index] + np.float32(_CONTRAST_OFFSET))
    record.luma_residual_deviation = math.sqrt(max(record.luma_residual_deviation - record.luma_residual**2, 0))
    record.log_contrast_ratio = record.gained_contrast - record.lost_contrast
    record.log_texture_ratio = record.inner_texture - record.outer_texture
    record.relative_step = record.residual_step / (abs(record.luma_residual) + record.luma_residual_deviation + 0.2)
    record.luma_sign_balance = record.luma_score / (record.luma_score_magnitude + 0.1)


@jit_inline
def _describe_shape(sums: Any, row_count: int, column_count: int, record: Any) -> None:
    """Sizes are limited to the range that training covers."""
    area, perimeter, height, width = sums.area, sums.perimeter + 0.5, sums.bottom - sums.top, sums.right - sums.left
    x_variance, y_variance = sums.xx / area - (sums.x / area) ** 2, sums.yy / area - (sums.y / area) ** 2
    covariance = sums.xy / area - sums.x * sums.y / area**2
    half_gap = math.sqrt((x_variance - y_variance) ** 2 / 4 + covariance**2)
    major, minor = (x_variance + y_variance) / 2 + half_gap, max((x_variance + y_variance) / 2 - half_gap, 1 / 12)
    record.log_area = math.log(min(area, 4000))
    record.log_aspect = math.log(y_variance / x_variance) / 2
    record.log_elongation = math.log(major / minor) / 2
    record.log_compactness = math.log(perimeter / math.sqrt(area))
    record.log_thickness = math.log(min(area / perimeter, 12))
    record.box_fill = area / (height * width)
    record.ellipse_fill = area / (4 * math.pi * math.sqrt(major * minor))
    record.obliqueness = abs(covariance) / math.sqrt(x_variance * y_variance)
    record.free_boundary_fraction = min(perimeter / (2 * (height + width)), 2)
    record.runs_per_row = min(sums.run_count / height, 3)
    record.frame_fraction = math.sqrt(area / (row_count * column_count))
    record.bottom_position = sums.bottom / row_count
    record.top_contact = (sums.top < 0.06 * row_count) * width / column_count
