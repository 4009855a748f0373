"""A real `tourwatch serve` whose cameras are in worker processes must behave as one process does."""

import json
import os
import signal
from urllib.request import Request, urlopen

import cv2
import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tests.server.storage.helpers import ServerProcess, compute_iou, read_model_frame_counts
from tourwatch import ConflictError, InvalidArgumentError, NotFoundError, Zone
from tourwatch_server.app import workers
from tourwatch_server.config import ServerConfig

CAMERAS = ("first", "second", "third")  # with 3 processes, the first is in the main one
PERSON = (100, 100, 30, 60)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("workers"), "--processes", 3) as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    for camera in shared_server.client.list_cameras():
        shared_server.client.delete_camera(camera.id)
    assert "Traceback" not in shared_server.log


def create_feeders(server):
    """Each camera has one preset, with the camera's name."""
    return [FrameFeeder(server.client, camera, presets=(camera,)) for camera in CAMERAS]


def fetch_resource(server, path):
    with urlopen(Request(server.http_url + path, headers={"X-Tourwatch-Console": "1"})) as response:
        return response.read()


def list_workers(server):
    return psutil.Process(server.process.pid).children()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_process_gives_the_same_masks_events_and_images(server):
    collector, results = EventCollector(server.client), []
    for feeder in create_feeders(server):
        feeder.train_models().send_moving_object(1, 40, 100)
        verdict, (event,) = feeder.send_frame(PERSON, with_mask=True), collector.read_events()
        assert (event.kind, event.camera) == ("motion", feeder.camera)
        assert verdict.mask.any()
        assert np.array_equal(server.client.get_mask(feeder.camera, feeder.camera).mask, verdict.mask)
        image, background = server.client.get_event_image(event.id), server.client.get_background(*[feeder.camera] * 2)
        results.append((verdict.mask.tobytes(), event.blobs, image, background.png))
    assert results[0] == results[1] == results[2]
    server.client.delete_camera("third")
    assert collector.read_summaries() == ["motion ended third deleted"]
    assert [camera.id for camera in server.client.list_cameras()] == ["first", "second"]


def test_commands_and_their_errors_reach_a_worker(server):
    client, _ = server.client, create_feeders(server)
    zone = Zone("door", [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9)])
    preset = client.register_pose("third", "yard", reference=render_image(), zones=[zone])
    assert client.list_presets("third")[1] == preset
    assert (preset.frames_learnt, preset.zones[0].name) == (1, "door")
    with pytest.raises(ConflictError):
        client.register_pose("third", "yard", name="Yard", expected_version=preset.version + 1)
    with pytest.raises(InvalidArgumentError, match="neither JPEG nor PNG"):
        client.submit_frame("third", b"text", preset="yard")
    with pytest.raises(NotFoundError, match="no preset 'roof'"):
        client.submit_frame("third", render_image(), preset="roof")
    assert client.submit_frame("third", render_image(), preset="yard").status in ("learning", "ok")


def test_a_workers_timers_report_silence(server):
    collector, feeder = EventCollector(server.client), create_feeders(server)[2]
    server.client.configure_camera("third", silence_seconds=1)
    feeder.send_frame()
    assert wait_until(collector.read_summaries) == ["stream_silent started"]


def test_one_scrape_covers_every_process(server):
    for frame_count, feeder in enumerate(create_feeders(server), 1):
        feeder.send_dwell(frame_count / 10)
    processes = [psutil.Process(server.process.pid), *list_workers(server)]
    cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in processes)
    families = list(text_string_to_metric_families(fetch_resource(server, "/metrics").decode()))
    samples, totals = {family.name: family.samples for family in families}, server.metrics()
    assert len(samples) == len(families)
    frame_counts = dict.fromkeys(CAMERAS, 0)
    for sample in samples["tourwatch_frames"]:
        frame_counts[sample.labels["camera"]] += sample.value
    assert frame_counts == {"first": 1, "second": 2, "third": 3}
    assert (len(samples["tourwatch_cameras"]), totals["cameras"], totals["models"]) == (1, 3, 3)
    assert totals["process_cpu_seconds_total"] >= cpu_seconds - 1e-6
    resident_bytes = [process.memory_info().rss for process in processes]
    assert resident_bytes[0] < totals["process_resident_memory_bytes"] < sum(resident_bytes) - 50e6


def test_the_console_shows_a_workers_camera(server):
    feeder, query = create_feeders(server)[2].train_models(), "?camera=third&preset=third"
    assert json.loads(fetch_resource(server, "/api/frame" + query)) == {}
    verdict = feeder.send_frame(PERSON)
    assert json.loads(fetch_resource(server, "/api/frame" + query))["result"]["frame_id"] == verdict.frame_id
    for name in ("background", "thumbnail", "threshold-map"):
        image = cv2.imdecode(np.frombuffer(fetch_resource(server, f"/api/{name}{query}"), np.uint8), cv2.IMREAD_COLOR)
        assert image.shape[1] / image.shape[0] == pytest.approx(4 / 3)


def test_the_budget_evicts_the_models_of_every_process_and_a_kill_leaves_no_worker(tmp_path):
    with ServerProcess(tmp_path, "--processes", 3, "--memory-budget", 1) as server:
        feeders = [feeder.train_models() for feeder in create_feeders(server)]
        wait_until(lambda: server.metrics()["models"] == 0)
        verdicts = [feeder.send_frame(PERSON, with_mask=True) for feeder in feeders]
        assert min(compute_iou(verdict.mask, verdicts[0].mask) for verdict in verdicts) > 0.95
        processes = list_workers(server)
        server.kill()
        assert len(processes) == 2
        wait_until(lambda: all(map(has_exited, processes)))


def test_sigterm_to_every_process_stores_every_model(tmp_path):
    with ServerProcess(tmp_path, "--processes", 3) as server:
        for feeder in create_feeders(server):
            feeder.send_dwell(0.3)
        for pid in (*(worker.pid for worker in list_workers(server)), server.process.pid):
            os.kill(pid, signal.SIGTERM)
        assert server.process.wait(60) == 0
    assert read_model_frame_counts(tmp_path / "tourwatch-state") == dict.fromkeys(CAMERAS, 3)


def test_a_killed_worker_stops_the_server_after_it_has_stored_the_other_cameras(tmp_path):
    with ServerProcess(tmp_path, "--processes", 2) as server:
        for feeder in create_feeders(server):
            feeder.send_dwell(0.3)
        list_workers(server)[0].kill()
        assert server.process.wait(60) == 1
    assert "a worker process was killed by signal 9" in server.log
    assert "Traceback" not in server.log
    assert read_model_frame_counts(tmp_path / "tourwatch-state").items() >= {("first", 3), ("third", 3)}


@pytest.mark.parametrize(
    ("options", "cpu_limit", "fork_count"),
    [
        ({"workers": 2}, 64, 1),
        ({"workers": 16}, 64, 16),
        ({"workers": 16}, 4, 3),
        ({"workers": 2}, 1, 0),
        ({"workers": 16, "processes": 1}, 64, 0),
    ],
)
def test_the_process_count_follows_the_workers_and_the_cpu_limit(monkeypatch, options, cpu_limit, fork_count):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(workers, "read_cpu_limit", lambda: cpu_limit)
    assert workers.get_worker_process_count(ServerConfig(**options)) == fork_count
