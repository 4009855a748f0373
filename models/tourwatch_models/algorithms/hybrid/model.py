"""The control flow of the hybrid: select a pass, register, segment, produce the output and update."""

from collections.abc import Callable

import numpy as np

from tourwatch_models.algorithms.base import Model, ModelInput, ModelOutput
from tourwatch_models.algorithms.hybrid.background_model import BackgroundModel
from tourwatch_models.algorithms.hybrid.boundary_refinement import BOUNDARY_LEVEL, refine_boundaries
from tourwatch_models.algorithms.hybrid.candidate_mode import find_stationary_cells
from tourwatch_models.algorithms.hybrid.color_mode import SWITCH_DESCRIPTIONS, ColorMode, is_day_night_switch
from tourwatch_models.algorithms.hybrid.detection import Detection
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_models.algorithms.hybrid.pass_selection import Pass, can_reuse_pose, select_pass
from tourwatch_models.algorithms.hybrid.region_cache import RegionCache
from tourwatch_models.algorithms.hybrid.removal import draw_removed_map
from tourwatch_models.algorithms.hybrid.residuals import compute_threshold_map
from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult, segment_frame
from tourwatch_models.algorithms.hybrid.update import update_model
from tourwatch_models.algorithms.hybrid.viewport_tracker import ViewportTracker
from tourwatch_models.geometry import Registration
from tourwatch_models.masks.bit_mask import unpack_bits
from tourwatch_models.registration import RegistrationFailure
from tourwatch_models.result import Status
from tourwatch_models.settings import ModelSettings
from tourwatch_models.types import Image, Mask, Plane, Size, State

_FLAGS_KEY = "flags"  # in a snapshot: is_confirmed, is_unregistrable


