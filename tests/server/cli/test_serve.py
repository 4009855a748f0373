import asyncio
import contextlib
import re
import signal
import socket
import subprocess
from http.client import HTTPConnection
from urllib.request import urlopen

import pytest

from tests.programs import TOURWATCH_COMMAND, wait_until
from tests.server.scenes import render_image
from tourwatch import Client, Frame
from tourwatch_server.app import lifecycle
from tourwatch_server.config import ServerConfig


def start_serve_process(working_directory, *options):
    command = [*TOURWATCH_COMMAND, "serve", "--listen", "127.0.0.1:0", *options]
    return subprocess.Popen(command, cwd=working_directory, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("option", ["--listen", "--http"])
def test_a_port_in_use_is_an_error(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        process = start_serve_process(tmp_path, option, address)
        log = process.communicate(timeout=300)[1]
    assert process.returncode == 1
    assert f"cannot listen on {address}" in log
    assert "Traceback" not in log


def test_probes_answer_while_the_kernels_load(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, statuses = listener.getsockname()[1], []

    def read_probes(*_):
        for path in ("/healthz", "/readyz"):
            with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", path)
                statuses.append(connection.getresponse().status)

    monkeypatch.setattr(lifecycle, "warm_up", read_probes)
    asyncio.run(lifecycle.load_kernels(ServerConfig(probes=f"127.0.0.1:{port}")))
    assert statuses == [200, 503]


def test_sigterm_while_the_kernels_load_is_a_clean_exit(tmp_path):
    with start_serve_process(tmp_path) as process:
        next(line for line in process.stderr if "loading the kernels" in line)
        process.terminate()
        assert process.wait(timeout=60) == 0


def read_metric(http_url, name):
    with urlopen(f"{http_url}/metrics") as response:
        return sum(map(float, re.findall(rf"^tourwatch_{name}\S* (.*)", response.read().decode(), re.M)))


def test_sigterm_drains_the_accepted_frames(tmp_path):
    frame = Frame(render_image().repeat(4, 0).repeat(4, 1)[..., 0].copy(), preset="north")
    with start_serve_process(tmp_path, "--http", "127.0.0.1:0") as process:
        try:
            ready_line = next(line for line in process.stderr if "ready: " in line)
            address, http_url = re.search(r"on (\S+), (\S+)", ready_line).groups()
            with Client(address, retry=False, timeout=120) as client, client.open_stream("gate") as stream:
                client.register_pose("gate", "north", algorithm="keypoint_density", analysis_pixels=0)
                for _ in range(3):
                    stream.send(frame)
                # frames_total counts a frame just before it leaves the queue, so their sum could count it twice.
                wait_until(lambda: 3 in (read_metric(http_url, "queued_frames"), read_metric(http_url, "frames_total")))
                process.send_signal(signal.SIGTERM)
                assert {stream.receive().status for _ in range(3)} <= {"learning", "ok"}
            assert process.wait(timeout=60) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
