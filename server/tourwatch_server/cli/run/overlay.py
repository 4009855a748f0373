"""Renders a verdict over its frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tourwatch import Box, RawFrame, Verdict, ZoneKind
from tourwatch import Image as SubmittedImage
from tourwatch_models import FrameImage
from tourwatch_models.types import Size
from tourwatch_server.cli.run.setup import Setup
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.video.canvas import Canvas
from tourwatch_server.video.planes import split_planes

FOREGROUND_COLOR = (235, 20, 255)  # BGR magenta, which is rare in real scenes
_STATIONARY_COLOR = (0, 190, 255)
_ZONE_COLORS = {ZoneKind.INCLUDE.value: (110, 230, 60), ZoneKind.EXCLUDE.value: (255, 170, 60)}
_TRIPWIRE_COLOR = (255, 255, 0)
_SCREEN_MASK_COLOR = (200, 200, 200)
_MAX_OVERLAY_PIXELS = 1280 * 720
"""Larger frames are downscaled, since encoding them would take longer than segmenting them."""


class OverlayRenderer:
    """Draws verdicts, with the zones, tripwires, screen masks and preset names of ``setup``."""

    def __init__(self, setup: Setup) -> None:
        self._screen_masks = setup.screen_masks or []
        self._zones_by_preset = {preset.id: preset.zones for preset in setup.presets if preset.zones}
        self._tripwires_by_preset = {preset.id: preset.tripwires for preset in setup.presets if preset.tripwires}
        self._preset_names = {preset.id: preset.name for preset in setup.presets if preset.name}

    def draw_verdict(self, image: SubmittedImage, verdict: Verdict, caption_prefix: str = "") -> Canvas:
        """Returns a canvas, of the size that ``compute_overlay_size`` gives, with ``verdict`` drawn over ``image``."""
        frame_size = Size(verdict.width, verdict.height)
        canvas = _create_canvas(image, frame_size)
        if verdict.mask is not None and verdict.foreground_share:
            canvas.draw_mask(verdict.mask, FOREGROUND_COLOR)
        for stationary, color in ((False, FOREGROUND_COLOR), (True, _STATIONARY_COLOR)):
            if boxes := [_get_box_vertices(blob.box) for blob in verdict.blobs if blob.stationary == stationary]:
                canvas.draw_polygons(list(np.divide(boxes, frame_size)), color)
        for zone in self._zones_by_preset.get(verdict.preset or "", []):
            canvas.draw_polygons([_project_points(zone.polygon, verdict)], _ZONE_COLORS[str(zone.kind)])
        for tripwire in self._tripwires_by_preset.get(verdict.preset or "", []):
            points = [*tripwire.points, *reversed(tripwire.points)]  # a polygon that retraces the open line
            canvas.draw_polygons([_project_points(points, verdict)], _TRIPWIRE_COLOR)
        canvas.draw_polygons(self._screen_masks, _SCREEN_MASK_COLOR)
        preset_label = f"{self._preset_names.get(verdict.preset, verdict.preset)}: " if verdict.preset else ""
        canvas.draw_caption(caption_prefix + preset_label + verdict.status.value.replace("_", " "))
        return canvas


def compute_overlay_size(frame_size: Size) -> Size:
    """Halves ``frame_size`` until it fits: powers of two are the fastest factors for resizing and for JPEG decoding."""
    size = frame_size
    while size.pixel_count > _MAX_OVERLAY_PIXELS:
        size = Size(size.width // 2, size.height // 2)
    return size


def _create_canvas(image: SubmittedImage, frame_size: Size) -> Canvas:
    size = compute_overlay_size(frame_size)
    if isinstance(image, RawFrame):
        return Canvas.from_planes(split_planes(image), size)
    if isinstance(image, np.ndarray):
        return Canvas.from_bgr(FrameImage.from_array(image).to_bgr(size))
    return Canvas.from_bgr(decode_image(bytes(image), frame_size.pixel_count, size.pixel_count).to_bgr(size))


def _get_box_vertices(box: Box) -> list[tuple[int, int]]:
    x, y, width, height = box
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def _project_points(points: Sequence[tuple[float, float]], verdict: Verdict) -> ArrayLike:
    """Maps ``points`` from the model to the frame, both in fractions of the image."""
    if verdict.registration is None:
        return points
    size, model_to_frame = (verdict.width, verdict.height), np.linalg.inv(verdict.registration.frame_to_model)
    vertices = cv2.perspectiveTransform(np.multiply([points], size, dtype=float), model_to_frame)[0]
    return [(x / verdict.width, y / verdict.height) for x, y in vertices]