class Hybrid(Model):
    _viewport: ViewportTracker  # set by initialize or load_state

    def __init__(
        self,
        size: Size,
        settings: ModelSettings,
        parameters: HybridParameters | None = None,
        observer: Callable[[SegmentationResult], None] | None = None,
    ) -> None:
        """``observer`` is called with each segmentation, before the model is updated from it."""
        super().__init__(size, settings)
        self._parameters, self._observer = parameters or HybridParameters(), observer
        self._grid = Grid.from_pixel_size(size)
        self._regions: RegionCache | None = None
        self._is_confirmed = False
        # No two frames have registered on each other, as on open water, so a mismatch does not imply another view.
        self._is_unregistrable = False
        # Separate from the model's color mode, so that a switch is reported only once even with learning off.
        self._reported_color_mode = ColorMode.UNKNOWN

    def initialize(self, model_input: ModelInput) -> None:
        frame = self._create_frame_cache(model_input)
        self._viewport = ViewportTracker(BackgroundModel.from_frame(self._grid, self._parameters, frame))
        self._is_confirmed, self._reported_color_mode = False, frame.color_mode

    def reinitialize(self, model_input: ModelInput) -> None:
        self._is_unregistrable = not self._is_confirmed
        self.initialize(model_input)

    def process_frame(self, model_input: ModelInput) -> ModelOutput:
        if model_input.learn:
            return self._segment_and_update(model_input)
        with self._viewport.current.preserve_buffers():
            return self._segment_and_update(model_input)

    @property
    def is_confirmed(self) -> bool:
        return self._is_confirmed

    def get_background_image(self) -> Image:
        return self._viewport.home.render_image()

    def get_threshold_map(self) -> Image:
        return self._grid.upsample_plane(compute_threshold_map(self._viewport.home.cells, self._parameters.residuals))

    def release_buffers(self) -> None:
        self._regions = None
        for background in self._viewport.backgrounds:
            background.release_buffers()

    def get_state(self) -> State:
        flags = np.array([self._is_confirmed, self._is_unregistrable], np.uint8)
        return {_FLAGS_KEY: flags, **self._viewport.get_state()}

    def load_state(self, state: State) -> None:
        self._viewport = ViewportTracker.from_state(self._grid, self._parameters, state)
        self._is_confirmed, self._is_unregistrable = map(bool, state[_FLAGS_KEY])
        self._reported_color_mode = self._viewport.current.color_mode

    @property
    def memory_bytes(self) -> int:
        region_bytes = self._regions.memory_bytes if self._regions else 0
        return region_bytes + sum(background.memory_bytes for background in self._viewport.backgrounds)

    def _segment_and_update(self, model_input: ModelInput) -> ModelOutput:
        frame = self._create_frame_cache(model_input)
        result = self._segment_at_last_pose(frame) or self._register_and_segment(frame, model_input)
        if isinstance(result, RegistrationFailure):
            return ModelOutput(Status.UNKNOWN_VIEW, result.value)
        if self._observer:
            self._observer(result)
        output = self._create_output(result, model_input.settings.stationary_seconds)
        if model_input.learn:
            if result.pose.quality:
                self._is_confirmed, self._is_unregistrable = True, False
            update_model(result, model_input.settings.absorb_seconds)
        return output

    def _create_frame_cache(self, model_input: ModelInput) -> FrameCache:
        if self._regions is None or not self._regions.is_valid_for(model_input):
            self._regions = RegionCache(model_input, self._grid)
        is_new_visit = model_input.starts_visit(self._parameters.passes.min_visit_gap_seconds)
        return FrameCache(model_input, self._regions, is_new_visit=is_new_visit)

    def _segment_at_last_pose(self, frame: FrameCache) -> SegmentationResult | None:
        """Return None if the frame must be registered."""
        background = self._viewport.current
        frame_pass = select_pass(background, frame)
        if not can_reuse_pose(background, frame, frame_pass):
            return None
        threshold_scale = self._viewport.get_threshold_scale(background, frame)
        return segment_frame(background, frame, background.pose_tracker.pose, threshold_scale, frame_pass)

    def _register_frame(self, frame: FrameCache) -> tuple[BackgroundModel, Registration | RegistrationFailure]:
        if not frame.is_occluded or frame.is_new_visit:
            return self._viewport.register_frame(frame)
        frame.is_registered = True  # the camera has not moved, and a fit to the little that is visible would be wrong
        return self._viewport.current, self._viewport.current.pose_tracker.pose

    def _register_and_segment(
        self, frame: FrameCache, model_input: ModelInput
    ) -> SegmentationResult | RegistrationFailure:
        was_steady = self._viewport.current.pose_tracker.is_steady
        background, pose = self._register_frame(frame)
        is_unregistrable = pose is RegistrationFailure.MISMATCH and self._is_unregistrable
        is_hidden = model_input.is_occluded and isinstance(pose, RegistrationFailure)
        if pose is RegistrationFailure.FEATURELESS or is_unregistrable or is_hidden:
            assumed_pose = frame.initial_pose if frame.is_new_visit else background.pose_tracker.pose
            pose = Registration(assumed_pose.frame_to_model, 0.0)
        if isinstance(pose, RegistrationFailure):
            return pose
        if model_input.learn:
            background, pose = self._viewport.update_viewport(background, pose, frame)
        threshold_scale = self._viewport.get_threshold_scale(background, frame)
        # A steady camera is registered only if an update is due, or if a pass at its last pose was rejected.
        frame_pass = Pass.FULL if was_steady else select_pass(background, frame)
        result = segment_frame(background, frame, pose, threshold_scale, frame_pass)
        result = result or segment_frame(background, frame, pose, threshold_scale, Pass.FULL)
        assert result is not None, "a full pass on a registered frame reuses nothing"
        return result

    def _create_output(self, result: SegmentationResult, stationary_seconds: float) -> ModelOutput:
        grid, detection = self._grid, result.detection
        if detection and detection.has_objects:
            mask, score_map = self._draw_objects(result, detection)
            stationary_mask = self._draw_stationary_mask(result, detection, stationary_seconds)
        else:
            mask = score_map = np.zeros(self.size[::-1], np.uint8)
            stationary_mask = None
        is_switch = is_day_night_switch(self._reported_color_mode, result.color_mode)
        scene_change = SWITCH_DESCRIPTIONS[result.color_mode] if is_switch else ""
        self._reported_color_mode = result.color_mode
        registration = grid.scale_pose_to_pixels(self._viewport.convert_pose_to_home(result.background, result.pose))
        return ModelOutput(
            Status.OK, "", mask, score_map, stationary_mask, registration, scene_change, draw_removed_map(result)
        )

    def _draw_objects(self, result: SegmentationResult, detection: Detection) -> tuple[Mask, Plane]:
        """Return the mask in pixels and the score map in cells, both in frame coordinates."""
        coverage = refine_boundaries(
            detection.objects,
            detection.known,
            detection.log_odds,
            detection.residuals.features,
            self._parameters.boundary,
        )
        coverage, score_map = self._grid.warp_objects_to_frame(
            (coverage, detection.score_map), detection.objects, result.pose
        )
        return self._grid.upsample_plane(coverage, BOUNDARY_LEVEL), score_map

    def _draw_stationary_mask(self, result: SegmentationResult, detection: Detection, seconds: float) -> Plane | None:
        """Return the object cells that have been stationary for ``seconds``, in frame coordinates, or None."""
        background = result.background
        # The timers advance only in a full update.
        min_timer_seconds = seconds - background.seconds_since_update - result.frame.elapsed_seconds
        if min_timer_seconds > background.max_stationary_seconds:
            return None
        objects, color = detection.objects, detection.residuals.color
        mask = find_stationary_cells(background.cells, color, objects, min_timer_seconds, self._parameters.candidate)
        return None if mask is None else self._grid.warp_bytes_to_frame(unpack_bits(mask), result.pose)
