"""Real `tourwatch serve` processes under kills, a full disk, a hung database and suspension."""

import contextlib
import itertools
import os
import resource
import signal
import threading

import pytest

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tests.server.storage.helpers import execute_sql, get_metric, read_model_frame_counts
from tourwatch import TourwatchError, UnavailableError


def test_kill_9_loses_nothing_acknowledged_and_ends_open_events(spawn_server, serve_state, state):
    server = spawn_server("--state", state, "--snapshot-seconds", 1, "--replica-id", "first")
    feeder, collector, acknowledged = FrameFeeder(server.client).train_models(), EventCollector(server.client), []
    feeder.send_moving_object(1, 40, 100)
    wait_until(lambda: read_model_frame_counts(state) == {"north": feeder.frame_count}, timeout=5)

    def register_presets():
        with contextlib.suppress(TourwatchError):
            for number in itertools.count():
                acknowledged.append(server.client.register_pose("roof", f"p{number}", reference=render_image()).id)

    thread = threading.Thread(target=register_presets)
    thread.start()
    wait_until(lambda: len(acknowledged) > 5)
    server.kill()
    thread.join()

    feeder.client = collector.client = client = serve_state(state, replica_id="first").client
    assert {preset.id for preset in client.list_presets("roof")} >= set(acknowledged)
    assert client.get_background("roof", acknowledged[-1]).png
    assert feeder.send_frame().status == "ok"
    # A replica cannot know that its predecessor had stored every event; a standalone server can.
    signals = ["events_missed"] if state.startswith("postgres") else []
    assert collector.read_summaries() == ["motion started north", "motion ended north restart", *signals]


def test_sigterm_stores_every_model_in_the_locked_default_directory(spawn_server, serve_state, tmp_path):
    server, directory = spawn_server(), str(tmp_path / "tourwatch-state")
    feeder = FrameFeeder(server.client, presets=("north", "south")).train_models()
    with pytest.raises(OSError, match="another tourwatch is using the state directory"):
        serve_state(directory)
    frame_counts = {preset.id: preset.frames_learnt for preset in feeder.client.list_presets("gate")}
    server.process.terminate()
    assert server.process.wait(20) == 0
    assert read_model_frame_counts(directory) == frame_counts


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to keep a process from writing")
def test_frames_and_events_continue_while_the_disk_is_full(spawn_server, tmp_path):
    server, directory = spawn_server("--snapshot-seconds", 1), str(tmp_path / "tourwatch-state")
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    original_limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))

    assert feeder.send_moving_object(1, 40, 100).status == "ok"
    assert collector.read_summaries() == ["motion started north"]
    with pytest.raises(UnavailableError, match="disk"):
        server.client.reset_preset("gate", "north")
    assert feeder.send_frame((70, 100, 16, 40)).status == "ok"
    assert server.metrics()["store_up"] == 0
    assert "cannot write the state: disk" in server.log

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, original_limit)
    wait_until(
        lambda: (
            read_model_frame_counts(directory) == {"north": feeder.frame_count} and server.metrics()["store_up"] == 1
        )
    )
    wait_until(lambda: execute_sql(directory, "SELECT count(*) FROM events") == [(1,)])


def test_a_hung_database_blocks_only_the_calls_that_need_it(serve_state, postgres_url, monkeypatch):
    monkeypatch.setattr("tourwatch_server.storage.database.TIMEOUT_SECONDS", 2.0)
    server, errors = serve_state(postgres_url, workers=1), []
    feeder = FrameFeeder(server.client).train_models()
    for camera in "abc":
        server.client.configure_camera(camera)

    def configure_camera(camera):
        with pytest.raises(UnavailableError) as raised:
            server.client.configure_camera(camera, sensitivity=0.9)
        errors.append(raised.value)

    threads = [threading.Thread(target=configure_camera, args=camera) for camera in "abc"]
    with lock_cameras_table(postgres_url):
        for thread in threads:
            thread.start()
        assert feeder.send_dwell(0.5).status == "ok"
        assert errors == []
        wait_until(lambda: len(errors) == 3 and get_metric(server, "store_up") == 0)

    wait_until(lambda: get_metric(server, "store_up") == 1)
    assert [camera.settings for camera in server.client.list_cameras()] == [{}] * 4
    assert execute_sql(postgres_url, "SELECT 1 FROM cameras WHERE record LIKE '%sensitivity%'") == []


@contextlib.contextmanager
def lock_cameras_table(url):
    import psycopg

    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE cameras")
        yield


def test_a_suspended_owner_loses_its_lease_and_overwrites_nothing_after_resuming(
    spawn_server, serve_state, postgres_url
):
    frozen, other = spawn_server("--state", postgres_url, "--lease-seconds", 1.5), serve_state(postgres_url)
    feeder = FrameFeeder(frozen.client).train_models()
    wait_until(lambda: read_model_frame_counts(postgres_url))
    feeder.send_dwell(1)
    os.kill(frozen.process.pid, signal.SIGSTOP)

    feeder.client = other.client
    assert feeder.send_frame().status == "ok"
    other.client.reset_preset("gate", "north")
    os.kill(frozen.process.pid, signal.SIGCONT)
    wait_until(lambda: frozen.metrics()["leases_lost_total"] == 1)
    frozen.process.terminate()
    assert frozen.process.wait(20) == 0
    assert read_model_frame_counts(postgres_url) == {}
