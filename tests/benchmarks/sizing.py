"""Touring cameras per core from RTSP to event, decoding included, beside the same pipeline with MOG2.

    python -m tests.benchmarks.sizing DATA [--sizes 720p 1080p] [--cameras 2] [--fps 5]

MediaMTX serves a looped H.264 tour of three scenes of DATA/streams. Ours is `tourwatch watch` and `tourwatch serve`
with a store, which discover the presets. The peer decodes with the same code, and streams to the baseline server; it
has one MOG2 model per camera, and recognises no view. Both read the stream at the same time. The CPU time of their
processes is measured over one round, after a round for learning. A size takes about 40 s.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from pydantic import SecretStr

from tests.benchmarks.clips import write_clip
from tests.benchmarks.servers import SIZES, start_server_process, start_tourwatch_server
from tests.benchmarks.watch import CAMERA_FPS, publish_clip
from tests.server.connectors.programs import PASSWORD, USERNAME, Mediamtx, WatchProcess
from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.simulator import FootageWorld, Tour, VirtualCamera

SCENES = "highway", "pedestrians", "canoe"
DWELL_FRAMES, MOVE_FRAMES = 80, 20
ROUND_SECONDS = len(SCENES) * (DWELL_FRAMES + MOVE_FRAMES) / CAMERA_FPS
RENDER_SIZE = 640, 360  # about the footage's own resolution


def render_round(data):
    world = FootageWorld([data / "streams" / name for name in SCENES])
    tour = Tour(VirtualCamera(world, RENDER_SIZE), world.presets, DWELL_FRAMES, MOVE_FRAMES, CAMERA_FPS)
    return [frame.image for frame in tour.render_frames(1)]


def start_watch(stack, directory, server, url, options):
    tables = (
        f'[cameras.camera{index}]\nurl = "{url}"\nfps = {options.fps}\nusername = "{USERNAME}"\n'
        'password = { env = "PASSWORD" }\nsettings = { discover_presets = true }\n'
        for index in range(options.cameras)
    )
    watch = WatchProcess(directory, f'[server]\ntarget = "{server.address}"\n' + "".join(tables))
    stack.callback(watch.stop)
    return watch


def start_peer(stack, log_path, server, url, options):
    url = Endpoint(*map(SecretStr, (url, USERNAME, PASSWORD))).format_url_with_credentials()
    arguments = url, server.address, str(options.cameras), str(options.fps)
    with log_path.open("w") as log:
        process = subprocess.Popen([sys.executable, "-m", "tests.benchmarks.baseline_watch", *arguments], stdout=log)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def measure_size(directory, images, size, options):
    """Returns, for ours and for the peer: the cores per camera of the reader and of the server, and a description."""
    clip, peer_log = directory / "tour.mov", directory / "peer.log"
    write_clip(clip, (cv2.resize(image, size) for image in images), size, CAMERA_FPS)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(start_tourwatch_server())
        peer_server = stack.enter_context(start_server_process("tests.benchmarks.baseline"))
        rtsp, stop_event = Mediamtx(directory).start(), threading.Event()
        stack.callback(rtsp.stop)
        url = rtsp.get_url("tour")
        publisher = threading.Thread(target=publish_clip, args=(clip, url, stop_event))
        publisher.start()
        stack.callback(publisher.join)
        stack.callback(stop_event.set)
        watch, peer = (
            start_watch(stack, directory, server, url, options),
            start_peer(stack, peer_log, peer_server, url, options),
        )

        def read_counters():
            watch_seconds, peer_seconds = (
                sum(psutil.Process(each.pid).cpu_times()[:2]) for each in (watch.process, peer)
            )
            peer_lines = peer_log.read_text().split()
            events = watch.read_messages(kind="motion", phase="started")
            cpu_seconds = watch_seconds, server.read_cpu_seconds(), peer_seconds, peer_server.read_cpu_seconds()
            return np.array([*cpu_seconds, len(events), peer_lines.count("started"), len(peer_lines), time.monotonic()])

        def is_streaming():
            rates = [camera.frames_per_second for camera in server.client.list_cameras()]
            return len(rates) == options.cameras and all(rates) and peer_log.stat().st_size

        watch.wait_until(is_streaming, 120)
        time.sleep(ROUND_SECONDS)
        before = read_counters()
        time.sleep(ROUND_SECONDS)
        *cpu_seconds, event_count, peer_event_count, peer_frame_count, seconds = read_counters() - before
        cameras = server.client.list_cameras()
    cores = np.divide(cpu_seconds, seconds * options.cameras)
    fps, preset_count = np.mean([(camera.frames_per_second, camera.preset_count) for camera in cameras], axis=0)
    peer_fps = peer_frame_count / seconds / options.cameras
    return {
        "tourwatch": (*cores[:2], f"{fps:.1f} fps, {event_count:.0f} events, {preset_count:g} presets per camera"),
        "MOG2": (*cores[2:], f"{peer_fps:.1f} fps, {peer_event_count:.0f} events"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["720p", "1080p"])
    parser.add_argument(
        "--cameras", type=int, default=2, help="of each pipeline; too many for the cores lowers the fps"
    )
    parser.add_argument(
        "--fps", type=float, default=5, help=f"frames analysed per second, of the camera's {CAMERA_FPS}"
    )
    options = parser.parse_args()
    images = render_round(options.data)
    print(f"{'size':9}{'pipeline':11}{'cameras per core':>17}{'reader':>8}{'server':>8}   (share of a core per camera)")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as directory:
            for name, (reader, server, description) in measure_size(
                Path(directory), images, SIZES[size], options
            ).items():
                print(
                    f"{size:9}{name:11}{1 / (reader + server):17.1f}{reader:8.1%}{server:8.1%}   {description}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
