"""Estimates the similarity transform between two textures, and their correlation in each cell."""

import math
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit
from tourwatch_models.registration.linear_algebra import solve_in_place
from tourwatch_models.types import Float32Array, Float64Array, Homography, Size
from tourwatch_models.views.thumbnail import (
    CELL_COLUMNS,
    CELL_PIXELS,
    CELL_ROWS,
    FREQUENCY_COUNT,
    SIZE,
    Spectrum,
    Thumbnail,
    compute_spectrum,
)
from tourwatch_models.views.thumbnail_kernels import HEIGHT, WIDTH

_CENTER = complex(WIDTH - 1, HEIGHT - 1) / 2
_RMS_RADIUS_PIXELS = math.sqrt((WIDTH**2 + HEIGHT**2) / 12)  # of all pixels, from the centre

_MIN_CHANCE_CORRELATION = 0.35  # unrelated cells of fine texture seldom exceed it
_MAX_CHANCE_CORRELATION = 0.68  # unrelated cells of coarse texture seldom exceed it
_CHANCE_SIGMAS = 2.2  # the chance level, in RMS negative correlations
_FULL_AGREEMENT_MARGIN = 0.3  # correlation above the chance level at which a cell scores 1
_INVERTED_WEIGHT = 0.75  # of a negative correlation: infrared inverts some contrasts, but so does a misaligned edge
_FULL_WEIGHT_ENERGY = 0.15  # mean squared texture at which a cell has weight 1
_FULL_WEIGHT_ISOTROPY = 0.8  # isotropy of the gradients at which a cell has weight 1
_SINGLE_EDGE_WEIGHT = 0.1
_CONVERGENCE_PIXELS = 0.02
_ZOOM_STEP = 1.1  # refinement converges from half a step away


