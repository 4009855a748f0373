"""Helpers for tests that run external programs."""

import os
import shutil
import socket
import sys
import time

import pytest

from tests.tools import TOOLS_DIRECTORY

TOURWATCH_COMMAND = [sys.executable, "-m", "tourwatch_server"]
POLL_INTERVAL_SECONDS = 0.05


def find_program(name, install_script):
    """Return the path of the executable ``name``, or skip the test if it is not installed."""
    search_path = os.pathsep.join([os.environ["PATH"], str(TOOLS_DIRECTORY / name / "bin"), "/usr/sbin"])
    return shutil.which(name, path=search_path) or pytest.skip(f"needs {name}, which .ci/{install_script} installs")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=60, get_diagnostics=str):
    """Poll ``condition`` and return its first truthy result. Fail with ``get_diagnostics()`` after ``timeout`` s."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout} s\n{get_diagnostics()}"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
