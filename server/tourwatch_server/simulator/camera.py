"""The virtual camera: renders any pose at any time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from tourwatch_models.types import Homography, Image, Mask, Size
from tourwatch_server.evaluation import FOREGROUND_LABEL
from tourwatch_server.simulator.actors import Actor, ObjectAnnotation
from tourwatch_server.simulator.geometry import Pose, compute_scale, compute_world_to_frame, unwrap_x
from tourwatch_server.simulator.lighting import Lighting
from tourwatch_server.simulator.scenery import NEAR_PAVEMENT_TOP, ROAD_TOP, YARD_TOP
from tourwatch_server.simulator.sprites import ActorKind
from tourwatch_server.simulator.street import Street

_ACTOR_HEIGHTS: dict[ActorKind, float] = {"person": 104, "car": 72, "lorry": 150, "crate": 48}
"""In world pixels. A person is about a fifth of the frame's height at a preset."""
_ACTOR_SPEEDS: dict[ActorKind, float] = {"person": 80, "car": 230}
"""In world pixels per second."""
_TRAFFIC_Y_RANGES: dict[ActorKind, tuple[int, int]] = {
    "person": (NEAR_PAVEMENT_TOP + 10, YARD_TOP - 8),
    "car": (ROAD_TOP + 40, NEAR_PAVEMENT_TOP - 12),
}
_MAX_BLUR_FRACTION = 0.12
"""The maximum length of the motion blur kernel, as a fraction of the frame's width."""
_NEUTRAL_LIGHTING = Lighting()


@dataclass(frozen=True, eq=False)
class SimulatedFrame:
    """A rendered frame with its ground truth."""

    image: Image
    """BGR."""
    time: float
    """Capture time in seconds."""
    pose: Pose
    """The actual pose, pose error included."""
    labels: Image
    """As in CDnet: 255 foreground, 0 background, 50 shadow; real footage also has 85 and 170, which are not scored."""
    objects: list[ObjectAnnotation]
    world_to_frame: Homography
    preset: str | None = None
    """On a tour, the preset at which the camera dwells; None in transit."""
    visit_index: int = 0
    """On a tour, the number of earlier visits, to any preset. A move belongs to the visit that it ends."""

    @property
    def ground_truth(self) -> Mask:
        """255 on objects; 0 elsewhere, shadows included."""
        return np.where(self.labels == FOREGROUND_LABEL, self.labels, 0)


