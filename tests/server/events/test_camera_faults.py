"""Seeded sequences of camera faults and restarts: every blind interval must be reported in time, and then cleared."""

import random

import numpy as np
import pytest

from tests.server.tour.harness import A, B, CameraHarness, D
from tourwatch import Client

SILENCE_SECONDS = 12
FRAME_INTERVAL_SECONDS = 0.5
VISIT_FRAMES = 4
FAULTS = ("turned", "covered", "corrupt", "frozen", "panning", "turned and corrupt")
FAULT_STATES = {"stalled", "obscured", "frozen", "view_lost"}


def render_faulty_image(harness, fault, index, frozen_image):
    if fault == "frozen":
        return frozen_image
    if fault == "covered":
        return np.random.default_rng(index).integers(8, 12, frozen_image.shape, np.uint8)
    if fault == "panning":
        return harness.render_image(harness.camera.offset_pose(D, right=0.08 * abs(index % 10 - 5)))
    image = harness.render_image(D if fault.startswith("turned") else A)
    if fault == "corrupt" or (fault == "turned and corrupt" and index % 2):
        image[128:] = (0, 135, 0)
    return image


@pytest.mark.parametrize("views", [{"a": A}, {"a": A, "b": B}], ids=["fixed", "tour"])
def test_every_blind_interval_is_reported_and_cleared(start_server, tmp_path, views, seed=0, fault_count=6):
    rng, server = random.Random(seed), start_server(state=tmp_path)
    options = {"state": tmp_path, "listen": server.address}
    timeout_frames = round(SILENCE_SECONDS / FRAME_INTERVAL_SECONDS)  # also three rounds of the tour
    with Client(server.address) as client:
        harness = CameraHarness(client, *views, silence_seconds=SILENCE_SECONDS)

        def send_healthy_rounds():
            for preset, view in list(views.items()) * (8 // len(views)):  # shorter periods would resemble a tour
                harness.send_dwell(view, preset, VISIT_FRAMES, gap_seconds=FRAME_INTERVAL_SECONDS)
            assert client.list_cameras()[0].health.state == "watching"

        def restart_sometimes():
            nonlocal server
            if rng.random() < 0.15:
                server.stop()
                server = start_server(**options)

        send_healthy_rounds()
        for fault in rng.sample(FAULTS * fault_count, fault_count):
            restart_sometimes()
            frozen_image = harness.render_image(A, roll_degrees=0.01)
            for index in range(timeout_frames + 1):
                image = render_faulty_image(harness, fault, index, frozen_image)
                harness.send_frame(image, gap_seconds=FRAME_INTERVAL_SECONDS)
            assert client.list_cameras()[0].health.state in FAULT_STATES, fault
            restart_sometimes()
            send_healthy_rounds()
            phases = [line.split()[1] for line in harness.read_events() if not line.startswith("motion")]
            assert phases.count("started") == phases.count("ended") > 0, fault
