"""Real, labelled footage, embedded in the generated street."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import override

import cv2
import numpy as np

from tourwatch_models.types import Homography, Image, Size
from tourwatch_server.evaluation import IGNORE_LABEL, LabeledScene
from tourwatch_server.simulator.geometry import BLOCK_SIZE, Pose, compute_bounds, compute_scale, create_transform
from tourwatch_server.simulator.street import Street

_MIN_SCENE_SIZE = Size(BLOCK_SIZE.width, BLOCK_SIZE.width * 3 // 4)
"""A scene is scaled to cover this many world pixels."""
_MARGIN_FRACTION = 0.08
"""The fraction of a scene that its preset crops, so that pose error does not expose the surrounding street."""


class FootageWorld(Street):
    """A street with a scene in CDnet layout on every other block. ``presets`` has a pose for each, by directory name.

    Scenes advance whether or not they are in view, and play forwards and backwards in turn, so that they have no
    discontinuity. Frames outside a scene's scored range are labelled ``IGNORE_LABEL``.

    Args:
        scene_directories: One directory per scene.
        frame_seconds: The time between consecutive frames of a scene.
        seed: The seed of the surrounding street.
    """

    def __init__(self, scene_directories: Sequence[Path], frame_seconds: float = 0.04, seed: int = 0) -> None:
        super().__init__(seed)
        self._frame_seconds = frame_seconds
        self._scenes = [
            _EmbeddedScene(directory, (2 * index + 1.5) * BLOCK_SIZE.width)
            for index, directory in enumerate(scene_directories)
        ]
        self.presets = {scene.name: scene.pose for scene in self._scenes}

    @override
    def render_view(self, world_to_frame: Homography, size: Size, time: float) -> tuple[Image, Image]:
        image, labels = super().render_view(world_to_frame, size, time)
        # The epsilon keeps a multiple of frame_seconds from rounding down to the previous frame.
        step = int(time / self._frame_seconds + 1e-6)
        for scene in self._scenes:
            scene.draw_into(image, labels, world_to_frame, step)
        return image, labels


class _EmbeddedScene:
    def __init__(self, directory: Path, center_x: float) -> None:
        self.name = directory.name
        field_pixels = _MIN_SCENE_SIZE.width * (1 - _MARGIN_FRACTION)
        self.pose = Pose.from_world_point(center_x, BLOCK_SIZE.height / 2, field_pixels)
        self._scene = LabeledScene.from_directory(directory)
        self._frame_numbers = list(self._scene.input_paths)
        if not self._frame_numbers:
            raise ValueError(f"{directory} has no numbered images in input/")
        self._size = Size(*_read_image(self._scene.input_paths[self._frame_numbers[0]]).shape[1::-1])
        scale = max(_MIN_SCENE_SIZE.width / self._size.width, _MIN_SCENE_SIZE.height / self._size.height)
        origin = (center_x - scale * self._size.width / 2, (BLOCK_SIZE.height - scale * self._size.height) / 2)
        self._scene_to_world = create_transform(*origin, scale)

    def draw_into(self, image: Image, labels: Image, world_to_frame: Homography, step: int) -> None:
        scene_to_frame = world_to_frame @ self._scene_to_world
        left, _, right, _ = compute_bounds(scene_to_frame, self._size)
        if right < 0 or left > image.shape[1]:
            return
        last_index = len(self._frame_numbers) - 1
        frame_number = self._frame_numbers[last_index - abs(last_index - step % max(2 * last_index, 1))]
        source = _read_image(self._scene.input_paths[frame_number])
        if (scale := compute_scale(scene_to_frame)) < 0.7:
            source = cv2.GaussianBlur(source, (0, 0), 0.35 / scale)  # anti-aliasing
        affine, size = scene_to_frame[:2], image.shape[1::-1]
        cv2.warpAffine(source, affine, size, image, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
        cv2.warpAffine(self._read_labels(frame_number), affine, size, labels, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)

    def _read_labels(self, frame_number: int) -> Image:
        labels = self._scene.read_labels(frame_number)
        return np.full(self._size[::-1], IGNORE_LABEL, np.uint8) if labels is None else labels


@lru_cache(maxsize=8)
def _read_image(path: Path) -> Image:
    image = cv2.imread(str(path))
    if image is None:
        raise ValueError(f"{path} is not a readable image")
    return image
