"""Thresholds each pixel's difference from its mode. This is not in the paper, which covers only the background."""

import numpy as np

from tourwatch_models.algorithms.mode_tracking.kernel_function import compute_noise_radius
from tourwatch_models.algorithms.mode_tracking.planes import (
    UINT16_MAX,
    PixelPlanes,
    subtract_colors,
    sum_channels,
    sum_squares,
)
from tourwatch_models.image.layout import get_vector_start
from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import (
    Vector,
    convert,
    mask_to_bits,
    maximum,
    minimum,
    multiply_high,
    saturating_add,
    saturating_subtract,
    where,
)
from tourwatch_models.jit.vector_memory import load, load_pixels, store
from tourwatch_models.types import Float32Array, Image, Plane

SCORE_AT_THRESHOLD = 32  # the score is proportional to the squared distance, up to 255

# The minimum threshold is 18 levels on black and 38 on white, where an illumination change has a larger effect.
_DARK_THRESHOLD_LEVELS = 18
_THRESHOLD_PER_BRIGHTNESS = 0.08
_MAX_SHADOW_ATTENUATION = 0.45  # the fraction of brightness that a shadow may remove; more misses dark clothes
_VARIANCE_MARGIN = 6  # the threshold in mean contrasts; more suppresses water, and misses boats
_MAX_SAMPLE_THRESHOLDS = 4  # clips one frame's contrast, so that a missed object raises the threshold little


@jit_no_alloc
def compute_scores(
    pixels: Image, modes: Plane, thresholds: Plane, scales: Float32Array, min_scale: float, scores: Image
) -> None:
    """Write SCORE_AT_THRESHOLD * contrast / threshold to ``scores``, or 0 where the contrast is below the threshold.

    ``pixels``, ``scales`` and ``scores`` are flattened. ``scales`` multiplies each pixel's threshold in levels; if it
    is empty, ``min_scale`` applies to all pixels.
    """
    min_factor = int(min(min_scale**2, 1) * UINT16_MAX)
    for tile in range(len(modes)):
        start = get_vector_start(tile, len(pixels))
        contrast = compute_contrast(load_pixels(pixels, start), load(modes, tile))
        threshold = load(thresholds, tile)
        score = convert(0, np.uint8)
        if mask_to_bits(contrast > multiply_high(threshold, min_factor)):
            scale = load(scales, start) if len(scales) else convert(min_scale, np.float32)
            ratio = convert(contrast, np.float32) / (convert(threshold, np.float32) * scale * scale)
            score = convert(minimum(convert(ratio * SCORE_AT_THRESHOLD, np.int32), 255), np.uint8)
            score = where(score > SCORE_AT_THRESHOLD, score, 0)
        store(scores, start, score)


@jit_inline
def compute_contrast(color: Vector, mode: Vector) -> Vector:
    """Return a squared distance that weights chroma by 2, and brightness by 1, or by 1/2 for a possible shadow."""
    differences = subtract_colors(color, mode)
    distance, brightness_change = sum_squares(differences), sum_channels(differences)
    magnitude = convert(maximum(brightness_change, 0 - brightness_change), np.uint16)
    brightness_distance = multiply_high(magnitude << 6, magnitude * 85)  # magnitude**2 / 12
    shadow_limit = multiply_high(sum_channels(convert(mode, np.int16)), int(-_MAX_SHADOW_ATTENUATION * UINT16_MAX))
    discount = where((brightness_change < 0) & (brightness_change > shadow_limit), brightness_distance >> 1, 0)
    return saturating_add(saturating_subtract(distance, brightness_distance), saturating_subtract(distance, discount))


@jit_inline
def update_threshold(planes: PixelPlanes, tile: int, contrast: Vector, foreground: Vector, rate: int) -> None:
    """Update the variance threshold at ``rate`` / 2**16, and compute the threshold for the next frames."""
    max_sample = minimum(load(planes.threshold, tile), UINT16_MAX // _MAX_SAMPLE_THRESHOLDS) * _MAX_SAMPLE_THRESHOLDS
    sample = minimum(contrast, max_sample)
    # Foreground in one frame may be a wave or jitter, and has half weight. In consecutive frames, it is ignored.
    sample = sample - where(foreground > 0, sample >> 1, 0)
    target = minimum(sample, UINT16_MAX // _VARIANCE_MARGIN) * _VARIANCE_MARGIN
    previous = load(planes.variance_threshold, tile)
    updated = saturating_add(previous - multiply_high(previous, rate), multiply_high(target, rate))
    variance_threshold = where((foreground & load(planes.previous_foreground, tile)) > 0, previous, updated)
    store(planes.variance_threshold, tile, variance_threshold)
    store(planes.previous_foreground, tile, foreground)

    brightness = sum_channels(convert(load(planes.mode, tile), np.uint16))
    min_levels = multiply_high(brightness, int(_THRESHOLD_PER_BRIGHTNESS / 3 * UINT16_MAX)) + _DARK_THRESHOLD_LEVELS
    threshold = maximum(min_levels * min_levels >> 2, variance_threshold)
    store(planes.threshold, tile, maximum(threshold, compute_noise_radius(load(planes.noise, tile))))
