"""Tracking of a camera that pans or zooms smoothly away from its view.

The home model is frozen until the camera returns. A copy, the away model, is warped in steps to cover the frame.
"""

import math

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.background_model import BackgroundModel
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_models.geometry import IDENTITY, Registration, compute_max_shift
from tourwatch_models.registration import RegistrationFailure
from tourwatch_models.types import Homography, Plane, State

# The snapshot format.
_TRANSFORMS_KEY = "course"
_AWAY_KEY_PREFIX = "away."


class ViewportTracker:
    def __init__(self, home: BackgroundModel) -> None:
        self.home = home
        self._parameters = home.parameters.viewport
        self._away: BackgroundModel | None = None
        self._away_to_home: Homography = np.eye(3)
        self._arrival_pose = IDENTITY  # of the first frame of this visit

    @property
    def current(self) -> BackgroundModel:
        return self._away or self.home

    @property
    def backgrounds(self) -> list[BackgroundModel]:
        return [self.home, self._away] if self._away else [self.home]

    def register_frame(self, frame: FrameCache) -> tuple[BackgroundModel, Registration | RegistrationFailure]:
        """Return the model that the frame shows, and its pose in that model."""
        background, search_start = (self.home, frame.initial_pose) if frame.is_new_visit else (self.current, None)
        pose = background.pose_tracker.register_frame(frame, background.cells, search_start)
        if self._away and (isinstance(pose, RegistrationFailure) or self._has_returned_home(background, pose)):
            other = self._away if frame.is_new_visit else self.home
            other_pose = other.pose_tracker.register_frame(frame, other.cells, IDENTITY)
            if isinstance(other_pose, Registration):
                return other, other_pose
        return background, pose

    def update_viewport(
        self, background: BackgroundModel, pose: Registration, frame: FrameCache
    ) -> tuple[BackgroundModel, Registration]:
        """Create, warp or drop the away model for a frame at ``pose`` in ``background``. Return the pair to use."""
        if background is not self.home:
            needs_warp = self._compute_drift(pose, IDENTITY) > self._parameters.step_fraction
        elif self._away or frame.is_new_visit:
            self._away, self._arrival_pose, needs_warp = None, pose, False
        else:
            needs_warp = pose is not background.pose_tracker.pose and all(
                self._compute_drift(pose, origin) > 1 for origin in (IDENTITY, self._arrival_pose)
            )
        if not needs_warp:
            return background, pose
        self._away_to_home = self.convert_pose_to_home(background, pose).frame_to_model
        self._away = background.warp_to_frame(pose)
        return self._away, self._away.pose_tracker.pose

    def convert_pose_to_home(self, background: BackgroundModel, pose: Registration) -> Registration:
        """Return the pose in the home model of a frame at ``pose`` in ``background``."""
        return pose if background is self.home else Registration(self._away_to_home @ pose.frame_to_model, pose.quality)

    def get_threshold_scale(self, background: BackgroundModel, frame: FrameCache) -> Plane:
        """Return the frame's threshold scale in the coordinates of ``background``."""
        scale = frame.regions.threshold_scale
        if background is self.home or len(scale) == 1:
            return scale
        return background.grid.warp_plane_to_frame(
            scale, self.convert_pose_to_home(background, IDENTITY), cv2.INTER_NEAREST
        )

    def get_state(self) -> State:
        away_state = self._away.get_state() if self._away else {}
        return {
            _TRANSFORMS_KEY: np.stack([self._away_to_home, self._arrival_pose.frame_to_model]),
            **self.home.get_state(),
            **{_AWAY_KEY_PREFIX + key: array for key, array in away_state.items()},
        }

    @classmethod
    def from_state(cls, grid: Grid, parameters: HybridParameters, state: State) -> ViewportTracker:
        tracker = cls(BackgroundModel.from_state(grid, parameters, state))
        prefix = _AWAY_KEY_PREFIX
        if away_state := {key.removeprefix(prefix): array for key, array in state.items() if key.startswith(prefix)}:
            tracker._away = BackgroundModel.from_state(grid, parameters, away_state)
        tracker._away_to_home, arrival_transform = state[_TRANSFORMS_KEY].copy()
        tracker._arrival_pose = Registration(arrival_transform, 0.0)
        return tracker

    def _has_returned_home(self, background: BackgroundModel, pose: Registration) -> bool:
        if background is not self._away:
            return False
        home_pose = self.convert_pose_to_home(background, pose)
        return self._compute_drift(home_pose, IDENTITY) < self._parameters.step_fraction

    def _compute_drift(self, pose: Registration, origin: Registration) -> float:
        """Return the larger of the shift and the zoom between two poses, each relative to the home model's limit."""
        size = self.home.grid.size
        area_ratio = abs(np.linalg.det(pose.frame_to_model[:2, :2]) / np.linalg.det(origin.frame_to_model[:2, :2]))
        shift, zoom = compute_max_shift(pose, origin, size) / max(size), abs(math.log(area_ratio)) / 2
        return max(shift / self._parameters.max_home_shift, zoom / self._parameters.max_home_zoom)
