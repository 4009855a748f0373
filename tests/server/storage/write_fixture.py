"""State directories as released versions wrote them, which every later version must open. Never change one.

When a release changes the schema or what a model stores, add its directory with:

    python -m tests.server.storage.write_fixture VERSION
"""

import contextlib
import sqlite3
import sys
from pathlib import Path

import cv2

from tests.server.scenes import render_image
from tourwatch import Client, Zone
from tourwatch_models import Algorithm
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.config import ServerConfig

RELEASED_DIRECTORY = Path(__file__).with_name("released")
SIZE = (96, 72)
DOOR = Zone("door", [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)])
CLOCK_MASK = [(0.0, 0.0), (0.2, 0.0), (0.2, 0.05)]
ROUND_SECONDS = 30
CONSUMER = "recorder"


def send_visit(client, camera, view, seconds, *, preset=None, with_car=False):
    """Send a view, and return the verdicts."""
    return [
        client.submit_frame(
            camera, render_small_frame(view, step, with_car), preset=preset, timestamp=seconds + step / 5
        )
        for step in range(6)
    ]


def render_small_frame(view, step, with_car):
    boxes = [(60 + 8 * step, 90, 80, 70)] if with_car else []
    return cv2.resize(render_image(*boxes, view=view, noise=step), SIZE, interpolation=cv2.INTER_AREA)


def write_state(directory):
    with (
        EmbeddedServer(ServerConfig(listen="127.0.0.1:0", state=directory)) as server,
        Client(server.address) as client,
    ):
        client.configure_camera("gate", screen_masks=[CLOCK_MASK], clear_seconds=2)
        client.configure_camera("roof", discover_presets=True, algorithm="keypoint_density")
        for view, algorithm in enumerate(Algorithm):
            client.register_pose("gate", algorithm, pan=view / 10, name="Yard", zones=[DOOR], algorithm=algorithm)
        with client.watch_events(heartbeats=True) as watch:
            next(watch)
            (directory / "cursor").write_text(watch.cursor)
            client.acknowledge_events(CONSUMER, watch.cursor)
        for round_index in range(4):
            send_visit(client, "roof", 3, round_index * ROUND_SECONDS)
            for view, algorithm in enumerate(Algorithm):
                send_visit(
                    client,
                    "gate",
                    view,
                    round_index * ROUND_SECONDS + 2 * view,
                    preset=algorithm,
                    with_car=round_index == 3,
                )
    for view in range(4):  # kept with the state, since the simulator may change
        cv2.imwrite(
            str(directory / f"view-{view}.jpg"),
            render_small_frame(view, 0, with_car=False),
            (cv2.IMWRITE_JPEG_QUALITY, 95),
        )
    for name in ("lock", "event-log-status"):
        (directory / name).unlink()
    with contextlib.closing(sqlite3.connect(directory / "state.sqlite")) as database:  # small pages, for a small file
        database.executescript("PRAGMA journal_mode=DELETE; PRAGMA page_size=1024; VACUUM; PRAGMA journal_mode=WAL")


if __name__ == "__main__":
    target = RELEASED_DIRECTORY / sys.argv[1]
    if target.exists():
        raise SystemExit(f"{target} exists; remove it only if that version has not been released")
    write_state(target)
    print(f"wrote {target}: {sum(file.stat().st_size for file in target.iterdir()) / 1000:.0f} kB")
