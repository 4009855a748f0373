"""The grid of cells on which the hybrid operates, and resampling between it and a frame.

A cell is 2 x 2 pixels: that is the chroma resolution of video, and averaging halves the noise. Rows are padded to
whole *tiles* of 32 cells, the width of a SIMD vector. A ``Plane`` is rows x padded columns, and a ``BitMask`` has
one word per tile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from tourwatch_models.geometry import (
    IDENTITY,
    Registration,
    compute_max_shift,
    invert_homography,
    is_identity,
    make_scale_translation,
    multiply_homographies,
)
from tourwatch_models.image.warp import warp_image
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, convert, mask_to_bits, where
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, pack_bits, threshold_above, unpack_bits
from tourwatch_models.registration import compute_visible_mask, warp_to_model
from tourwatch_models.types import Image, Mask, Plane, Size, allocate_like

type TiledImage = NDArray[Any]
"""Three values per cell: rows x tiles x 3 x 32."""

_MAX_FRAME_ERROR_CELLS, _MAX_MASK_ERROR_CELLS = 0.08, 0.15  # of a warp; less is slower
_KERNEL_3X3 = np.ones((3, 3), np.uint8)
_MIN_DOWNSAMPLED_PIXELS = 240 * 180  # a smaller image has one cell per pixel, or too few would remain for registration


@dataclass(frozen=True, slots=True)
class Grid:
    """A ``pose`` parameter maps the cells of a frame to those of the model."""

    pixel_size: Size  # the analysis size
    cell_side: int  # in pixels: 1 or 2
    size: Size  # in cells
    padded_size: Size

    @classmethod
    def from_pixel_size(cls, pixel_size: Size) -> Grid:
        cell_side = 2 if pixel_size.pixel_count >= _MIN_DOWNSAMPLED_PIXELS else 1
        size = Size(-(-pixel_size.width // cell_side), -(-pixel_size.height // cell_side))
        return cls(pixel_size, cell_side, size, Size(-(-size.width // LANES) * LANES, size.height))

    @property
    def tile_shape(self) -> tuple[int, int]:
        """Rows x tiles."""
        return self.size.height, self.padded_size.width // LANES

    def create_plane(self, dtype: DTypeLike) -> Plane:
        return np.zeros(self.padded_size[::-1], dtype)

    def create_tiled_image(self, dtype: DTypeLike) -> TiledImage:
        return np.zeros((*self.tile_shape, 3, LANES), dtype)

    def add_padding(self, image: Image) -> Image:
        return _replicate_border(image, self.padded_size.width, len(image))

    def remove_padding(self, plane: Plane) -> Image:
        return plane[:, : self.size.width]

    def downsample_image(self, image: Image) -> Image:
        """Return the mean of each cell of an image at ``pixel_size``, without padding."""
        if self.cell_side == 1:
            return image
        even_sized = _replicate_border(image, 2 * self.size.width, 2 * self.size.height)
        return cv2.resize(even_sized, self.size, interpolation=cv2.INTER_AREA)

    def upsample_plane(self, plane: Plane, threshold: int = 0) -> Image:
        """Interpolate a uint8 plane to a new image at ``pixel_size``. A nonzero ``threshold`` binarizes it."""
        if self.cell_side == 2:
            image = _upsample_2x(plane, self.size.width, threshold).view(np.uint8)
        else:
            image = unpack_bits(threshold_above(plane, threshold - 1.0)) if threshold else plane.copy()
        return np.ascontiguousarray(image[: self.pixel_size.height, : self.pixel_size.width])

    def sample_frame(self, frame: Image, pose: Registration) -> Image:
        """Return the mean of a BGR frame under each model cell, with padding. Warping its cells instead would alias."""
        model_to_pixels = invert_homography(pose.frame_to_model)
        model_to_pixels[:2] *= self.cell_side
        return warp_image(
            frame, self.pixel_size.width, self.cell_side, model_to_pixels, self.padded_size, _MAX_FRAME_ERROR_CELLS
        )

    def compute_visible_mask(self, pose: Registration, screen_mask: Mask | None) -> BitMask:
        """Return the model cells that are entirely inside the frame and outside ``screen_mask``, which is in cells."""
        if is_identity(pose):
            visible = np.full(self.size[::-1], 255, np.uint8)
        else:
            visible = cv2.erode(compute_visible_mask(pose, self.size), _KERNEL_3X3)
        if screen_mask is not None:
            visible[warp_to_model(screen_mask, pose) > 0] = 0
        return pack_bits(visible)

    def warp_bytes_to_frame(self, plane: Plane, pose: Registration) -> Plane:
        """Warp a uint8 plane to the frame's cells, with a replicated border. The identity returns ``plane`` itself."""
        if is_identity(pose):
            return plane
        return warp_image(plane, self.size.width, 1, pose.frame_to_model, self.padded_size, _MAX_MASK_ERROR_CELLS)

    def warp_objects_to_frame(self, planes: Sequence[Plane], objects: BitMask, pose: Registration) -> Sequence[Plane]:
        """A faster ``warp_bytes_to_frame`` for planes that are 0 but in or beside ``objects``, which is not empty."""
        if is_identity(pose):
            return planes
        rows, margin = (
            objects.ravel().nonzero()[0] // objects.shape[1],
            compute_max_shift(pose, IDENTITY, self.size) * 1.2 + 3,
        )
        top, bottom = int(max(rows[0] - margin, 0)), int(min(rows[-1] + margin + 1, self.size.height))
        band_to_model = multiply_homographies(pose.frame_to_model, make_scale_translation(1.0, 0.0, float(top)))
        warped = [self.create_plane(np.uint8) for _ in planes]
        for source, target in zip(planes, warped, strict=True):
            target[top:bottom] = warp_image(
                source, self.size.width, 1, band_to_model, Size(target.shape[1], bottom - top), _MAX_MASK_ERROR_CELLS
            )
        return warped

    def warp_plane_to_frame(self, plane: Plane, pose: Registration, interpolation: int) -> Plane:
        """A slower ``warp_bytes_to_frame`` for any dtype and OpenCV ``interpolation``. Always returns a new plane."""
        source, flags = self.remove_padding(plane), interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            source, pose.frame_to_model, self.padded_size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def scale_pose_to_pixels(self, pose: Registration) -> Registration:
        return pose if is_identity(pose) else pose.rescale(self.size, self._covered_size)

    def scale_pose_to_cells(self, pixel_pose: Registration) -> Registration:
        return pixel_pose if is_identity(pixel_pose) else pixel_pose.rescale(self._covered_size, self.size)

    @property
    def _covered_size(self) -> Size:
        """``pixel_size``, rounded up to whole cells."""
        return Size(self.cell_side * self.size.width, self.cell_side * self.size.height)


