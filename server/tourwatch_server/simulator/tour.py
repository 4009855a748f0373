"""A guard tour of the virtual camera."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tourwatch_server.simulator.camera import SimulatedFrame, VirtualCamera
from tourwatch_server.simulator.geometry import Pose
from tourwatch_server.simulator.lighting import Lighting

_SHUTTER_FRACTION = 0.15
"""The exposure time, as a fraction of the frame interval."""
_ZOOM_PER_POSE_ERROR = 0.75
_ROLL_DEGREES_PER_POSE_ERROR = 20


class _Visit(NamedTuple):
    preset: str
    pose: Pose
    roll_degrees: float
    lighting: Lighting


@dataclass
class Tour:
    """Dwells at each of ``presets`` in turn, from time 0."""

    camera: VirtualCamera
    presets: Mapping[str, Pose]
    dwell_frames: int = 10
    move_frames: int = 4
    """The number of blurred frames between one preset and the next."""
    fps: float = 5.0
    gap_seconds: float = 0.0
    """Time without frames between visits, to simulate a long tour in few frames."""
    pose_error: float = 0.02
    """A visit's maximum offset, as a fraction of the frame. 0.02 also gives 1.5% of zoom and 0.4 degrees of roll."""
    jitter: float = 0.0
    """Each frame's maximum random offset, as a fraction of the frame."""
    lighting_change: float = 1.0
    """The strength of each visit's random lighting; 0 for none."""
    lighting: Callable[[float], Lighting] | None = None
    """The lighting as a function of time in seconds. It replaces the random lighting."""
    seed: int = 0

    @classmethod
    def create_fixed(cls, camera: VirtualCamera, pose: Pose, fps: float = 5.0, jitter: float = 0.0) -> Tour:
        """Returns a tour that stays at ``pose``, as preset ``fixed``, in constant lighting. A round is one frame."""
        return cls(camera, {"fixed": pose}, 1, 0, fps, pose_error=0, jitter=jitter, lighting_change=0)

    @property
    def visit_seconds(self) -> float:
        """Visit n starts at n times this, and shows preset n modulo the preset count."""
        return (self.dwell_frames + self.move_frames) / self.fps + self.gap_seconds

    @property
    def round_seconds(self) -> float:
        return self.visit_seconds * len(self.presets)

    def render_frames(self, rounds: int | None = None) -> Iterator[SimulatedFrame]:
        """Yields the frames of ``rounds`` rounds, or indefinitely if it is None."""
        for visit_index in itertools.count() if rounds is None else range(rounds * len(self.presets)):
            yield from self.render_visit(visit_index)

    def render_visit(self, visit_index: int) -> Iterator[SimulatedFrame]:
        """Yields the frames of visit ``visit_index`` (from 0) and of the move that follows it."""
        visit, next_visit = self._sample_visit(visit_index), self._sample_visit(visit_index + 1)
        jitter_rng = np.random.default_rng([self.seed, visit_index, 1])
        for step in range(self.dwell_frames + self.move_frames):
            time = visit_index * self.visit_seconds + step / self.fps
            if step < self.dwell_frames:
                pose = self.camera.offset_pose(visit.pose, *jitter_rng.uniform(-self.jitter, self.jitter, 2).tolist())
                frame = self.camera.render_frame(pose, time, self._get_lighting(visit, time), visit.roll_degrees)
                yield replace(frame, preset=visit.preset, visit_index=visit_index)
            else:
                frame = self._render_transit_frame(visit, next_visit, step - self.dwell_frames + 1, time)
                yield replace(frame, visit_index=visit_index)

    def _render_transit_frame(self, start: _Visit, end: _Visit, step: int, time: float) -> SimulatedFrame:
        def interpolate_pose(step: float) -> Pose:
            eased_fraction = (1 - math.cos(math.pi * step / (self.move_frames + 1))) / 2
            return start.pose.interpolate_to(end.pose, eased_fraction)

        lighting = self._get_lighting(start if 2 * step <= self.move_frames else end, time)
        blur_to = interpolate_pose(step + _SHUTTER_FRACTION)
        return self.camera.render_frame(interpolate_pose(step), time, lighting, start.roll_degrees, blur_to)

    def _sample_visit(self, visit_index: int) -> _Visit:
        preset, pose = list(self.presets.items())[visit_index % len(self.presets)]
        rng = np.random.default_rng([self.seed, visit_index])
        right, down, zoom_in, roll = rng.uniform(-self.pose_error, self.pose_error, 4).tolist()
        actual_pose = self.camera.offset_pose(pose, right, down, zoom_in * _ZOOM_PER_POSE_ERROR)
        lighting = Lighting.sample_random(rng, self.lighting_change)
        return _Visit(preset, actual_pose, roll * _ROLL_DEGREES_PER_POSE_ERROR, lighting)

    def _get_lighting(self, visit: _Visit, time: float) -> Lighting:
        return visit.lighting if self.lighting is None else self.lighting(time)
