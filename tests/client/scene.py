"""One small view with one object, and the fastest algorithm, since only the SDK is under test."""

import cv2
import numpy as np

from tourwatch import Frame

WIDTH, HEIGHT = 160, 120
BOX = (50, 40, 24, 36)
FAST_SETTINGS = {"algorithm": "mode_tracking", "min_duration_seconds": 0}
LEARNING_FRAMES = 30

_rng = np.random.default_rng(0)
# Tiles of one hue, which chroma subsampling does not alter.
_TILES = _rng.integers(40, 140, (HEIGHT // 8, WIDTH // 8, 1), np.uint8) + np.array([0, 10, 20], np.uint8)
_BACKGROUND = cv2.GaussianBlur(_TILES.repeat(8, 0).repeat(8, 1), (3, 3), 0)


def render_image(box=None):
    image = _BACKGROUND + _rng.integers(0, 3, _BACKGROUND.shape, np.uint8)
    if box:
        x, y, width, height = box
        image[y : y + height, x : x + width] = (250, 230, 255)
    return image


def make_frames(count, box=None, start=0):
    return [Frame(render_image(box), preset="north", timestamp=index / 10) for index in range(start, start + count)]


def train_preset(client, camera="gate"):
    client.register_pose(camera, "north", **FAST_SETTINGS)
    assert list(client.stream_frames(camera, make_frames(LEARNING_FRAMES)))[-1].status == "ok"


def trigger_motion(client, camera="gate"):
    """Raises a motion event."""
    return list(client.stream_frames(camera, make_frames(5, BOX, LEARNING_FRAMES)))[-1]
