"""Procedural rendering of one block of the street: a row of buildings, a road, and a yard in front."""

import cv2
import numpy as np

from tourwatch_models.types import Image
from tourwatch_server.simulator.drawing import Color, Painter, composite_sprite, scale_color
from tourwatch_server.simulator.geometry import BLOCK_SIZE
from tourwatch_server.simulator.sprites import render_sprite

# The y coordinate, in world pixels, at which each strip of ground begins.
_FAR_PAVEMENT_TOP, ROAD_TOP, NEAR_PAVEMENT_TOP, YARD_TOP = 390, 432, 560, 606

_WALL_COLORS = [(78, 96, 158), (150, 182, 202), (178, 186, 190), (98, 128, 168), (150, 140, 124), (196, 208, 214)]
_ROOF_COLORS = [(70, 68, 72), (58, 78, 132), (98, 92, 86)]
_TRIM_COLORS = [(62, 92, 44), (124, 72, 40), (46, 48, 146), (54, 52, 54), (48, 132, 184), (120, 116, 52)]
_LEAF_COLORS = [(48, 104, 62), (42, 118, 92), (56, 92, 48), (44, 112, 134)]
_GROUND_COLORS = [(66, 122, 92), (124, 146, 162), (112, 112, 114), (142, 148, 152), (104, 120, 150)]
_SIGN_TEXTS = ["DEPOT", "CAFE", "TYRES", "BAKERY", "HOTEL", "TOOLS", "MARKET", "OFFICE", "BOOKS", "GARAGE"]
_WHITE = (222, 226, 226)


def render_block(seed: int, index: int) -> Image:
    """Returns a BGR image of ``BLOCK_SIZE``. Each pair of ``seed`` and ``index`` gives a different one."""
    painter = Painter(
        np.empty((BLOCK_SIZE.height, BLOCK_SIZE.width, 3), np.uint8), np.random.default_rng([seed, index])
    )
    _draw_skyline(painter)
    _draw_road(painter)
    _draw_yard(painter)
    x = 0
    while x < BLOCK_SIZE.width - 110:
        width = min(painter.sample_int(130, 290), BLOCK_SIZE.width - x)
        _draw_building(painter, x, width - 16)
        x += width + (painter.sample_int(20, 70) if painter.sample_bool(0.35) else -16)
    for _ in range(painter.sample_int(1, 4)):
        _draw_tree(
            painter, painter.sample_int(70, BLOCK_SIZE.width - 110), _FAR_PAVEMENT_TOP + 14, painter.sample_int(36, 62)
        )
    _draw_lamp(painter, painter.sample_int(30, BLOCK_SIZE.width - 60))
    _draw_clutter(painter)
    painter.add_texture([(70, 0.06), (11, 0.04), (3, 0.06)])
    _draw_sky(painter.canvas)
    return painter.canvas


def _draw_skyline(painter: Painter) -> None:
    """Leaves the sky black: ``_draw_sky`` fills it after texturing, so that it stays smooth."""
    painter.draw_box(0, 0, BLOCK_SIZE.width, _FAR_PAVEMENT_TOP, (0, 0, 0))
    for x in range(0, BLOCK_SIZE.width, 48):
        top = painter.sample_int(170, 290)
        painter.draw_box(x, top, 48, _FAR_PAVEMENT_TOP - top, painter.sample_color([(186, 172, 160)]))
    for x in range(0, BLOCK_SIZE.width, 12):
        painter.draw_ellipse(
            x,
            painter.sample_int(335, 375),
            20,
            painter.sample_int(18, 40),
            scale_color(painter.sample_color(_LEAF_COLORS[:3]), 0.85),
        )


def _draw_sky(canvas: Image) -> None:
    gradient = np.linspace((222, 176, 132), (230, 218, 204), _FAR_PAVEMENT_TOP).astype(np.uint8)[:, None]
    sky_region = canvas[:_FAR_PAVEMENT_TOP]
    cv2.copyTo(
        cv2.resize(gradient, (BLOCK_SIZE.width, _FAR_PAVEMENT_TOP)),
        cv2.inRange(sky_region, (0, 0, 0), (0, 0, 0)),
        sky_region,
    )


