"""A cheap test that the camera has not moved, which lets most frames of a dwell skip motion estimation."""

import math

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, convert
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array
from tourwatch_models.views.thumbnail import CELL_COLUMNS, CELL_PIXELS, CELL_ROWS, Thumbnail
from tourwatch_models.views.thumbnail_kernels import HEIGHT, WIDTH

MIN_STEP_PIXELS = 0.12  # per frame: the shortest step that can start a move of a camera on a tour

_MIN_UNCHANGED_FRACTION = 0.6  # of the cells: more than a zoom leaves unchanged around its centre
_MAX_CHANGE_RATIO = 0.1  # of a cell's gradient energy; noise and compression change it by less
_MIN_ANCHOR_ENERGY = 6.0  # mean squared gradient along a cell's weaker axis; compression preserves such cells
_MIN_ANCHOR_COUNT, _MIN_STRICT_ANCHOR_COUNT = 2, 8
_MAX_JITTER_PIXELS = 0.5  # allowed shift of an anchor unless strict; too short to start a move
_MIN_STATIC_ANCHOR_FRACTION = 0.6  # objects may occlude the other anchors
_ANCHOR_LIFETIME_SECONDS = 0.5  # then the motion is estimated again
_MAX_DRIFT_Z_SCORE = 3.0  # anchors may be captions, so the other cells must have no common motion
_MIN_GRADIENT_RATIO = 0.9  # of the previous mean gradient; a faster loss may be fog

# Indices of the sums over a cell, where d is the difference between the frames and (gx, gy) is the gradient.
_DD, _GX_GX, _GY_GY, _D_GX, _D_GY, _D, _GX, _GY = range(8)


class StaticCameraCheck:
    """The camera is static if most cells are unchanged, or if its anchor cells are.

    Anchors are the high-contrast cells that were unchanged in a frame whose estimated motion was zero. They cover the
    next few frames of a crowd or a bare road, where most cells change through objects or noise.
    """

    def __init__(self) -> None:
        self.is_mostly_unchanged = False  # in the last call of is_static
        self._static_cells = self._anchor_cells = 0  # one bit per cell
        self._anchor_expiry_time = 0.0

    def is_static(self, previous: Thumbnail, current: Thumbnail, timestamp: float, *, strict: bool) -> bool:
        """Return True if the camera has certainly not moved, or False if its motion must be estimated.

        ``timestamp`` is in seconds. ``strict`` requires more anchors, and allows them less shift.
        """
        max_shift = MIN_STEP_PIXELS if strict else _MAX_JITTER_PIXELS
        unchanged_fraction, self._static_cells, drift_z_score = _compare_cells(previous.grey, current.grey, max_shift)
        self.is_mostly_unchanged = unchanged_fraction >= _MIN_UNCHANGED_FRACTION
        if current.mean_gradient < _MIN_GRADIENT_RATIO * previous.mean_gradient:
            return False
        if self.is_mostly_unchanged:
            return True
        min_count = max(
            _MIN_STRICT_ANCHOR_COUNT if strict else _MIN_ANCHOR_COUNT,
            _MIN_STATIC_ANCHOR_FRACTION * self._anchor_cells.bit_count(),
        )
        if timestamp > self._anchor_expiry_time or (self._static_cells & self._anchor_cells).bit_count() < min_count:
            self._anchor_cells = 0
            return False
        return drift_z_score < _MAX_DRIFT_Z_SCORE

    def set_anchor_cells(self, thumbnail: Thumbnail, timestamp: float) -> None:
        """Take the anchors from the last frame that failed ``is_static``, whose estimated motion was zero."""
        self._anchor_cells, self._anchor_expiry_time = self._static_cells, timestamp + _ANCHOR_LIFETIME_SECONDS
        if thumbnail.overlay_mask is not None:
            cells = thumbnail.overlay_mask.reshape(CELL_ROWS, CELL_PIXELS, CELL_COLUMNS, CELL_PIXELS)
            self._anchor_cells &= ~sum(1 << index for index in np.flatnonzero(cells.any(axis=(1, 3))).tolist())


