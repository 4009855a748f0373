"""Side views of actors, facing right, as premultiplied BGRA images whose last row is the ground."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from tourwatch_models.types import Image
from tourwatch_server.simulator.drawing import Painter, scale_color

type ActorKind = Literal["person", "car", "lorry", "crate"]
GAIT_PHASE_COUNT = 8

_VEHICLE_COLORS = [
    (40, 40, 185),
    (165, 85, 35),
    (225, 225, 225),
    (45, 42, 40),
    (50, 185, 225),
    (85, 125, 40),
    (175, 170, 165),
]
_COAT_COLORS = [
    (45, 45, 195),
    (170, 90, 35),
    (30, 150, 240),
    (50, 45, 45),
    (220, 220, 215),
    (130, 55, 125),
    (50, 205, 205),
]
_TROUSER_COLORS = [(95, 55, 35), (38, 36, 36), (50, 65, 90), (125, 80, 50)]
_SKIN_COLORS = [(150, 175, 220), (105, 140, 190), (60, 85, 125)]
_GLASS_COLOR = (72, 58, 46)
_RUBBER_COLOR = (26, 25, 25)


@lru_cache(maxsize=512)
def render_sprite(kind: ActorKind, seed: int, phase: int = 0) -> Image:
    """``seed`` selects shape and colors. ``phase``, below ``GAIT_PHASE_COUNT``, is a person's gait phase."""
    height, width = {"person": (160, 80), "car": (100, 250), "lorry": (180, 400), "crate": (60, 76)}[kind]
    painter = Painter(np.zeros((height, width, 4), np.uint8), np.random.default_rng(seed))
    if kind == "person":
        _draw_person(painter, swing=math.sin(2 * math.pi * (phase + 0.5) / GAIT_PHASE_COUNT))
    elif kind == "car":
        _draw_car(painter)
    elif kind == "crate":
        _draw_crate(painter)
    else:
        _draw_lorry(painter)
    painter.add_texture([(20, 0.08), (5, 0.12 if kind == "person" else 0.04)])
    return painter.canvas


def _draw_person(painter: Painter, swing: float) -> None:
    coat, trousers, skin = (
        painter.sample_color(_COAT_COLORS),
        painter.sample_color(_TROUSER_COLORS),
        painter.sample_color(_SKIN_COLORS),
    )
    painter.draw_line([(40, 40), (40 + 14 * swing, 62), (44 + 22 * swing, 82)], scale_color(coat, 0.7), 10)
    for step, gain in ((-swing, 0.75), (swing, 1.0)):
        foot_x = 38 + 22 * step
        painter.draw_line([(40, 88), (43 + 12 * step, 120), (foot_x, 149)], scale_color(trousers, gain), 15)
        painter.draw_line([(foot_x - 2, 155), (foot_x + 10, 155)], _RUBBER_COLOR, 7)
    painter.draw_polygon([(30, 28), (50, 28), (57, 42), (56, 92), (24, 92), (22, 42)], coat)
    painter.draw_box(24, painter.sample_int(48, 70), 33, 7, painter.sample_color(_COAT_COLORS))
    if painter.sample_bool(0.4):
        painter.draw_ellipse(20, 54, 10, 19, painter.sample_color(_TROUSER_COLORS))
    painter.draw_line([(39, 38), (38 - 12 * swing, 62), (44 - 20 * swing, 82)], scale_color(coat, 0.82), 10)
    painter.draw_ellipse(45 - 21 * swing, 87, 4, 5, skin)
    painter.draw_ellipse(40, 13, 12, 12, scale_color(painter.sample_color(_TROUSER_COLORS[1:3]), 0.9))
    painter.draw_ellipse(44, 18, 9, 10, skin)


def _draw_car(painter: Painter) -> None:
    body_color = painter.sample_color(_VEHICLE_COLORS)
    rear_x = painter.sample_int(4, 46)
    painter.draw_polygon([(rear_x, 42), (rear_x + 22, 8), (148, 8), (188, 42)], body_color)
    painter.draw_polygon([(rear_x + 22, 8), (rear_x + 30, 1), (140, 1), (148, 8)], scale_color(body_color, 1.2))
    painter.draw_polygon([(3, 44), (rear_x, 38), (188, 38), (238, 49), (247, 60), (246, 83), (3, 83)], body_color)
    painter.draw_polygon([(rear_x + 12, 39), (rear_x + 28, 13), (145, 13), (175, 39)], _GLASS_COLOR)
    painter.draw_polygon([(120, 39), (132, 13), (142, 13), (131, 39)], scale_color(_GLASS_COLOR, 1.7))
    painter.draw_line([(106, 12), (106, 40)], body_color, 5)
    painter.draw_line([(6, 49), (228, 51)], scale_color(body_color, 1.25), 3)
    painter.draw_box(3, 73, 244, 10, scale_color(body_color, 0.6))
    for seam_x in (106, 172):
        painter.draw_line([(seam_x, 42), (seam_x, 76)], scale_color(body_color, 0.5))
        painter.draw_box(seam_x - (20 if seam_x < 150 else 56), 55, 12, 3, scale_color(body_color, 0.4))
    painter.draw_ellipse(238, 57, 8, 4, (215, 240, 245))
    painter.draw_box(3, 50, 9, 11, (30, 30, 190))
    _draw_wheels(painter, (52, 198), radius=19)


def _draw_lorry(painter: Painter) -> None:
    cab_color, cargo_color = painter.sample_color(_VEHICLE_COLORS), painter.sample_color(_VEHICLE_COLORS)
    painter.draw_box(6, 130, 384, 24, (45, 45, 48))
    painter.draw_box(2, 2, 296, 130, cargo_color)
    for rib_x in range(14, 296, 24):
        painter.draw_line([(rib_x, 4), (rib_x, 130)], scale_color(cargo_color, 0.75), 2)
    painter.draw_polygon(
        [(2, 96), (297, painter.sample_int(20, 70)), (297, 96), (2, 116)], painter.sample_color(_COAT_COLORS)
    )
    painter.draw_polygon([(304, 36), (372, 36), (396, 92), (396, 152), (304, 152)], cab_color)
    painter.draw_polygon([(326, 46), (367, 46), (385, 90), (326, 90)], _GLASS_COLOR)
    painter.draw_ellipse(390, 124, 5, 7, (215, 240, 245))
    _draw_wheels(painter, (60, 116, 342), radius=25)


def _draw_crate(painter: Painter) -> None:
    color, margin = painter.sample_color(_COAT_COLORS), painter.sample_int(0, 14)
    painter.draw_box(margin, 0, 76 - 2 * margin, 60, color)
    painter.draw_box(margin, 0, 76 - 2 * margin, 10, scale_color(color, 0.7))
    painter.draw_box(34, 0, 8, 60, painter.sample_color(_TROUSER_COLORS))


def _draw_wheels(painter: Painter, axle_xs: tuple[int, ...], radius: int) -> None:
    y = len(painter.canvas) - radius - 1
    for x in axle_xs:
        for radius_fraction, color in ((1.0, _RUBBER_COLOR), (0.58, (170, 168, 165)), (0.2, (70, 70, 70))):
            painter.draw_ellipse(x, y, radius * radius_fraction, radius * radius_fraction, color)
