import cv2
import numpy as np
import pytest

from tourwatch import Blob, Box, PixelFormat, Point, RawFrame, Registration, Status, Verdict, Zone
from tourwatch_server.cli.run.overlay import OverlayRenderer
from tourwatch_server.cli.run.setup import PresetSetup, Setup

BACKGROUND_COLOR = (40, 140, 60)
MAGENTA, AMBER, BLUE, SILVER = (235, 20, 255), (0, 190, 255), (255, 170, 60), (200, 200, 200)
SETUP = Setup(
    screen_masks=[[(0.8, 0.1), (0.95, 0.1), (0.95, 0.2), (0.8, 0.2)]],
    presets=[PresetSetup(id="gate", zones=[Zone("tree", [(0.3, 0.7), (0.5, 0.7), (0.5, 0.9), (0.3, 0.9)], "exclude")])],
)


def create_image(image_format, width, height):
    image = np.full((height, width, 3), BACKGROUND_COLOR, np.uint8)
    if image_format != "video":
        return image if image_format == "array" else cv2.imencode(".jpg", image)[1].tobytes()
    y, u, v = cv2.cvtColor(image[:2, :2], cv2.COLOR_BGR2YUV_I420).ravel()[3:]
    chroma_size = -(-width // 2) * -(-height // 2)
    return RawFrame(PixelFormat.I420, width, height, np.repeat([y, u, v], [width * height, chroma_size, chroma_size]))


def create_verdict(width, height):
    """A moving blob on the left and a stationary one on the right. The frame is offset by a tenth of its width."""
    mask, blobs = np.zeros((height, width), np.uint8), []
    for left, stationary in ((0.2, False), (0.6, True)):
        box = Box(int(left * width), int(0.3 * height), width // 5, height // 5)
        mask[box.y : box.y + box.height, box.x : box.x + box.width] = 255
        blobs.append(Blob(box, box.width * box.height, Point(box.x, box.y), (), 1.0, stationary, ()))
    registration = Registration(((1, 0, width / 10), (0, 1, 0), (0, 0, 1)), 1.0)
    return Verdict("camera", "1", Status.OK, "", "gate", 0.0, width, height, blobs, 0.08, registration, mask)


@pytest.mark.parametrize("image_format", ["video", "array", "jpeg"])
@pytest.mark.parametrize(
    ("size", "expected_size"), [((321, 241), (322, 242)), ((1280, 720),) * 2, ((3840, 2160), (960, 540))]
)
def test_each_element_has_the_expected_position_and_color(image_format, size, expected_size):
    rendered = (
        OverlayRenderer(SETUP)
        .draw_verdict(create_image(image_format, *size), create_verdict(*size))
        .to_bgr()
        .astype(int)
    )
    assert rendered.shape[1::-1] == expected_size

    def has_color(x, y, color):
        column, row = round(x * expected_size[0]), round(y * expected_size[1])
        return np.abs(rendered[row - 2 : row + 3, column - 2 : column + 3] - color).max(axis=2).min() < 5

    assert has_color(0.5, 0.4, BACKGROUND_COLOR)
    assert has_color(0.3, 0.4, 0.45 * np.array(BACKGROUND_COLOR) + 0.55 * np.array(MAGENTA))
    assert has_color(0.2, 0.4, MAGENTA)
    assert has_color(0.6, 0.4, AMBER)
    assert has_color(0.2, 0.8, BLUE)
    assert has_color(0.8, 0.15, SILVER)
    assert rendered[:20, :60].max() > 200 > 30 > rendered[0, 0].max()  # the caption
