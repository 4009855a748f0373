"""Transforms a preset's zones from the view that they were drawn on to the view that replaces it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from tourwatch_models.views.template import ViewTemplate
from tourwatch_models.views.thumbnail import SIZE, Thumbnail
from tourwatch_server.presets.config import PresetConfig, Tripwire, Zone

_MIN_DISPLACEMENT_PIXELS = 0.25  # in thumbnail pixels; less is measurement error, and leaves the zones unchanged

type _Vertices = list[NDArray[np.float64]]


def transfer_zones(config: PresetConfig, old_view: ViewTemplate, thumbnail: Thumbnail) -> PresetConfig:
    """Return ``config`` with its zones and tripwires in the coordinates of ``thumbnail``; itself if nothing changes.

    All are suspended if ``old_view`` cannot be located in the thumbnail, or if one of them falls outside it.
    """
    if not (config.zones or config.tripwires) or config.zones_suspended or not old_view.anchors_zones:
        return config
    transform = old_view.find_transform(thumbnail)
    if transform is None:
        return config if old_view.is_textureless and thumbnail.is_textureless else config.suspend_zones()
    if np.abs(transform.displacement).max() < _MIN_DISPLACEMENT_PIXELS:
        return config
    try:
        zones = tuple(_transform_zone(zone, transform.reference_to_frame) for zone in config.zones)
        tripwires = tuple(_transform_tripwire(item, transform.reference_to_frame) for item in config.tripwires)
    except ValidationError:  # a clipped polygon has no area, or a clipped line no length
        return config.suspend_zones()
    return config.model_copy(update={"zones": zones, "tripwires": tripwires})


def _transform_zone(zone: Zone, old_to_new: NDArray[np.float64]) -> Zone:
    return Zone.model_validate({**dict(zone), "polygon": _transform_points(zone.polygon, old_to_new, is_closed=True)})


def _transform_tripwire(tripwire: Tripwire, old_to_new: NDArray[np.float64]) -> Tripwire:
    points = _transform_points(tripwire.points, old_to_new, is_closed=False)
    return Tripwire.model_validate({**dict(tripwire), "points": points})


def _transform_points(
    points: Sequence[tuple[float, float]], old_to_new: NDArray[np.float64], *, is_closed: bool
) -> list[list[float]]:
    """``old_to_new`` is a (2, 3) affine matrix in thumbnail pixels, with pixel centres at integers."""
    pixels = (np.array(points) * SIZE - 0.5) @ old_to_new[:, :2].T + old_to_new[:, 2]
    vertices = list((pixels + 0.5) / SIZE)
    for axis in (0, 1):
        vertices = _clip_vertices(vertices, axis, boundary=0, sign=1, is_closed=is_closed)
        vertices = _clip_vertices(vertices, axis, boundary=1, sign=-1, is_closed=is_closed)
    return [np.clip(vertex, 0, 1).tolist() for vertex in vertices]


def _clip_vertices(vertices: _Vertices, axis: int, boundary: float, sign: int, is_closed: bool) -> _Vertices:
    """Clip a polygon or a polyline to the half-plane ``sign * (vertex[axis] - boundary) >= 0`` (Sutherland-Hodgman).

    Clamping the vertices instead would rotate the edges, so that the zone would cover other parts of the scene.
    """
    clipped = []
    for start, end in zip(vertices, vertices[1:] + (vertices[:1] if is_closed else vertices[-1:]), strict=True):
        start_distance, end_distance = sign * (start[axis] - boundary), sign * (end[axis] - boundary)
        if start_distance >= 0:
            clipped.append(start)
        if start_distance * end_distance < 0:
            clipped.append(start + (end - start) * start_distance / (start_distance - end_distance))
    return clipped
