"""Estimating and applying the change of illumination between two images of one scene.

    log(target + LOG_OFFSET) = gamma * log(source + LOG_OFFSET) + log_gain(x, y, channel)

``gamma`` models the tone curve. The smooth ``log_gain`` models exposure, white balance, clouds and lamps. Both are
fitted robustly on thumbnails, so that objects are outliers. Inside the fit, images are channels x pixels.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tourwatch_models.image.blur import box_blur_twice
from tourwatch_models.image.layout import as_byte_rows
from tourwatch_models.jit.decorators import jit
from tourwatch_models.types import Float32Array, Image, Mask, allocate_like

LOG_OFFSET = 4  # grey levels added before the logarithm, so that noise in dark pixels is not a large change
CLIPPED_LEVEL = 248  # a value from here up may be saturated

_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + LOG_OFFSET)
_THUMBNAIL_SIDE_PIXELS = 64
_CLIPPED_WEIGHT = 0.03  # of a saturated value, where others have 1
_MIN_GAMMA, _MAX_GAMMA = 0.4, 2.5
_GAMMA_PRIOR = 1.0  # log contrast added to both images, which makes gamma 1 in a scene without texture
_EDGE_TOLERANCES = (0.5, 0.25, 0.15)  # per iteration: an edge's maximum relative deviation from the current gamma
_MEDIAN_STEP = 5  # the median samples one pixel in this many
_BINS_PER_LOG_UNIT = 64  # of the median's histogram; the later stages correct its rounding
_MAX_LOG_RESIDUAL = 12  # the histogram's range, in each direction
# The luma gain is fitted coarse to fine, and each stage downweights what the previous one left unexplained. So the gain
# follows the soft edge of a cloud's shadow, but not the sharp edge of an object.
_STAGE_COUNT = 5
_COARSEST_SIGMA = 0.125  # fraction of the longer side
_FINEST_SIGMA = 0.025  # smaller follows sharper shadows, and absorbs more of a large object of low contrast
_LUMA_TOLERANCE = 0.1  # the log residual at which a pixel's weight is halved; the first stages allow more
_CHROMA_TOLERANCE = 0.06  # likewise for chroma, which illumination changes less than objects do
_MIN_SUPPORT = 0.02  # where the local mean weight is lower, a stage leaves the gain nearly unchanged


@dataclass(frozen=True, slots=True)
class IlluminationModel:
    """A change of illumination, as in the module's equation."""

    gamma: float
    log_gain: Float32Array  # thumbnail height x width x channels

    @classmethod
    def identity(cls) -> IlluminationModel:
        return cls(1.0, np.zeros((1, 1, 3), np.float32))

    def invert(self) -> IlluminationModel:
        return IlluminationModel(1 / self.gamma, self.log_gain / -self.gamma)

    def compute_tone_curve(self) -> Float32Array:
        """Return a table of 256 values such that ``target = table[source] * gain - LOG_OFFSET``."""
        return np.exp(self.gamma * _LOG_TABLE)

    def apply(self, source: Image) -> Image:
        """Return a new image in the target illumination. ``source`` has any size, and the channels of ``log_gain``."""
        gain = cv2.resize(np.exp(self.log_gain), (source.shape[1], len(self.log_gain)))
        gain_rows = np.asarray(gain, np.float32).reshape(len(gain), -1)
        return _apply_gain(as_byte_rows(source), self.compute_tone_curve(), gain_rows).reshape(source.shape)


def match_illumination(source: Image, target: Image, valid_mask: Mask | None = None) -> Image:
    """Return ``source`` in the illumination of ``target``. The parameters are those of ``fit_illumination``."""
    return fit_illumination(source, target, valid_mask).apply(source)


def fit_illumination(source: Image, target: Image, valid_mask: Mask | None = None) -> IlluminationModel:
    """Estimate the change of illumination from ``source`` to ``target``.

    Args:
        source: Grey or BGR.
        target: Registered with ``source``, and of the same shape.
        valid_mask: Where both are expected to show the same surface: visible, and not occluded. None is everywhere.
    """
    source, target = make_thumbnail(source), make_thumbnail(target)
    valid = np.full((*source.shape[:2], 1), 255, np.uint8) if valid_mask is None else make_thumbnail(valid_mask)
    return IlluminationModel(*fit_thumbnails(source, target, valid))


def make_thumbnail(image: Image) -> Image:
    """Downscale to at most half the size and 64 pixels a side, as height x width x channels.

    Each output pixel averages only a few samples, because reading every pixel would take longer than the fit.
    """
    image_height, image_width = image.shape[:2]
    scale = min(0.5, _THUMBNAIL_SIDE_PIXELS / max(image_width, image_height))
    width, height = math.ceil(image_width * scale), math.ceil(image_height * scale)
    samples = cv2.resize(image, (2 * width, 2 * height), allocate_like(image, (2 * width, 2 * height)))
    means = cv2.resize(samples, (width, height), allocate_like(image, (width, height)), interpolation=cv2.INTER_AREA)
    return means.reshape(height, width, -1)


