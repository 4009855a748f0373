"""Converts a preset's zones and tripwires to model regions and event rules, and assigns blobs to the zones."""

import numpy as np

from tourwatch_models import Regions, Result
from tourwatch_models.masks.blobs import BlobColumns, Blobs
from tourwatch_models.masks.intersection import find_intersections
from tourwatch_models.regions import project_polygons
from tourwatch_models.types import Int32Array, Int64Array
from tourwatch_server.domain.events import CrossingDirection
from tourwatch_server.domain.frames import ZonedBlobs
from tourwatch_server.events.motion import MotionRule
from tourwatch_server.events.tripwires import TripwireRule
from tourwatch_server.presets.config import Polygon, PresetConfig, Zone
from tourwatch_server.settings import Settings


class ZoneSet:
    """The active zones and tripwires of a preset. Without include zones, the whole image is one zone named ""."""

    def __init__(self, config: PresetConfig, screen_masks: tuple[Polygon, ...], settings: Settings) -> None:
        zones, tripwires = ((), ()) if config.zones_suspended else (config.zones, config.tripwires)
        included = [zone for zone in zones if zone.kind == "include"]
        self._polygons = tuple(zone.polygon for zone in included)
        self._uses_foot_point = [zone.anchor == "foot" for zone in included]
        # A blob that is clipped to the zones has a false foot point, and cannot cross a tripwire outside them.
        is_clipped = not tripwires and not any(self._uses_foot_point)
        self.regions = Regions(
            include=self._polygons if is_clipped else (),
            exclude=tuple(zone.polygon for zone in zones if zone.kind == "exclude"),
            sensitivities=tuple((zone.polygon, zone.sensitivity) for zone in included if zone.sensitivity is not None),
            screen=screen_masks,
        )
        self.motion_rules = [_create_rule(zone, settings) for zone in included] or [_create_rule(None, settings)]
        self.tripwire_rules = [
            TripwireRule(tripwire.name, tripwire.points, CrossingDirection[tripwire.direction.upper()])
            for tripwire in tripwires
        ]
        self._zone_names = tuple(rule.zone for rule in self.motion_rules)
        self._contains_every_blob = not included or (is_clipped and len(included) == 1)

    def assign_blobs(self, blobs: Blobs, track_ids: Int64Array, result: Result) -> ZonedBlobs:
        """Return ``blobs``, which belong to ``result``, with the zones of each, in the order of ``motion_rules``."""
        columns = blobs.columns
        membership = np.empty((len(self._zone_names), len(columns.areas)), np.bool_)
        if self._contains_every_blob or not membership.size:
            membership.fill(True)
        else:
            outlines = columns.corners, columns.corner_ends
            foot_points = _find_foot_points(columns, track_ids) if any(self._uses_foot_point) else outlines
            polygons = project_polygons(self._polygons, result.frame_size, result.registration)
            for polygon, uses_foot_point, row in zip(polygons, self._uses_foot_point, membership, strict=True):
                find_intersections(polygon, *(foot_points if uses_foot_point else outlines), row)
        return ZonedBlobs(columns, membership, self._zone_names, track_ids)


def _find_foot_points(columns: BlobColumns, track_ids: Int64Array) -> tuple[Int32Array, Int32Array]:
    """Return each blob's foot point as an outline of one corner, and the end indices of those outlines.

    The foot point is below the centroid, on the lowest row. Blobs of one track share that of the lowest.
    """
    keys = [track_id or -index for index, track_id in enumerate(track_ids.tolist())]
    lowest: dict[int, tuple[int, int]] = {}
    for key, (x, _), (_, top, _, height) in zip(keys, columns.centres.tolist(), columns.boxes.tolist(), strict=True):
        if key not in lowest or top + height - 1 > lowest[key][1]:
            lowest[key] = round(x), top + height - 1
    return np.array([lowest[key] for key in keys], np.int32), np.arange(1, len(keys) + 1, dtype=np.int32)


def _create_rule(zone: Zone | None, settings: Settings) -> MotionRule:
    def get_setting(name: str) -> float:
        override = getattr(zone, name, None)
        return float(getattr(settings, name) if override is None else override)

    return MotionRule(
        zone=zone.name if zone else "",
        min_object_area=get_setting("min_object_area"),
        max_object_area=get_setting("max_object_area"),
        min_duration_seconds=get_setting("min_duration_seconds"),
    )