class SimilarityTransform(NamedTuple):
    """Maps the reference point p to the frame point ``shift + scale * p``.

    Points are complex numbers x + iy, in thumbnail pixels from the centre.
    """

    shift: complex = 0j
    scale: complex = 1 + 0j  # the modulus is the zoom, and the argument is the roll

    @property
    def displacement(self) -> Float64Array:
        """Pan, tilt and zoom, each as the distance in pixels by which it moves a point at the RMS radius."""
        return np.array([self.shift.real, self.shift.imag, _RMS_RADIUS_PIXELS * math.log(abs(self.scale))])

    @property
    def reference_to_frame(self) -> Float64Array:
        """The 2 x 3 affine matrix, in thumbnail pixels from the centre of the top left pixel."""
        scale, origin = self.scale, _CENTER + self.shift - self.scale * _CENTER
        return np.array([[scale.real, -scale.imag, origin.real], [scale.imag, scale.real, origin.imag]])

    def to_homography(self, frame_size: Size) -> Homography:
        """Return the 3 x 3 frame-to-reference matrix for two images of ``frame_size``, with integer pixel centres."""
        scale_x, scale_y = frame_size.width / WIDTH, frame_size.height / HEIGHT
        upscale = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
        reference_to_frame = np.vstack([self.reference_to_frame, (0, 0, 1)])
        return np.asarray(upscale @ np.linalg.inv(upscale @ reference_to_frame), np.float64)

    def warp_to_reference(self, texture: Float32Array) -> Float32Array:
        """Return a frame's ``texture`` in reference coordinates, with 0 outside the frame."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(texture, self.reference_to_frame, SIZE, np.empty_like(texture), flags))


class Alignment(NamedTuple):
    """A transform, and how well the textures agree under it. The arrays are CELL_ROWS x CELL_COLUMNS."""

    transform: SimilarityTransform
    correlations: Float32Array  # -1 to 1
    weights: Float32Array  # 0 to 1: how distinctive the reference is in each cell
    score: float  # 0 to 1: the weighted fraction of cells that correlate above chance


def align_textures(
    reference: Float32Array,
    texture: Float32Array,
    initial_transform: SimilarityTransform,
    max_iterations: int = 6,
    allow_inversion: bool = False,
) -> Alignment:
    """Refine a transform on the cells that correlate.

    Args:
        reference: the HEIGHT x WIDTH reference texture.
        texture: the frame's texture.
        initial_transform: must be accurate to about two pixels.
        max_iterations: 0 only evaluates ``initial_transform``.
        allow_inversion: count negative correlations too, to compare an infrared image with a colour one.
    """
    correlations, weights = np.empty((2, CELL_ROWS, CELL_COLUMNS), np.float32)
    shift, scale = _refine_transform(reference, texture, *initial_transform, max_iterations, correlations, weights)
    if allow_inversion:
        np.maximum(correlations, -_INVERTED_WEIGHT * correlations, out=correlations)
    score = _compute_score(correlations.ravel(), weights.ravel())
    return Alignment(SimilarityTransform(shift, scale), correlations, weights, score)


def estimate_shift(reference: Spectrum, spectrum: Spectrum, max_shift: int = WIDTH) -> SimilarityTransform:
    """Return the translation, up to ``max_shift`` pixels along each axis, at which the cross-correlation peaks."""
    return SimilarityTransform(2 * _find_correlation_peak(reference, spectrum, *_get_dft_basis(max_shift))[1])


def compute_peak_correlation(reference: Spectrum, spectrum: Spectrum, max_shift: int = WIDTH) -> float:
    """Return the unnormalised cross-correlation at the translation that ``estimate_shift`` finds."""
    return _find_correlation_peak(reference, spectrum, *_get_dft_basis(max_shift))[0]


def search_alignment(
    reference: Float32Array, reference_spectrum: Spectrum, thumbnail: Thumbnail, zoom_steps: int = 4
) -> Alignment:
    """Return the best alignment over all translations, and over ``zoom_steps`` steps of 10% in and out."""
    zooms = [_ZOOM_STEP**step for step in range(-zoom_steps, zoom_steps + 1) if step]
    textures = [SimilarityTransform(0j, complex(zoom)).warp_to_reference(thumbnail.texture) for zoom in zooms]
    spectra = [compute_spectrum(texture) for texture in textures]
    best = max(range(len(zooms)), key=lambda index: compute_peak_correlation(reference_spectrum, spectra[index]))
    zoomed = align_textures(reference, textures[best], estimate_shift(reference_spectrum, spectra[best]))
    unzoomed = align_textures(reference, thumbnail.texture, estimate_shift(reference_spectrum, thumbnail.spectrum))
    if zoomed.score <= unzoomed.score:
        return unzoomed
    shift, scale = zoomed.transform
    return zoomed._replace(transform=SimilarityTransform(zooms[best] * shift, zooms[best] * scale))


@cache
def _get_dft_basis(max_shift: int) -> tuple[Float32Array, Float32Array]:
    """Return (cosine, sine) x non-negative shifts x frequencies, for y and for x, at half size."""

    def compute_basis(length: int, frequency_count: int) -> Float32Array:
        angles = 2 * np.pi * np.outer(np.arange(min(max_shift, length) // 2 + 1), np.arange(frequency_count)) / length
        return np.array([np.cos(angles), np.sin(angles)], np.float32)

    return compute_basis(HEIGHT // 2, HEIGHT // 2), compute_basis(WIDTH // 2, FREQUENCY_COUNT)


@jit
def _find_correlation_peak(
    reference: Spectrum, spectrum: Spectrum, basis_y: Float32Array, basis_x: Float32Array
) -> tuple[float, complex]:
    """Evaluate the inverse DFT of spectrum * conj(reference) at the basis shifts only, four signs at a time."""
    real = spectrum[0] * reference[0] + spectrum[1] * reference[1]
    imaginary = spectrum[1] * reference[0] - spectrum[0] * reference[1]
    sums = np.empty((4, FREQUENCY_COUNT), np.float32)
    peak_value, peak_shift = np.float32(0), 0j
    for y in range(basis_y.shape[1]):
        sums[:] = 0
        for row in range(HEIGHT // 2):
            cosine, sine = basis_y[0, y, row], basis_y[1, y, row]
            for k in range(FREQUENCY_COUNT):
                sums[0, k] += cosine * real[row, k]
                sums[1, k] += sine * imaginary[row, k]
                sums[2, k] += cosine * imaginary[row, k]
                sums[3, k] += sine * real[row, k]
        for x in range(basis_x.shape[1]):
            even = odd_y = odd_x = odd_xy = np.float32(0)
            for k in range(FREQUENCY_COUNT):
                even += basis_x[0, x, k] * sums[0, k]
                odd_y += basis_x[0, x, k] * sums[1, k]
                odd_x += basis_x[1, x, k] * sums[2, k]
                odd_xy += basis_x[1, x, k] * sums[3, k]
            for sign_x, sign_y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
                value = even - sign_y * odd_y - sign_x * odd_x - sign_x * sign_y * odd_xy
                value = max(value, -_INVERTED_WEIGHT * value)
                if value > peak_value:
                    peak_value, peak_shift = value, complex(sign_x * x, sign_y * y)
    return float(peak_value), peak_shift


@jit
def _refine_transform(
    reference: Float32Array,
    texture: Float32Array,
    shift: complex,
    scale: complex,
    max_iterations: int,
    correlations: Float32Array,
    weights: Float32Array,
) -> tuple[complex, complex]:
    """Run Gauss-Newton on texture = gain * reference, with a gain per cell. Write ``correlations`` and ``weights``."""
    for iteration in range(max_iterations + 1):
        normal_matrix, update = np.eye(4) * 2.0, np.zeros(4)  # the diagonal regularises unconstrained parameters
        for row in range(CELL_ROWS):
            for column in range(CELL_COLUMNS):
                position = complex(column + 0.5, row + 0.5) * CELL_PIXELS - (0.5 + 0.5j) - _CENTER
                offset = shift + (scale - 1) * position
                sums = _sum_cell(reference, texture, column * CELL_PIXELS, row * CELL_PIXELS, offset.real, offset.imag)
                correlation = sums[2] / math.sqrt(sums[0] * sums[1] + 1)
                correlations[row, column] = correlation
                energy_weight = min(sums[0] / (_FULL_WEIGHT_ENERGY * CELL_PIXELS * CELL_PIXELS), 1)
                weights[row, column] = energy_weight * _compute_isotropy_weight(*sums[3:6])
                _add_cell_equations(normal_matrix, update, sums, position / _RMS_RADIUS_PIXELS, correlation)
        solve_in_place(normal_matrix, update)
        if iteration == max_iterations or np.abs(update).max() < _CONVERGENCE_PIXELS:
            break
        shift += complex(update[0], update[1])
        scale += complex(update[2], update[3]) / _RMS_RADIUS_PIXELS
    return shift, scale


@jit(hold_gil=True)
def _compute_score(correlations: Float32Array, weights: Float32Array) -> float:
    """Chance correlations have both signs equally often, so the negative cells give the scene's chance level."""
    negative_weights = weights * (correlations < 0)
    sigma = math.sqrt((negative_weights * correlations**2).sum() / (negative_weights.sum() + 1))
    chance_level = min(max(_CHANCE_SIGMAS * sigma, _MIN_CHANCE_CORRELATION), _MAX_CHANCE_CORRELATION)
    margins = (np.abs(correlations) - chance_level) / _FULL_AGREEMENT_MARGIN
    agreement = np.minimum(np.maximum(margins, 0), 1) * np.sign(correlations)
    return float(max((agreement * weights).sum(), 0) / max(float(weights.sum()), 1.0))


