"""The thumbnail of a frame, and the measurements that need no other frame."""

import math
from functools import cached_property, lru_cache

import cv2
import numpy as np

from tourwatch_models.geometry import has_same_aspect_ratio
from tourwatch_models.jit.decorators import as_read_only, jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, absolute, convert, mask_to_bits
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.regions import Polygon, draw_polygons
from tourwatch_models.types import BoolArray, Float32Array, Float64Array, Image, Mask, Plane, Size
from tourwatch_models.views.thumbnail_kernels import (
    BOX_TAPS,
    HEIGHT,
    WIDTH,
    apply_band_pass,
    blur_plane,
    compute_texture,
    downscale_to_grey,
)

type Spectrum = Float32Array
"""The DFT of a texture at half size and unit energy: (real, imaginary) x HEIGHT / 2 x FREQUENCY_COUNT."""

SIZE = Size(WIDTH, HEIGHT)
CELL_PIXELS = 16  # cell side: smaller cells match by chance, and larger ones seldom fit beside an object
CELL_ROWS, CELL_COLUMNS = HEIGHT // CELL_PIXELS, WIDTH // CELL_PIXELS
FREQUENCY_COUNT = WIDTH // 4  # along x; the negative frequencies are their conjugates
LOW_CONTRAST_LEVELS = 2.5  # sensor noise alone can reach this contrast

