"""Random silhouettes of people, vehicles and boxes. Each pixel of one holds the index of its part, or 0."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Mask

_SIDE = 96  # pixels of the square in which a silhouette is drawn
PART_COUNT = 4

type Silhouette = Callable[[Generator, float], Mask]
"""Draws a shape at a phase of its gait, in radians."""


def draw_person(random: Generator, phase: float) -> Mask:
    """Part indices: 1 for legs, 2 for the torso, 3 for the head and 4 for arms and a bag."""
    parts, stride = np.zeros((_SIDE, _SIDE), np.uint8), np.sin(phase) * random.uniform(4, 24)
    width, lean, hem = int(random.integers(5, 13)), random.normal(0, 3), int(random.integers(20, 27))
    for side in (-1, 1):
        knee = 48 + side * (2 + stride * 0.5) + abs(stride) * random.uniform(0, 0.4), 72
        foot = 48 + side * (2 + stride), 93 - random.uniform(0, 0.4) * abs(stride) * (side > 0)
        cv2.polylines(parts, [np.array([(48 + side * 2, 50), knee], np.int32)], False, 1, width + 1)
        cv2.polylines(parts, [np.array([knee, foot], np.int32)], False, 1, max(width - 2, 4))
    cv2.ellipse(parts, (int(48 + lean / 2), 13 + hem), (width + 3, hem), 1.5 * lean, 0, 360, 2, cv2.FILLED)
    reach = width + abs(stride) * random.uniform(0, 0.6)
    for side in (-1, 1):
        cv2.line(parts, (int(48 + lean + side * (width - 3)), 21), (int(48 + side * reach), 50), 4, 4)
    if random.random() < 0.3:
        center = int(48 + random.choice([-1, 1]) * (width + 2)), int(random.integers(28, 58))
        cv2.ellipse(parts, center, (6, 9), 0, 0, 360, 4, cv2.FILLED)
    return cv2.ellipse(parts, (int(48 + lean), 8), (5, 8), 0, 0, 360, 3, cv2.FILLED)


def draw_vehicle_side(random: Generator, _: float) -> Mask:
    """Part indices: 1 for wheels, 2 for the body, 3 for windows and 4 for trim."""
    parts = np.zeros((_SIDE, _SIDE), np.uint8)
    roof, waist = int(random.integers(25, 58)), int(random.integers(64, 72))
    front, back = random.integers(4, 30, 2).tolist()
    xs = [1, 2, front, front + 8, 90 - back, 98 - back, 94, 95]
    ys = [88, waist, waist - 3, roof, roof, waist - 3, waist, 88]
    cv2.fillPoly(parts, [np.column_stack([xs, ys])], 2)
    cv2.rectangle(parts, (front + 10, roof + 4), (88 - back, min(roof + 18, waist - 3)), 3, cv2.FILLED)
    cv2.line(parts, (3, waist + 7), (93, waist + 7), 4, int(random.integers(1, 6)))
    for x in (20, 76):
        cv2.circle(parts, (x, 87), 8, 1, cv2.FILLED)
    return parts


def draw_vehicle_front(random: Generator, _: float) -> Mask:
    """From the front or the rear, and from above. The parts are those of ``draw_vehicle_side``."""
    parts, half_width = np.zeros((_SIDE, _SIDE), np.uint8), int(random.integers(26, 38))
    roof, waist, skew = int(random.integers(5, 45)), int(random.integers(55, 68)), random.uniform(-0.25, 0.25)

    def fill_band(part: int, top: int, bottom: int, top_fraction: float, bottom_fraction: float) -> None:
        ys = np.array([top, top, bottom, bottom])
        xs = 48 + half_width * np.array([-top_fraction, top_fraction, bottom_fraction, -bottom_fraction])
        cv2.fillPoly(parts, [np.column_stack([xs + skew * (75 - ys), ys]).astype(np.int32)], part)

    fill_band(1, 80, 95, 0.95, 0.9)
    fill_band(2, waist, 87, 1, 1)
    fill_band(2, roof, waist, random.uniform(0.65, 0.95), 1)
    fill_band(3, (roof + 2 * waist) // 3 - 8, waist - 2, 0.7, 0.85)
    fill_band(4, 74, 81, 0.55, 0.55)
    return parts


def draw_box(random: Generator, _: float) -> Mask:
    parts = np.zeros((_SIDE, _SIDE), np.uint8)
    half_width, top = int(random.integers(16, 49)), int(random.integers(0, 80))
    if random.random() < 0.65:
        parts[top:, 48 - half_width : 48 + half_width] = 1
    else:
        corners = random.uniform((48 - half_width, top), (48 + half_width, _SIDE), (9, 2))
        cv2.fillConvexPoly(parts, cv2.convexHull(corners.astype(np.int32)), 1)
    parts[: int(random.integers(0, 80))] *= 2
    return parts
