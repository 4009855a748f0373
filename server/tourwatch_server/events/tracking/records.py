"""The records of the tracker's kernels, and the geometry of their boxes.

Points are complex numbers, x + yi, and sizes are width + height i. Both are in the coordinates of the preset's
background, in units of its width, so that they depend neither on pose error nor on the frame's resolution.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

COLOR_BAND_COUNT = 12  # horizontal bands of a blob, from the top
COLOR_VALUE_COUNT = 6 * COLOR_BAND_COUNT + 1  # BGR of each band's left half, then of the right halves, then brightness

_BOX_FIELDS: list[Any] = [
    ("center", np.complex128),
    ("size", np.complex128),
    ("color", np.float32, COLOR_VALUE_COUNT),  # logarithms; see ``measure_color``
    ("border_normal", np.complex128),  # points out of the frame at the borders that the blob touches; else 0
]

DETECTION_DTYPE = np.dtype([*_BOX_FIELDS, ("track_index", np.int64), ("is_fragment", np.bool_)], align=True)
"""One blob. A fragment is a further blob of a track that already has a larger one."""

TRACK_DTYPE = np.dtype(
    [
        *_BOX_FIELDS,
        ("id", np.int64),
        ("group_id", np.int64),  # the id of the track that it split from, until it has moved away; else its own
        ("parent_id", np.int64),  # of the adjacent track whose group it joined
        ("parent_offset", np.complex128),  # from that track's center to its own, at that time
        ("blob_index", np.int64),  # of its blob in the latest frame, or of the blob that covers it; else -1
        ("hit_count", np.int64),  # frames with a blob, since it was created or found elsewhere on a later visit
        ("color_count", np.int64),  # frames that ``color`` averages
        ("revisit_color", np.float32, COLOR_VALUE_COUNT),  # ``color`` on the previous visit
        ("velocity", np.complex128),  # per second
        ("exit_speed", np.float64),  # in its heights per second, once it is leaving the frame; else 0
        ("revisit_count", np.int64),  # later visits on which it was found
        ("final_speed", np.float64),  # at the end of the previous visit, in its heights per second
        ("origin", np.complex128),  # the first center
        ("start_time", np.float64),  # of the first frame
        ("visit_center", np.complex128),  # the first center of its latest visit, at ``visit_time``
        ("visit_time", np.float64),
        ("last_time", np.float64),  # of its latest blob
        ("mean_height", np.float64),
        ("full_width", np.float64),  # the largest recent width, which a partial occlusion does not reduce
        ("cover_center", np.complex128),  # the box of the blob that covered it, while it is merged
        ("cover_size", np.complex128),
        ("walking_area", np.float64),  # of its box when it last moved upright; 0 if it never has
        ("missed_seconds", np.float64),  # observed time since it last had a blob of its own
        ("rest_center", np.complex128),  # the box that it has kept since ``rest_time``
        ("rest_size", np.complex128),
        ("rest_time", np.float64),
        ("displaced_seconds", np.float64),  # observed time since it last matched that box
        ("overlapped_seconds", np.float64),  # observed time for which its blob has extended beyond that box
        ("is_at_rest", np.bool_),
        ("is_merged", np.bool_),  # shares a blob with another track, so its box is predicted
        ("is_stale", np.bool_),  # not yet seen in this visit
        ("is_tentative", np.bool_),  # one frame's color has identified it as an object of the previous visit
        ("is_extrapolated", np.bool_),  # it was found where its velocity in the previous visit predicts
        ("is_early", np.bool_),  # created at the start of this visit, so it may have arrived between visits
    ],
    align=True,
)

type Records = NDArray[Any]
type Record = Any
type TrackBox = tuple[complex, complex]  # center and size

_MIN_UPRIGHT_RATIO = 1.7  # height over width; a standing person has 2 to 4, and most luggage under 1.5
_MIN_SLENDERNESS = 2.0  # height squared over silhouette area; about 4 for a person, and 2.7 with a bag beside


def has_person_silhouette(height: float, area: float) -> bool:
    """Unlike ``is_upright``, holds for a person with a shadow or luggage. Both arguments use one unit of length."""
    return height * height >= _MIN_SLENDERNESS * area


@register_jitable
def is_upright(size: complex) -> bool:
    """Whether a box of ``size`` has the proportions of a standing person."""
    return size.imag >= _MIN_UPRIGHT_RATIO * size.real


@register_jitable
def compute_area(size: complex) -> float:
    return size.real * size.imag


@register_jitable
def get_long_side(size: complex) -> float:
    return max(size.real, size.imag)


@register_jitable
def compute_area_ratio(size: complex, other_size: complex) -> float:
    """Return the larger area divided by the smaller."""
    ratio = compute_area(size) / compute_area(other_size)
    return max(ratio, 1 / ratio)


@register_jitable
def compute_gap(center: complex, size: complex, other_center: complex, other_size: complex) -> float:
    """Return the distance between two boxes on the axis where it is larger. It is negative if they overlap."""
    offset, reach = center - other_center, (size + other_size) * 0.5
    return max(abs(offset.real) - reach.real, abs(offset.imag) - reach.imag)


@register_jitable
def compute_intersection(center: complex, size: complex, other_center: complex, other_size: complex) -> float:
    """Return the area that two boxes share."""
    offset, reach = center - other_center, (size + other_size) * 0.5
    width = min(reach.real - abs(offset.real), size.real, other_size.real)
    height = min(reach.imag - abs(offset.imag), size.imag, other_size.imag)
    return max(width, 0.0) * max(height, 0.0)


@register_jitable
def compute_iou(center: complex, size: complex, other_center: complex, other_size: complex) -> float:
    """Return the intersection over union of two boxes."""
    intersection = compute_intersection(center, size, other_center, other_size)
    return intersection / (compute_area(size) + compute_area(other_size) - intersection)


@register_jitable
def compute_union(
    center: complex, size: complex, other_center: complex, other_size: complex
) -> tuple[complex, complex]:
    """Return the center and the size of the box that encloses two boxes."""
    low, other_low = center - size * 0.5, other_center - other_size * 0.5
    high, other_high = low + size, other_low + other_size
    low = complex(min(low.real, other_low.real), min(low.imag, other_low.imag))
    high = complex(max(high.real, other_high.real), max(high.imag, other_high.imag))
    return (low + high) * 0.5, high - low
