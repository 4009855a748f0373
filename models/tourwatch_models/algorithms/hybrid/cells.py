"""The per-cell statistics of a background model, and their snapshot format."""

from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import COLOR_ONE, WEIGHT_ONE
from tourwatch_models.algorithms.hybrid.grid import Grid, TiledImage
from tourwatch_models.geometry import Registration, invert_homography
from tourwatch_models.illumination import CLIPPED_LEVEL
from tourwatch_models.jit.decorators import jit_no_alloc
from tourwatch_models.jit.vector import LANES, convert, minimum, split_channels, where
from tourwatch_models.jit.vector_memory import load, store_pixels
from tourwatch_models.masks.bit_mask import BitMask, erode_mask, unpack_bits
from tourwatch_models.types import Image, Plane, State

# Many cameras draw a dark line around the image, which is misaligned under any transform but the identity.
BORDER_CELLS = 2
# The stationary time on an object's first frame: nonzero, but excluding the unobserved time before that frame.
ARRIVAL_SECONDS = 2.0**-10


class _StoredArray(NamedTuple):
    key: str
    step: int = 1  # of quantization, in fixed-point units; finer steps are mostly noise, which does not compress
    rounding_offset: int = 0


# The snapshot format, by field of CellStatistics. Weights are rounded up, since zero means that there is no color.
_STORED_ARRAYS = {
    "mode": _StoredArray("mode", 32, 16),
    "is_clipped": _StoredArray("clipped"),
    "weight": _StoredArray("votes", 16, 15),
    "residual_scale": _StoredArray("spread", 64, 32),
    "candidate_mode": _StoredArray("rival", 128, 64),
    "candidate_weight": _StoredArray("rival_votes", 16, 15),
    "stationary_seconds": _StoredArray("still_seconds"),
}


class CellStatistics(NamedTuple):
    """Colors are BGR in the model's illumination, which follows that of the frames slowly."""

    mode: TiledImage  # uint16: the background color
    is_clipped: TiledImage  # uint8: 1 where every observation was saturated, so that the mode is a lower bound
    weight: Plane  # uint16: the support of the mode; 0 if the cell has no mode
    residual_scale: TiledImage  # uint16: the robust mean of the luma, chroma and edge residuals
    candidate_mode: TiledImage  # uint16: the most frequent other color: a stopped object, or the surface under a ghost
    candidate_weight: Plane  # uint16
    stationary_seconds: Plane  # float32: how long the candidate has occluded the mode

    @classmethod
    def from_image(cls, grid: Grid, image: Image, visible: BitMask, weight: float) -> CellStatistics:
        """Initialize from padded BGR cells. Only the ``visible`` ones get ``weight``."""
        return cls(
            mode=grid.create_tiled_image(np.uint16),
            is_clipped=grid.create_tiled_image(np.uint8),
            weight=(unpack_bits(visible) > 0) * np.uint16(weight * WEIGHT_ONE),
            residual_scale=grid.create_tiled_image(np.uint16),
            candidate_mode=grid.create_tiled_image(np.uint16),
            candidate_weight=grid.create_plane(np.uint16),
            stationary_seconds=grid.create_plane(np.float32),
        ).replace_colors(image)

    def render_mode(self) -> Image:
        """Return the mode as padded uint8 BGR, with 255 where it is clipped."""
        image = np.empty((*self.weight.shape, 3), np.uint8)
        _render_mode(self.mode, self.is_clipped, image)
        return image

    def replace_colors(self, mode: Image, candidate_mode: Image | None = None) -> CellStatistics:
        """Return a copy with colors from padded uint8 BGR. It shares the other arrays."""
        levels = _convert_to_tiles(mode)
        cells = self._replace(mode=_convert_to_fixed(levels), is_clipped=(levels >= CLIPPED_LEVEL).view(np.uint8))
        if candidate_mode is None:
            return cells
        return cells._replace(candidate_mode=_convert_to_fixed(_convert_to_tiles(candidate_mode)))

    def warp_to_frame(self, grid: Grid, pose: Registration, max_weight: float) -> CellStatistics:
        """Return a copy in the coordinates of a frame at ``pose``. Cells outside the model get a weight of 0."""

        def warp_array(array: TiledImage | Plane) -> TiledImage | Plane:
            interpolation = cv2.INTER_CUBIC if array is self.mode else cv2.INTER_NEAREST
            if array.ndim == 2:
                return grid.warp_plane_to_frame(array, pose, interpolation)
            planes = [grid.warp_plane_to_frame(plane, pose, interpolation) for plane in convert_to_planar(array)]
            return _convert_from_planar(np.stack(planes))

        cells = CellStatistics(*map(warp_array, self))
        covered = grid.compute_visible_mask(Registration(invert_homography(pose.frame_to_model), pose.quality), None)
        np.minimum(cells.weight, round(max_weight * WEIGHT_ONE), out=cells.weight)
        cells.weight[unpack_bits(erode_mask(covered, BORDER_CELLS)) == 0] = 0
        return cells

    def get_state(self) -> State:
        """Return quantized, planar arrays, which compress best."""
        has_candidate = (self.candidate_weight > 0).reshape(len(self.weight), -1, 1, LANES)
        cells = self._replace(candidate_mode=self.candidate_mode * has_candidate)
        state = {}
        for field_name, (key, step, rounding_offset) in _STORED_ARRAYS.items():
            array = getattr(cells, field_name)
            if step > 1:
                array = ((array.astype(np.uint32) + rounding_offset) // step).astype(np.uint16)
            state[key] = convert_to_planar(array) if array.ndim == 4 else array.copy()
        return state

    @classmethod
    def from_state(cls, state: State) -> CellStatistics:
        arrays = {}
        for field_name, (key, step, _) in _STORED_ARRAYS.items():
            array = _convert_from_planar(state[key]) if state[key].ndim == 3 else state[key].copy()
            arrays[field_name] = np.minimum(array, 0xFFFF // step) * np.uint16(step) if step > 1 else array
        return cls(**arrays)


def convert_to_planar(image: TiledImage) -> Plane:
    """Return a new array of 3 x rows x padded columns."""
    return image.transpose(2, 0, 1, 3).copy().reshape(3, len(image), -1)


def _convert_from_planar(planes: Plane) -> TiledImage:
    return planes.reshape(3, planes.shape[1], -1, LANES).transpose(1, 2, 0, 3).copy()


def _convert_to_tiles(padded_image: Image) -> TiledImage:
    return padded_image.reshape(len(padded_image), -1, LANES, 3).transpose(0, 1, 3, 2).copy()


def _convert_to_fixed(levels: TiledImage) -> TiledImage:
    return levels.astype(np.uint16) * np.uint16(COLOR_ONE)


@jit_no_alloc
def _render_mode(mode: TiledImage, is_clipped: TiledImage, image: Image) -> None:
    for y in range(mode.shape[0]):
        for tile in range(mode.shape[1]):
            levels = convert(minimum((load(mode, (y, tile)) + COLOR_ONE // 2) / COLOR_ONE, 255), np.uint8)
            blue, green, red = split_channels(where(load(is_clipped, (y, tile)) > 0, 255, levels))
            store_pixels(image, (y, tile * LANES), blue, green, red)