class VirtualCamera:
    """Renders a world and its actors. ``size``, ``noise`` and ``actors`` may be changed between frames.

    Args:
        world: The static scene; by default, the street of seed 0. It has no actors until some are added.
        size: The frame's width and height in pixels.
        noise: The standard deviation of the sensor noise, in gray levels.
    """

    def __init__(self, world: Street | None = None, size: tuple[int, int] = (320, 240), noise: float = 2.0) -> None:
        self.world = world or Street()
        self.size = size
        self.noise = noise
        self.actors: list[Actor] = []
        self._last_actor_id = 0

    def render_frame(
        self,
        pose: Pose,
        time: float = 0.0,
        lighting: Lighting = _NEUTRAL_LIGHTING,
        roll_degrees: float = 0.0,
        blur_to: Pose | None = None,
    ) -> SimulatedFrame:
        """Renders one frame.

        Args:
            pose: The pose when the shutter opens.
            time: The capture time in seconds. It positions the actors and seeds the sensor noise.
            lighting: The illumination and the camera's response to it.
            roll_degrees: The rotation about the optical axis.
            blur_to: The pose when the shutter closes, for motion blur.
        """
        size = Size(*self.size)
        world_to_frame = compute_world_to_frame(pose, size, roll_degrees)
        image, labels = self.world.render_view(world_to_frame, size, time)
        actors = [actor for actor in self.actors if actor.exists_at(time)]
        actors.sort(key=lambda actor: actor.get_position(time)[1])  # back to front
        annotations = [actor.draw_into(image, labels, world_to_frame, time) for actor in actors]
        if blur_to is not None:
            image = _apply_motion_blur(image, pose, blur_to, compute_scale(world_to_frame))
        image = self._add_noise(lighting.apply_to(image, world_to_frame), time, is_grayscale=lighting.infrared)
        return SimulatedFrame(image, time, pose, labels, list(filter(None, annotations)), world_to_frame)

    def offset_pose(self, pose: Pose, right: float = 0.0, down: float = 0.0, zoom_in: float = 0.0) -> Pose:
        """Returns ``pose`` shifted by fractions of the frame's width and height, and magnified by 1 + ``zoom_in``."""
        x, y = self._map_to_world(pose, 0.5 + right, 0.5 + down)
        return Pose.from_world_point(x, y, pose.field_pixels / (1 + zoom_in))

    def add_actor(
        self, kind: ActorKind, pose: Pose, path: Sequence[tuple[float, float, float]], height: float | None = None
    ) -> Actor:
        """Adds an actor that exists from the first time in ``path`` to the last.

        Args:
            kind: ``"person"``, ``"car"``, ``"lorry"`` or ``"crate"``.
            pose: The view in which ``path`` and ``height`` are given.
            path: (seconds, x, y) of the foot point, with x and y in fractions of the frame.
            height: A fraction of the frame's height; by default, the natural height of ``kind``.
        """
        world_path = [(time, *self._map_to_world(pose, x, y)) for time, x, y in path]
        view_height = pose.field_pixels * self.size[1] / max(self.size)
        return self._add_world_actor(kind, world_path, _ACTOR_HEIGHTS[kind] if height is None else height * view_height)

    def add_stationary_actor(
        self,
        kind: ActorKind,
        pose: Pose,
        position: tuple[float, float] = (0.5, 0.7),
        start: float = 0.0,
        end: float = math.inf,
        height: float | None = None,
    ) -> Actor:
        """Adds an actor that stays at ``position`` from ``start`` to ``end`` (seconds). See ``add_actor``."""
        return self.add_actor(kind, pose, [(start, *position), (end, *position)], height)

    def add_traffic(self, poses: Iterable[Pose], start: float, end: float, interval_seconds: float = 5.0) -> None:
        """Adds people on the pavement and cars on the road, which cross the view of each of ``poses``.

        Their start times lie between ``start`` and ``end`` (seconds), on average ``interval_seconds`` apart per view.
        """
        rng = np.random.default_rng([self.world.seed, self._last_actor_id])
        for pose in poses:
            time = start + rng.uniform(0, interval_seconds / 2)
            while time < end:
                kind: ActorKind = "person" if rng.random() < 0.6 else "car"
                x_offset = rng.choice([-1, 1]) * (pose.field_pixels / 2 + 1.6 * _ACTOR_HEIGHTS[kind])
                end_time = time + 2 * abs(x_offset) / (_ACTOR_SPEEDS[kind] * rng.uniform(0.8, 1.3))
                x, y = pose.center[0], rng.uniform(*_TRAFFIC_Y_RANGES[kind])
                path = [(time, x - x_offset, y), (end_time, x + x_offset, y)]
                self._add_world_actor(kind, path, _ACTOR_HEIGHTS[kind] * rng.uniform(0.9, 1.1))
                time += interval_seconds * rng.uniform(0.5, 1.5)

    def _add_world_actor(self, kind: ActorKind, path: Sequence[tuple[float, ...]], height: float) -> Actor:
        self._last_actor_id += 1
        appearance_seed = 1000 * (self.world.seed + 1) + self._last_actor_id
        actor = Actor(self._last_actor_id, kind, np.array(path), height, appearance_seed)
        self.actors.append(actor)
        return actor

    def _map_to_world(self, pose: Pose, x: float, y: float) -> tuple[float, float]:
        scale = pose.field_pixels / max(self.size)
        return pose.center[0] + (x - 0.5) * self.size[0] * scale, pose.center[1] + (y - 0.5) * self.size[1] * scale

    def _add_noise(self, image: Image, time: float, is_grayscale: bool) -> Image:
        if not self.noise:
            return image
        pixel_count = image.shape[0] * image.shape[1]
        offset = np.random.default_rng([self.world.seed, abs(hash(time))]).integers(pixel_count)
        noise = _get_noise_buffer(2 * pixel_count, self.noise, is_grayscale)[offset : offset + pixel_count]
        return cv2.add(image, noise.reshape(image.shape), dtype=cv2.CV_8U)


@lru_cache(maxsize=4)
def _get_noise_buffer(pixel_count: int, deviation: float, is_grayscale: bool) -> NDArray[np.int8]:
    """Each frame slices its noise from this buffer at a random offset, which is many times faster than sampling it."""
    noise = np.random.default_rng(0).standard_normal((pixel_count, 1 if is_grayscale else 3), np.float32) * deviation
    return np.ascontiguousarray(np.broadcast_to(noise.round().clip(-127, 127), (pixel_count, 3)), np.int8)


def _apply_motion_blur(image: Image, start: Pose, end: Pose, scale: float) -> Image:
    shift_x = unwrap_x(end.center[0], start.center[0]) - start.center[0]
    shift_y = end.center[1] - start.center[1]
    max_length = _MAX_BLUR_FRACTION * image.shape[1]
    width, height = (1 + 2 * round(min(abs(shift) * scale, max_length) / 2) for shift in (shift_x, shift_y))
    return cv2.blur(image, (width, height))
