"""A robust homography fit to tracked patches, by iteratively reweighted least squares.

The eight parameters are the shift in x and y, zoom, roll, stretch, shear, and the tilt in x and y. They act on
normalised coordinates: the origin is the image centre, and the unit is half of the longer side.
"""

import math

import numpy as np

from tourwatch_models.geometry import make_scale_translation, multiply_homographies, project_point
from tourwatch_models.jit.decorators import jit
from tourwatch_models.registration.linear_algebra import solve_in_place
from tourwatch_models.registration.lucas_kanade import PatchTracks
from tourwatch_models.types import Float64Array, Homography

_LOST_ERROR_PIXELS = 1e9  # the error of a patch that was not found
_MIN_CORRELATION = 0.6  # a patch at or below it was not found
_TUKEY_CUTOFFS_PIXELS = (3.0, 2.0, 1.3, 0.9, 0.6)  # per iteration: converge first, then reject objects and captions
_TRACKING_ERROR_PIXELS = 0.3  # typical for a patch; weights the patches against the prior
# A rotating camera distorts its image (stretch, shear, tilt) in proportion to the shift. The prior's standard deviation
# in normalised coordinates is _BASE_DISTORTION + _DISTORTION_PER_SHIFT * shift.
_BASE_DISTORTION = 0.001
_DISTORTION_PER_SHIFT = 0.15
_REGULARISATION = 1e-3  # of shift, zoom and roll; keeps the system solvable when no patch constrains them


@jit
def fit_homography(
    tracks: PatchTracks, model_to_frame: Homography, width: int, height: int
) -> tuple[Homography, Float64Array]:
    """Correct the homography from which the patches were tracked.

    Args:
        tracks: The result of ``track_patches`` with ``model_to_frame``.
        model_to_frame: In pixels of the pyramid level.
        width: Of the pyramid level, in pixels.
        height: Likewise.

    Returns:
        The corrected ``model_to_frame``, and each patch's error in pixels, weighted by its structure tensor.
    """
    scale, centre_x, centre_y = max(width, height) / 2, (width - 1) / 2, (height - 1) / 2
    to_pixels = make_scale_translation(scale, centre_x, centre_y)
    to_normalised = make_scale_translation(1 / scale, -centre_x / scale, -centre_y / scale)
    initial = _to_parameters(multiply_homographies(multiply_homographies(to_normalised, model_to_frame), to_pixels))
    distortion_sigma = _BASE_DISTORTION + _DISTORTION_PER_SHIFT * math.hypot(initial[0], initial[1])
    prior_weight = (_TRACKING_ERROR_PIXELS / scale / distortion_sigma) ** 2
    step, errors = np.zeros(8), np.empty(len(tracks.centres))
    for cutoff in _TUKEY_CUTOFFS_PIXELS:
        matrix, step = _build_normal_equations(tracks, to_normalised, step, cutoff, errors)
        for index in range(8):  # the prior pulls the last four parameters towards 0
            matrix[index, index] += _REGULARISATION if index < 4 else prior_weight
            step[index] -= 0 if index < 4 else prior_weight * initial[index] * scale
        solve_in_place(matrix, step)
    correction = multiply_homographies(_to_homography(step, 1 / scale), to_normalised)
    return multiply_homographies(multiply_homographies(model_to_frame, to_pixels), correction), errors


@jit
def _to_homography(parameters: Float64Array, scale: float) -> Homography:
    x, y, zoom, roll = parameters[0] * scale, parameters[1] * scale, parameters[2] * scale, parameters[3] * scale
    stretch, shear, h = parameters[4] * scale, parameters[5] * scale, make_scale_translation(1 + zoom, x, y)
    h[0, 0], h[0, 1], h[1, 0], h[1, 1] = 1 + zoom + stretch, shear - roll, shear + roll, 1 + zoom - stretch
    h[2, 0], h[2, 1] = -parameters[6] * scale, -parameters[7] * scale
    return h


@jit
def _to_parameters(h: Homography) -> tuple[float, ...]:
    scale = 1 / h[2, 2]
    a, b, c, d = h[0, 0] * scale, h[0, 1] * scale, h[1, 0] * scale, h[1, 1] * scale
    zoom, roll, stretch, shear = (a + d) / 2 - 1, (c - b) / 2, (a - d) / 2, (b + c) / 2
    return h[0, 2] * scale, h[1, 2] * scale, zoom, roll, stretch, shear, -h[2, 0] * scale, -h[2, 1] * scale


@jit
def _build_normal_equations(
    tracks: PatchTracks, to_normalised: Homography, step: Float64Array, cutoff: float, errors: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Linearise around the identity, with Tukey weights. Write each patch's error under ``step`` to ``errors``."""
    matrix, vector, (centres, shifts, structure_tensor, abs_correlation) = np.zeros((8, 8)), np.zeros(8), tracks
    for i in range(len(centres)):
        if abs_correlation[i] <= _MIN_CORRELATION:
            errors[i] = _LOST_ERROR_PIXELS
            continue
        x, y = project_point(to_normalised, float(centres[i, 0]), float(centres[i, 1]))
        jacobian_x, jacobian_y = (1.0, 0.0, x, -y, x, y, x * x, x * y), (0.0, 1.0, y, x, -y, x, x * y, y * y)
        error_x, error_y = np.float64(shifts[i, 0]), np.float64(shifts[i, 1])
        for j in range(8):
            error_x, error_y = error_x - jacobian_x[j] * step[j], error_y - jacobian_y[j] * step[j]
        xx, xy, yy = structure_tensor[i, 0], structure_tensor[i, 1], structure_tensor[i, 2]
        errors[i] = np.sqrt(max(xx * error_x**2 + 2 * xy * error_x * error_y + yy * error_y**2, 0))
        weight = abs_correlation[i] ** 4 * max(1 - (errors[i] / cutoff) ** 2, 0) ** 2
        for j in range(8):
            weighted_x = weight * (xx * jacobian_x[j] + xy * jacobian_y[j])
            weighted_y = weight * (xy * jacobian_x[j] + yy * jacobian_y[j])
            vector[j] += weighted_x * shifts[i, 0] + weighted_y * shifts[i, 1]
            for k in range(8):
                matrix[j, k] += weighted_x * jacobian_x[k] + weighted_y * jacobian_y[k]
    return matrix, vector
