"""The demo's tour and its traffic."""

import itertools
from collections.abc import Iterator

from tourwatch_server.simulator import SimulatedFrame, Street, Tour, VirtualCamera, create_street_presets

PRESET_COUNT = 4
_FRAME_SIZE = (480, 360)
_TRAFFIC_INTERVAL_SECONDS = 6.0


def create_demo_tour(seed: int) -> Tour:
    """Returns a tour without actors. ``seed`` determines the street, the pose error and the lighting."""
    camera = VirtualCamera(Street(seed), _FRAME_SIZE)
    return Tour(camera, create_street_presets(PRESET_COUNT), dwell_frames=18, move_frames=6, fps=10, seed=seed)


def render_frames_with_traffic(tour: Tour) -> Iterator[SimulatedFrame]:
    """Yields the frames of ``tour`` indefinitely. Each view is empty during its first visit."""
    camera = tour.camera
    for visit_index, pose in enumerate(itertools.cycle(tour.presets.values())):
        yield from tour.render_visit(visit_index)
        now = (visit_index + 1) * tour.visit_seconds
        camera.actors = [actor for actor in camera.actors if actor.path[-1, 0] >= now]
        camera.add_traffic([pose], now, now + tour.round_seconds, _TRAFFIC_INTERVAL_SECONDS)
