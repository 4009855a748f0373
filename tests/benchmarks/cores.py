"""How one server's throughput grows from one core to all, with worker processes and with threads alone.

    python -m tests.benchmarks.cores CLIP [--size 320x240] [--format nv12] [--cameras 8]

Each camera streams the clip as fast as the server answers. The sender runs on the same cores as the server, and the
servers take turns, so that they meet the same system load.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import time
from collections import Counter
from pathlib import Path

import numpy as np
import uvloop

from tests.benchmarks.footage import read_footage
from tests.benchmarks.raw_grpc import RawConnection
from tests.benchmarks.servers import SIZES, create_camera, encode_image, start_tourwatch_server
from tourwatch.v1 import background_subtraction_pb2 as pb

FRAMES_IN_FLIGHT = 2  # per camera
PREDICTED_CORES = 16
COLUMNS = "the server, its main process, the sender"
DEDICATED_MAIN = "5 workers"  # as on a large machine, where the main process holds no cameras


def serialize_request(image, format_name):
    data = encode_image(image, format_name)
    if isinstance(data, bytes):
        image = pb.Image(encoded=data)
    else:
        raw = {"format": f"PIXEL_FORMAT_{format_name.upper()}", "width": data.width, "height": data.height}
        image = pb.Image(raw=pb.RawImage(data=data.data, **raw))
    return pb.SubmitFrameRequest(preset_id="view", image=image).SerializeToString()


async def stream_cameras(server, cameras, frames):
    """Returns the number of responses with each status."""
    connection, responses = await RawConnection.open_connection(server.address), []

    async def send_frames(camera, stream_id, remaining_frames):
        for request, timestamp in remaining_frames:
            fields = pb.SubmitFrameRequest(camera_id=camera, capture_time_seconds=timestamp).SerializeToString()
            responses.append(await connection.send_message(stream_id, request, fields))

    streams = [(camera, connection.open_stream(), iter(frames)) for camera in cameras]
    await asyncio.gather(*(send_frames(*stream) for stream in streams for _ in range(FRAMES_IN_FLIGHT)))
    connection.close()
    return Counter(pb.StreamFramesResponse.FromString(response).verdict.status for response in responses)


def measure_batch(cores, targets, frames):
    """``targets`` are (server, camera ids). Returns the wall-clock ms per frame, and the CPU ms by ``COLUMNS``."""

    def read_clocks():
        main_seconds = sum(server.read_cpu_seconds(include_workers=False) for server, _ in targets)
        server_seconds = sum(server.read_cpu_seconds() for server, _ in targets)
        return np.array([time.perf_counter(), server_seconds, main_seconds, time.process_time()])

    async def stream_all():
        return sum(await asyncio.gather(*(stream_cameras(*target, frames) for target in targets)), Counter())

    os.sched_setaffinity(0, cores)
    start_times = read_clocks()
    statuses = uvloop.run(stream_all())
    assert statuses.keys() <= {pb.STATUS_OK, pb.STATUS_LEARNING}, statuses
    return 1000 * (read_clocks() - start_times) / statuses.total()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--size", choices=SIZES, default="320x240")
    parser.add_argument("--format", default="nv12")
    parser.add_argument("--cameras", type=int, default=4 * os.process_cpu_count())
    parser.add_argument("--frames", type=int, default=400, help="per camera")
    parser.add_argument("--batch", type=int, default=40, help="frames per camera in each turn")
    return parser.parse_args()


def main():
    options, all_cores = parse_options(), os.sched_getaffinity(0)
    images = read_footage(options.clip, options.frames).play_frames(SIZES[options.size], options.frames)
    frames = [(serialize_request(image, options.format), timestamp) for image, timestamp in images]
    variants = {  # the cores of each server, and its arguments
        "one core": ([{min(all_cores)}], []),
        "a server for each core": ([{core} for core in all_cores], []),  # the most that this machine allows
        "one process": ([all_cores], ["--processes", "1"]),
        "the default": ([all_cores], []),
        DEDICATED_MAIN: ([all_cores], ["--processes", "5"]),
    }
    with contextlib.ExitStack() as servers:
        targets, samples = {name: [] for name in variants}, {name: [] for name in variants}
        for name, (core_sets, arguments) in variants.items():
            for cores in core_sets:
                os.sched_setaffinity(0, cores)
                server = servers.enter_context(start_tourwatch_server(*arguments))
                targets[name].append(
                    (server, [create_camera(server) for _ in range(options.cameras // len(core_sets))])
                )
        for batch in itertools.batched(frames, options.batch, strict=False):
            for name, (core_sets, _) in variants.items():
                samples[name].append(measure_batch(set().union(*core_sets), targets[name], batch))
        # A repeated frame id gets the cached response, so the workers have no work and the main process is saturated.
        request, timestamp = frames[-1]
        repeats = [(request + pb.SubmitFrameRequest(frame_id="repeated").SerializeToString(), timestamp)]
        serial_ms = measure_batch(all_cores, targets[DEDICATED_MAIN], repeats * options.frames)[2]

    print(f"{'':24}{'frames/s':>9}{'speed-up':>9}{'quartiles':>11}   CPU ms per frame: {COLUMNS}")
    for name, rows in samples.items():
        wall_ms, *cpu_ms = np.mean(rows, 0)
        low, median, high = np.percentile(np.divide(samples["one core"], rows)[:, 0], (25, 50, 75))
        print(f"{name:24}{1000 / wall_ms:9.0f}{median:9.2f}{low:6.2f}-{high:.2f} ", *(f"{ms:6.2f}" for ms in cpu_ms))
    one_core_ms, dedicated_ms = (np.mean(samples[name], 0)[1] for name in ("one core", DEDICATED_MAIN))
    print(f"serial fraction: {serial_ms / one_core_ms:.2f}, as a saturated main process takes {serial_ms:.2f} CPU ms")
    # The main process is one stage of a pipeline: it limits the throughput, and does not add to the others' time.
    speedup = one_core_ms / max(serial_ms, dedicated_ms / PREDICTED_CORES)
    print(f"predicted speed-up on {PREDICTED_CORES} cores, if the main process can use only one: {speedup:.1f}")


if __name__ == "__main__":
    main()
