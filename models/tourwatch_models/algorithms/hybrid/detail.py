"""The green level of each pixel relative to its cell's mean. It sharpens the background image; detection ignores it."""

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.geometry import Registration, invert_homography, project_point
from tourwatch_models.jit.decorators import as_read_only, jit_inline, jit_no_alloc
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.masks.runs import Runs, find_bit_mask_runs
from tourwatch_models.types import Homography, Image

_DETAIL_ZERO = 128  # the offset that fits the signed difference into uint8


def create_detail(grid: Grid) -> Image:
    return np.full((grid.cell_side * grid.size.height, grid.cell_side * grid.size.width), _DETAIL_ZERO, np.uint8)


def update_detail(detail: Image, frame: Image, mask: BitMask, grid: Grid, pose: Registration) -> None:
    """Overwrite the detail of the cells in ``mask`` from a BGR frame at the analysis size. ``pose`` is in cells."""
    if grid.cell_side > 1:
        model_to_frame = invert_homography(grid.scale_pose_to_pixels(pose).frame_to_model)
        _copy_detail(detail, as_read_only(frame), find_bit_mask_runs(mask, grid.padded_size.width), model_to_frame)


def render_with_detail(cell_image: Image, detail: Image, grid: Grid) -> Image:
    """Upsample unpadded BGR cells to the analysis size, and add the detail to each channel."""
    size = detail.shape[::-1]
    interpolated = cv2.resize(cell_image, size, interpolation=cv2.INTER_CUBIC)
    cell_green = cv2.resize(cv2.extractChannel(cell_image, 1), size, interpolation=cv2.INTER_NEAREST)
    correction = cv2.subtract(cell_green, cv2.extractChannel(interpolated, 1), dtype=cv2.CV_16S) + detail - _DETAIL_ZERO
    image = cv2.add(interpolated, cv2.merge([correction] * 3), dtype=cv2.CV_8U)
    return image[: grid.pixel_size.height, : grid.pixel_size.width].copy()


@jit_no_alloc
def _copy_detail(detail: Image, frame: Image, runs: Runs, model_to_frame: Homography) -> None:
    for run in range(len(runs)):
        y = 2 * runs[run, 0]
        for x in range(2 * runs[run, 1], min(2 * runs[run, 2], detail.shape[1]), 2):
            frame_x, frame_y = project_point(model_to_frame, float(x), float(y))
            greens = (
                _sample_green(frame, frame_x, frame_y),
                _sample_green(frame, frame_x + 1, frame_y),
                _sample_green(frame, frame_x, frame_y + 1),
                _sample_green(frame, frame_x + 1, frame_y + 1),
            )
            mean = (greens[0] + greens[1] + greens[2] + greens[3] + 2) // 4
            for index in range(4):
                detail[y + index // 2, x + index % 2] = min(max(greens[index] - mean + _DETAIL_ZERO, 0), 255)


@jit_inline
def _sample_green(frame: Image, x: float, y: float) -> int:
    """Nearest-neighbour sampling, with a replicated border."""
    row, column = min(max(int(y + 0.5), 0), frame.shape[0] - 1), min(max(int(x + 0.5), 0), frame.shape[1] - 1)
    return int(np.int32(frame[row, column, 1]))
