"""Polygons that restrict detection or change its sensitivity, and their rasterization."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tourwatch_models.geometry import Registration, invert_homography
from tourwatch_models.types import Mask, Size

type Polygon = tuple[tuple[float, float], ...]
"""Vertices as (x, y), in fractions of the image's width and height."""

_SUBPIXEL_BITS = 4  # fractional bits of the vertices that are passed to cv2.fillPoly


@dataclass(frozen=True)
class Regions:
    """``screen`` is in frame coordinates. The others are in model coordinates, so they follow the scene."""

    include: tuple[Polygon, ...] = ()  # if not empty, foreground outside them is discarded
    exclude: tuple[Polygon, ...] = ()
    sensitivities: tuple[tuple[Polygon, float], ...] = ()  # where they overlap, the highest applies
    screen: tuple[Polygon, ...] = ()  # overlays, such as a burnt-in clock

    def compute_threshold_scale(self, size: Size, sensitivity: float) -> float | NDArray[np.float32]:
        """Return the factor on detection thresholds: a scalar, or height x width if there are ``sensitivities``.

        ``sensitivity``, from 0 to 1, applies outside their polygons.
        """
        if not self.sensitivities:
            return _convert_to_threshold_scale(sensitivity)
        scale = np.full(size[::-1], _convert_to_threshold_scale(sensitivity), np.float32)
        for polygon, local_sensitivity in sorted(self.sensitivities, key=lambda pair: pair[1]):
            _fill_polygons(scale, (polygon,), None, _convert_to_threshold_scale(local_sensitivity))
        return scale

    def draw_screen_mask(self, size: Size) -> Mask | None:
        return draw_polygons(self.screen, size) if self.screen else None

    def draw_detection_mask(self, size: Size, registration: Registration | None) -> Mask:
        """Return the pixels of a frame where foreground is reported. ``registration`` must be at ``size``."""
        mask = draw_polygons(self.include, size, registration) if self.include else np.full(size[::-1], 255, np.uint8)
        _fill_polygons(mask, self.exclude, registration, 0)
        _fill_polygons(mask, self.screen, None, 0)
        return mask


class RasterizedRegions:
    """Caches ``Regions`` as images of the analysis size. The detection mask is redrawn when the transform changes."""

    def __init__(self, regions: Regions, size: Size, sensitivity: float) -> None:
        self._regions, self._size = regions, size
        self.threshold_scale = regions.compute_threshold_scale(size, sensitivity)
        self.screen_mask = regions.draw_screen_mask(size)
        self._detection_mask: Mask | None = None
        self._transform_key: bytes | None = None

    def clip_mask(self, mask: Mask, registration: Registration | None) -> None:
        """Clear, in place, the pixels of a mask in frame coordinates that are outside the detection mask."""
        regions = self._regions
        if not (regions.include or regions.exclude or regions.screen):
            return
        transform_key = registration.frame_to_model.tobytes() if registration else None
        if self._detection_mask is None or self._transform_key != transform_key:
            self._detection_mask = regions.draw_detection_mask(self._size, registration)
            self._transform_key = transform_key
        cv2.bitwise_and(mask, self._detection_mask, dst=mask)


def project_polygons(
    polygons: tuple[Polygon, ...], size: Size, registration: Registration | None
) -> list[NDArray[np.float64]]:
    """Map polygons from model coordinates to the pixels of a frame, each as vertices x 2 (x, y).

    ``registration`` must be at ``size``; None is the identity.
    """
    to_frame = np.array([[size.width, 0, -0.5], [0, size.height, -0.5], [0, 0, 1]])
    if registration and polygons:
        to_frame = invert_homography(registration.frame_to_model) @ to_frame
    return [
        np.asarray(cv2.perspectiveTransform(np.array([polygon], float), to_frame)[0], float) for polygon in polygons
    ]


def draw_polygons(polygons: tuple[Polygon, ...], size: Size, registration: Registration | None = None) -> Mask:
    """Return the union of the polygons as a mask. The parameters are those of ``project_polygons``."""
    mask = np.zeros(size[::-1], np.uint8)
    _fill_polygons(mask, polygons, registration, 255)
    return mask


def _fill_polygons(image: Mask, polygons: tuple[Polygon, ...], registration: Registration | None, value: float) -> None:
    # One call per polygon: cv2.fillPoly leaves the overlap of several unfilled.
    for vertices in project_polygons(polygons, Size(*image.shape[::-1]), registration):
        cv2.fillPoly(image, [np.rint(vertices * 2**_SUBPIXEL_BITS).astype(np.int32)], (value,), shift=_SUBPIXEL_BITS)


def _convert_to_threshold_scale(sensitivity: float) -> float:
    return float(2 ** (1 - 2 * sensitivity))