def _draw_road(painter: Painter) -> None:
    asphalt = (100, 97, 96)
    painter.draw_box(0, ROAD_TOP, BLOCK_SIZE.width, NEAR_PAVEMENT_TOP - ROAD_TOP, asphalt)
    for _ in range(5):
        x, y, width = (
            painter.sample_int(0, 660),
            painter.sample_int(ROAD_TOP, NEAR_PAVEMENT_TOP - 24),
            painter.sample_int(30, 110),
        )
        painter.draw_polygon(
            [(x + 8, y), (x + width, y), (x + width - 8, y + 18), (x, y + 18)], painter.sample_color([asphalt])
        )
        crack = np.cumsum(painter.rng.uniform((2, -5), (16, 5), (7, 2)), axis=0) + np.array(
            [painter.sample_int(0, 660), y]
        )
        painter.draw_line(crack.tolist(), scale_color(asphalt, 0.7))
    for x in range(painter.sample_int(0, 40), BLOCK_SIZE.width - 50, painter.sample_int(90, 130)):
        painter.draw_box(x, (ROAD_TOP + NEAR_PAVEMENT_TOP) // 2 - 4, 48, 4, _WHITE)
    if painter.sample_bool(0.3):
        x = painter.sample_int(80, 600)
        for y in range(ROAD_TOP + 8, NEAR_PAVEMENT_TOP - 10, 20):
            left = x - (y - ROAD_TOP) * 0.4
            painter.draw_polygon(
                [(left, y), (left + 90, y), (left + 86, y + 9), (left - 4, y + 9)], scale_color(_WHITE, 0.92)
            )
    painter.draw_ellipse(
        painter.sample_int(30, 730),
        painter.sample_int(ROAD_TOP + 20, NEAR_PAVEMENT_TOP - 20),
        16,
        6,
        scale_color(asphalt, 0.6),
    )
    for top, bottom in ((_FAR_PAVEMENT_TOP, ROAD_TOP), (NEAR_PAVEMENT_TOP, YARD_TOP)):
        _draw_paving(painter, 0, BLOCK_SIZE.width, top, bottom, (150, 156, 160))
        painter.draw_box(0, bottom - 5, BLOCK_SIZE.width, 5, (122, 126, 128))


def _draw_paving(painter: Painter, left: int, right: int, top: int, bottom: int, color: Color) -> None:
    painter.draw_box(left, top, right - left, bottom - top, scale_color(color, 0.8))
    width = painter.sample_int(26, 50)
    for y in range(top, bottom, 15):
        for x in range(left - painter.sample_int(0, width), right, width):
            start = max(x, left)
            painter.draw_box(
                start, y, min(x + width - 1, right) - start, 14, scale_color(color, painter.rng.uniform(0.93, 1.06))
            )


def _draw_yard(painter: Painter) -> None:
    split_x = painter.sample_int(200, 570)
    for left, right in ((0, split_x), (split_x, BLOCK_SIZE.width)):
        ground = painter.sample_color(_GROUND_COLORS)
        if ground[1] < ground[2] and painter.sample_bool(0.4):
            _draw_paving(painter, left, right, YARD_TOP, BLOCK_SIZE.height, ground)
        else:
            painter.draw_box(left, YARD_TOP, right - left, BLOCK_SIZE.height - YARD_TOP, ground)
            Painter(painter.canvas[YARD_TOP:, left:right], painter.rng).add_texture([(24, 0.1), (4, 0.14)])
    painter.draw_box(split_x - 3, YARD_TOP, 6, BLOCK_SIZE.height - YARD_TOP, (170, 174, 176))


def _draw_building(painter: Painter, x: int, width: int) -> None:
    wall, trim = painter.sample_color(_WALL_COLORS), painter.sample_color(_TRIM_COLORS)
    floor_height = painter.sample_int(52, 68)
    floor_count = painter.sample_int(1, 4)
    base = _FAR_PAVEMENT_TOP + painter.sample_int(0, 8)
    top = base - 84 - floor_count * floor_height
    right = x + width
    painter.draw_shadow([(x, base), (right + 16, base - 8), (right + 40, base + 16), (x + 22, base + 16)])
    painter.draw_polygon(
        [(right, top), (right + 16, top - 8), (right + 16, base - 8), (right, base)], scale_color(wall, 0.62)
    )
    painter.draw_box(x, top, width, base - top, wall)
    for y in range(top, base, painter.sample_int(6, 16)):
        painter.draw_box(x, y, width, 1, scale_color(wall, 0.9))
    _draw_roof(painter, x, top, width)
    pitch = painter.sample_int(34, 56)
    column_count = max((width - 14) // pitch, 1)
    window_size = (pitch * painter.rng.uniform(0.5, 0.75), floor_height * painter.rng.uniform(0.45, 0.65))
    for floor in range(floor_count):
        for column in range(column_count):
            _draw_window(
                painter,
                x + width / 2 + (column - (column_count - 1) / 2) * pitch,
                top + 14 + floor * floor_height,
                *window_size,
            )
    _draw_shop_front(painter, x, base, width, trim)


def _draw_roof(painter: Painter, x: int, eaves_y: int, width: int) -> None:
    roof, rise, inset = painter.sample_color(_ROOF_COLORS), painter.sample_int(8, 46), painter.sample_int(6, width / 2)
    painter.draw_box(
        x + painter.sample_int(20, width - 30), eaves_y - rise - 12, 14, rise + 12, painter.sample_color(_WALL_COLORS)
    )
    right = x + width + 16
    painter.draw_polygon(
        [(x - 4, eaves_y), (x + inset, eaves_y - rise), (right - inset, eaves_y - rise), (right, eaves_y)], roof
    )
    painter.draw_shadow([(x, eaves_y), (x + width, eaves_y), (x + width, eaves_y + 6), (x, eaves_y + 6)])


def _draw_window(painter: Painter, center_x: float, y: float, width: float, height: float) -> None:
    x = center_x - width / 2
    painter.draw_box(x - 2, y - 2, width + 4, height + 6, scale_color(_WHITE, 0.92))
    painter.draw_box(
        x, y, width, height, painter.sample_color([(74, 60, 50), (112, 92, 72), (52, 48, 46), (150, 128, 104)])
    )
    if painter.sample_bool(0.4):
        painter.draw_box(x, y, width, height * painter.rng.uniform(0.2, 0.8), painter.sample_color(_WALL_COLORS))
    painter.draw_box(center_x - 1, y, 2, height, scale_color(_WHITE, 0.85))


def _draw_shop_front(painter: Painter, x: int, base: int, width: int, trim: Color) -> None:
    sign_x = x + painter.sample_int(4, max(width - 104, 5))
    painter.draw_box(sign_x, base - 84, min(100, width - 8), 20, trim)
    painter.draw_text(_SIGN_TEXTS[painter.sample_int(0, len(_SIGN_TEXTS))], sign_x + 8, base - 68, 0.55, _WHITE)
    left = x + painter.sample_int(6, 20)
    while left + (opening_width := painter.sample_int(26, 70)) < x + width - 4:
        if opening_width < 40:
            painter.draw_box(left, base - 56, opening_width, 56, scale_color(trim, 0.8))
            _draw_window(painter, left + opening_width / 2, base - 48, opening_width - 14, 18)
        elif painter.sample_bool(0.35):
            for y in range(base - 56, base - 3, 5):
                painter.draw_box(left, y, opening_width, 4, (136, 134, 130))
        else:
            _draw_window(painter, left + opening_width / 2, base - 54, opening_width, 36)
        left += opening_width + painter.sample_int(10, 26)


def _draw_tree(painter: Painter, x: int, base: int, radius: int) -> None:
    shadow = cv2.ellipse2Poly((x + radius // 2, base + 8), (radius, radius // 5), 0, 0, 360, 20)
    painter.draw_shadow(shadow)
    painter.draw_line([(x, base), (x + 2, base - radius * 1.6)], (44, 58, 76), max(radius // 7, 2))
    _draw_foliage(painter, x, base - radius * 2.1, radius)


def _draw_foliage(painter: Painter, x: float, y: float, radius: int) -> None:
    base_color = painter.sample_color(_LEAF_COLORS)
    painter.draw_ellipse(x, y, radius * 0.85, radius * 0.85, scale_color(base_color, 0.6))
    for offset_x, offset_y, gain in painter.rng.uniform(-1, 1, (radius * 4, 3)).tolist():
        if offset_x**2 + offset_y**2 < 1:
            leaf_color = scale_color(base_color, 1 - 0.18 * offset_x - 0.25 * offset_y + 0.25 * gain)
            painter.draw_ellipse(
                x + offset_x * radius, y + offset_y * radius, 4 + radius / 14, 3 + radius / 18, leaf_color
            )


def _draw_lamp(painter: Painter, x: int) -> None:
    painter.draw_line([(x, ROAD_TOP - 8), (x, ROAD_TOP - 160), (x + 22, ROAD_TOP - 168)], (66, 64, 62), 3)
    painter.draw_ellipse(x + 26, ROAD_TOP - 166, 9, 3, _WHITE)
    painter.draw_ellipse(x, ROAD_TOP - 96, 10, 10, painter.sample_color(_TRIM_COLORS))
    painter.draw_box(x - 6, ROAD_TOP - 98, 13, 4, _WHITE)


def _draw_clutter(painter: Painter) -> None:
    """Draws parked cars, crates and bushes in the yard, where they do not overlap the traffic."""
    for row in (YARD_TOP + 84, YARD_TOP + 180, YARD_TOP + 266):
        x = painter.sample_int(6, 90)
        while x < BLOCK_SIZE.width - 190:
            draw_item = (_draw_parked_car, _draw_parked_car, _draw_crates, _draw_bush)[painter.sample_int(0, 4)]
            draw_item(painter, x, row + painter.sample_int(-10, 10))
            x += painter.sample_int(175, 290)


def _draw_parked_car(painter: Painter, x: int, base: int) -> None:
    width, height = 160, 64
    car = cv2.resize(render_sprite("car", painter.sample_int(0, 64)), (width, height), interpolation=cv2.INTER_AREA)
    painter.draw_line([(x + 8, base - 30), (x - 4, base + 12), (x + width + 8, base + 12)], scale_color(_WHITE, 0.9), 2)
    painter.draw_shadow(
        [(x + 4, base - 14), (x + width, base - 14), (x + width + 18, base + 6), (x + 16, base + 6)], 0.55
    )
    composite_sprite(
        painter.canvas[base - height : base, x : x + width], cv2.flip(car, 1) if painter.sample_bool(0.5) else car
    )


def _draw_crates(painter: Painter, x: int, base: int) -> None:
    for _ in range(painter.sample_int(1, 4)):
        width, height, color = (
            painter.sample_int(26, 54),
            painter.sample_int(26, 56),
            painter.sample_color(_TRIM_COLORS + _WALL_COLORS),
        )
        top, right = base - height, x + width
        painter.draw_shadow([(x, base), (right, base - 8), (right + 20, base + 8), (x + 12, base + 8)])
        painter.draw_box(x, top, width, height, color)
        painter.draw_polygon([(x, top), (x + 8, top - 8), (right + 8, top - 8), (right, top)], scale_color(color, 1.25))
        painter.draw_polygon(
            [(right, top), (right + 8, top - 8), (right + 8, base - 8), (right, base)], scale_color(color, 0.6)
        )
        for rib_x in range(x + 5, right - 2, 8):
            painter.draw_box(rib_x, top + 3, 2, height - 6, scale_color(color, 0.78))
        x += width + painter.sample_int(4, 14)


def _draw_bush(painter: Painter, x: int, base: int) -> None:
    for offset in range(30, painter.sample_int(40, 150), 36):
        radius = painter.sample_int(16, 28)
        painter.draw_shadow(cv2.ellipse2Poly((x + offset + 10, base), (radius + 4, 8), 0, 0, 360, 30))
        _draw_foliage(painter, x + offset, base - radius, radius)