@jit
def get_gain_rows(y: int, height: int, gain_height: int) -> tuple[int, int, np.float32]:
    """Return the two gain rows to interpolate for row ``y`` of an image of ``height``, and the second one's weight."""
    position = min(max((y + 0.5) * gain_height / height - 0.5, 0), gain_height - 1)
    return int(position), min(int(position) + 1, gain_height - 1), np.float32(position - int(position))


@jit
def fit_thumbnails(source: Image, target: Image, valid_mask: Image) -> tuple[float, Float32Array]:
    """Return the fields of ``fit_illumination``'s result, for arguments from ``make_thumbnail``."""
    height, width, channel_count = source.shape
    log_source, log_target, weights = _compute_logs_and_weights(source, target, valid_mask)
    gamma = min(max(_estimate_gamma(log_source, log_target, weights, width), _MIN_GAMMA), _MAX_GAMMA)
    residuals, offsets = log_target, np.empty(channel_count, np.float32)
    for channel in range(channel_count):
        _add_scaled(residuals[channel], log_source[channel], -gamma)
        offsets[channel] = _compute_weighted_median(residuals[channel], weights)
    luma, pixel_weights = _extract_luma(residuals, offsets, weights)
    chroma = residuals
    chroma_gain, luma_gain = np.zeros_like(chroma), np.zeros_like(luma)
    _refine_gain(chroma, chroma_gain, pixel_weights, width, _COARSEST_SIGMA, _CHROMA_TOLERANCE)
    pixel_weights = _compute_robust_weights(chroma, chroma_gain, pixel_weights, _CHROMA_TOLERANCE)
    for stage in range(_STAGE_COUNT):
        sigma = _COARSEST_SIGMA * (_FINEST_SIGMA / _COARSEST_SIGMA) ** (stage / (_STAGE_COUNT - 1))
        _refine_gain(luma, luma_gain, pixel_weights, width, sigma, _LUMA_TOLERANCE * max(1, 3 / (stage + 1)))
    log_gain = np.empty((height * width, channel_count), np.float32)
    for channel in range(channel_count):
        for pixel in range(height * width):
            log_gain[pixel, channel] = chroma_gain[channel, pixel] + luma_gain[0, pixel] + offsets[channel]
    return gamma, log_gain.reshape(source.shape)


@jit
def _compute_logs_and_weights(
    source: Image, target: Image, valid_mask: Image
) -> tuple[Float32Array, Float32Array, Float32Array]:
    valid = valid_mask.reshape(-1)
    shape = source.shape[2], len(valid)
    source_pixels, target_pixels = source.reshape(len(valid), -1), target.reshape(len(valid), -1)
    log_source, log_target = np.empty(shape, np.float32), np.empty(shape, np.float32)
    weights = np.empty(shape, np.float32)
    for channel in range(len(weights)):
        for pixel in range(len(valid)):
            source_level, target_level = source_pixels[pixel, channel], target_pixels[pixel, channel]
            log_source[channel, pixel], log_target[channel, pixel] = _LOG_TABLE[source_level], _LOG_TABLE[target_level]
            weight = 1 if max(source_level, target_level) < CLIPPED_LEVEL else _CLIPPED_WEIGHT
            weights[channel, pixel] = (valid[pixel] == 255) * weight
    return log_source, log_target, weights


@jit
def _estimate_gamma(log_source: Float32Array, log_target: Float32Array, weights: Float32Array, width: int) -> float:
    """Return the ratio of the two images' local contrast, over the edges that both have.

    A ratio is symmetric in the images. Least squares is biased low, and would flatten a background over many visits.
    """
    gamma = np.float32(1)
    for tolerance in _EDGE_TOLERANCES:
        source_sum = target_sum = np.float32(_GAMMA_PRIOR)
        for channel in range(len(log_source)):
            source, target, channel_weights = log_source[channel], log_target[channel], weights[channel]
            for step in (2, 2 * width):
                next_source, next_target, next_weights = source[step:], target[step:], channel_weights[step:]
                for i in range(len(next_source)):
                    source_edge, target_edge = next_source[i] - source[i], next_target[i] - target[i]
                    predicted = source_edge * gamma
                    is_shared = abs(target_edge - predicted) < np.float32(tolerance) * abs(target_edge + predicted)
                    weight = channel_weights[i] * next_weights[i] * np.float32(is_shared)
                    source_sum += weight * abs(source_edge)
                    target_sum += weight * abs(target_edge)
        gamma = target_sum / source_sum
    return float(gamma)


