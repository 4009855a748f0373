"""The representations of one frame, computed on demand because most frames of a stream need only some."""

from functools import cached_property

from tourwatch_models.algorithms.base import ModelInput
from tourwatch_models.algorithms.hybrid.color_mode import ColorMode, detect_color_mode
from tourwatch_models.algorithms.hybrid.region_cache import RegionCache
from tourwatch_models.geometry import Registration, is_identity
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Image


class FrameCache:
    def __init__(self, model_input: ModelInput, regions: RegionCache, *, is_new_visit: bool) -> None:
        self.regions, self._grid = regions, regions.grid
        self._model_input = model_input
        self.elapsed_seconds = model_input.elapsed_seconds  # since the last learnt frame
        self.is_new_visit, self.is_occluded = is_new_visit, model_input.is_occluded
        self.is_registered = False  # if false, the pose of the last frame is reused
        self._aligned: tuple[Registration, tuple[Image, BitMask]] | None = None

    @property
    def initial_pose(self) -> Registration:
        """The caller's estimate of the pose in the home model, in cells."""
        return self._grid.scale_pose_to_cells(self._model_input.initial_registration)

    @property
    def pixel_image(self) -> Image:
        """BGR at the analysis size."""
        return self._model_input.image.to_bgr(self._grid.pixel_size)

    @cached_property
    def cell_image(self) -> Image:
        """BGR cells in frame coordinates, without padding."""
        if self._grid.cell_side == 1:
            return self.pixel_image.copy()  # the caller owns the pixels, and the tile gate retains this image
        return self._model_input.image.to_half_size_bgr(self._grid.pixel_size)

    @cached_property
    def color_mode(self) -> ColorMode:
        return detect_color_mode(self.cell_image)

    def align_to_model(self, pose: Registration) -> tuple[Image, BitMask]:
        """Return padded BGR cells in model coordinates, and the mask of those that the frame shows."""
        if self._aligned is None or self._aligned[0] is not pose:
            grid = self._grid
            image = (
                grid.add_padding(self.cell_image) if is_identity(pose) else grid.sample_frame(self.pixel_image, pose)
            )
            self._aligned = pose, (image, self.regions.get_visible_mask(pose))
        return self._aligned[1]