def _replicate_border(image: Image, width: int, height: int) -> Image:
    bottom, right = height - image.shape[0], width - image.shape[1]
    if not bottom and not right:
        return image
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE, allocate_like(image, (width, height)))


@jit
def _upsample_2x(plane: Plane, width: int, threshold: int) -> NDArray[np.uint16]:
    """Bilinear upsampling. Each output element holds two horizontally adjacent pixels."""
    pixel_pairs = np.empty((2 * len(plane), plane.shape[1]), np.uint16)
    _upsample_rows(plane, width, threshold, np.empty(plane.shape[1] + 2, np.uint16), pixel_pairs)
    return pixel_pairs


@jit_no_alloc
def _upsample_rows(plane: Plane, width: int, threshold: int, row_buffer: Plane, pixel_pairs: Plane) -> None:
    for y in range(len(pixel_pairs)):
        near_row, far_row = y // 2, min(max(y // 2 - 1 + 2 * (y % 2), 0), len(plane) - 1)
        union = convert(0, np.uint8)
        for x in range(0, pixel_pairs.shape[1], LANES):
            union = union | load(plane, (near_row, x)) | load(plane, (far_row, x))
        if not mask_to_bits(union > 0):
            for x in range(0, pixel_pairs.shape[1], LANES):
                store(pixel_pairs, (y, x), convert(0, np.uint16))
            continue
        for x in range(0, pixel_pairs.shape[1], LANES):
            store(row_buffer, x + 1, _load_uint16(plane, near_row, x) * 3 + _load_uint16(plane, far_row, x))
        row_buffer[0], row_buffer[width + 1] = row_buffer[1], row_buffer[width]
        for x in range(0, pixel_pairs.shape[1], LANES):
            center = load(row_buffer, x + 1) * 3 + 8
            left, right = (center + load(row_buffer, x)) >> 4, (center + load(row_buffer, x + 2)) >> 4
            if threshold:
                left, right = where(left >= threshold, 255, left & 0), where(right >= threshold, 255, right & 0)
            store(pixel_pairs, (y, x), left | right << 8)


@jit_inline
def _load_uint16(plane: Plane, y: int, x: int) -> Vector:
    return convert(load(plane, (y, x)), np.uint16)
