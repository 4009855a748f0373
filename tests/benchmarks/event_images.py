"""The CPU time that tracking and event images add to the server's, with an intruder every 15 s. The target is 10%.

python -m tests.benchmarks.event_images
"""

import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from itertools import product

import cv2
import psutil

from tests.benchmarks.tracks import measure_cpu_time
from tests.server.scenes import render_image
from tourwatch import Client, Tripwire
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.captions.locator import CaptionLocator
from tourwatch_server.config import ServerConfig
from tourwatch_server.events.arrivals import ArrivalFilter
from tourwatch_server.events.image_recorder import ImageRecorder
from tourwatch_server.events.left_objects import LeftObjectMonitor
from tourwatch_server.events.tracking.tracker import ObjectTracker
from tourwatch_server.events.tripwires import TripwireMonitor

FRAME_SIZES = ((320, 240), (1920, 1080))
MAX_SHARE = 0.1
CYCLE_FRAMES, INTRUDER_FRAMES, CYCLE_COUNT = 150, 40, 10  # at 10 frames per second
IMAGE_THREAD_PREFIXES = ("image encoder", "event log sync")
TIMED_METHODS = (  # on the frame path
    (ObjectTracker, "update_tracks", "tracking"),
    (CaptionLocator, "process_frame", "tracking"),
    (ArrivalFilter, "find_new_objects", "tracking"),
    (TripwireMonitor, "process_frame", "tracking"),
    (LeftObjectMonitor, "process_frame", "tracking"),
    (ImageRecorder, "begin_frame", "images"),
    (ImageRecorder, "end_frame", "images"),
)


def render_frames(size, use_jpeg):
    """An object approaches, so that each event's image is replaced."""
    empty_frames = [render_image(noise=index) for index in range(8)]
    busy_frames = [render_image((40 + 3 * i, 100, 15 + i // 2, 30 + i), noise=i) for i in range(INTRUDER_FRAMES)]
    frames = [cv2.resize(frame, size) for frame in (*empty_frames, *busy_frames)]
    frames = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames] if use_jpeg else frames
    return [frames[index % 8] for index in range(CYCLE_FRAMES - INTRUDER_FRAMES)] + frames[8:]


def read_cpu_seconds():
    """Of the threads that handle images, and of the server's other threads. The client is on the main thread."""
    names = {thread.native_id: thread.name for thread in threading.enumerate()}
    times = [(names.get(thread.id, ""), thread.user_time + thread.system_time) for thread in psutil.Process().threads()]
    image_seconds = sum(seconds for name, seconds in times if name.startswith(IMAGE_THREAD_PREFIXES))
    return image_seconds, sum(seconds for name, seconds in times if name not in ("", "MainThread")) - image_seconds


def measure_shares(frames):
    """Return the CPU time of tracking and that of images, as fractions of the server's other CPU time."""
    seconds = Counter()
    with (
        tempfile.TemporaryDirectory() as state,
        EmbeddedServer(ServerConfig(listen="127.0.0.1:0", state=state)) as server,
        Client(server.address) as client,
        ExitStack() as stack,
    ):
        client.register_pose("gate", "north", tripwires=[Tripwire("fence", [(0.4, 1), (0.4, 0)])])
        for index in range((CYCLE_COUNT + 1) * CYCLE_FRAMES):
            if index == CYCLE_FRAMES:
                for owner, name, key in TIMED_METHODS:
                    stack.enter_context(measure_cpu_time(owner, name, seconds, key))
                start_seconds = read_cpu_seconds()
            client.submit_frame("gate", frames[index % CYCLE_FRAMES], timestamp=index / 10)
        image_seconds, other_seconds = (b - a for a, b in zip(start_seconds, read_cpu_seconds(), strict=True))
        assert sum(event.has_image for event in client.list_events(phases=["started"])) > CYCLE_COUNT
    other_seconds -= seconds.total()
    return seconds["tracking"] / other_seconds, (image_seconds + seconds["images"]) / other_seconds


def main():
    has_missed = False
    for size, use_jpeg in product(FRAME_SIZES, (False, True)):
        tracking, images = measure_shares(render_frames(size, use_jpeg))
        has_missed |= (is_missed := tracking + images >= MAX_SHARE)
        name = f"{size[0]}x{size[1]} {'JPEG' if use_jpeg else 'raw'}"
        print(f"{name:16}tracking {tracking:+.1%}, images {images:+.1%}{'   MISSED' * is_missed}")
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
