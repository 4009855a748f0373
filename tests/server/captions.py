"""Draws a camera's clock and name into frames, in the styles that cameras use."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

import cv2
import numpy as np

FONTS = ("sans", "italic", "bitmap")
STYLES = ("plain", "outlined", "boxed", "adaptive")  # in the last, a glyph is black where the background is light

_MIDNIGHT = datetime(2027, 2, 1)
_OVERSAMPLED_HEIGHT = 35
_BITMAP_GLYPHS = {  # 5 x 7, one base-32 digit for each row
    **dict(zip("01234", ("ehjlphe", "4c4444e", "eh1248v", "v2421he", "26aiv22"), strict=True)),
    **dict(zip("56789", ("vgu11he", "68guhhe", "v124888", "ehhehhe", "ehhf12c"), strict=True)),
    ":": "0cc0cc0",
    "-": "000v000",
}


@dataclass(frozen=True)
class Caption:
    """``position`` is from (0, 0) at the top left to (1, 1), and ``height`` is a digit's, in frame heights."""

    font: str = "sans"
    style: str = "outlined"
    height: float = 0.04
    position: tuple[float, float] = (0.03, 0.02)
    text_format: str = "%Y-%m-%d %H:%M:%S"
    midnight_seconds: float = 40.0  # the capture time at which the hour, the day and the month change

    def draw_into(self, image, time):
        """Draw the caption for the capture time ``time``, and return its box."""
        text = (_MIDNIGHT + timedelta(seconds=time - self.midnight_seconds)).strftime(self.text_format)
        fill, outline = _render_text(text, self.font, self.height * image.shape[0])
        height, width = fill.shape[:2]
        x, y = round(self.position[0] * (image.shape[1] - width)), round(self.position[1] * (image.shape[0] - height))
        region, color = image[y : y + height, x : x + width], 245
        if self.style == "adaptive":
            brightness = cv2.resize(region, (len(text), 1), interpolation=cv2.INTER_AREA).mean(axis=2)[0]
            color = np.where(brightness > 140, 10, 245)[np.arange(width) * len(text) // width, None]
        shade = {"outlined": outline, "boxed": 1}.get(self.style, 0)
        region[:] = region * (1.0 - shade) * (1 - fill) + color * fill
        return x, y, width, height


@lru_cache(maxsize=4)
def _render_text(text, font, height_pixels):
    """Return the opacity of the glyphs and that of their outline, each of shape (height, width, 1)."""
    pitch, margin = 30, 5
    canvas = np.zeros((_OVERSAMPLED_HEIGHT + 2 * margin, pitch * len(text) + 2 * margin), np.uint8)
    for index, character in enumerate(text):
        x = margin + pitch * index
        if font != "bitmap" or character not in _BITMAP_GLYPHS:
            face = cv2.FontFace("sans" if font == "bitmap" else font)
            cv2.putText(canvas, character, (x, margin + _OVERSAMPLED_HEIGHT), 255, face, 46)
        else:
            bits = np.array([int(row, 32) for row in _BITMAP_GLYPHS[character]])[:, None] >> np.arange(4, -1, -1) & 1
            canvas[margin:-margin, x : x + 25] = np.kron(bits, np.full((5, 5), 255))
    scale = height_pixels / _OVERSAMPLED_HEIGHT
    return tuple(
        cv2.resize(layer, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)[..., None] / 255
        for layer in (canvas, cv2.dilate(canvas, np.ones((2 * margin - 1,) * 2, np.uint8)))
    )
