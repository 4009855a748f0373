"""The tracker's states and actions, without a server."""

import numpy as np
import pytest

from tests.server.tour.harness import A, B
from tourwatch_models import FrameImage
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.clock import Clock
from tourwatch_server.codec.png import encode_png
from tourwatch_server.config import ServerConfig
from tourwatch_server.domain.frames import FrameRequest
from tourwatch_server.events.log import EventLog
from tourwatch_server.metrics import Metrics, Stopwatch
from tourwatch_server.pipeline import ArrivalTime, process_frame
from tourwatch_server.presets.config import CameraConfig, PresetConfig
from tourwatch_server.simulator import Street, VirtualCamera
from tourwatch_server.tour.actions import CreatePreset, RemovePreset
from tourwatch_server.tour.match import TourFrame
from tourwatch_server.tour.state import TourState
from tourwatch_server.tour.views import create_thumbnail

VIRTUAL_CAMERA = VirtualCamera(Street(seed=2), size=(256, 192))


def create_camera(**settings):
    context = ServerContext(ServerConfig(), Clock(), EventLog(), Metrics())
    return Camera(CameraConfig(camera_id="gate", settings={"discover_presets": True, **settings}), context)


def render_image(pose, time=0.0, right=0.0):
    return VIRTUAL_CAMERA.render_frame(VIRTUAL_CAMERA.offset_pose(pose, right=right), time).image


def submit_image(camera, image, time, learn=True):
    """Run the whole pipeline, and return the tracker's new state."""
    request = FrameRequest(camera.id, encode_png(image), capture_time_seconds=time, learn=learn)
    process_frame(camera, request, ArrivalTime(time, time), Stopwatch())
    return camera.tour_tracker.state


def match_image(camera, image, time):
    """Run only ``match_preset``."""
    frame = FrameImage.from_array(image)
    thumbnail = create_thumbnail(frame, camera.analysis_pixels, ())
    return camera.tour_tracker.match_preset(
        TourFrame(thumbnail, frame.frame_size, time, True, None, None, camera.presets, camera.config, camera.settings)
    )


def test_states_follow_the_camera():
    camera = create_camera()
    green, covered = np.full((192, 256, 3), (0, 135, 0), np.uint8), np.full((192, 256, 3), 128, np.uint8)
    steps = [
        (0.0, render_image(A), TourState.ARRIVING),
        (0.5, render_image(A, 0.5), TourState.DWELLING),
        (0.6, green, TourState.DWELLING),
        (2.0, render_image(A, 2.0), TourState.DWELLING),  # exactly MAX_FRAME_GAP_SECONDS after the last learnt frame
        (3.6, render_image(A, 3.6), TourState.ARRIVING),
        (3.7, render_image(A, 3.7), TourState.DWELLING),
        (3.8, covered, TourState.OBSCURED),
        (3.9, green, TourState.OBSCURED),
        (9.0, render_image(A, 9.0), TourState.ARRIVING),
        (9.1, render_image(A, 9.1, right=0.07), TourState.MOVING),
        (20.0, render_image(B, 20.0), TourState.ARRIVING),
    ]
    assert camera.tour_tracker.state is TourState.UNKNOWN
    assert [submit_image(camera, image, time) for time, image, _ in steps] == [state for _, _, state in steps]
    camera.remove_preset(camera.presets["view-2"])
    assert (camera.tour_tracker.state, camera.current_preset) == (TourState.UNKNOWN, None)


def test_visit_starts_only_when_the_model_learns_a_frame():
    camera = create_camera()
    submit_image(camera, render_image(A), 0.0)
    frames = [(10.0, False), (10.1, False), (10.2, True), (10.3, False)]
    states = [submit_image(camera, render_image(A, time), time, learn) for time, learn in frames]
    assert states == [TourState.ARRIVING] * 3 + [TourState.DWELLING]


def test_match_returns_actions_and_does_not_change_the_camera():
    camera = create_camera(max_discovered_presets=1)
    submit_image(camera, render_image(A), 0.0)
    presets, config = dict(camera.presets), camera.config
    match = match_image(camera, render_image(B), 10.0)
    creation = CreatePreset(PresetConfig(preset_id="view-2", discovered=True), view_number=2)
    assert (match.preset_id, match.actions) == ("view-2", [RemovePreset(presets["view-1"]), creation])
    assert (camera.presets, camera.config) == (presets, config)


def test_new_visit_with_a_large_offset_has_the_transform_of_the_view_match():
    camera = create_camera()
    submit_image(camera, render_image(A), 0.0)
    match = match_image(camera, render_image(A, 10.0, right=0.08), 10.0)
    assert match.is_new_visit
    assert (match.initial_transform @ (128, 96, 1))[:2] == pytest.approx((128 + 0.08 * 256, 96), abs=1)
    assert match_image(camera, render_image(A, 20.0, right=0.02), 20.0).initial_transform is None
