"""Warps between frame and model coordinates. The frame and the model have the same size."""

import cv2
import numpy as np

from tourwatch_models.geometry import Registration, invert_homography, is_identity
from tourwatch_models.image.warp import warp_image
from tourwatch_models.types import Image, Mask, Size

_SUBPIXEL_BITS = 4


def warp_to_model(frame: Image, registration: Registration) -> Image:
    """Return a new grey or BGR image in model coordinates. The frame's border is replicated where it is not visible."""
    if is_identity(registration):
        return frame.copy()
    model_to_frame = invert_homography(registration.frame_to_model)
    return warp_image(frame, frame.shape[1], 1, model_to_frame, Size(*frame.shape[1::-1]))


def warp_to_frame(plane: Image, registration: Registration) -> Image:
    """Return a new mask or map in frame coordinates, by nearest neighbour. It is 0 outside the model."""
    if is_identity(registration):
        return plane.copy()
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(plane, registration.frame_to_model, plane.shape[1::-1], flags=flags)


def compute_visible_mask(registration: Registration, size: Size, screen_mask: Mask | None = None) -> Mask:
    """Return the model pixels that the frame shows.

    Args:
        registration: Of the frame.
        size: Of the frame and the model, in pixels.
        screen_mask: Pixels to exclude, in frame coordinates.
    """
    visible_mask = np.zeros(size[::-1], np.uint8)
    frame_corners = np.array([[(0, 0), (1, 0), (1, 1), (0, 1)]], float) * (size.width - 1, size.height - 1)
    model_corners = cv2.perspectiveTransform(frame_corners, registration.frame_to_model)
    polygon = np.rint(model_corners * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillConvexPoly(visible_mask, polygon, (255,), shift=_SUBPIXEL_BITS)
    if screen_mask is not None:
        visible_mask[warp_to_model(screen_mask, registration) > 0] = 0
    return visible_mask
