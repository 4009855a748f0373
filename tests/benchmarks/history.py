"""The latency of a ListEvents page in a large history, through gRPC. The target is 100 ms with a million events.

python -m tests.benchmarks.history [--events 1000000] [--state URL of an empty database]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from itertools import batched

import grpc
lazy import psycopg

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.codec.values import encode_timestamp
from tourwatch_server.config import ServerConfig
from tourwatch_server.domain.events import Event, EventKind, EventPhase
from tourwatch_server.storage.database import WRITE, open_database
from tourwatch_server.storage.engines import is_url
from tourwatch_server.storage.history_rows import insert_events

TARGET_MILLISECONDS = 100
SPAN_SECONDS = 20 * 86_400
REPEAT_COUNT = 7


def generate_events(event_count, end_time):
    """Half are of one camera, nine in ten are motion, and that camera has neither "road" nor `view_lost`."""
    rng = random.Random(0)
    for index in range(event_count):
        camera_number = rng.randrange(200) if rng.random() < 0.5 else 0
        rare_kinds = [EventKind.STATIONARY, EventKind.VIEW_LOST] if camera_number else [EventKind.STATIONARY]
        yield Event(
            f"{rng.getrandbits(128):032x}",
            EventKind.MOTION if rng.random() < 0.9 else rng.choice(rare_kinds),
            rng.choice([EventPhase.STARTED, EventPhase.ENDED]),
            f"camera-{camera_number}",
            f"preset-{rng.randrange(8)}",
            "road" if camera_number else rng.choice(["door", "fence"]),
            end_time - SPAN_SECONDS * (1 - index / event_count),
            has_image=True,
        )


def create_requests(end_time):
    middle_time = end_time - SPAN_SECONDS / 2
    return {
        "no filter": {},
        "a deep page": {"page_token": f"{middle_time}_1"},
        "a deep page of a camera": {"camera_id": "camera-0", "page_token": f"{middle_time}_1"},
        "a deep page of a camera's zone": {"camera_id": "camera-0", "zone": "door", "page_token": f"{middle_time}_1"},
        "an hour": {"since": encode_timestamp(middle_time), "until": encode_timestamp(middle_time + 3600)},
        "a quiet camera's motion": {"camera_id": "camera-7", "kinds": [EventKind.MOTION]},
        "a quiet camera's preset and zone": {"camera_id": "camera-7", "preset_id": "preset-1", "zone": "road"},
        "every kind, starts": {"kinds": list(EventKind), "phases": [EventPhase.STARTED]},
        "every kind, a quiet camera": {"camera_id": "camera-7", "kinds": list(EventKind)},
        "every kind, the busy camera": {"camera_id": "camera-0", "kinds": list(EventKind)},
        "no match: a kind": {"camera_id": "camera-0", "kinds": [EventKind.OBSCURED]},
        "no match: a common kind": {"camera_id": "camera-0", "kinds": [EventKind.VIEW_LOST]},
        "no match: a phase": {"phases": [EventPhase.HAPPENED]},
        "no match: two common values": {"camera_id": "camera-0", "zone": "road"},
        "no match: a phase of the busy camera": {"camera_id": "camera-0", "phases": [EventPhase.HAPPENED]},
        "no match: a kind without the phase": {"kinds": [EventKind.MOTION], "phases": [EventPhase.HAPPENED]},
        "no match: a camera, every kind": {"camera_id": "unknown", "kinds": list(EventKind)},
        "no match: a zone, every kind": {"zone": "unknown", "kinds": list(EventKind)},
        "no match: a preset, every kind": {"preset_id": "unknown", "kinds": list(EventKind)},
        "no match: a preset, a common zone": {"preset_id": "unknown", "zone": "road"},
        "no match: two common values, motion": {"camera_id": "camera-0", "zone": "road", "kinds": [EventKind.MOTION]},
        "no match: three common values": {"camera_id": "camera-0", "preset_id": "preset-1", "zone": "road"},
    }


def measure_pages(stub, end_time):
    """Print the median latency of each request, and return whether any has missed the target."""
    has_missed = False
    for name, fields in create_requests(end_time).items():
        durations = []
        for _ in range(REPEAT_COUNT):
            start_time = time.perf_counter()
            page = stub.ListEvents(pb.ListEventsRequest(**fields))
            durations.append(1000 * (time.perf_counter() - start_time))
        is_missed = (median := statistics.median(durations)) > TARGET_MILLISECONDS
        print(f"{name:40}{len(page.events):4} events {median:7.1f} ms{'   MISSED' * is_missed}")
        has_missed |= is_missed
    return has_missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--state")
    options, end_time, has_missed = parser.parse_args(), time.time(), False
    with tempfile.TemporaryDirectory() as directory:
        state = options.state or directory
        with open_database(state) as database, database.begin_write(WRITE) as connection:
            for events in batched(generate_events(options.events, end_time), 10_000, strict=False):
                insert_events(connection, events)
        config = ServerConfig(listen="127.0.0.1:0", state=state)
        with EmbeddedServer(config) as server, grpc.insecure_channel(server.address) as channel:
            stub = BackgroundSubtractionStub(channel)
            if is_url(state):
                with psycopg.connect(state, autocommit=True) as connection:
                    connection.execute("ALTER TABLE event_history SET (autovacuum_enabled = false)")
                    for command in ("ANALYZE", "VACUUM"):  # autovacuum runs the first more often
                        connection.execute(command)
                        print(f"After {command}:")
                        has_missed |= measure_pages(stub, end_time)
            else:
                has_missed = measure_pages(stub, end_time)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
