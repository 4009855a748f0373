"""The public interface to all three algorithms."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from tourwatch_models.algorithms.base import INITIAL_GHOST_LEVEL, Model, ModelInput, ModelOutput
from tourwatch_models.geometry import IDENTITY, Registration, compute_analysis_size, has_same_aspect_ratio
from tourwatch_models.image.frame_image import FrameImage
from tourwatch_models.masks.blobs import Blobs, find_blobs
from tourwatch_models.regions import RasterizedRegions, Regions
from tourwatch_models.relearn_timeout import RelearnTimeout
from tourwatch_models.result import Result, Status
from tourwatch_models.settings import Algorithm, ModelSettings
from tourwatch_models.types import Homography, Image, Size, State

# Lazy, so that a process loads only the kernels of the algorithms that it uses.
lazy from tourwatch_models.algorithms.hybrid.model import Hybrid
lazy from tourwatch_models.algorithms.keypoint_density.model import KeypointDensity
lazy from tourwatch_models.algorithms.mode_tracking.model import ModeTracking

_DEFAULT_INTERVAL_SECONDS = 1 / 25  # between frames that have no timestamp
_MODEL_KEY_PREFIX = "model."  # of the algorithm's arrays in a state
_SIZE_TIMEOUTS_KEY = "size_timeouts"  # optional in a state; a model may be evicted between the frames that they count
_ASPECT_RATIO_TIMEOUT_SECONDS = 2.0  # longer tolerates more odd frames, and is blind for longer after a real change
_MIN_GROWTH_RATIO = 1.25  # of pixel counts; a smaller gain in detail is not worth the learnt statistics
_GROWTH_TIMEOUT_SECONDS = 30.0  # the wait for a frame without objects, from which a larger model is best initialized

_FIRST_FRAME_REASON = "this is the first frame of the view"
_ASPECT_RATIO_CHANGE = "the aspect ratio changed"
_RELEARN_CHANGE = "the learnt view did not come back, so this one is learnt instead"


def create_subtractor(algorithm: Algorithm | str = Algorithm.HYBRID, **settings: Any) -> Subtractor:
    """Create a subtractor for one view. The keywords are the fields of ``ModelSettings``."""
    return Subtractor(ModelSettings.model_validate({"algorithm": algorithm, **settings}))


class Subtractor:
    """Learns the background of one view and segments frames against it. Not thread-safe.

    Args:
        settings: The algorithm and its settings.
        relearn_timeout_seconds: How long frames may fail to register before the model is reinitialized from one of
            them. With ``math.inf``, only ``reset`` discards a model that a second frame has matched.
        model_factory: Creates the model for an analysis size, in place of the settings' algorithm.
    """

    def __init__(
        self,
        settings: ModelSettings,
        *,
        relearn_timeout_seconds: float = 1200.0,
        model_factory: Callable[[Size, ModelSettings], Model] | None = None,
    ) -> None:
        self._create_model = model_factory or _create_model
        self.settings = settings
        self.relearn_timeout_seconds = relearn_timeout_seconds
        self.regions = Regions()
        self.reset()

    def reset(self) -> None:
        """Discard the model. The settings and regions are retained."""
        self._model: Model | None = None
        self._rasterized_regions: RasterizedRegions | None = None
        self._relearn_timeout = RelearnTimeout()
        self._aspect_ratio_timeout, self._growth_timeout = RelearnTimeout(), RelearnTimeout()
        self._last_timestamp: float | None = None
        self._interval_seconds = _DEFAULT_INTERVAL_SECONDS
        self.frames_learnt = 0

    def apply(
        self,
        image: Image | FrameImage,
        timestamp: float | None = None,
        *,
        learn: bool = True,
        is_new_visit: bool | None = None,
        initial_transform: Homography | None = None,
        is_occluded: bool = False,
    ) -> Result:
        """Segment a frame and update the model.

        Args:
            image: uint8, height x width x 3 (BGR) or height x width (grey). A frame of another size uses the same
                model, which grows if the frames stay larger. Another aspect ratio is a ``BAD_FRAME`` until it has
                lasted for 3 frames and 2 s, and then starts a new model.
            timestamp: The capture time in seconds. Without one, the last frame interval applies, initially 1/25 s.
            learn: If false, the model is not updated.
            is_new_visit: True if the camera has been elsewhere since the last frame, so that the pose is searched for;
                false to track it from the last frame. None infers this from the gap between timestamps.
            initial_transform: The 3 x 3 ``frame_to_model`` estimate, in this frame's pixels, at which the search of
                a new visit starts. None is the identity.
            is_occluded: The camera has not moved, and an object hides most of the view. The hybrid then keeps the
                last pose and illumination.

        Raises:
            ValueError: ``timestamp`` is not finite, or ``initial_transform`` is not an invertible 3 x 3 matrix.
        """
        if timestamp is not None and not math.isfinite(timestamp):
            raise ValueError(f"a timestamp must be a finite number of seconds, not {timestamp}")
        initial = IDENTITY if initial_transform is None else _parse_initial_transform(initial_transform)
        frame = image if isinstance(image, FrameImage) else FrameImage.from_array(image)
        model, scene_change = self._model, ""
        if model and not has_same_aspect_ratio(model.size, frame.frame_size):
            if learn:
                self._aspect_ratio_timeout.record_failure(self._compute_elapsed_seconds(timestamp))
            timeout_seconds = _ASPECT_RATIO_TIMEOUT_SECONDS if model.is_confirmed else 0.0
            if not (learn and self._aspect_ratio_timeout.has_expired(timeout_seconds)):
                return Result(Status.BAD_FRAME, frame.frame_size, "its aspect ratio differs from the learnt view's")
            model, scene_change = None, _ASPECT_RATIO_CHANGE
        if model is None:
            if not learn:
                return Result(Status.LEARNING, frame.frame_size, "nothing is learnt yet, and learning is off")
            self.reset()
            model = self._create_model(
                compute_analysis_size(frame.frame_size, self.settings.analysis_pixels), self.settings
            )
        if initial is not IDENTITY:
            initial = initial.rescale(frame.frame_size, model.size)

        regions = self._rasterize_regions(model.size)
        elapsed_seconds = self._compute_elapsed_seconds(timestamp)
        scale, screen_mask = regions.threshold_scale, regions.screen_mask
        model_input = ModelInput(
            frame, elapsed_seconds, learn, self.settings, scale, screen_mask, is_new_visit, initial, is_occluded
        )
        output = self._run_model(model, model_input)
        if learn and output.mask is not None:
            self._grow_model_if_due(model, model_input, output)
        for mask in (output.mask, output.removed_map):
            if mask is not None:
                regions.clip_mask(mask, output.registration)
        if learn and output.status is not Status.UNKNOWN_VIEW:
            self._record_learnt_frame(timestamp, elapsed_seconds)
        return _create_result(output, model.size, frame.frame_size, scene_change or output.scene_change)

    def configure(self, settings: ModelSettings, regions: Regions | None = None) -> None:
        """Replace the settings, and the regions if given. The model is discarded only if it is incompatible."""
        if not settings.is_model_compatible(self.settings):
            self.reset()
        self.settings, self.regions, self._rasterized_regions = settings, regions or self.regions, None

    def get_background_image(self) -> Image | None:
        """Return the background as BGR at the analysis size, or None before the first frame."""
        return self._model.get_background_image() if self._model else None

    def get_threshold_map(self) -> Image | None:
        """Return uint8 at the analysis size: 0 at the minimum threshold, up to 255 where dynamic background raises it.

        None before the first frame.
        """
        return self._model.get_threshold_map() if self._model else None

    def release_buffers(self) -> None:
        """Free the working memory between visits. The model is retained."""
        self._rasterized_regions = None
        if self._model:
            self._model.release_buffers()

    def get_state(self) -> State:
        """Return a copy of the model as named arrays, which is empty before the first frame."""
        if self._model is None:
            return {}
        timestamp = math.nan if self._last_timestamp is None else self._last_timestamp
        return {
            "size": np.array(self._model.size),
            "progress": np.array([timestamp, self._interval_seconds, self.frames_learnt]),
            _SIZE_TIMEOUTS_KEY: np.array([self._aspect_ratio_timeout.get_state(), self._growth_timeout.get_state()]),
            **{_MODEL_KEY_PREFIX + key: array for key, array in self._model.get_state().items()},
        }

    def load_state(self, state: State) -> None:
        """Replace the model with the ``get_state`` output of a subtractor that has compatible settings."""
        self.reset()
        if not state:
            return
        model = self._create_model(Size(*state["size"].tolist()), self.settings)
        prefix = _MODEL_KEY_PREFIX
        model.load_state({key.removeprefix(prefix): array for key, array in state.items() if key.startswith(prefix)})
        timestamp, self._interval_seconds, frames_learnt = state["progress"].tolist()
        self._last_timestamp = None if math.isnan(timestamp) else timestamp
        self._model, self.frames_learnt = model, int(frames_learnt)
        if _SIZE_TIMEOUTS_KEY in state:
            self._aspect_ratio_timeout.load_state(state[_SIZE_TIMEOUTS_KEY][0].tolist())
            self._growth_timeout.load_state(state[_SIZE_TIMEOUTS_KEY][1].tolist())

    @property
    def analysis_size(self) -> Size | None:
        """The size of the model in pixels, or None before the first frame."""
        return self._model.size if self._model else None

    @property
    def memory_bytes(self) -> int:
        return self._model.memory_bytes if self._model else 0

    def _rasterize_regions(self, size: Size) -> RasterizedRegions:
        if self._rasterized_regions is None or self._model is None:
            self._rasterized_regions = RasterizedRegions(self.regions, size, self.settings.sensitivity)
        return self._rasterized_regions

    def _compute_elapsed_seconds(self, timestamp: float | None) -> float:
        """Return the time since the last learnt frame, or the last interval if that is unknown or negative."""
        if timestamp is None or self._last_timestamp is None or timestamp < self._last_timestamp:
            return self._interval_seconds
        return timestamp - self._last_timestamp

    def _run_model(self, model: Model, model_input: ModelInput) -> ModelOutput:
        """Initialize a new model, or process the frame and apply the relearn timeout."""
        if model is not self._model:
            model.initialize(model_input)
            self._model = model
            return ModelOutput(Status.LEARNING, _FIRST_FRAME_REASON)
        output = model.process_frame(model_input)
        if output.status is Status.UNKNOWN_VIEW and model_input.learn:
            self._relearn_timeout.record_failure(model_input.elapsed_seconds)
            if self._relearn_timeout.has_expired(self.relearn_timeout_seconds if model.is_confirmed else 0.0):
                model.reinitialize(model_input)
                return ModelOutput(Status.LEARNING, _FIRST_FRAME_REASON, scene_change=_RELEARN_CHANGE)
        return output

    def _grow_model_if_due(self, model: Model, model_input: ModelInput, output: ModelOutput) -> None:
        """Replace a model that is smaller than the frames allow by a larger one, in the same coordinates."""
        size = compute_analysis_size(model_input.image.frame_size, self.settings.analysis_pixels)
        if size.pixel_count < _MIN_GROWTH_RATIO * model.size.pixel_count:
            self._growth_timeout.reset()
            return
        assert output.mask is not None
        self._growth_timeout.record_interval(model_input.elapsed_seconds)
        if not self._growth_timeout.has_expired(_GROWTH_TIMEOUT_SECONDS if output.mask.any() else 0.0):
            return
        self._growth_timeout.reset()
        self._model, self._rasterized_regions = self._create_model(size, self.settings), None
        regions = self._rasterize_regions(size)
        background = FrameImage.from_array(_compose_background(model, model_input.image, output, size))
        self._model.initialize(
            ModelInput(background, 0.0, True, self.settings, regions.threshold_scale, regions.screen_mask)
        )

    def _record_learnt_frame(self, timestamp: float | None, elapsed_seconds: float) -> None:
        self._last_timestamp, self._interval_seconds = timestamp, elapsed_seconds or self._interval_seconds
        self._relearn_timeout.reset()
        self._aspect_ratio_timeout.reset()
        self.frames_learnt += 1


def _create_model(size: Size, settings: ModelSettings) -> Model:
    match settings.algorithm:
        case Algorithm.HYBRID:
            return Hybrid(size, settings)
        case Algorithm.KEYPOINT_DENSITY:
            return KeypointDensity(size, settings)
        case Algorithm.MODE_TRACKING:
            return ModeTracking(size, settings)


def _compose_background(model: Model, frame: FrameImage, output: ModelOutput, size: Size) -> Image:
    """Return ``frame`` at ``size`` in model coordinates. The old background fills its objects and its margins."""
    assert output.mask is not None
    transform = (output.registration or IDENTITY).rescale(model.size, size).frame_to_model
    is_background = cv2.resize(cv2.erode(cv2.bitwise_not(output.mask), np.ones((5, 5), np.uint8)), size)
    is_background = cv2.warpPerspective(is_background, transform, size, flags=cv2.INTER_NEAREST)
    pixels = cv2.warpPerspective(
        frame.to_bgr(size), transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    background = cv2.resize(model.get_background_image(), size, interpolation=cv2.INTER_CUBIC)
    return cv2.copyTo(pixels, is_background, background)


def _parse_initial_transform(transform: Homography) -> Registration:
    """Validate a caller's matrix, since the kernels check neither bounds nor divisors."""
    matrix = np.array(transform, np.float64, order="C")
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not matrix[2, 2] or not np.linalg.det(matrix):
        raise ValueError(f"initial_transform must be a finite, invertible 3 x 3 homography, not {matrix.tolist()}")
    return Registration(matrix / matrix[2, 2], 0.0)


def _create_result(output: ModelOutput, model_size: Size, frame_size: Size, scene_change: str) -> Result:
    registration = output.registration and output.registration.rescale(model_size, frame_size)
    blobs = Blobs.empty()
    if output.mask is not None and output.score_map is not None:
        blobs = find_blobs(output.mask, output.score_map, output.stationary_mask, frame_size)
    removed = ghosts = Blobs.empty()
    if (ghost_map := output.removed_map) is not None:
        removed_map = ghost_map * (ghost_map > INITIAL_GHOST_LEVEL)
        removed, ghosts = (find_blobs(plane, plane, None, frame_size) for plane in (removed_map, ghost_map))
    return Result(
        output.status, frame_size, output.reason, blobs, registration, output.mask, scene_change, removed, ghosts
    )
