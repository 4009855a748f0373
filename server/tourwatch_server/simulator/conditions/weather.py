"""Fog, rain streaks, snow and droplets on the dome."""

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Size
from tourwatch_server.simulator.conditions.canvas import (
    Canvas,
    Cause,
    Effect,
    blur_plane,
    create_drifting_field,
    sample_color,
    sample_log_uniform,
)


def create_fog(random: Generator, size: Size) -> Effect:
    """Haze that thickens towards the top of the image, and drifts."""
    airlight, transmission = sample_color(random, random.uniform(100, 210), 0.03), sample_log_uniform(random, 0.12, 0.6)
    depth = np.linspace(random.uniform(1, 1.3), random.uniform(0.6, 1), size.height, dtype=np.float32)[:, None]
    drift, variation = create_drifting_field(random, size, 120, random.uniform(3, 30)), random.uniform(0, 0.1)
    return lambda canvas, time: canvas.blend_layer(
        airlight, 1 - np.exp(np.float32(np.log(transmission)) * depth * (1 + np.float32(variation) * drift(time)))
    )


def create_rain(random: Generator, size: Size) -> Effect:
    """Streaks that last one frame, as under an infrared illuminator. Those near the lens are long and wide."""
    angle, rate, length = random.normal(0, 0.4), sample_log_uniform(random, 1, 25), sample_log_uniform(random, 15, 150)
    opacity, softness, slenderness = random.uniform(0.1, 0.9), random.uniform(0.5, 2), random.uniform(9, 35)

    def apply(canvas: Canvas, _: float) -> None:
        alpha = np.zeros(size[::-1], np.float32)
        for _streak in range(random.poisson(rate)):
            proximity, tilt = np.exp(random.normal(0, 0.55)), angle + random.normal(0, 0.1)
            center, half = (
                random.uniform(0, 1, 2) * size,
                length * proximity / 2 * np.array([np.sin(tilt), np.cos(tilt)]),
            )
            ends = [(center + sign * half).astype(int).tolist() for sign in (-1, 1)]
            cv2.line(
                alpha, ends[0], ends[1], opacity * random.uniform(0.3, 1), max(int(length * proximity / slenderness), 1)
            )
        canvas.blend_layer(235, blur_plane(alpha, softness), Cause.WEATHER)

    return apply


def create_near_drops(random: Generator, size: Size) -> Effect:
    """A few drops or insects that pass close to an illuminator: wide and defocused, or dotted by its flicker."""
    angle, rate = random.normal(0, 0.25), random.uniform(0.5, 3)

    def apply(canvas: Canvas, _: float) -> None:
        alpha = np.zeros(size[::-1], np.float32)
        for _drop in range(random.poisson(rate)):
            radius, tilt, opacity = (
                int(random.integers(2, 10)),
                random.normal(angle, 0.15),
                sample_log_uniform(random, 0.08, 0.8),
            )
            start, spacing = random.uniform(0, 1, 2) * size, random.choice([0.3, 0.3, 2.5]) * radius
            for distance in np.arange(0, radius * sample_log_uniform(random, 1, 25), spacing):
                center = start + distance * np.array([np.sin(tilt), np.cos(tilt)])
                cv2.circle(alpha, center.astype(int).tolist(), radius, opacity, cv2.FILLED)
        canvas.blend_layer(235, blur_plane(alpha, random.uniform(1, 3)), Cause.WEATHER)

    return apply


def create_snow(random: Generator, size: Size) -> Effect:
    rate, radius = sample_log_uniform(random, 5, 300), random.uniform(0.7, 2.2)

    def apply(canvas: Canvas, _: float) -> None:
        alpha = np.zeros(size[::-1], np.float32)
        for center in random.integers(0, size, (random.poisson(rate), 2)).tolist():
            cv2.circle(
                alpha, center, round(radius * np.exp(random.normal(0, 0.35))), random.uniform(0.2, 1), cv2.FILLED
            )
        canvas.blend_layer(250, blur_plane(alpha, radius / 2), Cause.WEATHER)

    return apply


def create_droplets(random: Generator, size: Size) -> Effect:
    """Defocused drops that land, stay and dry. Each blurs and displaces the scene, and scatters some light."""
    count = int(random.integers(3, 16))
    centers, radii = (
        random.integers(0, size, (count, 2)).tolist(),
        random.uniform(0.4, 1, count) * random.uniform(7, 30),
    )
    frequencies, phases = random.uniform(0.1, 0.5, count), random.uniform(0, 7, count)
    scatter, softness, shift = random.uniform(-0.08, 0.3), random.uniform(1.2, 5), int(random.integers(0, 9))

    def apply(canvas: Canvas, time: float) -> None:
        alpha = np.zeros(size[::-1], np.float32)
        for index in np.flatnonzero(np.sin(frequencies * time + phases) > 0.2):
            cv2.circle(alpha, centers[index], int(radii[index]), 0.9, cv2.FILLED)
        refracted = np.roll(cv2.blur(canvas.image, (11, 11)), shift, axis=0)
        canvas.blend_layer(
            refracted + np.float32(scatter) * (220 - refracted), blur_plane(alpha, softness), Cause.WEATHER
        )

    return apply
