"""A virtual camera that submits its frames to a real server."""

import numpy as np

from tests.server.scenes import EventCollector
from tourwatch_server.simulator import Street, VirtualCamera, create_street_presets

A, B, C, D, E, F = create_street_presets(6).values()  # poses whose views do not overlap
ACCEPTED = {"ok", "learning"}  # the statuses of a frame that a model has processed


class CameraHarness:
    def __init__(self, client, *presets, **settings):
        self.client, self.camera, self.time = client, VirtualCamera(Street(seed=2), size=(256, 192)), 0.0
        self._collector = EventCollector(client)
        client.configure_camera("gate", **settings)
        for preset in presets:
            client.register_pose("gate", preset)

    def render_image(self, pose, **options):
        return self.camera.render_frame(pose, self.time, **options).image

    def send_frame(self, view, preset=None, gap_seconds=0.1, **options):
        """Submit ``view``, a pose or an image, ``gap_seconds`` after the previous frame."""
        self.time += gap_seconds
        image = view if isinstance(view, np.ndarray) else self.render_image(view)
        return self.client.submit_frame("gate", image, preset=preset, timestamp=self.time, **options)

    def send_dwell(self, view, preset=None, frame_count=6, **options):
        return [self.send_frame(view, preset, **options) for _ in range(frame_count)]

    def send_visit(self, view, preset=None, frame_count=4, gap_seconds=10, **options):
        """Send a dwell after ``gap_seconds``, and return its last verdict."""
        self.time += gap_seconds
        return self.send_dwell(view, preset, frame_count, **options)[-1]

    def get_presets(self):
        return {preset.id: preset for preset in self.client.list_presets("gate")}

    def get_frames_learnt(self):
        return {preset_id: preset.frames_learnt for preset_id, preset in self.get_presets().items()}

    def read_events(self, *kinds):
        """Return summaries of the new events of these kinds, or of all kinds."""
        return [line for line in self._collector.read_summaries() if not kinds or line.split()[0] in kinds]


def get_statuses(verdicts):
    return {verdict.status.value for verdict in verdicts}
