"""Starts servers in other processes, sends them frames, and reads their CPU time."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
import uuid

import cv2
import psutil

from tourwatch import Client, RawFrame

SIZES = {"320x240": (320, 240), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


class RunningServer:
    def __init__(self, process, log_line):
        self._process = psutil.Process(process.pid)
        self._workers = self._process.children()
        self.address, *http = re.findall(r"127\.0\.0\.1:\d+", log_line)
        self.http_address = http[0] if http else None
        self.client = Client(self.address, timeout=120)

    def read_cpu_seconds(self, *, include_workers=True):
        """Reads each process's CPU-time clock, which is finer than the 10 ms ticks of /proc."""
        processes = [self._process, *self._workers] if include_workers else [self._process]
        return sum(time.clock_gettime((~process.pid << 3) | 2) for process in processes)


@contextlib.contextmanager
def start_server_process(*arguments):
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            server = RunningServer(process, next(line for line in process.stdout if "ready: " in line))
            with server.client:
                yield server
        finally:
            process.terminate()


@contextlib.contextmanager
def start_tourwatch_server(*arguments):
    with tempfile.TemporaryDirectory() as state:
        addresses = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
        with start_server_process("tourwatch_server", "serve", *addresses, "--state", state, *arguments) as server:
            yield server


def encode_image(image, name):
    height, width = image.shape[:2]
    if name in ("jpeg", "png"):
        return cv2.imencode(f".{name}", image, [cv2.IMWRITE_JPEG_QUALITY, 85] if name == "jpeg" else [])[1].tobytes()
    codes = {"rgb": cv2.COLOR_BGR2RGB, "bgrx": cv2.COLOR_BGR2BGRA, "grey": cv2.COLOR_BGR2GRAY}
    data = image if name == "bgr" else cv2.cvtColor(image, codes.get(name, cv2.COLOR_BGR2YUV_I420))
    if name == "nv12":
        data[height:] = data[height:].reshape(2, -1).T.reshape(-1, width)
    return RawFrame(name, width, height, data.tobytes())


def create_camera(server, **settings):
    camera = uuid.uuid4().hex
    server.client.register_pose(camera, "view", **settings)
    return camera


def stream_frames(server, camera, frames, **options):
    """Returns the server's CPU seconds, and the verdicts."""
    start_time = server.read_cpu_seconds()
    verdicts = list(server.client.stream_frames(camera, frames, **options))
    return server.read_cpu_seconds() - start_time, verdicts
