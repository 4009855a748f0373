"""A small synthetic scene with rectangular objects, for tests of the service rather than of a model."""

from functools import cache
from itertools import takewhile

import numpy as np

from tourwatch import Event, Heartbeat
from tourwatch_server.simulator import Street, VirtualCamera, create_street_presets

WIDTH, HEIGHT = 320, 240
FRAME_INTERVAL_SECONDS = 0.1

_CAMERA = VirtualCamera(Street(seed=1), size=(WIDTH, HEIGHT))
_POSES = list(create_street_presets(4).values())
_CHECKER = np.random.default_rng(0).integers(0, 2, (60, 80, 1), np.uint8).repeat(4, 0).repeat(4, 1)
_OBJECT_TEXTURE = _CHECKER * 90 + (150, 10, 160)


@cache
def _render_background(view, right, noise):
    return _CAMERA.render_frame(_CAMERA.offset_pose(_POSES[view], right=right), time=noise * 0.01).image


def render_image(*boxes, view=0, right=0.0, noise=0):
    """Render pose number ``view``, panned by ``right`` image widths, with an object in each (x, y, width, height)."""
    image = _render_background(view, right, noise % 8).copy()
    for x, y, width, height in boxes:
        image[y : y + height, x : x + width] = _OBJECT_TEXTURE[:height, :width]
    return image


class FrameFeeder:
    """Registers one camera's presets and submits its frames at 10 frames per second of capture time."""

    def __init__(self, client, camera="gate", presets=("north",), **settings):
        self.client, self.camera, self.presets = client, camera, presets
        self.time, self.frame_count = 1000.0, 0
        for preset in presets:
            client.register_pose(camera, preset, **settings)

    def send_frame(self, *boxes, view=0, right=0.0, **options):
        self.time, self.frame_count = self.time + FRAME_INTERVAL_SECONDS, self.frame_count + 1
        image = render_image(*boxes, view=view, right=right, noise=self.frame_count)
        return self.client.submit_frame(self.camera, image, preset=self.presets[view], timestamp=self.time, **options)

    def send_dwell(self, seconds, *boxes, **options):
        """Send frames with static objects, and return the last verdict."""
        return [self.send_frame(*boxes, **options) for _ in range(round(seconds / FRAME_INTERVAL_SECONDS))][-1]

    def send_moving_object(self, seconds, x, y, size=(16, 40), **options):
        """Send frames in which an object moves right at 3 pixels per frame, and return the last verdict."""
        frame_count = round(seconds / FRAME_INTERVAL_SECONDS)
        return [self.send_frame((x + 3 * index, y, *size), **options) for index in range(frame_count)][-1]

    def train_models(self):
        """Send 3 s of background for each preset, in three rounds if there are several."""
        is_tour = len(self.presets) > 1
        for _ in range(3 if is_tour else 1):
            for view in range(len(self.presets)):
                self.send_dwell(1 if is_tour else 3, view=view)
        return self


class EventCollector:
    """Collects the events that a server publishes after construction."""

    def __init__(self, client):
        self.client, self.cursor = client, None
        self.read_events()

    def read_events(self):
        """Return the events since the previous call."""
        with self.client.watch_events(cursor=self.cursor, heartbeats=True) as stream:
            events = list(takewhile(lambda item: not isinstance(item, Heartbeat), stream))
            self.cursor = stream.cursor
        return events

    def read_summaries(self):
        """Like ``read_events``, with each event as a string such as "motion ended north cleared"."""
        return [
            " ".join(filter(None, (event.kind, event.phase, event.preset, event.zone, event.end_reason)))
            if isinstance(event, Event)
            else event.kind
            for event in self.read_events()
        ]
