"""Random static backgrounds, and the parts of a scene that move without being objects."""

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Image, Plane, Size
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


def generate_surface(random: Generator, size: Size, color: Plane) -> Plane:
    """Height x width x 3: ``color`` with a random texture, from plain to coarse."""
    period, aspect = sample_log_uniform(random, 1.5, 30), sample_log_uniform(random, 0.5, 4)
    texture = generate_noise_field(random, size, period, aspect, int(random.integers(1, 4)))
    if random.random() < 0.25:
        texture = np.tanh(4 * texture)
    return to_bgr(np.exp(texture * np.float32(sample_log_uniform(random, 0.004, 0.55)))) * color


def generate_background(random: Generator, size: Size) -> Image:
    """A collage of textured polygons, boxes and lines, with a random saturation and level of detail."""
    saturation = random.uniform(0.02, 0.4)
    image = generate_surface(random, size, sample_color(random, random.uniform(50, 190), saturation))
    for _ in range(random.integers(0, 9)):
        corners = random.uniform(0, 1, 2) * size + random.normal(0, random.uniform(20, 130), (5, 2))
        region = cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), cv2.convexHull(corners.astype(np.int32)), 1)
        cv2.copyTo(
            generate_surface(random, size, sample_color(random, random.uniform(15, 220), saturation)), region, image
        )
    for _ in range(random.integers(12, 90) * (random.random() < 0.95)):
        start, color = (
            random.uniform(0, 1, 2) * size,
            sample_color(random, random.uniform(10, 240), saturation).tolist(),
        )
        extent = random.normal(0, sample_log_uniform(random, 3, 35), 2)
        if random.random() < 0.6:
            cv2.rectangle(image, start.astype(int).tolist(), (start + extent).astype(int).tolist(), color, cv2.FILLED)
        else:
            cv2.line(
                image,
                start.astype(int).tolist(),
                (start + 4 * extent).astype(int).tolist(),
                color,
                int(random.integers(1, 4)),
            )
    return cv2.convertScaleAbs(blur_plane(image, random.uniform(0.3, 0.9)))


def _create_band(random: Generator, size: Size, *, at_top: bool) -> Plane:
    """An alpha plane that covers the top or the bottom of the image, up to an uneven horizon."""
    horizon = size.height * (random.uniform(0.25, 0.6) + 0.03 * generate_noise_field(random, size, 40, octaves=3)[0])
    above = np.clip(horizon - np.arange(size.height, dtype=np.float32)[:, None], 0, 1).astype(np.float32)
    return np.asarray(above if at_top else 1 - above)


def _cover(canvas: Canvas, layer: Plane, alpha: Plane, cause: Cause) -> None:
    canvas.blend_layer(layer, alpha, cause)
    canvas.labels[alpha > 0.5] = 0


def create_clouds(random: Generator, size: Size) -> Effect:
    """A sky whose clouds form and pass."""
    sky, band = sample_color(random, random.uniform(120, 220), 0.03), _create_band(random, size, at_top=True)
    sky *= np.array([1, 0.8, 0.6], np.float32) ** random.uniform(0, 1.3)
    cloud, sharpness = sample_color(random, random.uniform(130, 255), 0.04), sample_log_uniform(random, 0.3, 3)
    shading = create_drifting_field(random, size, random.uniform(8, 30), 10, 2, 3)
    density = create_drifting_field(
        random, size, sample_log_uniform(random, 6, 50), random.uniform(5, 30), random.uniform(1, 4), 4
    )
    threshold, overcast_swing, frequency = random.uniform(-0.3, 1.5), random.uniform(0, 2.5), random.uniform(0.01, 0.1)
    dusk_color = sample_color(random, sample_log_uniform(random, 0.08, 1.5), 0.2).clip(0, 1)

    def apply(canvas: Canvas, time: float) -> None:
        cover = to_bgr(
            np.clip(
                (density(time) - np.float32(threshold + overcast_swing * np.sin(frequency * time))) * sharpness, 0, 1
            )
        )
        _cover(
            canvas,
            (sky + (cloud * to_bgr(1 + shading(time) / 12) - sky) * cover)
            * dusk_color ** np.float32(np.sin(0.7 * frequency * time) ** 2),
            band,
            Cause.WEATHER,
        )

    return apply


