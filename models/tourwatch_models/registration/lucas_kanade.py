"""Lucas-Kanade tracking of patches, invariant to each patch's gain and offset."""

from typing import NamedTuple

import numpy as np

from tourwatch_models.geometry import project_point
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, to_float32
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.registration.patches import PATCH_AREA, PATCH_RADIUS, PATCH_SIZE, Patches
from tourwatch_models.types import Float32Array, Homography, Image

_MAX_ITERATIONS = 5
_CONVERGENCE_PIXELS = 0.04  # a smaller step ends the iteration
_MAX_WARP_PIXELS = 0.3  # between a patch's corners; with less it is sampled as if only translated, which is far faster
_DAMPING = 0.01  # fraction of the gradient energy; stops a patch from drifting along a straight edge


class PatchTracks(NamedTuple):
    """The tracking result, with one row per patch."""

    centres: Float32Array  # patches x 2: x, y in the model
    shifts: Float32Array  # patches x 2: from the predicted to the tracked position, in model pixels
    structure_tensor: Float32Array  # patches x 3: xx, xy, yy, normalised to a trace of 1
    abs_correlation: Float32Array  # absolute, because infrared can invert a patch; -1 if the patch is not visible


def track_patches(patches: Patches, grey: Image, model_to_frame: Homography) -> PatchTracks:
    """Track ``patches`` into the frame ``grey``, up to about 2 pixels from where ``model_to_frame`` predicts them."""
    return PatchTracks(patches.centres, *_track_patches(patches.centres, patches.pixels, grey, model_to_frame))


@jit
def _dot(left: Float32Array, right: Float32Array) -> float:
    total = np.float32(0)
    for i in range(PATCH_AREA):
        total += left[i] * right[i]
    return float(total)


@jit
def _subtract_mean(values: Float32Array) -> None:
    total = np.float32(0)
    for i in range(PATCH_AREA):
        total += values[i]
    for i in range(PATCH_AREA):
        values[i] -= total * np.float32(1 / PATCH_AREA)


@jit
def _prepare_template(pixels: Image, template: Float32Array, dx: Float32Array, dy: Float32Array) -> None:
    """Write a template of zero mean and unit norm, and its gradients with gain and offset projected out."""
    for y in range(PATCH_SIZE):
        for x in range(PATCH_SIZE):
            template[y * PATCH_SIZE + x] = pixels[y + 1, x + 1]
            dx[y * PATCH_SIZE + x] = np.float32(pixels[y + 1, x + 2]) - np.float32(pixels[y + 1, x])
            dy[y * PATCH_SIZE + x] = np.float32(pixels[y + 2, x + 1]) - np.float32(pixels[y, x + 1])
    _subtract_mean(template)
    scale = np.float32(1 / np.sqrt(_dot(template, template) + 1e-3))
    for i in range(PATCH_AREA):
        template[i] *= scale
    for gradient in (dx, dy):
        _subtract_mean(gradient)
        projection = np.float32(_dot(gradient, template))
        for i in range(PATCH_AREA):
            gradient[i] = (gradient[i] - projection * template[i]) * scale * np.float32(0.5)


@jit_no_alloc
def _can_interpolate(grey: Image, x: float, y: float) -> bool:
    """A separate kernel without fastmath, so that NaN fails the bounds check."""
    return bool(0.01 < x < grey.shape[1] - 1.01 and 0.01 < y < grey.shape[0] - 1.01)


@jit_inline
def _sample_translated_patch(grey: Image, x: float, y: float, output: Float32Array) -> None:
    """(x, y) is the top left. Each row is a whole vector, whose excess the next one overwrites."""
    left, top = int(x), int(y)
    upper = _interpolate_row(grey, top, left, x - left)
    for row in range(PATCH_SIZE):
        lower = _interpolate_row(grey, top + row + 1, left, x - left)
        store(output, row * PATCH_SIZE, upper + (lower - upper) * (y - top))
        upper = lower


@jit_inline
def _interpolate_row(grey: Image, y: int, x: int, fraction: float) -> Vector:
    levels = to_float32(load(grey, (y, x)))
    return levels + (to_float32(load(grey, (y, x + 1))) - levels) * fraction


