"""Finds zones that could never have an effect, so that a command which creates one can be refused."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.regions import draw_polygons
from tourwatch_models.types import Mask, Size
from tourwatch_server.errors import InvalidInputError, quote_value
from tourwatch_server.presets.config import Polygon, PresetConfig, Zone
from tourwatch_server.presets.zones import ZoneSet
from tourwatch_server.settings import Settings

_RASTER_SIZE = Size(1024, 1024)  # larger accepts thinner zones, and makes a command slower
_EROSION_KERNEL = np.ones((2, 2), np.uint8)  # removes the outline, which is drawn even if it encloses nothing


class ZoneContext(NamedTuple):
    """Everything that decides whether a preset's zones can raise events."""

    zones: tuple[Zone, ...]
    screen_masks: tuple[Polygon, ...]
    min_object_area: float
    max_object_area: float
    is_clipped: bool  # whether blobs are clipped to the include zones


def create_zone_context(config: PresetConfig, screen_masks: tuple[Polygon, ...], settings: Settings) -> ZoneContext:
    """``settings`` are the preset's effective settings."""
    areas = settings.min_object_area, settings.max_object_area
    return ZoneContext(
        config.zones, screen_masks, *areas, ZoneSet(config, screen_masks, settings).regions.include != ()
    )


def check_zones(preset_id: str, new: ZoneContext, old: ZoneContext | None) -> None:
    """Raise InvalidInputError for a zone that has no effect in ``new``, unless it already had none in ``old``."""
    if new == old or not (causes := dict(_find_ineffective_zones(new))):
        return
    accepted_earlier = dict(_find_ineffective_zones(old)) if old else {}
    for zone, cause in causes.items():
        if zone not in accepted_earlier:
            effect = "raise an event" if zone.kind == "include" else "exclude anything"
            raise InvalidInputError(
                f"zone {quote_value(zone.name)} of preset {quote_value(preset_id)} could never {effect}: {cause}"
            )


def _find_ineffective_zones(context: ZoneContext) -> Iterator[tuple[Zone, str]]:
    """Yield each such zone with the cause and its remedy."""
    if not context.zones:
        return
    included = tuple(zone.polygon for zone in context.zones if zone.kind == "include")
    excluded = tuple(zone.polygon for zone in context.zones if zone.kind == "exclude")
    detection_mask = draw_polygons(included, _RASTER_SIZE)
    detection_mask &= ~draw_polygons(excluded + context.screen_masks, _RASTER_SIZE)
    max_blob_area = cv2.countNonZero(detection_mask) / detection_mask.size if context.is_clipped else 1
    for zone in context.zones:
        mask = draw_polygons((zone.polygon,), _RASTER_SIZE)
        min_area = context.min_object_area if zone.min_object_area is None else zone.min_object_area
        max_area = context.max_object_area if zone.max_object_area is None else zone.max_object_area
        if not _has_interior(mask):
            yield zone, "its polygon encloses no area; list each vertex once, in order around the outline"
        elif zone.kind == "exclude":
            continue
        elif not _has_interior(mask & detection_mask):
            yield zone, "exclude zones or screen masks cover all of it; shrink them, or remove the zone"
        elif min_area >= max_area:
            yield zone, f"its min_object_area is {min_area} and its max_object_area {max_area}, inherited ones included"
        elif min_area > max_blob_area:
            yield zone, f"min_object_area is {min_area}, but the include zones cover {max_blob_area:.3g} of the image"


def _has_interior(mask: Mask) -> bool:
    return bool(cv2.erode(mask, _EROSION_KERNEL, borderValue=(0,)).any())
