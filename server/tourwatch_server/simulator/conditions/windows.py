"""Rows of windows, whose panes are lit and whose frames catch the sun. Each such change has the size of a person."""

import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Plane, Size
from tourwatch_server.simulator.conditions.canvas import (
    Canvas,
    Cause,
    Effect,
    blur_plane,
    sample_color,
    sample_log_uniform,
)

_MAX_CHANGING_COUNT = 6


def create_windows(random: Generator, size: Size) -> Effect:
    window_height = int(sample_log_uniform(random, 9, 30))
    window_width = max(int(window_height * random.uniform(0.3, 1.1)), 5)
    step_y, step_x = int(window_height * random.uniform(1.3, 2.5)), window_width + int(random.integers(2, 14))
    top, left = int(random.integers(size.height // 2)), int(random.integers(size.width * 2 // 3))
    bottom = min(top + step_y * int(random.integers(1, 4)), size.height - window_height)
    right = min(left + step_x * int(random.integers(2, 9)), size.width - window_width)
    panes, frames = np.zeros((2, size.height, size.width), np.float32)
    surfaces = []
    for y in range(top, bottom, step_y):
        for x in range(left, right, step_x):
            rows, frame_end = slice(y, y + window_height), x + int(random.integers(2, max(window_width // 2, 3) + 1))
            panes[rows, frame_end : x + window_width], frames[rows, x:frame_end] = 1, 1
            surfaces += [(rows, slice(x, frame_end)), (rows, slice(frame_end, x + window_width))]
    changes = [
        _create_change(random, size, surfaces[index])
        for index in random.permutation(len(surfaces))[:_MAX_CHANGING_COUNT]
    ]
    pane_color, frame_color = (sample_color(random, random.uniform(*levels)) for levels in ((15, 90), (50, 190)))
    panes, frames = (blur_plane(plane, 0.6) * np.float32(random.uniform(0.7, 1)) for plane in (panes, frames))

    def apply(canvas: Canvas, time: float) -> None:
        canvas.blend_layer(pane_color, panes)
        canvas.blend_layer(frame_color, frames)
        for change in changes:
            change(canvas, time)

    return apply


def _create_change(random: Generator, size: Size, surface: tuple[slice, slice]) -> Effect:
    """Light that comes and goes on ``surface``."""
    weight: Plane = np.zeros(size[::-1], np.float32)
    weight[surface] = 1
    weight = blur_plane(weight, random.uniform(0.5, 1))
    gain = (
        sample_log_uniform(random, 1.25, 3) * np.array([random.uniform(0.8, 1), 1, 1.03], np.float32)
    ) ** random.choice([-1, 1])
    gain_change = (gain - 1).astype(np.float32) * weight[..., None]
    frequency, phase = random.uniform(0.3, 1.5), random.uniform(0, 7)

    def apply(canvas: Canvas, time: float) -> None:
        if strength := float(np.clip(4 * np.sin(frequency * time + phase), 0, 1)):
            canvas.image += canvas.image * gain_change * strength
        canvas.mark_cause(weight > 0.1, Cause.ILLUMINATION)

    return apply
