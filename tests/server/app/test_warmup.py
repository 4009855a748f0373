"""Compiles small example kernels in child processes, each test with its own cache."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from tests.programs import wait_until
from tourwatch_models import Algorithm
from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_server.app import warmup
from tourwatch_server.cgroups import read_cpu_limit
from tourwatch_server.cli.run.setup import Setup
from tourwatch_server.events import clutter

EXAMPLE_SOURCE = """
import os, sys, time
from pathlib import Path
from numba.core import event
from tourwatch_models.jit.decorators import jit

IS_WORKER = sys.argv[0] != "-c"

class CompilationLogger(event.Listener):
    def on_start(self, event):
        time.sleep(0.3 * IS_WORKER)  # so that the other worker requests the same kernel meanwhile

    def on_end(self, event):
        if event.data["dispatcher"] is double_value and event.data["args"] in double_value.overloads:
            with open("compilations", "a") as file:
                print("worker" if IS_WORKER else "parent", *event.data["args"], file=file)

event.register("numba:compile", CompilationLogger())

@jit
def double_value(value):
    return 2 * value

def run_kernels(value):
    if IS_WORKER:
        Path(f"{os.getpid()}.pid").touch()
        while len(list(Path().glob("*.pid"))) < 2:
            time.sleep(0.01)
        exec(os.environ.get("WORKER_FAULT", ""))
    assert (double_value(1), double_value(value)) == (2, 2 * value)

def run_float_kernels():
    run_kernels(0.25)

def run_complex_kernels():
    run_kernels(1j)
"""
PARENT_SOURCE = """
from tourwatch_example import run_complex_kernels, run_float_kernels
from tourwatch_server.app.warmup import KernelGroup, load_groups

fractions = []
load_groups([KernelGroup(run_float_kernels, 1), KernelGroup(run_complex_kernels, 1)], fractions.append, max_workers=4)
print(fractions)
"""
SIGNATURES = ["complex128", "float64", "int64"]


@pytest.fixture
def start_parent(tmp_path):
    (tmp_path / "tourwatch_example.py").write_text(EXAMPLE_SOURCE)

    def start_process(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", PARENT_SOURCE], cwd=tmp_path, env=environment, **pipes)

    return start_process


def read_progress(parent, expected_warning=b""):
    stdout, stderr = parent.communicate()
    assert parent.returncode == 0, stderr.decode()
    assert expected_warning in stderr if expected_warning else not stderr
    return json.loads(stdout)


def read_compilations(directory):
    return sorted((directory / "compilations").read_text().splitlines())


def list_worker_ids(directory):
    return [int(path.stem) for path in directory.glob("*.pid")]


def test_workers_compile_each_signature_once_and_a_second_start_needs_none(start_parent, tmp_path):
    assert read_progress(start_parent()) == [0, 0.5, 1]
    assert read_progress(start_parent()) == []
    assert read_compilations(tmp_path) == [f"worker {signature}" for signature in SIGNATURES]
    assert len(list_worker_ids(tmp_path)) == 2


def test_parent_compiles_the_groups_of_killed_workers(start_parent, tmp_path):
    assert read_progress(start_parent(WORKER_FAULT="os.kill(os.getpid(), 9)"), b"exit status -9") == [0, 0.5, 1]
    assert read_compilations(tmp_path) == [f"parent {signature}" for signature in SIGNATURES]


def test_no_worker_starts_without_a_writable_cache(start_parent, tmp_path):
    (blocker := tmp_path / "__pycache__").touch()  # a file, so that even root cannot create a directory there
    parent = start_parent(**dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocker)))
    assert read_progress(parent, b"set NUMBA_CACHE_DIR") == [0, 0.5, 1]
    assert read_compilations(tmp_path) == [f"parent {signature}" for signature in SIGNATURES]
    assert list_worker_ids(tmp_path) == []


def test_workers_exit_when_the_parent_is_killed(start_parent, tmp_path):
    parent = start_parent(WORKER_FAULT="time.sleep(120)")
    wait_until(lambda: len(list_worker_ids(tmp_path)) == 2, timeout=90)
    parent.kill()
    parent.communicate(timeout=30)  # the workers hold its standard error open
    assert not (tmp_path / "compilations").exists()


@pytest.mark.parametrize(
    ("cgroups", "files", "expected_limit"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_cpu_limit_is_the_lowest_quota_of_the_cgroups(tmp_path, cgroups, files, expected_limit):
    for name, text in {"cgroup": cgroups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cpu_limit(tmp_path / "cgroup", tmp_path) == expected_limit


@pytest.mark.parametrize(("cpu_limit", "spare_megabytes", "expected_limit"), [(8, 1200, 2), (8, 300, 0), (1, 1200, 1)])
def test_worker_limit_follows_the_cpu_quota_and_the_memory_budget(
    monkeypatch, cpu_limit, spare_megabytes, expected_limit
):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(warmup, "read_cpu_limit", lambda: cpu_limit)
    memory_budget = psutil.Process().memory_info().rss + spare_megabytes * 2**20
    assert warmup.compute_worker_limit(memory_budget) == expected_limit


def test_an_integer_area_range_compiles_nothing_after_warm_up():
    warmup._run_event_pipeline()
    mask = np.ones((2, 2), np.uint8)
    columns = find_blobs(mask, mask, None, Size(2, 2)).columns
    clutter.ClutterFilter().update_tracks(columns, np.ones(1, np.bool_), (0, 1), 0, 4)
    assert len(clutter._update_tracks.signatures) == 1


def test_a_setup_needs_only_the_algorithms_that_it_names():
    assert Setup().list_algorithms() == {Algorithm.HYBRID}
    presets = [{"id": "a"}, {"id": "b", "settings": {"algorithm": "keypoint_density"}}]
    setup = Setup(settings={"algorithm": "mode_tracking"}, presets=presets)
    assert setup.list_algorithms() == {Algorithm.MODE_TRACKING, Algorithm.KEYPOINT_DENSITY}
