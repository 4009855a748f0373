"""Changes of illumination: cloud shadows, sun patches, lamps, headlights, beacons and hunting exposure."""

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Plane, Size
from tourwatch_server.simulator.conditions.canvas import (
    Canvas,
    Cause,
    Effect,
    blur_plane,
    compute_squared_distance,
    create_drifting_field,
    generate_noise_field,
    sample_color,
    sample_log_uniform,
    to_bgr,
)


def create_cloud_shadows(random: Generator, size: Size) -> Effect:
    field = create_drifting_field(random, size, sample_log_uniform(random, 30, 200), random.uniform(2, 20), 2, 2)
    gain, sharpness = (
        1 - random.uniform(0.15, 0.55) * np.array([0.85, 1, 1.07], np.float32),
        sample_log_uniform(random, 0.4, 3),
    )
    return lambda canvas, time: canvas.apply_gain(gain, np.clip(0.3 + field(time) * np.float32(sharpness), 0, 1))


def create_sun_patches(random: Generator, size: Size) -> Effect:
    """Shadows or sunlit areas with sharp edges, which creep and come and go with the sun."""
    patches: Plane = np.zeros(size[::-1], np.float32)
    for _ in range(random.integers(1, 6)):
        corners = random.uniform(0, 1, 2) * size + random.normal(0, sample_log_uniform(random, 25, 110), (9, 2)) * (
            1,
            0.6,
        )
        cv2.fillConvexPoly(patches, cv2.convexHull(corners.astype(np.int32)), 1)
    if random.random() < 0.3:
        x, y = random.uniform(0.2, 0.8, 2) * size
        patches = compute_squared_distance(size, x, y, random.uniform(0.7, 2)) < random.uniform(30, 110) ** 2
    patches = blur_plane(patches, sample_log_uniform(random, 0.4, 3))
    gain = (1 - random.uniform(0.2, 0.7) * np.array([0.9, 1, 1.04], np.float32)) ** random.choice([-0.7, 1, 1])
    velocity, frequency = random.normal(0, 0.05, 2), random.uniform(0.3, 1.5) * (random.random() < 0.7)

    def apply(canvas: Canvas, time: float) -> None:
        moved = cv2.warpAffine(
            patches, np.column_stack([np.eye(2), velocity * time]), size, borderMode=cv2.BORDER_REPLICATE
        )
        canvas.apply_gain(gain, np.asarray(moved * np.float32(np.clip(0.5 + 4 * np.cos(frequency * time), 0, 1))))

    return apply


def create_sun_shading(random: Generator, size: Size) -> Effect:
    """Direct sunlight that comes and goes: each surface gains differently, and small shadows appear."""
    shadows = blur_plane(
        generate_noise_field(random, size, sample_log_uniform(random, 8, 50), random.uniform(1, 5), 3)
        > random.uniform(0.9, 2),
        random.uniform(0.6, 2),
    )
    shadow_gain, amplitude = (
        1 - random.uniform(0.2, 0.7) * np.array([0.88, 1, 1.05], np.float32),
        random.uniform(0.05, 0.4),
    )
    direction, frequency, phase = random.normal(0, 0.015, (1, 3)), random.uniform(0.3, 1.5), random.uniform(0, 7)

    def apply(canvas: Canvas, time: float) -> None:
        sun = np.float32(np.clip(0.4 + 2 * np.sin(frequency * time + phase), 0, 1))
        surfaces = np.sin(cv2.transform(cv2.blur(canvas.image, (3, 3)), direction))
        canvas.apply_gain(np.full(3, 1 + amplitude, np.float32), surfaces * sun)
        canvas.apply_gain(shadow_gain, np.roll(shadows, int(time / 20), axis=1) * sun)
        canvas.mark_cause(canvas.causes == Cause.NONE, Cause.ILLUMINATION)

    return apply


def add_light(canvas: Canvas, color: Plane, reflection: Plane, glow: Plane) -> None:
    """``reflection`` multiplies the scene; ``glow`` is added to it, in grey levels."""
    canvas.image += (canvas.image * to_bgr(reflection) + to_bgr(glow)) * color
    canvas.mark_cause((reflection > 0.05) | (glow > 3), Cause.ILLUMINATION)