_FILTER_SUPPORT = np.ones((7, 7), np.uint8)  # how far the filters spread the edge of an overlay
_MIN_CONTRAST_LEVELS = 0.45  # an image below it is uniform; bare asphalt is above it
_DARK_LEVEL = 48  # mean brightness below which a camera uses its maximum gain
_MAX_DAYLIGHT_NOISE_CONTRAST = 3.0  # grey levels before downscaling, for images brighter than _DARK_LEVEL
_NOISE_SHARPNESS = 0.85  # white noise has 1, and scenes about 0.55
_MAX_GREY_CHROMA_LEVELS = 6  # mean difference between a pixel's highest and lowest channel
_COLOR_SAMPLES_PER_ROW = 4
# exp(-2 pi i k n / N), as (real, imaginary) x n x k. FREQUENCY_COUNT is one vector.
_DFT_BASIS_X, _DFT_BASIS_Y = (
    np.array([basis.real, basis.imag], np.float32, order="C")
    for basis in (np.fft.fft(np.eye(WIDTH // 2))[:, :FREQUENCY_COUNT], np.fft.fft(np.eye(HEIGHT // 2)))
)


class Thumbnail:
    """A frame at WIDTH x HEIGHT in grey. Measurements that not every frame needs are computed on first use.

    Args:
        image: height x width x 3 uint8 BGR, of any size.
        screen_masks: polygons in normalised frame coordinates that cover overlays, such as a burnt-in clock.
        frame_size: the size that ``image`` was downscaled from; by default, its own size.

    Attributes:
        color_samples: HEIGHT x 4 x 3 BGR pixels, evenly spaced along each row.
        row_gradients: 2 x HEIGHT, the mean absolute horizontal and vertical gradient of each row, in grey levels.
        mean_gradient: the mean of ``row_gradients``.
        overlay_mask: the pixels that ``screen_masks`` affect, or None.
    """

    def __init__(self, image: Image, screen_masks: tuple[Polygon, ...] = (), frame_size: Size | None = None) -> None:
        self.frame_size = frame_size or Size(*image.shape[1::-1])
        measurements = _measure_frame(as_read_only(np.ascontiguousarray(image)))
        self.grey, self.color_samples, self.row_gradients, self.mean_gradient = measurements
        self.overlay_mask = _draw_overlay_mask(screen_masks) if screen_masks else None
        self._crops: dict[Size, list[tuple[Float32Array, Spectrum]]] = {}

    @cached_property
    def _band_pass(self) -> Float32Array:
        band_pass = apply_band_pass(self.grey)
        if self.overlay_mask is not None:
            band_pass[self.overlay_mask > 0] = 0
        return band_pass

    @cached_property
    def texture(self) -> Float32Array:
        return compute_texture(self._band_pass)

    @cached_property
    def spectrum(self) -> Spectrum:
        return compute_spectrum(self.texture)

    @cached_property
    def is_grey(self) -> bool:
        """Whether the mean chroma is so low that the image may be infrared."""
        return _compute_mean_chroma(self.color_samples) < _MAX_GREY_CHROMA_LEVELS

    @cached_property
    def smoothed_band_pass(self) -> Float32Array:
        """The band-pass image in grey levels, smoothed to reject sensor noise."""
        return blur_plane(self._band_pass, BOX_TAPS)

    @cached_property
    def cell_contrasts(self) -> Float32Array:
        """CELL_ROWS x CELL_COLUMNS mean amplitudes of ``smoothed_band_pass``."""
        return _compute_cell_amplitudes(self.smoothed_band_pass)

    @cached_property
    def contrast(self) -> float:
        """The upper quartile of ``cell_contrasts``."""
        return float(np.sort(self.cell_contrasts, axis=None)[CELL_ROWS * CELL_COLUMNS * 3 // 4])

    @cached_property
    def textured_cells(self) -> BoolArray:
        """False for cells that are uniform, or so low in contrast that an encoder may skip their motion."""
        return self.cell_contrasts > min(self.contrast / 4, LOW_CONTRAST_LEVELS / 2)

    @cached_property
    def sharpness(self) -> Float64Array:
        """The ratio of fine to coarse second differences, along x and y. Blur lowers it; exposure does not."""
        return np.array(_compute_sharpness(self.grey))

    @cached_property
    def focus(self) -> float:
        """The sharpness along the sharper axis at half resolution, where noise contributes little."""
        return max(_compute_sharpness(_halve_plane(self.grey)))

    @cached_property
    def is_textureless(self) -> bool:
        """Whether the image is uniform or only noise, like a blank wall or darkness, but unlike gravel."""
        if not _MIN_CONTRAST_LEVELS <= self.contrast < LOW_CONTRAST_LEVELS:
            return self.contrast < _MIN_CONTRAST_LEVELS
        downscale_factor = math.sqrt(self.frame_size.width * self.frame_size.height / (WIDTH * HEIGHT))
        may_be_noise = self.contrast * downscale_factor < _MAX_DAYLIGHT_NOISE_CONTRAST or self.grey.mean() < _DARK_LEVEL
        return bool(may_be_noise and self.sharpness.min() > _NOISE_SHARPNESS)

    def get_aspect_variants(self, frame_size: Size) -> list[tuple[Float32Array, Spectrum]]:
        """Return (texture, spectrum) for each way in which a stream of ``frame_size`` could show this image.

        The uncropped texture is first. For another aspect ratio, a horizontal and a vertical crop follow.
        """
        uncropped = [(self.texture, self.spectrum)]
        if has_same_aspect_ratio(frame_size, self.frame_size):
            return uncropped
        if frame_size not in self._crops:
            ratio = self.frame_size.width * frame_size.height / (self.frame_size.height * frame_size.width)
            crops = [_scale_about_center(self.texture, ratio, 1), _scale_about_center(self.texture, 1, 1 / ratio)]
            self._crops[frame_size] = [(crop, compute_spectrum(crop)) for crop in crops]
        return uncropped + self._crops[frame_size]

    def is_identical(self, other: Thumbnail) -> bool:
        """Return whether all pixels outside ``overlay_mask`` equal those of ``other``."""
        if self.overlay_mask is None:
            return _are_planes_equal(self.grey, other.grey)
        return cv2.norm(self.grey, other.grey, cv2.NORM_INF, ~self.overlay_mask) == 0


@jit(hold_gil=True)
def compute_spectrum(texture: Float32Array) -> Spectrum:
    """Return the spectrum of a HEIGHT x WIDTH texture. At this size, two matrix products are faster than an FFT."""
    halved, height = _halve_and_normalize(texture), HEIGHT // 2
    rows, spectrum = (
        np.empty((2, height, FREQUENCY_COUNT), np.float32),
        np.empty((2, height, FREQUENCY_COUNT), np.float32),
    )
    for y in range(height):
        rows_real, rows_imaginary = _sum_weighted_rows(_DFT_BASIS_X, halved[y])
        store(rows[0], y, rows_real)
        store(rows[1], y, rows_imaginary)
    for k in range(height // 2 + 1):  # frequencies k and -k share their products
        cosine_real, cosine_imaginary = _sum_weighted_rows(rows, _DFT_BASIS_Y[0, k])
        sine_real, sine_imaginary = _sum_weighted_rows(rows, _DFT_BASIS_Y[1, k])
        store(spectrum[0], k, cosine_real - sine_imaginary)
        store(spectrum[1], k, cosine_imaginary + sine_real)
        store(spectrum[0], -k % height, cosine_real + sine_imaginary)
        store(spectrum[1], -k % height, cosine_imaginary - sine_real)
    return spectrum


@jit_inline
def _sum_weighted_rows(planes: Float32Array, weights: Float32Array) -> tuple[Vector, Vector]:
    """Return ``weights @ planes[0]`` and ``weights @ planes[1]``, whose rows are one vector long."""
    first = second = convert(0, np.float32)
    for index in range(len(weights)):
        first = first + load(planes, (0, index)) * weights[index]
        second = second + load(planes, (1, index)) * weights[index]
    return first, second


def _scale_about_center(plane: Float32Array, scale_x: float, scale_y: float) -> Float32Array:
    offset_x, offset_y = (1 - scale_x) * (WIDTH - 1) / 2, (1 - scale_y) * (HEIGHT - 1) / 2
    matrix = np.array([[scale_x, 0, offset_x], [0, scale_y, offset_y]])
    return np.asarray(cv2.warpAffine(plane, matrix, SIZE), np.float32)


@lru_cache(maxsize=1024)
def _draw_overlay_mask(screen_masks: tuple[Polygon, ...]) -> Mask:
    return cv2.dilate(draw_polygons(screen_masks, SIZE), _FILTER_SUPPORT)


@jit
def _measure_frame(image: Image) -> tuple[Float32Array, Image, Float32Array, float]:
    """Return what every frame needs, in one call: grey, color_samples, row_gradients and mean_gradient."""
    height, width, _ = image.shape
    grey, samples = downscale_to_grey(image), np.empty((HEIGHT, _COLOR_SAMPLES_PER_ROW, 3), np.uint8)
    for y in range(HEIGHT):
        for x in range(_COLOR_SAMPLES_PER_ROW):
            for channel in range(3):
                samples[y, x, channel] = image[y * height // HEIGHT, x * width // _COLOR_SAMPLES_PER_ROW, channel]
    row_gradients = _compute_row_gradients(grey)
    return grey, samples, row_gradients, float(row_gradients.mean())


@jit
def _compute_row_gradients(grey: Float32Array) -> Float32Array:
    gradients = np.empty((2, HEIGHT), np.float32)
    for y in range(HEIGHT):
        row, previous_row = grey[y], grey[abs(y - 1)]
        horizontal = vertical = np.float32(0)
        for x in range(WIDTH - 1):
            horizontal += abs(row[x + 1] - row[x])
            vertical += abs(row[x] - previous_row[x])
        gradients[0, y], gradients[1, y] = horizontal / WIDTH, vertical / WIDTH
    return gradients


@jit(hold_gil=True)
def compute_mean_difference(first: Float32Array, second: Float32Array) -> float:
    """Return the mean absolute difference of two HEIGHT x WIDTH planes."""
    first_values, second_values, total = first.reshape(-1), second.reshape(-1), np.float32(0)
    for index in range(HEIGHT * WIDTH):
        total += abs(first_values[index] - second_values[index])
    return float(total) / (HEIGHT * WIDTH)


@jit_no_alloc(hold_gil=True)
def _are_planes_equal(first: Float32Array, second: Float32Array) -> bool:
    for y in range(HEIGHT):
        for x in range(0, WIDTH, LANES):
            if mask_to_bits(absolute(load(first, (y, x)) - load(second, (y, x))) > 0):
                return False
    return True


@jit_no_alloc(hold_gil=True)
def _compute_mean_chroma(color_samples: Image) -> float:
    total = 0
    for row in color_samples:
        for pixel in row:
            total += max(pixel[0], pixel[1], pixel[2]) - min(pixel[0], pixel[1], pixel[2])
    return total / (HEIGHT * _COLOR_SAMPLES_PER_ROW)


@jit(hold_gil=True)
def _halve_plane(plane: Float32Array) -> Float32Array:
    halved = np.empty((HEIGHT // 2, WIDTH // 2), np.float32)
    for y in range(HEIGHT // 2):
        upper, lower, row = plane[2 * y], plane[2 * y + 1], halved[y]
        for x in range(WIDTH // 2):
            row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * np.float32(0.25)
    return halved


@jit(hold_gil=True)
def _halve_and_normalize(texture: Float32Array) -> Float32Array:
    halved = _halve_plane(texture)
    values, energy = halved.reshape(-1), np.float32(0)
    for index in range(len(values)):
        energy += values[index] * values[index]
    scale = np.float32(1 / (math.sqrt(energy) + 1e-3))
    for index in range(len(values)):
        values[index] *= scale
    return halved


@jit(hold_gil=True)
def _compute_cell_amplitudes(plane: Plane) -> Float32Array:
    amplitudes = np.zeros((CELL_ROWS, CELL_COLUMNS), np.float32)
    for y in range(HEIGHT):
        for column in range(CELL_COLUMNS):
            values, total = plane[y, column * CELL_PIXELS :], np.float32(0)
            for x in range(CELL_PIXELS):
                total += abs(values[x])
            amplitudes[y // CELL_PIXELS, column] += total * np.float32(1 / CELL_PIXELS**2)
    return amplitudes


@jit(hold_gil=True)
def _compute_sharpness(grey: Float32Array) -> tuple[float, float]:
    fine_x = fine_y = coarse_x = coarse_y = np.float32(1)
    for y in range(grey.shape[0] - 4):
        for x in range(grey.shape[1] - 4):
            doubled = grey[y + 2, x + 2] + grey[y + 2, x + 2]
            fine_x += abs(grey[y + 2, x + 1] + grey[y + 2, x + 3] - doubled)
            fine_y += abs(grey[y + 1, x + 2] + grey[y + 3, x + 2] - doubled)
            coarse_x += abs(grey[y + 2, x] + grey[y + 2, x + 4] - doubled)
            coarse_y += abs(grey[y, x + 2] + grey[y + 4, x + 2] - doubled)
    return float(fine_x / coarse_x), float(fine_y / coarse_y)
