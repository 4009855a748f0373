"""People and vehicles that move through the world, and their rendering into a frame."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tourwatch_models.types import Homography, Image, Size
from tourwatch_server.evaluation import FOREGROUND_LABEL, SHADOW_LABEL
from tourwatch_server.simulator.drawing import composite_sprite
from tourwatch_server.simulator.geometry import compute_bounds, compute_scale, create_transform, unwrap_x
from tourwatch_server.simulator.sprites import GAIT_PHASE_COUNT, ActorKind, render_sprite

_SHADOW_ATTENUATION = 0.36
"""The fraction of light that an actor's shadow removes."""
_SHADOW_OFFSET = (0.4, 0.16)
"""From the foot point to the shadow of the actor's top, rightwards and downwards, in actor heights."""
_GAIT_CYCLE_LENGTH = 0.9
"""The distance covered in one gait cycle, in actor heights."""


class ObjectAnnotation(NamedTuple):
    """An actor in a frame. ``box`` (x, y, width, height) and ``area_pixels`` include occluded parts."""

    id: int
    kind: ActorKind
    box: tuple[int, int, int, int]
    area_pixels: int


@dataclass(frozen=True, eq=False)
class Actor:
    """An object that exists from the first time in ``path`` to the last, and moves linearly between its points."""

    id: int
    kind: ActorKind
    path: NDArray[np.float64]
    """Shape (n, 3): seconds, and x and y of the foot point in world pixels."""
    height: float
    """In world pixels."""
    appearance_seed: int

    def exists_at(self, time: float) -> bool:
        return bool(self.path[0, 0] <= time <= self.path[-1, 0])

    def get_position(self, time: float) -> tuple[float, float]:
        """Returns the foot point at ``time`` (seconds), in world pixels."""
        times, xs, ys = self.path.T
        return float(np.interp(time, times, xs)), float(np.interp(time, times, ys))

    def draw_into(
        self, image: Image, labels: Image, world_to_frame: Homography, time: float
    ) -> ObjectAnnotation | None:
        """Draws the actor and its shadow into ``image`` and ``labels``. Returns None if it is outside the frame."""
        x, y = self.get_position(time)
        phase = int(x / (_GAIT_CYCLE_LENGTH * self.height) * GAIT_PHASE_COUNT) % GAIT_PHASE_COUNT
        unwrapped_x = unwrap_x(x, reference_x=-world_to_frame[0, 2] / world_to_frame[0, 0])
        foot_to_frame = world_to_frame @ create_transform(unwrapped_x, y)
        height_in_frame = self.height * compute_scale(world_to_frame)
        if not -3 * height_in_frame < foot_to_frame[0, 2] < image.shape[1] + 3 * height_in_frame:
            return None
        sprite = self._get_scaled_sprite(phase if self.kind == "person" else 0, height_in_frame)
        scale = self.height / len(sprite)
        sprite_to_foot = create_transform(-scale * (sprite.shape[1] - 1) / 2, scale / 2 - self.height, scale)
        shadow_shear = np.array([[1, -_SHADOW_OFFSET[0], 0], [0, -_SHADOW_OFFSET[1], -0.04 * self.height], [0, 0, 1]])
        _draw_shadow(image, labels, sprite, foot_to_frame @ shadow_shear @ sprite_to_foot)
        return self._draw_body(image, labels, sprite, foot_to_frame @ sprite_to_foot)

    def _get_scaled_sprite(self, phase: int, height_pixels: float) -> Image:
        sprite = render_sprite(self.kind, self.appearance_seed, phase)
        scale = max(height_pixels, 4) / len(sprite)
        if scale < 1:
            sprite = cv2.resize(sprite, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        moves_left = self.path[-1, 1] < self.path[0, 1]
        return cv2.flip(sprite, 1) if moves_left else sprite

    def _draw_body(
        self, image: Image, labels: Image, sprite: Image, sprite_to_frame: Homography
    ) -> ObjectAnnotation | None:
        if (warped := _warp_sprite(image, sprite, sprite_to_frame)) is None:
            return None
        (rows, columns), body = warped
        composite_sprite(image[rows, columns], body)
        opaque = body[..., 3] > 127
        labels[rows, columns][opaque] = FOREGROUND_LABEL
        x, y, width, height = cv2.boundingRect(opaque.view(np.uint8))
        box = (columns.start + x, rows.start + y, width, height)
        return ObjectAnnotation(self.id, self.kind, box, int(opaque.sum())) if width else None


def _draw_shadow(image: Image, labels: Image, sprite: Image, sprite_to_frame: Homography) -> None:
    if (warped := _warp_sprite(image, sprite[..., 3], sprite_to_frame)) is None:
        return
    region, alpha = warped
    image[region] = image[region] * (1 - _SHADOW_ATTENUATION / 255 * alpha[..., None])
    labels[region][(alpha > 127) & (labels[region] == 0)] = SHADOW_LABEL


def _warp_sprite(image: Image, sprite: Image, sprite_to_frame: Homography) -> tuple[tuple[slice, slice], Image] | None:
    """Returns the rows and columns of ``image`` that the sprite covers, and the sprite warped to that region."""
    left, top, right, bottom = compute_bounds(sprite_to_frame, Size(*sprite.shape[1::-1]))
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, image.shape[1]), min(bottom, image.shape[0])
    if left >= right or top >= bottom:
        return None
    sprite_to_region = create_transform(-left, -top) @ sprite_to_frame
    warped = cv2.warpAffine(sprite, sprite_to_region[:2], (right - left, bottom - top))
    return (slice(top, bottom), slice(left, right)), warped