@jit
def _sum_cell(
    reference: Float32Array, texture: Float32Array, left: int, top: int, dx: float, dy: float
) -> tuple[Any, ...]:
    """Sum the products of the reference r, its gradient (x, y) and the texture f at offset (dx, dy), where valid."""
    floor_x, floor_y = math.floor(dx), math.floor(dy)
    fraction_x, fraction_y = np.float32(dx - floor_x), np.float32(dy - floor_y)
    start, end = max(left, 1, -floor_x), min(left + CELL_PIXELS, WIDTH - 1, WIDTH - 1 - floor_x)
    rr = ff = rf = xx = xy = yy = xf = yf = xr = yr = np.float32(0)
    flat_reference, flat_texture = reference.reshape(-1), texture.reshape(-1)
    one, stride = np.uint64(1), np.uint64(WIDTH)  # unsigned indices let the loop vectorise
    for row in range(max(top, 1, -floor_y), min(top + CELL_PIXELS, HEIGHT - 1, HEIGHT - 1 - floor_y)):
        for column in range(end - start):
            index = np.uint64(row * WIDTH + start + column)
            shifted = np.uint64((row + floor_y) * WIDTH + start + floor_x + column)
            upper = flat_texture[shifted] + fraction_x * (flat_texture[shifted + one] - flat_texture[shifted])
            shifted += stride
            lower = flat_texture[shifted] + fraction_x * (flat_texture[shifted + one] - flat_texture[shifted])
            f, r = upper + fraction_y * (lower - upper), flat_reference[index]
            x = flat_reference[index + one] - flat_reference[index - one]
            y = flat_reference[index + stride] - flat_reference[index - stride]
            rr, ff, rf = rr + r * r, ff + f * f, rf + r * f
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xf, yf, xr, yr = xf + x * f, yf + y * f, xr + x * r, yr + y * r
    return rr / 1, ff / 1, rf / 1, xx / 4, xy / 4, yy / 4, xf / 2, yf / 2, xr / 2, yr / 2


@jit
def _compute_isotropy_weight(xx: float, xy: float, yy: float) -> float:
    """Weight a structure tensor: 1 if isotropic, and low for a single edge, which matches any edge of its slope."""
    isotropy = 4 * (xx * yy - xy * xy) / ((xx + yy) ** 2 + 1e-6)
    return min(max(isotropy / _FULL_WEIGHT_ISOTROPY, _SINGLE_EDGE_WEIGHT), 1)


@jit
def _add_cell_equations(
    matrix: Float64Array,
    right_side: Float64Array,
    sums: tuple[float, ...],
    position: complex,
    correlation: float,
) -> None:
    """Add one cell to the 4 x 4 normal equations. ``position`` is its centre, in RMS radii."""
    rr, ff, rf, xx, xy, yy, xf, yf, xr, yr = sums
    if abs(correlation) < 0.1:
        return
    gain = math.copysign(math.sqrt(ff / rr), rf)
    weight = correlation**2 * (1.0 if correlation > 0 else 0.2)
    residual_x, residual_y = (xr * rf / rr - xf) / gain, (yr * rf / rr - yf) / gain
    jacobian_x, jacobian_y = (1.0, 0.0, position.real, -position.imag), (0.0, 1.0, position.imag, position.real)
    for i in range(4):
        right_side[i] += weight * (jacobian_x[i] * residual_x + jacobian_y[i] * residual_y)
        for j in range(4):
            cross = jacobian_x[i] * jacobian_y[j] + jacobian_y[i] * jacobian_x[j]
            term = jacobian_x[i] * jacobian_x[j] * xx + cross * xy + jacobian_y[i] * jacobian_y[j] * yy
            matrix[i, j] += weight * term
