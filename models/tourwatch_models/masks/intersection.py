"""Intersection of blob outlines with a polygon. Neither has to be convex. Points are complex numbers, x + yi."""

from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.types import BoolArray, Float64Array, Int32Array

_TOLERANCE_PIXELS = 0.5  # an outline passes through the centres of its pixels

type _Corners = Float64Array | Int32Array


@jit_no_alloc
def find_intersections(polygon: Float64Array, corners: Int32Array, ends: Int32Array, intersects: BoolArray) -> None:
    """Test whether each outline overlaps ``polygon``, or comes within half a pixel of it.

    Args:
        polygon: vertices x 2: x, y in pixels.
        corners: The concatenated corners of all outlines, corners x 2: x, y in pixels.
        ends: Each outline's end index in ``corners``.
        intersects: The output, with one element per outline.
    """
    for index in range(len(ends)):
        outline = corners[ends[index - 1] if index else 0 : ends[index]]
        intersects[index] = (
            _contains_point(polygon, _get_point(outline, 0))
            or _contains_point(outline, _get_point(polygon, 0))
            or _edges_intersect(polygon, outline)
        )


@jit_inline
def _get_point(corners: _Corners, index: int) -> complex:
    return complex(corners[index, 0], corners[index, 1])


@jit_inline
def _contains_point(corners: _Corners, point: complex) -> bool:
    """The even-odd rule, on a horizontal ray from ``point``."""
    is_inside = False
    for index in range(len(corners)):
        start, end = _get_point(corners, index - 1) - point, _get_point(corners, index) - point
        if (start.imag > 0) != (end.imag > 0):
            is_inside ^= (_cross(start, end) > 0) == (end.imag > 0)
    return is_inside


@jit_inline
def _edges_intersect(polygon: _Corners, outline: _Corners) -> bool:
    box_min = box_max = _get_point(outline, 0)
    for index in range(len(outline)):
        box_min = complex(min(box_min.real, outline[index, 0]), min(box_min.imag, outline[index, 1]))
        box_max = complex(max(box_max.real, outline[index, 0]), max(box_max.imag, outline[index, 1]))
    box_centre, box_size = (box_min + box_max) / 2, box_max - box_min
    for edge in range(len(polygon)):
        start, end = _get_point(polygon, edge - 1), _get_point(polygon, edge)
        if _is_near_segment(box_centre, start, end, box_size.real + box_size.imag + _TOLERANCE_PIXELS):
            for index in range(len(outline)):
                if _segments_intersect(start, end, _get_point(outline, index - 1), _get_point(outline, index)):
                    return True
    return False


@jit_inline
def _segments_intersect(a: complex, b: complex, c: complex, d: complex) -> bool:
    """Test ab against cd. Only ``b`` and ``d`` are tested for proximity: ``a`` and ``c`` end the previous edges."""
    crosses = _cross(b - a, c - a) * _cross(b - a, d - a) < 0 and _cross(d - c, a - c) * _cross(d - c, b - c) < 0
    return crosses or _is_near_segment(d, a, b, _TOLERANCE_PIXELS) or _is_near_segment(b, c, d, _TOLERANCE_PIXELS)


@jit_inline
def _is_near_segment(point: complex, start: complex, end: complex, max_distance: float) -> bool:
    segment, offset = end - start, point - start
    residual = offset - segment * min(max(_dot(offset, segment) / max(_dot(segment, segment), 1e-9), 0.0), 1.0)
    return _dot(residual, residual) < max_distance * max_distance


@jit_inline
def _cross(left: complex, right: complex) -> float:
    return left.real * right.imag - left.imag * right.real


@jit_inline
def _dot(left: complex, right: complex) -> float:
    return left.real * right.real + left.imag * right.imag
