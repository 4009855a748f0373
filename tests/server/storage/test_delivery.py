"""Every event reaches a watcher at least once, or the watcher is told that it missed some."""

import resource
import signal
from itertools import takewhile

import pytest

from tests.client.tcp_proxy import TcpProxy
from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder
from tests.server.storage.helpers import execute_sql, read_model_frame_counts
from tourwatch import Heartbeat, UnavailableError
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.domain.events import EventKind
from tourwatch_server.presets.config import CameraConfig


@pytest.fixture
def database_proxy(postgres, postgres_url):
    """A proxy in front of the database, with the `url` that goes through it."""
    with TcpProxy(f"127.0.0.1:{postgres.port}") as proxy:
        proxy.url = postgres_url.replace(proxy.upstream, proxy.address)
        yield proxy


def disconnect_database(proxy):
    upstream, proxy.upstream = proxy.upstream, None
    proxy.drop_connections()
    return upstream


def test_a_partitioned_replica_stores_its_events_after_its_camera_has_moved(serve_state, postgres_url, database_proxy):
    owner, other = serve_state(database_proxy.url, lease_seconds=1.5), serve_state(postgres_url, lease_seconds=1.5)
    feeder, collector = FrameFeeder(owner.client).train_models(), EventCollector(other.client)
    wait_until(lambda: read_model_frame_counts(postgres_url))
    upstream = disconnect_database(database_proxy)
    feeder.send_moving_object(1, 40, 100)
    feeder.client = other.client
    feeder.send_frame()
    summaries = []
    wait_until(lambda: summaries.extend(collector.read_summaries()) or "events_missed" in summaries)

    database_proxy.upstream = upstream
    wait_until(lambda: summaries.extend(collector.read_summaries()) or "motion ended north restart" in summaries)
    assert "motion started north" in summaries


def test_a_timeout_from_a_replica_that_does_not_own_the_camera_is_not_stored(serve_state, postgres_url):
    owner, other = serve_state(postgres_url), serve_state(postgres_url)
    owner.client.configure_camera("gate")
    collector, context = EventCollector(owner.client), other.service.context
    stale_camera = Camera(CameraConfig(camera_id="gate"), context)
    stale_camera.events.start_event(EventKind.STREAM_SILENT)
    stale_camera.events.emit_instant_event(EventKind.SCENE_CHANGED, "north")
    wait_until(lambda: not context.events.has_unstored_entries)
    assert collector.read_summaries() == ["scene_changed happened north"]


