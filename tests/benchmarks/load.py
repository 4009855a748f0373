"""Many touring cameras on one real server: memory, restores, writes, overload, and the time to drain and to start.

    python -m tests.benchmarks.load [--seconds 1200] [--cameras 200] [--presets 25] [--budget 8GB] [--state URL]

Every camera tours the same simulated street, as JPEG frames that name their preset. A camera advances only when a
frame is accepted, so a frame is the same work under overload as before it. The senders share the machine's cores,
so by default they use a minimal HTTP/2 client. With `--sender grpcio`, they pay as much for a call as the server.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import tempfile
import time
from collections import Counter, deque
from pathlib import Path
from statistics import fmean

import cv2
import grpc
import numpy as np
import psutil
import uvloop
import yaml

from tests.benchmarks.raw_grpc import RawConnection
from tests.deploy.chart import CHART
from tests.server.storage.helpers import ServerProcess, execute_sql
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.processes.usage import ProcessGroup
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

SUBMIT_FRAME = "/tourwatch.v1.BackgroundSubtraction/SubmitFrame"
RENDERED_ROUNDS = 3
FRAME_SECONDS, TRAVEL_SECONDS = 0.2, 1.0
REPORT_COUNT = 10
OVERLOAD_FACTORS = (2, 4)
PEAK_FRACTION = 0.25  # of an overload's duration: the peak is measured for this long before it, and again after it
COUNTERS = ("restores_total", "evictions_total", "snapshot_bytes_total", "process_cpu_seconds_total")


def render_requests(options):
    """Returns the preset names, and in tour order the serialised request fields that all cameras share."""
    camera, presets = VirtualCamera(Street(seed=1), size=options.size), create_street_presets(options.presets)
    tour = Tour(camera, presets, options.dwell, 0, 1 / FRAME_SECONDS, TRAVEL_SECONDS)
    camera.add_traffic(presets.values(), start=0, end=RENDERED_ROUNDS * tour.round_seconds)
    frames = []
    for frame in tour.render_frames(RENDERED_ROUNDS):
        jpeg = cv2.imencode(".jpg", frame.image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
        frames.append(pb.SubmitFrameRequest(preset_id=frame.preset, image=pb.Image(encoded=jpeg)).SerializeToString())
    return list(presets), frames


@contextlib.asynccontextmanager
async def open_sender(address, sender_name):
    """Yields a function that submits the parts of a request, and returns the serialised response, or None if shed."""

    async def submit_with_grpcio(*parts):
        try:
            return await submit(b"".join(parts))
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise
            return None

    if sender_name == "grpcio":
        async with grpc.aio.insecure_channel(address) as channel:
            submit = channel.unary_unary(SUBMIT_FRAME)
            yield submit_with_grpcio
    else:
        with contextlib.closing(await RawConnection.open_connection(address)) as connection:
            yield connection.submit_frame


class LoadGenerator:
    """Sends the cameras' frames, and counts the response statuses."""

    def __init__(self, submit, cameras, frames, dwell):
        self.cameras, self.statuses = cameras, Counter()
        self._submit, self._frames, self._dwell = submit, frames, dwell
        self._frame_indexes = {camera: number * (dwell + 1) % len(frames) for number, camera in enumerate(cameras)}

    async def send_frame(self, camera, send_time=0.0):
        """Returns the seconds since ``send_time``, when it was due, or None if the frame was shed."""
        frame_index = self._frame_indexes[camera]
        seconds = frame_index * FRAME_SECONDS + frame_index // self._dwell * TRAVEL_SECONDS
        camera_fields = pb.SubmitFrameRequest(camera_id=camera, capture_time_seconds=seconds).SerializeToString()
        self._frame_indexes[camera] += 1
        data = await self._submit(self._frames[frame_index % len(self._frames)], camera_fields)
        if data is None:
            self._frame_indexes[camera] -= 1
            return None
        self.statuses[
            pb.Status.Name(pb.SubmitFrameResponse.FromString(data).status).removeprefix("STATUS_").lower()
        ] += 1
        return time.monotonic() - send_time

    async def run_closed_loop(self, seconds):
        """Returns the frame rate with just enough frames in flight to keep every worker busy."""
        idle_cameras, before, start_time = deque(self.cameras), self.statuses.total(), time.monotonic()

        async def send_until_deadline():
            while time.monotonic() - start_time < seconds:
                await self.send_frame(camera := idle_cameras.popleft())
                idle_cameras.append(camera)

        await asyncio.gather(*(send_until_deadline() for _ in range(min(4 * os.cpu_count(), len(self.cameras)))))
        self.cameras = list(idle_cameras)
        return (self.statuses.total() - before) / (time.monotonic() - start_time)

    async def run_open_loop(self, rate, seconds):
        """Sends at ``rate`` frames per second without waiting. Returns each camera's latencies, and the duration."""
        start_time, tasks = time.monotonic(), []
        for number, camera in zip(range(int(rate * seconds)), itertools.cycle(self.cameras)):
            await asyncio.sleep(max(start_time + number / rate - time.monotonic(), 0))
            tasks.append((camera, asyncio.create_task(self.send_frame(camera, start_time + number / rate))))
        latencies = {camera: [] for camera in self.cameras}
        for camera, task in tasks:
            if (latency := await task) is not None:
                latencies[camera].append(latency)
        return latencies, time.monotonic() - start_time


