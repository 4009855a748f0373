"""What the camera adds: night mode, pose error, noise and codec artefacts."""

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Size
from tourwatch_server.simulator.conditions.canvas import (
    IGNORED_LABEL,
    Canvas,
    Effect,
    blur_plane,
    compute_squared_distance,
    sample_color,
    sample_log_uniform,
    to_bgr,
)

_NOISE_MARGIN_PIXELS = 64  # each frame takes its noise from a random offset in one larger field


def create_night(random: Generator, size: Size) -> Effect:
    """Dim, uneven light, in monochrome or with a color cast. Some cameras switch to day mode and back."""
    falloff = compute_squared_distance(size, *(random.uniform(0, 1, 2) * size)) / np.float32(size.width**2)
    gain = to_bgr(np.float32(sample_log_uniform(random, 0.15, 0.8)) / (1 + np.float32(random.uniform(0, 5)) * falloff))
    is_monochrome, black_level = random.random() < 0.6, np.float32(random.uniform(0, 20))
    gain *= 1 if is_monochrome else sample_color(random, 1, 0.2)
    spectral_mix = np.tile(2 * random.dirichlet((2, 2, 2)) - 1 / 3, (3, 1)) if is_monochrome else np.eye(3)
    switch_frequency = random.uniform(0.5, 1.5) * (random.random() < 0.35)
    hue_direction = (random.dirichlet((1, 1, 1)) - 1 / 3)[None] / 12  # surfaces differ in how they reflect infrared
    infrared_contrast = np.float32(random.uniform(0, 0.9) * is_monochrome * bool(switch_frequency))

    def apply(canvas: Canvas, time: float) -> None:
        if np.cos(switch_frequency * time) > 0:
            reflectance = to_bgr(np.exp(infrared_contrast * np.sin(cv2.transform(canvas.image, hue_direction))))
            canvas.image = np.asarray(cv2.transform(canvas.image, spectral_mix)) * reflectance * gain + black_level

    return apply


def create_pose_error(random: Generator, size: Size, shift_pixels: float) -> Effect:
    """A new pan, tilt, zoom and roll in each frame; ``shift_pixels`` is the deviation of the first two."""

    def apply(canvas: Canvas, _: float) -> None:
        roll, zoom, x, y = random.normal(0, shift_pixels, 4)
        matrix = cv2.getRotationMatrix2D((size.width / 2, size.height / 2), 0.06 * roll, 1 + 0.002 * zoom)
        matrix[:, 2] += x, y
        canvas.image = np.asarray(cv2.warpAffine(canvas.image, matrix, size, borderMode=cv2.BORDER_REPLICATE))
        canvas.labels = cv2.warpAffine(canvas.labels, matrix, size, flags=cv2.INTER_NEAREST, borderValue=IGNORED_LABEL)
        canvas.causes = cv2.warpAffine(canvas.causes, matrix, size, flags=cv2.INTER_NEAREST)

    return apply


def create_sensor(random: Generator, size: Size, max_noise_levels: float) -> Effect:
    """Lens blur, luma noise of a deviation up to ``max_noise_levels``, and block artefacts of a varying quality."""
    shape = (size.height + _NOISE_MARGIN_PIXELS, size.width + _NOISE_MARGIN_PIXELS)
    noise = blur_plane(random.standard_normal(shape, np.float32), random.uniform(0.2, 0.9))
    noise = to_bgr(noise * np.float32(max_noise_levels * random.uniform(0.15, 1) / noise.std()))
    softness, quality = random.uniform(0.2, 1.1), sample_log_uniform(random, 25, 110)

    def apply(canvas: Canvas, _: float) -> None:
        y, x = random.integers(0, _NOISE_MARGIN_PIXELS, 2)
        canvas.image = blur_plane(canvas.image, softness) + noise[y : y + size.height, x : x + size.width]
        if quality < 95:
            _, encoded = cv2.imencode(
                ".jpg", canvas.to_image(), (cv2.IMWRITE_JPEG_QUALITY, int(quality * random.uniform(0.9, 1.05)))
            )
            canvas.image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.float32)

    return apply
