"""The threshold scale and screen mask in cells, cached because they and the pose rarely change."""

import numpy as np

from tourwatch_models.algorithms.base import ModelInput
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.geometry import Registration
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Plane


class RegionCache:
    def __init__(self, model_input: ModelInput, grid: Grid) -> None:
        self.grid = grid
        self._source_scale, self._source_screen_mask = model_input.threshold_scale, model_input.screen_mask
        self.screen_mask = None if model_input.screen_mask is None else grid.downsample_image(model_input.screen_mask)
        self.threshold_scale: Plane  # in the coordinates of the home model; a single row if it is uniform
        if isinstance(model_input.threshold_scale, np.ndarray):
            self.threshold_scale = grid.add_padding(grid.downsample_image(model_input.threshold_scale))
        else:
            self.threshold_scale = np.full((1, grid.padded_size.width), model_input.threshold_scale, np.float32)
        self.min_threshold_scale = float(self.threshold_scale.min())
        self._visible: tuple[bytes, BitMask] | None = None

    def is_valid_for(self, model_input: ModelInput) -> bool:
        return model_input.threshold_scale is self._source_scale and model_input.screen_mask is self._source_screen_mask

    def get_visible_mask(self, pose: Registration) -> BitMask:
        """Return the model cells that a frame at ``pose`` shows. The caller must not modify the mask."""
        transform_key = pose.frame_to_model.tobytes()
        if self._visible is None or self._visible[0] != transform_key:
            self._visible = transform_key, self.grid.compute_visible_mask(pose, self.screen_mask)
        return self._visible[1]

    @property
    def memory_bytes(self) -> int:
        return self.threshold_scale.nbytes + (0 if self.screen_mask is None else self.screen_mask.nbytes)