async def sample_memory(pid, samples):
    with contextlib.suppress(psutil.NoSuchProcess):
        processes = ProcessGroup([worker.pid for worker in psutil.Process(pid).children()], pid)
        while True:
            samples.append(processes.read_resident_bytes())
            await asyncio.sleep(0.1)


async def measure_sustained_load(server, generator, seconds, memory_samples):
    print("  time  frames/s  CPU ms/frame  memory GB  models  restores/s  evictions/s  snapshots MB/s  disk MB/s")
    process, rates, costs, peaks = psutil.Process(server.process.pid), [], [], []
    for report in range(1, REPORT_COUNT + 1):
        before, io_before = server.metrics(), process.io_counters()
        sample_count, start_time = len(memory_samples), time.monotonic()
        rates.append(await generator.run_closed_loop(seconds / REPORT_COUNT))
        after, elapsed = server.metrics(), time.monotonic() - start_time
        restores, evictions, stored, cpu = ((after[name] - before[name]) / elapsed for name in COUNTERS)
        disk = (process.io_counters().write_bytes - io_before.write_bytes) / elapsed
        costs.append(cpu / rates[-1])
        peaks.append(max(memory_samples[sample_count:]))
        print(
            f"{report * seconds / REPORT_COUNT:6.0f}{rates[-1]:10.1f}{1000 * costs[-1]:14.1f}"
            f"{peaks[-1] / 1e9:11.2f}{after['models']:8.0f}{restores:12.1f}{evictions:13.1f}"
            f"{stored / 1e6:16.1f}{disk / 1e6:11.1f}",
            flush=True,
        )
    print("statuses:", dict(generator.statuses))
    second_half = slice(REPORT_COUNT // 2, None)  # earlier reports may be of models that were still learning
    min_gb, max_gb = min(peaks[second_half]) / 1e9, max(peaks[second_half]) / 1e9
    print(f"second half: memory {min_gb:.2f} to {max_gb:.2f} GB (target: constant)")
    print(f"  {1 / fmean(costs[second_half]):.0f} frames a second for each core")
    print(f"  {after['model_bytes'] / after['models'] / 1e6:.2f} MB for each model in memory")


async def measure_peak(server, generator, seconds):
    """Returns the frames per second, and per CPU-second of the server."""
    cpu_seconds, frame_count = server.metrics()["process_cpu_seconds_total"], generator.statuses.total()
    rate = await generator.run_closed_loop(seconds)
    cpu_seconds = server.metrics()["process_cpu_seconds_total"] - cpu_seconds
    return rate, (generator.statuses.total() - frame_count) / cpu_seconds


async def measure_overload(server, generator, factor, seconds):
    first_peak = await measure_peak(server, generator, PEAK_FRACTION * seconds)
    before, sender_start_time = server.metrics(), time.process_time()
    latencies, elapsed = await generator.run_open_loop(factor * first_peak[0], seconds)
    after, sender_seconds = server.metrics(), time.process_time() - sender_start_time
    cpu_seconds, shed_count = (after[key] - before[key] for key in ("process_cpu_seconds_total", "frames_shed_total"))
    peak_rate, peak_cpu_rate = np.mean([first_peak, await measure_peak(server, generator, PEAK_FRACTION * seconds)], 0)
    accepted = list(itertools.chain(*latencies.values()))
    failure_count = int(factor * first_peak[0] * seconds) - len(accepted) - shed_count
    min_fair_fraction = min(map(len, latencies.values())) * len(latencies) / len(accepted)
    print(f"offered {factor} x {first_peak[0]:.0f} frames/s for {seconds:.0f} s; {failure_count:.0f} calls failed:")
    print(f"  throughput {len(accepted) / elapsed / peak_rate:.0%} of the peak, {peak_rate:.0f} (target at 2 x: 85%)")
    print(
        f"  frames for each CPU-second of the server: {len(accepted) / cpu_seconds / peak_cpu_rate:.0%} of the peak's"
    )
    print(f"  p99 latency of accepted frames {np.percentile(accepted, 99):.2f} s (target: under 1 s)")
    print(f"  the least served camera got {min_fair_fraction:.0%} of its fair share (target: at least 50%)")
    print(f"  cores busy: the server {cpu_seconds / elapsed:.2f}, the sender {sender_seconds / elapsed:.2f}")


async def measure_server(server, cameras, frames, options):
    memory_samples = []
    sampling_task = asyncio.create_task(sample_memory(server.process.pid, memory_samples))
    async with open_sender(server.address, options.sender) as submit:
        generator = LoadGenerator(submit, cameras, frames, options.dwell)
        await measure_sustained_load(server, generator, options.seconds, memory_samples)
        for factor in OVERLOAD_FACTORS:
            await measure_overload(server, generator, factor, options.overload_seconds)
    metrics, start_time = server.metrics(), time.monotonic()
    server.process.terminate()
    status = await asyncio.to_thread(server.process.wait)
    sampling_task.cancel()
    grace_seconds = yaml.safe_load((CHART / "values.yaml").read_text())["terminationGracePeriodSeconds"]
    drain_seconds = time.monotonic() - start_time
    print(f"drained {metrics['models']:.0f} models in {drain_seconds:.1f} s (the chart allows {grace_seconds} s)")
    print(f"exit status {status}")
    print(f"peak memory {max(memory_samples) / 1e9:.2f} GB (budget {metrics['memory_budget_bytes'] / 1e9:.2f} GB)")


def report_store(state):
    sizes = dict(execute_sql(state, "SELECT part, AVG(LENGTH(data)) FROM snapshots GROUP BY part"))
    print(f"{float(sizes['model'] + sizes['view']) / 1e6:.2f} MB for each preset in the store")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--overload-seconds", type=float, default=60)
    parser.add_argument("--cameras", type=int, default=200)
    parser.add_argument("--presets", type=int, default=25)
    parser.add_argument("--dwell", type=int, default=3, help="frames in a visit")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default=(640, 360))
    parser.add_argument("--sender", choices=("minimal", "grpcio"), default="minimal")
    parser.add_argument("--budget", default="8GB")
    parser.add_argument("--state", help="an empty directory or database; by default a temporary one")
    return parser.parse_args()


def main():
    options = parse_options()
    cameras, (presets, frames) = [f"camera-{number}" for number in range(options.cameras)], render_requests(options)
    with tempfile.TemporaryDirectory() as directory:
        state = options.state or Path(directory) / "state"
        arguments = "--state", state, "--memory-budget", options.budget
        with ServerProcess(directory, *arguments) as server:
            start_time = time.monotonic()
            for camera, preset in itertools.product(cameras, presets):
                server.client.register_pose(camera, preset)
            print(f"registered {len(cameras) * len(presets)} presets in {time.monotonic() - start_time:.1f} s")
            uvloop.run(measure_server(server, cameras, frames, options))
            print(server.log)
        report_store(state)
        start_time = time.monotonic()
        with ServerProcess(directory, *arguments) as server:
            cpu_seconds = server.metrics()["process_cpu_seconds_total"]
            print(f"ready again in {time.monotonic() - start_time:.1f} s ({cpu_seconds:.1f} s of CPU)")


if __name__ == "__main__":
    main()
