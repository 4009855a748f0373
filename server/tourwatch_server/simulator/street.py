"""The generated world, and presets that view it."""

import math
from functools import lru_cache

import cv2
import numpy as np

from tourwatch_models.types import Homography, Image, Size
from tourwatch_server.simulator.geometry import (
    BLOCK_COUNT,
    BLOCK_SIZE,
    Pose,
    compute_bounds,
    compute_scale,
    create_transform,
)
from tourwatch_server.simulator.scenery import render_block

_MAX_MIPMAP_LEVEL = 5


class Street:
    """A static street that surrounds the camera, generated from ``seed``. Blocks are rendered on demand and cached."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def render_view(self, world_to_frame: Homography, size: Size, time: float) -> tuple[Image, Image]:
        """Returns a BGR image of ``size`` and its CDnet labels. ``time`` (seconds) is for worlds that change."""
        # The level with 0.8 to 1.6 pixels per frame pixel is neither aliased nor blurred.
        level = min(max(math.ceil(-math.log2(1.6 * compute_scale(world_to_frame))), 0), _MAX_MIPMAP_LEVEL)
        left, _, right, _ = compute_bounds(np.linalg.inv(world_to_frame).astype(np.float64), size)
        indexes = range(left // BLOCK_SIZE.width, right // BLOCK_SIZE.width + 1)
        strip = cv2.hconcat([_get_block_mipmap(self.seed, index % BLOCK_COUNT, level) for index in indexes])
        half_pixel = (2**level - 1) / 2
        strip_to_world = create_transform(indexes[0] * BLOCK_SIZE.width + half_pixel, half_pixel, 2**level)
        image = cv2.warpAffine(strip, (world_to_frame @ strip_to_world)[:2], size, borderMode=cv2.BORDER_REFLECT)
        return image, np.zeros(image.shape[:2], np.uint8)


def create_street_presets(count: int) -> dict[str, Pose]:
    """Returns ``count`` (1 to 60) poses on different blocks, named ``preset-1`` and so on, for a street of any seed."""
    if not 1 <= count <= BLOCK_COUNT:
        raise ValueError(f"count must be from 1 to {BLOCK_COUNT}, not {count}")
    spacing = min(BLOCK_COUNT // count, 2) * BLOCK_SIZE.width
    framings = np.random.default_rng(0).uniform((420, 640), (510, 730), (count, 2)).tolist()
    return {
        f"preset-{index + 1}": Pose.from_world_point(index * spacing + BLOCK_SIZE.width / 2, y, field_pixels)
        for index, (y, field_pixels) in enumerate(framings)
    }


@lru_cache(maxsize=2 * BLOCK_COUNT)
def _get_block_mipmap(seed: int, index: int, level: int) -> Image:
    """Returns the block at ``index``, downscaled by 2 ** ``level``."""
    if level == 0:
        return render_block(seed, index)
    return cv2.resize(_get_block_mipmap(seed, index, level - 1), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