def test_sigterm_without_the_database_exits_with_an_error_and_watchers_are_told(
    spawn_server, serve_state, postgres_url, database_proxy
):
    server = spawn_server("--state", database_proxy.url, "--lease-seconds", 1.5)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    disconnect_database(database_proxy)
    feeder.send_moving_object(1, 40, 100)
    server.process.terminate()
    assert server.process.wait(30) == 1
    assert "events could not be stored" in server.log
    collector.client = serve_state(postgres_url).client
    assert collector.read_summaries() == ["events_missed"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to keep a process from writing")
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_events_lost_on_a_full_disk_are_reported_once_after_a_restart(
    spawn_server, serve_state, tmp_path, signal_number
):
    server, directory = spawn_server("--lease-seconds", 0.5), str(tmp_path / "tourwatch-state")
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    feeder.send_moving_object(1, 40, 100)
    server.process.send_signal(signal_number)
    assert server.process.wait(30) != 0
    for expected_summaries in (["events_missed"], []):
        restarted = serve_state(directory)
        collector.client = restarted.client
        assert collector.read_summaries() == expected_summaries
        restarted.stop()


def read_backlog(client, camera=None, consumer=None):
    """Return the phase of each event before the first heartbeat, and the kind of a signal."""
    with client.watch_events(camera, consumer=consumer, heartbeats=True) as updates:
        backlog = takewhile(lambda update: not isinstance(update, Heartbeat), updates)
        return [getattr(update, "phase", update.kind) for update in backlog]


def read_end_cursor(client):
    with client.watch_events(heartbeats=True) as updates:
        next(update for update in updates if isinstance(update, Heartbeat))
        return updates.cursor


def test_a_consumer_that_a_failing_store_could_not_create_starts_where_it_first_watched(
    serve_state, postgres_url, database_proxy
):
    server = serve_state(database_proxy.url)
    feeder = FrameFeeder(server.client).train_models()
    wait_until(lambda: read_model_frame_counts(postgres_url))
    upstream = disconnect_database(database_proxy)
    with pytest.raises(UnavailableError):
        read_backlog(server.client, consumer="vms")
    feeder.send_moving_object(1, 40, 100)
    feeder.send_dwell(4)
    database_proxy.upstream = upstream
    server.stop()
    assert read_backlog(serve_state(postgres_url).client, consumer="vms") == ["started", "ended"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to keep a process from writing")
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_consumer_that_was_never_stored_is_told_of_a_miss_after_a_kill(
    spawn_server, serve_state, tmp_path, postgres_url, database_proxy, store
):
    state = postgres_url if store == "postgres" else str(tmp_path / "state")
    server = spawn_server("--state", database_proxy.url if store == "postgres" else state, "--replica-id", "a")
    server.client.configure_camera("gate")
    if store == "postgres":
        disconnect_database(database_proxy)
    else:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    with pytest.raises(UnavailableError):
        read_backlog(server.client, "gate", "vms")
    server.process.kill()
    server.process.wait()

    restarted = serve_state(state, replica_id="a")
    client = restarted.client
    assert read_backlog(client, "gate", "vms") == ["events_missed"]
    client.acknowledge_events("vms", read_end_cursor(client))
    assert read_backlog(client, "gate", "vms") == read_backlog(client) == []
    wait_until(lambda: not restarted.service.context.events.has_unstored_entries)
    client.configure_camera("added later")
    assert read_backlog(client, "added later", "another") == []


@pytest.mark.parametrize("recovery", ["reconnection", "handover"])
def test_a_new_watcher_is_told_of_a_miss_while_a_replica_is_cut_off(
    serve_state, postgres_url, database_proxy, recovery
):
    owner, other = serve_state(database_proxy.url, lease_seconds=1.5), serve_state(postgres_url, lease_seconds=1.5)
    feeder = FrameFeeder(owner.client).train_models()
    other.client.configure_camera("roof")
    wait_until(lambda: read_model_frame_counts(postgres_url))
    upstream = disconnect_database(database_proxy)
    wait_until(lambda: execute_sql(postgres_url, "SELECT count(*) FROM replicas") == [(1,)])
    for camera, consumer in ((None, None), ("gate", None), ("gate", "vms")):
        assert read_backlog(other.client, camera, consumer) == ["events_missed"]
    assert read_backlog(other.client, "roof") == []

    if recovery == "reconnection":
        database_proxy.upstream = upstream
    else:
        feeder.client = other.client
        feeder.send_frame()
    wait_until(lambda: read_backlog(other.client) == [])
    database_proxy.upstream = upstream


def test_replicas_work_through_pgbouncer_in_transaction_mode(serve_state, pgbouncer_url, caplog):
    first, second = serve_state(pgbouncer_url), serve_state(pgbouncer_url)
    feeder, collector = FrameFeeder(first.client).train_models(), EventCollector(second.client)
    for number in range(40):
        (first, second)[number % 2].client.configure_camera(f"camera-{number}")
    feeder.send_moving_object(1, 40, 100)
    wait_until(lambda: collector.read_summaries() == ["motion started north"])
    assert len(second.client.list_cameras()) == 41
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_multi_host_url_fails_over_to_the_next_host(serve_state, postgres, postgres_url, database_proxy):
    hosts = f"{database_proxy.address},{database_proxy.upstream}"
    server = serve_state(postgres_url.replace(database_proxy.upstream, hosts))
    server.client.configure_camera("gate")
    disconnect_database(database_proxy)
    server.client.configure_camera("roof")
    assert execute_sql(postgres_url, "SELECT count(*) FROM cameras") == [(2,)]