def create_cumulus(random: Generator, size: Size) -> Effect:
    """Separate clouds with ragged edges, lit from above, in a sky that pales towards the horizon."""
    band, rows = _create_band(random, size, at_top=True), np.linspace(0, 1.5, size.height, dtype=np.float32)
    zenith = sample_color(random, random.uniform(140, 220), 0.03) * np.array(
        [1, 0.7, 0.45], np.float32
    ) ** random.uniform(0.1, 1.3)
    sky = zenith + (205 - zenith) * rows[:, None, None].clip(0, 1)
    density = create_drifting_field(
        random, size, sample_log_uniform(random, 20, 90), random.uniform(8, 60), random.uniform(0.8, 2.5), 5
    )
    threshold, sharpness = random.uniform(-0.6, 1.4), sample_log_uniform(random, 1, 6)
    cloud, relief = sample_color(random, random.uniform(160, 240), 0.03), np.float32(random.uniform(0.05, 0.3))

    def apply(canvas: Canvas, time: float) -> None:
        thickness = np.maximum(density(time) - np.float32(threshold), 0)
        shaded = cloud * to_bgr(1.05 - relief * np.roll(thickness, 5, axis=0).clip(0, 2))
        _cover(canvas, sky + (shaded - sky) * to_bgr(np.tanh(thickness * sharpness)), band, Cause.WEATHER)

    return apply


def create_water(random: Generator, size: Size) -> Effect:
    """Ripples whose strength comes in gusts."""
    band, color = _create_band(random, size, at_top=False), sample_color(random, random.uniform(50, 160))
    ripples = create_drifting_field(
        random, size, random.uniform(2, 7), random.uniform(0.1, 0.6), random.uniform(2, 6), 2
    )
    gusts, amplitude = create_drifting_field(random, size, 40, 6, 3), random.uniform(0.03, 0.35)

    def apply(canvas: Canvas, time: float) -> None:
        surface = np.exp(ripples(time) * np.exp(0.4 * gusts(time)) * np.float32(amplitude))
        _cover(canvas, to_bgr(surface) * color, band, Cause.DYNAMIC_BACKGROUND)

    return apply


def create_swaying_region(random: Generator, size: Size) -> Effect:
    """A part of the background that moves back and forth, as a bush or a flag does."""
    center, radius = random.uniform(0, 1, 2) * size, random.uniform(20, 70)
    weight = blur_plane(compute_squared_distance(size, *center) < radius**2, random.uniform(1, 8)) * np.float32(
        random.uniform(1, 5)
    )
    shifts = [create_drifting_field(random, size, random.uniform(40, 200), random.uniform(0.1, 0.6)) for _ in range(2)]
    coordinates, start_time = np.indices(size[::-1], np.float32)[::-1], random.uniform(-2, 2)

    def apply(canvas: Canvas, time: float) -> None:
        if time > start_time:
            x, y = (axis + shift(time) * weight for axis, shift in zip(coordinates, shifts, strict=True))
            canvas.image = cv2.remap(canvas.image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            canvas.mark_cause(weight > 0.2, Cause.DYNAMIC_BACKGROUND)

    return apply


def create_branches(random: Generator, size: Size) -> Effect:
    """Twigs and leaves that sway in gusts, mostly against a bright sky."""
    foliage, leaf_radius = np.zeros(size[::-1], np.uint8), random.uniform(1, 4)
    root = np.array([random.uniform(0, size.width), random.uniform(0, 0.5) * size.height])
    max_leaf_count = int(random.choice([1, 5, 14]))
    for _ in range(random.integers(4, 26)):
        twig = root + np.cumsum(random.normal(0, 6, (7, 2)) + random.normal(0, 9, 2), axis=0)
        cv2.polylines(foliage, [twig.astype(np.int32)], False, 255, int(random.integers(1, 4)), cv2.LINE_AA)
        for leaf in random.choice(twig, random.integers(0, max_leaf_count)):
            axes = (leaf_radius * random.uniform(1, 4, 2)).tolist()
            cv2.ellipse(
                foliage, ((leaf + random.normal(0, 5, 2)).tolist(), axes, random.uniform(0, 180)), 255, cv2.FILLED
            )
    leaves = generate_surface(
        random, size, sample_color(random, random.uniform(15, 110)) * np.array([0.7, 1.1, 0.8], np.float32)
    )
    sky = _create_band(random, size, at_top=True) * np.float32(random.random() < 0.7)
    sky_color, seconds = sample_color(random, random.uniform(190, 270), 0.04), random.uniform(0.2, 0.8)
    shifts = [create_drifting_field(random, size, random.uniform(25, 90), seconds) for _ in range(2)]
    amplitude, gust_frequency = sample_log_uniform(random, 1.5, 9), random.uniform(0.2, 1)
    coordinates = np.indices(size[::-1], np.float32)[::-1]

    def apply(canvas: Canvas, time: float) -> None:
        strength = np.float32(amplitude * (0.15 + np.sin(gust_frequency * time) ** 4))
        x, y = (axis + shift(time) * strength for axis, shift in zip(coordinates, shifts, strict=True))
        alpha = cv2.remap(foliage, x, y, cv2.INTER_LINEAR).astype(np.float32) / 255
        _cover(canvas, sky_color, sky, Cause.NONE)
        _cover(canvas, leaves, alpha, Cause.NONE)
        canvas.mark_cause(cv2.blur(alpha, (21, 21)) > 0.01, Cause.DYNAMIC_BACKGROUND)

    return apply
