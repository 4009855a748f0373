"""Registration of frames on one background model, and the history of their poses. Poses are in cells."""

import math

from tourwatch_models.algorithms.hybrid.cells import CellStatistics
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.parameters import PoseParameters
from tourwatch_models.geometry import IDENTITY, Registration, compute_max_shift
from tourwatch_models.registration import ImageRegistrar, RegistrationFailure


class PoseTracker:
    def __init__(
        self, grid: Grid, parameters: PoseParameters, pose: Registration = IDENTITY, age_seconds: float = 0.0
    ) -> None:
        self._grid, self._parameters = grid, parameters
        self.pose = pose  # of the last learnt frame
        self.age_seconds = age_seconds
        self.is_steady = False  # the next frame may reuse the pose
        self.seconds_since_registration = math.inf
        self._registrar: ImageRegistrar | None = None
        self._registrar_age_seconds = self._best_quality = 0.0

    def register_frame(
        self, frame: FrameCache, cells: CellStatistics, search_start: Registration | None
    ) -> Registration | RegistrationFailure:
        """Register a frame on the mode of ``cells``: search from ``search_start``, or if None track the last pose."""
        screen_mask = frame.regions.screen_mask
        if self._registrar is None or self._is_registrar_stale():
            self._registrar = ImageRegistrar(self._grid.remove_padding(cells.render_mode()), screen_mask)
            self._registrar_age_seconds = self._best_quality = 0.0
        frame.is_registered = True
        if search_start is None:
            pose = self._registrar.register_incremental(frame.cell_image, self.pose, screen_mask)
            negligible_shift = self._parameters.negligible_dwell_shift_cells
        else:
            pose = self._registrar.register(frame.cell_image, search_start, screen_mask)
            negligible_shift = self._parameters.negligible_shift_cells
        if isinstance(pose, RegistrationFailure) or pose is self.pose:
            return pose
        is_negligible = compute_max_shift(pose, IDENTITY, self._grid.size) < negligible_shift
        return Registration(IDENTITY.frame_to_model, pose.quality) if is_negligible else pose

    def record_pose(self, pose: Registration, frame: FrameCache) -> None:
        """Advance to a learnt frame."""
        seconds = frame.elapsed_seconds
        self.is_steady = pose is self.pose or self._is_steady_step(pose, frame)
        self.seconds_since_registration = 0.0 if frame.is_registered else self.seconds_since_registration + seconds
        self.pose = pose
        self.age_seconds += seconds
        self._registrar_age_seconds += seconds
        self._best_quality = max(self._best_quality, pose.quality)

    @property
    def memory_bytes(self) -> int:
        return self._registrar.memory_bytes if self._registrar else 0

    def _is_steady_step(self, pose: Registration, frame: FrameCache) -> bool:
        shift = compute_max_shift(pose, self.pose, self._grid.size)
        was_reused = self.is_steady and self.seconds_since_registration > 0 and not frame.is_new_visit
        return not shift or (was_reused and shift < self._parameters.max_drift_cells)

    def _is_registrar_stale(self) -> bool:
        parameters, age_seconds, quality = self._parameters, self._registrar_age_seconds, self.pose.quality
        if age_seconds > min(self.age_seconds - age_seconds, parameters.max_registrar_age_seconds):
            return True
        has_degraded = quality < parameters.min_relative_quality * self._best_quality or not quality
        return has_degraded and age_seconds >= parameters.min_registrar_age_seconds