@jit
def _sample_patch(grey: Image, model_to_frame: Homography, x: float, y: float, output: Float32Array) -> bool:
    """Write the frame's zero-mean patch around the model position (x, y). Return False if it is not fully visible."""
    x0, y0 = project_point(model_to_frame, x - PATCH_RADIUS, y - PATCH_RADIUS)
    x1, y1 = project_point(model_to_frame, x + PATCH_RADIUS, y - PATCH_RADIUS)
    x2, y2 = project_point(model_to_frame, x - PATCH_RADIUS, y + PATCH_RADIUS)
    for corner_x, corner_y in ((x0, y0), (x1, y1), (x2, y2), (x1 + x2 - x0, y1 + y2 - y0)):
        if not _can_interpolate(grey, corner_x, corner_y):
            return False
    du, dv = np.float32((x1 - x0) / (PATCH_SIZE - 1)), np.float32((y1 - y0) / (PATCH_SIZE - 1))
    if (
        max(abs(x1 - x0 - 2 * PATCH_RADIUS), abs(y1 - y0), abs(x2 - x0), abs(y2 - y0 - 2 * PATCH_RADIUS))
        < _MAX_WARP_PIXELS
    ):
        left_x, top_y = (x1 + x2) / 2 - PATCH_RADIUS, (y1 + y2) / 2 - PATCH_RADIUS
        if _can_interpolate(grey, left_x, top_y) and _can_interpolate(grey, left_x + LANES, top_y + PATCH_SIZE - 1):
            _sample_translated_patch(grey, left_x, top_y, output)
            _subtract_mean(output)
            return True
    one = np.uint32(1)  # unsigned indices skip Numba's wraparound of negative ones
    for row in range(PATCH_SIZE):
        u, v = np.float32(x0 + (x2 - x0) * row / (PATCH_SIZE - 1)), np.float32(y0 + (y2 - y0) * row / (PATCH_SIZE - 1))
        for column in range(PATCH_SIZE):
            left, top = np.uint32(u), np.uint32(v)
            a, b = np.float32(grey[top, left]), np.float32(grey[top, left + one])
            c, d = np.float32(grey[top + one, left]), np.float32(grey[top + one, left + one])
            upper, lower = a + (b - a) * (u - np.float32(left)), c + (d - c) * (u - np.float32(left))
            output[row * PATCH_SIZE + column] = upper + (lower - upper) * (v - np.float32(top))
            u, v = u + du, v + dv
    _subtract_mean(output)
    return True


@jit
def _track_patches(
    centres: Float32Array, pixels: Image, grey: Image, model_to_frame: Homography
) -> tuple[Float32Array, Float32Array, Float32Array]:
    patch_count = len(centres)
    shifts, structure_tensor = np.zeros((patch_count, 2), np.float32), np.zeros((patch_count, 3), np.float32)
    abs_correlation = np.full(patch_count, -1, np.float32)
    scratch = np.empty((4, PATCH_AREA + LANES), np.float32)
    template, dx, dy, sample = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(patch_count):
        _prepare_template(pixels[i], template, dx, dy)
        xx, xy, yy = _dot(dx, dx), _dot(dx, dy), _dot(dy, dy)
        trace = xx + yy + 1e-6
        structure_tensor[i, 0], structure_tensor[i, 1], structure_tensor[i, 2] = xx / trace, xy / trace, yy / trace
        xx, yy = xx + _DAMPING * trace, yy + _DAMPING * trace
        for _ in range(_MAX_ITERATIONS):
            x, y = centres[i, 0] + shifts[i, 0], centres[i, 1] + shifts[i, 1]
            if not _sample_patch(grey, model_to_frame, x, y, sample):
                break
            correlation, norm = _dot(sample, template), np.sqrt(_dot(sample, sample) + 1)
            abs_correlation[i] = abs(correlation) / norm
            error_x, error_y = _dot(sample, dx), _dot(sample, dy)
            scale = -1 / (np.copysign(norm, correlation) * (xx * yy - xy * xy))
            step_x, step_y = (yy * error_x - xy * error_y) * scale, (xx * error_y - xy * error_x) * scale
            shifts[i, 0] += step_x
            shifts[i, 1] += step_y
            if step_x * step_x + step_y * step_y < _CONVERGENCE_PIXELS**2:
                break
    return shifts, structure_tensor, abs_correlation