def create_headlights(random: Generator, size: Size) -> Effect:
    """A beam that sweeps the scene from a vehicle that is out of view."""
    radius, aspect, edge = random.uniform(12, 60), random.uniform(1, 3), sample_log_uniform(random, 1, 6)
    strength, haze, color = (
        sample_log_uniform(random, 0.4, 4),
        random.uniform(0, 40) * random.integers(2),
        sample_color(random, 1),
    )
    frequency, phase, y = random.uniform(0.3, 1.2), random.uniform(0, 7), random.uniform(0.3, 0.9) * size.height

    def apply(canvas: Canvas, time: float) -> None:
        x = size.width * (0.5 + 0.9 * np.sin(frequency * time + phase))
        beam = np.exp(
            -(np.minimum(compute_squared_distance(size, x, y, aspect) / np.float32(radius**2), 4) ** np.float32(edge))
        )
        add_light(canvas, color, beam * np.float32(strength), beam * np.float32(haze))

    return apply


def create_beacon(random: Generator, size: Size) -> Effect:
    """A lamp with a halo, which flashes or is switched on and off."""
    squared = compute_squared_distance(size, *(random.uniform(0.05, 0.95, 2) * size))
    reflection = np.float32(random.uniform(0.3, 1.5)) / (1 + squared / np.float32(random.uniform(10, 50) ** 2))
    glow = np.float32(sample_log_uniform(random, 100, 900)) / (1 + squared / np.float32(random.uniform(2, 8) ** 2)) ** 2
    color = sample_color(random, 1, float(random.choice([0.05, 0.8])))
    period, duty, phase = sample_log_uniform(random, 0.5, 6), random.uniform(0.2, 0.6), random.uniform(0, 6)

    def apply(canvas: Canvas, time: float) -> None:
        if (time + phase) % period < duty * period:
            add_light(canvas, color / color.max(), reflection, glow)
        canvas.mark_cause(reflection > 0.05, Cause.ILLUMINATION)

    return apply


def create_floodlights(random: Generator, size: Size) -> Effect:
    """Dusk and dawn at a lit site: daylight gives way to several lamps with halos and shadows, and returns."""
    pools, glow = np.zeros(size[::-1], np.float32), np.zeros(size[::-1], np.float32)
    for _ in range(random.integers(2, 10)):
        squared = compute_squared_distance(size, *(random.uniform(0, 1, 2) * size))
        pools += np.float32(random.uniform(0.3, 2)) / (1 + squared / np.float32(random.uniform(10, 45) ** 2))
        glow += np.float32(sample_log_uniform(random, 60, 600)) / (
            1 + squared / np.float32(random.uniform(1.5, 8) ** 2)
        )
    shading = np.exp(
        np.tanh(2 * generate_noise_field(random, size, random.uniform(8, 50), 2, 3))
        * np.float32(random.uniform(0, 0.5))
    )
    color, frequency, phase = sample_color(random, 1, 0.15), random.uniform(0.005, 0.02), random.uniform(0, 7)

    def apply(canvas: Canvas, time: float) -> None:
        darkness = np.float32(np.clip(0.5 + 1.5 * np.sin(frequency * time + phase), 0, 1))
        add_light(canvas, color**darkness, (pools * shading - 0.8) * darkness * np.float32(0.8), glow * darkness)
        canvas.mark_cause(canvas.causes == Cause.NONE, Cause.ILLUMINATION)

    return apply


def create_hunting_exposure(random: Generator, _: Size) -> Effect:
    """Gain, tone curve and white balance that oscillate, as in a camera that cannot settle."""
    amplitudes = np.array([0.35, 0.15, 0.05, 0.05, 0.05]) * random.uniform(0.2, 1)
    frequencies, phases = random.uniform(0.5, 4, 5), random.uniform(0, 7, 5)

    def apply(canvas: Canvas, time: float) -> None:
        gain, gamma, *balance = np.exp(amplitudes * np.sin(frequencies * time + phases))
        canvas.image = cv2.pow(np.maximum(canvas.image, 0) / 128, gamma) * (128 * gain * np.array(balance)).astype(
            np.float32
        )

    return apply
