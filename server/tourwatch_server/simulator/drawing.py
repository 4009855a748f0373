"""Drawing primitives for the street and the sprites. Colors are BGR; coordinates are canvas pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tourwatch_models.types import Image

type Color = tuple[float, ...]


class Painter:
    """Draws anti-aliased shapes on ``canvas``, and samples their parameters from ``rng``.

    On a transparent BGRA canvas, the result has premultiplied alpha. The order of sampling determines the image.
    """

    def __init__(self, canvas: Image, rng: np.random.Generator) -> None:
        self.canvas = canvas
        self.rng = rng

    def sample_int(self, low: float, high: float) -> int:
        """Returns a uniform sample of [low, high), truncated."""
        return int(self.rng.uniform(low, high))

    def sample_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sample_color(self, palette: Sequence[Color]) -> Color:
        """Returns a random entry of ``palette``, with a random gain of about 10%."""
        return scale_color(palette[self.sample_int(0, len(palette))], self.rng.uniform(0.88, 1.1))

    def draw_box(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        cv2.rectangle(self.canvas, (int(x), int(y)), (int(x + width) - 1, int(y + height) - 1), (*color, 255), -1)

    def draw_polygon(self, points: ArrayLike, color: Color) -> None:
        cv2.fillPoly(self.canvas, [np.asarray(points).astype(np.int32)], (*color, 255), cv2.LINE_AA)

    def draw_line(self, points: Sequence[tuple[float, float]], color: Color, thickness: int = 1) -> None:
        cv2.polylines(self.canvas, [np.array(points, np.int32)], False, (*color, 255), thickness, cv2.LINE_AA)

    def draw_ellipse(self, x: float, y: float, radius_x: float, radius_y: float, color: Color) -> None:
        radii = (int(radius_x), int(radius_y))
        cv2.ellipse(self.canvas, (int(x), int(y)), radii, 0, 0, 360, (*color, 255), -1, cv2.LINE_AA)

    def draw_text(self, text: str, x: float, y: float, scale: float, color: Color) -> None:
        cv2.putText(self.canvas, text, (int(x), int(y)), cv2.FONT_HERSHEY_DUPLEX, scale, color, 1, cv2.LINE_AA)

    def draw_shadow(self, points: ArrayLike, gain: float = 0.66) -> None:
        """Multiplies the pixels inside the polygon ``points``, of shape (n, 2), by ``gain``."""
        vertices = np.asarray(points).astype(np.int32)
        x, y, width, height = cv2.boundingRect(vertices)
        x, y = max(x, 0), max(y, 0)
        region = self.canvas[y : y + height, x : x + width]
        mask = cv2.fillPoly(np.zeros(region.shape[:2], np.uint8), [vertices], (255,), offset=(-x, -y))
        cv2.copyTo(cv2.convertScaleAbs(region, alpha=gain), mask, region)

    def add_texture(self, octaves: Sequence[tuple[int, float]]) -> None:
        """Multiplies the canvas by value noise. Each octave is (cell size in pixels, amplitude as a fraction)."""
        height, width = self.canvas.shape[:2]
        gain = np.full((height, width), 128, np.int16)
        for cell_size, amplitude in octaves:
            max_value = round(128 * amplitude)
            shape = (height // cell_size + 2, width // cell_size + 2)
            noise = self.rng.integers(-max_value, max_value + 1, shape, np.int16)
            cv2.add(gain, cv2.resize(noise, (width, height)), gain)
        colors = self.canvas[..., :3]
        colors[:] = cv2.multiply(colors, cv2.merge([gain.astype(np.uint8)] * 3), scale=1 / 128)


def scale_color(color: Color, gain: float) -> Color:
    return tuple(min(channel * gain, 255.0) for channel in color)


def composite_sprite(region: Image, sprite: Image) -> None:
    """Blends the premultiplied BGRA ``sprite`` over the BGR ``region`` of the same size, in place."""
    transparency = cv2.merge([255 - sprite[..., 3]] * 3)
    region[:] = cv2.add(cv2.multiply(region, transparency, scale=1 / 255), cv2.cvtColor(sprite, cv2.COLOR_BGRA2BGR))
