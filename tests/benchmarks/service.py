"""The server's CPU time per frame compared with a minimal MOG2 server's, and the cost of each way to call it.

python -m tests.benchmarks.service CLIP... [--only formats calls overhead crowds scale start]
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path
from urllib.request import Request, urlopen

import cv2
import numpy as np

from tests.benchmarks.footage import read_footage, render_crowd
from tests.benchmarks.servers import (
    SIZES,
    create_camera,
    encode_image,
    start_server_process,
    start_tourwatch_server,
    stream_frames,
)
from tourwatch import AsyncClient, Frame
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Algorithm, ModelSettings, create_subtractor, warm_up
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.domain.frames import RawImage
from tourwatch_server.simulator import Street, VirtualCamera, create_street_presets

FORMATS = ("nv12", "i420", "bgr", "rgb", "bgrx", "grey", "jpeg", "png")
BATCH_FRAMES = 20  # the servers alternate by batch, so that both run under the same system load


def generate_batches(footage, size, name, count):
    frames = footage.play_frames(size, count)
    for _ in range(count // BATCH_FRAMES):
        batch = [next(frames) for _ in range(BATCH_FRAMES)]
        yield [Frame(encode_image(image, name), preset="view", timestamp=timestamp) for image, timestamp in batch]


def compare_formats(footages, options):
    print("\nServer CPU ms per streamed frame, and how many times the baseline's frames per CPU-second")
    print(f"{'clip':20}{'size':9}{'format':8}{'baseline':>9}", *(f"{name:>18}" for name in options.algorithms))
    with start_tourwatch_server() as server, start_server_process("tests.benchmarks.baseline") as baseline:
        for footage, size, name in ((f, s, n) for f in footages for s in options.sizes for n in options.formats):
            targets = [(baseline, uuid.uuid4().hex)]
            targets += [(server, create_camera(server, algorithm=algorithm)) for algorithm in options.algorithms]
            seconds, unsegmented_count = np.zeros(len(targets)), 0
            for frames in generate_batches(footage, SIZES[size], name, options.frames):
                for index, arguments in enumerate(targets):
                    cpu_seconds, verdicts = stream_frames(*arguments, frames)
                    seconds[index] += cpu_seconds
                    unsegmented_count += sum(verdict.status not in ("ok", "learning") for verdict in verdicts)
            baseline_ms, *tourwatch_ms = 1000 * seconds / options.frames
            cells = (f"{ms:11.2f} {baseline_ms / ms:5.2f}x" for ms in tourwatch_ms)
            print(
                f"{footage.name:20}{size:9}{name:8}{baseline_ms:9.2f}",
                *cells,
                f"{unsegmented_count} not segmented" * bool(unsegmented_count),
            )
            for _, camera in targets[1:]:
                server.client.delete_camera(camera)


def compare_calls(footages, options):
    def send_unary(camera, frames, **extra):
        for frame in frames:
            server.client.submit_frame(camera, frame.image, preset="view", timestamp=frame.timestamp, **extra)

    async def send_async_unary(camera, frames):
        for frame in frames:
            await async_client.submit_frame(camera, frame.image, preset="view", timestamp=frame.timestamp)

    async def send_async_stream(camera, frames):
        async for _ in async_client.stream_frames(camera, frames):
            pass

    async def create_async_client():
        return AsyncClient(server.address)

    def poll_preview(camera, stop):
        url = f"http://{server.http_address}/api/frame?camera={camera}&preset=view"
        while not stop.wait(0.08):
            urlopen(Request(url, headers={"X-Tourwatch-Console": "1"})).read()

    def stream_with_preview(camera, frames):
        stop = threading.Event()
        preview_thread = threading.Thread(target=poll_preview, args=(camera, stop))
        preview_thread.start()
        stream_frames(server, camera, frames)
        stop.set()
        preview_thread.join()

    print(f"\nms per 720p NV12 frame of {footages[0].name}\n{'':30}{'server CPU':>12}{'client CPU':>12}{'wall':>8}")
    with start_tourwatch_server() as server, asyncio.Runner() as runner:
        async_client = runner.run(create_async_client())
        call_styles = {
            "Client, stream": lambda *arguments: stream_frames(server, *arguments),
            "Client, stream with masks": lambda *arguments: stream_frames(server, *arguments, with_mask=True),
            "Client, unary": send_unary,
            "Client, unary with masks": lambda *arguments: send_unary(*arguments, with_mask=True),
            "AsyncClient, stream": lambda *arguments: runner.run(send_async_stream(*arguments)),
            "AsyncClient, unary": lambda *arguments: runner.run(send_async_unary(*arguments)),
            "Stream, watched in the console": stream_with_preview,
        }
        camera_ids = {name: create_camera(server) for name in call_styles}
        totals = {name: np.zeros(3) for name in call_styles}
        for frames in generate_batches(footages[0], SIZES["720p"], "nv12", options.frames):
            for name, send in call_styles.items():
                start_time = server.read_cpu_seconds(), time.process_time(), time.perf_counter()
                send(camera_ids[name], frames)
                totals[name] += np.subtract(
                    (server.read_cpu_seconds(), time.process_time(), time.perf_counter()), start_time
                )
        runner.run(async_client.close())
    for name, total in totals.items():
        print(f"{name:30}" + "{:12.2f}{:12.2f}{:8.2f}".format(*1000 * total / options.frames))


def measure_overhead(footages, options):
    """Sends the same frames through one stream of the server, and through the decoder and the library alone."""

    def process_in_library(footage, cpu_seconds):
        subtractor, pixels = create_subtractor(), ModelSettings().analysis_pixels
        for frames in list(generate_batches(footage, (480, 270), "nv12", options.frames)):
            start_time = time.thread_time()
            for frame in frames:
                raw_image = RawImage(pb.PIXEL_FORMAT_NV12, 480, 270, memoryview(frame.image.data))
                subtractor.apply(decode_image(raw_image, 2**30, pixels), frame.timestamp)
            cpu_seconds.append(time.thread_time() - start_time)
            yield from frames

    print("\nServer CPU ms per frame of 194 kB, beyond decoding and the model")
    warm_up()
    with start_tourwatch_server() as server:
        for footage in footages:
            library_seconds = []
            server_seconds, _ = stream_frames(
                server, create_camera(server), process_in_library(footage, library_seconds)
            )
            print(f"{footage.name:20}{1000 * (server_seconds - sum(library_seconds)) / options.frames:6.2f}")


def measure_crowds(footages, options):
    print("\nCPU ms per 720p NV12 frame with 5 objects and with 500: the server's, and the client's")
    scene = cv2.resize(footages[0].frames[0], SIZES["720p"])
    with start_tourwatch_server() as server:
        for algorithm in options.algorithms:
            cells = []
            for count in (5, 500):
                camera = create_camera(server, algorithm=algorithm)
                frames = [
                    Frame(encode_image(image, "nv12"), preset="view", timestamp=timestamp)
                    for image, timestamp in render_crowd(scene, count, 150)
                ]
                stream_frames(server, camera, frames[:50])
                start_time = time.process_time()
                seconds, verdicts = stream_frames(server, camera, frames[50:])
                mean_blob_count = statistics.mean(len(verdict.blobs) for verdict in verdicts)
                client_seconds = time.process_time() - start_time
                cells.append(f"{10 * seconds:5.2f} {10 * client_seconds:5.2f} ({mean_blob_count:.0f} blobs a frame)")
            print(f"{algorithm:20}", *cells, sep="   ")


def measure_scale(footages, options):
    camera, poses = VirtualCamera(Street(seed=1), size=(640, 360)), list(create_street_presets(50).values())
    dwells = [
        [encode_image(camera.render_frame(pose, time=step / 10).image, "nv12") for step in range(10)] for pose in poses
    ]

    def send_visit(server, site, number):
        """Sends one dwell. Consecutive values of ``number`` cycle through the cameras, then through the presets."""
        camera_count, preset_count = site
        visit_index, index = divmod(number, camera_count)
        frames = [
            Frame(image, preset=str(visit_index % preset_count), timestamp=2 * visit_index + step / 10)
            for step, image in enumerate(dwells[visit_index % preset_count])
        ]
        return stream_frames(server, str(index), frames)[0]

    print("\nServer CPU ms per 640x360 NV12 frame on a tour, after three rounds")
    for sites in (((1, 5), (10, 5)), ((1, 5), (1, 50))):
        with start_tourwatch_server() as small, start_tourwatch_server() as large:
            targets, seconds = list(zip((small, large), sites, strict=True)), np.zeros(2)
            for server, (camera_count, preset_count) in targets:
                for number in range(camera_count * preset_count):
                    server.client.register_pose(str(number % camera_count), str(number // camera_count))
                for number in range(3 * camera_count * preset_count):
                    send_visit(server, (camera_count, preset_count), number)
            for number in range(100):
                seconds += [send_visit(server, site, 3 * site[0] * site[1] + number) for server, site in targets]
        print(*(f"{c} cameras x {p} presets {ms:.2f}" for (c, p), ms in zip(sites, seconds, strict=True)), sep=", ")


def measure_start(footages, options):
    def measure_help_seconds():
        start_time = time.perf_counter()
        subprocess.run([sys.executable, "-m", "tourwatch_server", "--help"], check=True, capture_output=True)
        return time.perf_counter() - start_time

    def measure_ready_seconds():
        start_time = time.perf_counter()
        with start_tourwatch_server():
            return time.perf_counter() - start_time

    help_seconds, ready = (
        statistics.median(measure() for _ in range(5)) for measure in (measure_help_seconds, measure_ready_seconds)
    )
    print(f"\ntourwatch --help {help_seconds:.2f} s; server ready {ready:.2f} s")


def main():
    benchmarks = {
        "formats": compare_formats,
        "calls": compare_calls,
        "overhead": measure_overhead,
        "crowds": measure_crowds,
        "scale": measure_scale,
        "start": measure_start,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="video files, or scenes in CDnet layout")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["720p", "1080p"])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=["nv12", "jpeg"])
    parser.add_argument("--algorithms", nargs="+", choices=list(map(str, Algorithm)), default=["hybrid"])
    parser.add_argument("--frames", type=int, default=300, help=f"a multiple of {BATCH_FRAMES}")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    footages = [read_footage(path, options.frames) for path in options.clips]
    for name in options.only:
        benchmarks[name](footages, options)


if __name__ == "__main__":
    main()