@jit(hold_gil=True)
def _compare_cells(previous: Float32Array, current: Float32Array, max_anchor_shift: float) -> tuple[float, int, float]:
    """Estimate each cell's shift from its gradients.

    Returns:
        The fraction of unchanged cells, weighted by their gradient energy; a bit for each cell that qualifies as an
        anchor; and the highest z-score of a common pan, tilt or zoom among the other cells.
    """
    column_sums, sums = np.empty((8, WIDTH), np.float32), np.empty(8, np.float32)
    unchanged_weight = total_weight = 0.0
    static_cells, moments = 0, np.zeros((2, 3))  # (sum, sum of squares) x (pan, tilt, zoom)
    for row in range(CELL_ROWS):
        _sum_columns(previous.reshape(-1), current.reshape(-1), row * CELL_PIXELS, column_sums)
        column_sums[:, 0] = column_sums[:, -1] = 0  # their horizontal neighbours belong to other rows
        for column in range(CELL_COLUMNS):
            for index in range(len(sums)):
                sums[index] = column_sums[index, column * CELL_PIXELS : (column + 1) * CELL_PIXELS].sum()
            sample_count = (CELL_PIXELS - (column == 0) - (column == CELL_COLUMNS - 1)) * CELL_PIXELS // 2
            exposure_offset, xx, yy = sums[_D] / sample_count, sums[_GX_GX], sums[_GY_GY]
            shift_x = 2 * (sums[_D_GX] - exposure_offset * sums[_GX]) / (xx + 1e-6)
            shift_y = 2 * (sums[_D_GY] - exposure_offset * sums[_GY]) / (yy + 1e-6)
            shift = max(abs(shift_x), abs(shift_y))
            is_similar = sums[_DD] - exposure_offset * sums[_D] <= _MAX_CHANGE_RATIO * (xx + yy)
            energy = min(xx, yy) / (CELL_PIXELS * CELL_PIXELS)
            weight = min(energy, 1.0) + 0.01
            unchanged_weight += weight * (is_similar and shift <= MIN_STEP_PIXELS)
            total_weight += weight
            if is_similar and shift <= max_anchor_shift and energy > _MIN_ANCHOR_ENERGY:
                static_cells |= 1 << row * CELL_COLUMNS + column
                continue
            radial_shift = shift_x * (column / (CELL_COLUMNS - 1) - 0.5) + shift_y * (row / (CELL_ROWS - 1) - 0.5)
            for axis, pixels in enumerate((shift_x, shift_y, radial_shift)):
                clipped = min(max(pixels, -_MAX_JITTER_PIXELS), _MAX_JITTER_PIXELS)
                moments[0, axis] += clipped
                moments[1, axis] += clipped * clipped
    z_score = 0.0
    for axis in range(3):
        z_score = max(z_score, abs(moments[0, axis]) / math.sqrt(moments[1, axis] + 1e-6))
    return unchanged_weight / total_weight, static_cells, z_score


@jit_no_alloc
def _sum_columns(previous: Float32Array, current: Float32Array, top: int, sums: Float32Array) -> None:
    """Write the 8 x WIDTH sums over one row of cells. Both images are flattened.

    A shift by s along x changes a pixel by s * gx / 2, where gx is the difference between its neighbours.
    """
    for x in range(0, WIDTH, LANES):
        dd = gx_gx = gy_gy = d_gx = d_gy = sum_d = sum_gx = sum_gy = convert(0, np.float32)
        for y in range(top + 1, top + CELL_PIXELS, 2):  # every second row is enough
            offset = min(y, HEIGHT - 2) * WIDTH + x
            d = load(current, offset) - load(previous, offset)
            gx = load(previous, offset + 1) - load(previous, offset - 1)
            gy = load(previous, offset + WIDTH) - load(previous, offset - WIDTH)
            dd, gx_gx, gy_gy = dd + d * d, gx_gx + gx * gx, gy_gy + gy * gy
            d_gx, d_gy = d_gx + d * gx, d_gy + d * gy
            sum_d, sum_gx, sum_gy = sum_d + d, sum_gx + gx, sum_gy + gy
        for index, total in enumerate((dd, gx_gx, gy_gy, d_gx, d_gy, sum_d, sum_gx, sum_gy)):
            store(sums, (index, x), total)
