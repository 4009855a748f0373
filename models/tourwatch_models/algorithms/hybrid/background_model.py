"""The state of one background model, and its snapshot format. update.py changes it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.cells import CellStatistics
from tourwatch_models.algorithms.hybrid.color_mode import ColorMode
from tourwatch_models.algorithms.hybrid.detail import create_detail, render_with_detail, update_detail
from tourwatch_models.algorithms.hybrid.flash_history import FlashHistory
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.illumination import IlluminationTables
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_models.algorithms.hybrid.pose_tracker import PoseTracker
from tourwatch_models.algorithms.hybrid.residuals import ResidualBuffers, compute_residuals
from tourwatch_models.algorithms.hybrid.tile_gating import TileGate
from tourwatch_models.algorithms.hybrid.tolerances import ToleranceFactors
from tourwatch_models.geometry import IDENTITY, Registration
from tourwatch_models.illumination import IlluminationModel
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Image, Plane, State

# The snapshot format; cells.py has the per-cell arrays.
_SCALARS_KEY = "numbers"
_TRANSFORM_KEY = "frame_to_model"
_LOG_GAIN_KEY = "light_field"
_DETAIL_KEY = "detail"
_DAYTIME_IMAGE_KEY = "colours"


class LongTermReference(NamedTuple):
    mode: Image  # padded BGR cells
    age_seconds: float  # of the model, when it was copied


@dataclass(eq=False, slots=True)
class BackgroundModel:
    grid: Grid
    parameters: HybridParameters
    cells: CellStatistics
    detail: Image
    pose_tracker: PoseTracker
    illumination: IlluminationModel  # from the frame of the last full update to the model
    color_mode: ColorMode
    daytime_image: Image | None = None  # in infrared: the last mode in color, for the cells that objects hide at dawn
    update_count: int = 0
    seconds_since_update: float = 0.0
    seconds_since_adaptation: float = 0.0  # of the model's illumination
    foreground_fraction: float = 0.0  # of the last learnt frame

    # The rest is not stored.
    max_stationary_seconds: float = math.inf  # an upper bound on ``cells.stationary_seconds``
    tile_gate: TileGate | None = None  # None forces a full pass
    is_stable: bool = False  # the last full pass found only the objects of the frame before it
    tolerance_factors: ToleranceFactors | None = None  # of the last full update
    empty_mask: BitMask = field(init=False)  # shared, and never written
    previous_objects: BitMask = field(init=False)  # of the last learnt frame
    evidence: Plane | None = None  # of that frame; see ``ObjectSelector``
    tracked_cells: BitMask = field(init=False)  # in or near its possible objects
    previous_changed: BitMask = field(init=False)
    references: list[LongTermReference] = field(default_factory=list)  # of this dwell, oldest first
    slow_objects: BitMask | None = None  # of the last comparison with a reference
    flash_history: FlashHistory = field(init=False)
    _buffers: ResidualBuffers | None = None
    _tables: tuple[IlluminationModel, IlluminationTables] | None = None

    def __post_init__(self) -> None:
        self.flash_history, self.empty_mask = FlashHistory(self.grid), np.zeros(self.grid.tile_shape, np.uint32)
        self.previous_objects = self.tracked_cells = self.previous_changed = self.empty_mask

    @classmethod
    def from_frame(cls, grid: Grid, parameters: HybridParameters, frame: FrameCache) -> BackgroundModel:
        """Initialize a model in the coordinates of ``frame``."""
        image, visible = frame.align_to_model(IDENTITY)
        cells = CellStatistics.from_image(grid, image, visible, parameters.update.initial_weight)
        detail = create_detail(grid)
        update_detail(detail, frame.pixel_image, visible, grid, IDENTITY)
        pose_tracker = PoseTracker(grid, parameters.pose)
        return cls(grid, parameters, cells, detail, pose_tracker, IlluminationModel.identity(), frame.color_mode)

    def warp_to_frame(self, pose: Registration) -> BackgroundModel:
        """Return a copy in the coordinates of a frame at ``pose``."""
        grid, parameters = self.grid, self.parameters
        return BackgroundModel(
            grid,
            parameters,
            self.cells.warp_to_frame(grid, pose, parameters.viewport.copy_weight),
            create_detail(grid),
            PoseTracker(grid, parameters.pose, Registration(IDENTITY.frame_to_model, pose.quality)),
            self.illumination,
            self.color_mode,
            update_count=self.update_count,
            seconds_since_update=self.seconds_since_update,
        )

    def compute_residuals(
        self,
        image: Image,
        visible: BitMask,
        illumination: IlluminationModel,
        factors: ToleranceFactors,
        cells: CellStatistics,
        threshold_scale: Plane,
        tile_states: Plane | None = None,
    ) -> tuple[ResidualBuffers, float]:
        """Run ``residuals.compute_residuals`` with this model's cached tables. Return its reused buffers as well."""
        if self._tables is None or self._tables[0] is not illumination:
            self._tables = illumination, IlluminationTables.from_model(illumination, self.grid)
        self._buffers = buffers = self._buffers or ResidualBuffers.from_grid(self.grid)
        tables, parameters = self._tables[1], self.parameters.residuals
        return buffers, compute_residuals(
            image, visible, tables, factors, cells, threshold_scale, tile_states, parameters, buffers
        )

    @contextmanager
    def preserve_buffers(self) -> Iterator[None]:
        """For a frame that is not learnt, since an incremental pass reads what earlier frames left in the buffers."""
        original = self._buffers
        if original and self.tile_gate:
            self._buffers = ResidualBuffers._make(array.copy() for array in original)
        try:
            yield
        finally:
            self._buffers = original or self._buffers

    def render_image(self) -> Image:
        """Return BGR at the analysis size, in the illumination of the last full update."""
        cell_image = self.illumination.invert().apply(self.grid.remove_padding(self.cells.render_mode()))
        return render_with_detail(cell_image, self.detail, self.grid)

    def release_buffers(self) -> None:
        self._buffers = self._tables = self.tile_gate = self.tolerance_factors = self.evidence = None
        self.previous_objects = self.empty_mask
        self.references.clear()

    def get_state(self) -> State:
        pose = self.pose_tracker.pose
        scalars = [
            pose.quality,
            self.pose_tracker.age_seconds,
            self.illumination.gamma,
            self.color_mode,
            self.update_count,
            self.seconds_since_update,
            self.seconds_since_adaptation,
            self.foreground_fraction,
        ]
        return {
            _SCALARS_KEY: np.array(scalars),
            _TRANSFORM_KEY: pose.frame_to_model.copy(),
            _LOG_GAIN_KEY: self.illumination.log_gain.copy(),
            _DETAIL_KEY: self.detail.copy(),
            **({} if self.daytime_image is None else {_DAYTIME_IMAGE_KEY: self.daytime_image.copy()}),
            **self.cells.get_state(),
        }

    @classmethod
    def from_state(cls, grid: Grid, parameters: HybridParameters, state: State) -> BackgroundModel:
        scalars = state[_SCALARS_KEY].tolist()
        quality, age_seconds, gamma, color_mode, update_count = scalars[:5]
        seconds_since_update, seconds_since_adaptation, foreground_fraction = scalars[5:]
        return cls(
            grid,
            parameters,
            CellStatistics.from_state(state),
            state[_DETAIL_KEY].copy(),
            PoseTracker(grid, parameters.pose, Registration(state[_TRANSFORM_KEY].copy(), quality), age_seconds),
            IlluminationModel(gamma, state[_LOG_GAIN_KEY].copy()),
            ColorMode(int(color_mode)),
            daytime_image=state[_DAYTIME_IMAGE_KEY].copy() if _DAYTIME_IMAGE_KEY in state else None,
            update_count=int(update_count),
            seconds_since_update=seconds_since_update,
            seconds_since_adaptation=seconds_since_adaptation,
            foreground_fraction=foreground_fraction,
        )

    @property
    def memory_bytes(self) -> int:
        buffers = [*(self._buffers or ()), *(self.tile_gate or ()), *(self._tables[1] if self._tables else ())]
        arrays = [
            *self.cells,
            self.detail,
            self.illumination.log_gain,
            self.daytime_image,
            self.evidence,
            *buffers,
            self.flash_history.onset_counts,
            self.flash_history.residuals,
        ]
        arrays += [reference.mode for reference in self.references]
        return sum(array.nbytes for array in arrays if array is not None) + self.pose_tracker.memory_bytes