@jit
def _compute_weighted_median(residuals: Float32Array, weights: Float32Array) -> float:
    """Use a histogram of a subsample. Clipped or invalid pixels matter only if there are no others."""
    zero_bin = _MAX_LOG_RESIDUAL * _BINS_PER_LOG_UNIT
    histogram = np.zeros(2 * zero_bin + 1)
    for pixel in range(0, len(residuals), _MEDIAN_STEP):
        min_weight = 1.0
        for channel in range(len(weights)):
            min_weight = min(min_weight, weights[channel, pixel])
        bin_index = min(max(int(residuals[pixel] * _BINS_PER_LOG_UNIT + zero_bin + 0.5), 0), 2 * zero_bin)
        histogram[bin_index] += min_weight**4 + 1e-12
    remaining, index = histogram.sum() / 2, -1
    while remaining >= 0 and index < 2 * zero_bin:
        index += 1
        remaining -= histogram[index]
    return (index - zero_bin) / _BINS_PER_LOG_UNIT


@jit
def _extract_luma(
    residuals: Float32Array, offsets: Float32Array, weights: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the weighted channel mean of ``residuals - offsets`` (1 x pixels), and each pixel's weight.

    ``residuals`` is overwritten with the weighted remainder: the chroma.
    """
    channel_count, pixel_count = residuals.shape
    luma, pixel_weights = np.zeros((1, pixel_count), np.float32), np.zeros(pixel_count, np.float32)
    for channel in range(channel_count):
        values, channel_weights, offset, mean = residuals[channel], weights[channel], offsets[channel], luma[0]
        for i in range(pixel_count):
            values[i] -= offset
            mean[i] += channel_weights[i] * values[i]
            pixel_weights[i] += channel_weights[i]
    mean = luma[0]
    for i in range(pixel_count):
        total = pixel_weights[i]
        mean[i], pixel_weights[i] = mean[i] / (total + np.float32(1e-6)), min(total, np.float32(1))
    for channel in range(channel_count):
        values, channel_weights = residuals[channel], weights[channel]
        for i in range(pixel_count):
            values[i] = channel_weights[i] * (values[i] - mean[i])
    return luma, pixel_weights


@jit
def _refine_gain(
    residuals: Float32Array, gain: Float32Array, pixel_weights: Float32Array, width: int, sigma: float, tolerance: float
) -> None:
    """Add the robust local mean of ``residuals - gain`` to ``gain``. ``sigma`` is a fraction of the longer side."""
    weights, height = _compute_robust_weights(residuals, gain, pixel_weights, tolerance), len(pixel_weights) // width
    radius = round(1.2 * sigma * max(height, width))  # two passes of this box approximate a Gaussian of ``sigma``
    support, errors = box_blur_twice(weights.reshape(height, width), radius).reshape(-1), np.empty_like(weights)
    for channel in range(len(residuals)):
        observed, estimate = residuals[channel], gain[channel]
        for i in range(len(errors)):
            errors[i] = weights[i] * (observed[i] - estimate[i])
        blurred = box_blur_twice(errors.reshape(height, width), radius).reshape(-1)
        for i in range(len(errors)):
            estimate[i] += blurred[i] / (support[i] + np.float32(_MIN_SUPPORT))


@jit
def _compute_robust_weights(
    residuals: Float32Array, gain: Float32Array, pixel_weights: Float32Array, tolerance: float
) -> Float32Array:
    """Return ``pixel_weights / (1 + (|residuals - gain| / tolerance) ** 4)``, with the norm taken over channels."""
    weights, inverse_variance = np.zeros_like(pixel_weights), np.float32(1 / tolerance**2)
    for channel in range(len(residuals)):
        observed, estimate = residuals[channel], gain[channel]
        for i in range(len(weights)):
            weights[i] += (observed[i] - estimate[i]) * (observed[i] - estimate[i]) * inverse_variance
    for i in range(len(weights)):
        weights[i] = pixel_weights[i] / (np.float32(1) + weights[i] * weights[i])
    return weights


@jit
def _add_scaled(total: Float32Array, values: Float32Array, factor: float) -> None:
    for i in range(len(total)):
        total[i] += np.float32(factor) * values[i]


@jit
def _apply_gain(source: Image, tone_curve: Float32Array, gain_rows: Float32Array) -> Image:
    """``source`` and ``gain_rows`` have the same row length, with the channels interleaved."""
    height, row_length = source.shape
    output, tone_mapped = np.empty_like(source), np.empty(row_length, np.float32)
    for y in range(height):
        source_row, output_row = source[y], output[y]
        for x in range(row_length):
            tone_mapped[x] = tone_curve[source_row[x]]
        upper_index, lower_index, fraction = get_gain_rows(y, height, len(gain_rows))
        upper, lower = gain_rows[upper_index], gain_rows[lower_index]
        for x in range(row_length):
            value = tone_mapped[x] * (upper[x] + (lower[x] - upper[x]) * fraction) + np.float32(0.5 - LOG_OFFSET)
            output_row[x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
    return output
