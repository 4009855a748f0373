import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tests.server.storage.helpers import execute_sql, get_metric, read_model_frame_counts
from tourwatch import NotFoundError, ServerError, TourwatchError, UnavailableError
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub
from tourwatch_server.domain.events import EventKind

PERSON = (100, 100, 30, 60)


@pytest.fixture
def replicas(serve_state, postgres_url):
    return serve_state(postgres_url), serve_state(postgres_url)


def get_owned_cameras(*servers):
    return [list(server.service.cameras) for server in servers]


def test_a_frame_triggers_a_handover_that_preserves_the_models(replicas):
    first, second = replicas
    feeder = FrameFeeder(first.client, presets=("north", "south")).train_models()
    collector = EventCollector(first.client)
    feeder.send_moving_object(1, 40, 100)
    learnt_count = first.client.list_presets("gate")[0].frames_learnt

    feeder.client = second.client
    verdict = feeder.send_frame(PERSON)
    assert (verdict.status, len(verdict.blobs)) == ("ok", 1)
    assert second.client.list_presets("gate")[0].frames_learnt == learnt_count + 1
    assert get_owned_cameras(first, second) == [[], ["gate"]]
    assert collector.read_summaries()[:2] == ["motion started north", "motion ended north restart"]


def test_a_stream_ends_after_a_handover_and_does_not_reacquire_the_camera(replicas):
    first, second = replicas
    feeder, moved = FrameFeeder(first.client), threading.Event()
    frame = pb.SubmitFrameRequest(camera_id="gate", preset_id="north")
    frame.image.raw.MergeFrom(
        pb.RawImage(format="PIXEL_FORMAT_BGR", width=320, height=240, data=render_image().tobytes())
    )

    def generate_frames():
        yield frame
        moved.wait(20)
        yield frame

    with grpc.insecure_channel(first.address) as channel:
        responses = BackgroundSubtractionStub(channel).StreamFrames(generate_frames())
        assert next(responses).HasField("verdict")
        feeder.client = second.client
        feeder.send_frame()
        moved.set()
        with pytest.raises(grpc.RpcError) as raised:
            next(responses)
    assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
    assert get_owned_cameras(first, second) == [[], ["gate"]]


def test_other_calls_are_forwarded_to_the_owner_without_a_handover(replicas):
    owner, other = replicas
    feeder = FrameFeeder(owner.client).train_models()
    verdict = feeder.send_frame(PERSON, with_mask=True)

    assert np.array_equal(other.client.get_mask("gate", "north").array, verdict.mask)
    assert other.client.get_background("gate", "north").png == owner.client.get_background("gate", "north").png
    other.client.register_pose("gate", "south", pan=0.5)
    assert [preset.id for preset in owner.client.list_presets("gate")] == ["north", "south"]
    with pytest.raises(NotFoundError, match="no preset 'west'"):
        other.client.reset_preset("gate", "west")
    assert get_owned_cameras(owner, other) == [["gate"], []]

    other.client.delete_camera("gate")
    assert owner.client.list_cameras() == other.client.list_cameras() == []


def test_calls_to_the_previous_owner_do_not_reacquire_a_camera_that_a_frame_requested(replicas, monkeypatch):
    monkeypatch.setattr("tourwatch_server.storage.registry._MAX_DEFERRED_ATTEMPTS", 1000)  # however busy the machine is
    old, new = replicas
    feeder, frame_done = FrameFeeder(old.client).train_models(), threading.Event()

    def call_repeatedly():
        while not frame_done.is_set():
            old.client.get_background("gate", "north")

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call_repeatedly) for _ in range(2)]
        feeder.client = new.client
        try:
            assert feeder.send_frame().status == "ok"
        finally:
            frame_done.set()
    for caller in callers:
        caller.result()
    assert wait_until(lambda: get_metric(old, "handovers_total")) == 1
    assert get_owned_cameras(old, new) == [[], ["gate"]]


def test_a_call_acquires_a_camera_whose_handover_request_was_abandoned(replicas, postgres_url):
    old, new = replicas
    FrameFeeder(old.client).send_frame()
    execute_sql(postgres_url, "UPDATE cameras SET wanted = true")
    wait_until(lambda: get_owned_cameras(old) == [[]])
    new.client.register_pose("gate", "south")
    assert get_owned_cameras(old, new) == [[], ["gate"]]


def test_a_release_time_is_kept_until_its_camera_is_deleted(replicas):
    first, second = replicas
    for camera in ("kept", "deleted"):
        feeder = FrameFeeder(first.client, camera)
        feeder.send_frame()
        feeder.client = second.client
        feeder.send_frame()
    released_at = first.service.registry.store.released_at
    wait_until(lambda: len(released_at) == 2)
    second.client.delete_camera("deleted")
    wait_until(lambda: "deleted" not in released_at)
    assert list(released_at) == ["kept"]


def test_an_internal_error_in_the_owner_is_returned_instead_of_a_timeout(replicas, monkeypatch, caplog):
    owner, other = replicas
    FrameFeeder(owner.client).send_frame()
    monkeypatch.setattr("tourwatch_server.cameras.methods.encode_png", lambda _: {}["a private detail"])
    with pytest.raises(ServerError, match=r"internal error; its log has the cause$"):
        other.client.get_background("gate", "north")
    assert "a private detail" in caplog.text


def test_listings_cover_every_replica(replicas):
    first, second = replicas
    FrameFeeder(first.client, "a").train_models()
    FrameFeeder(second.client, "b")
    for server in replicas:
        assert [(camera.id, camera.preset_count) for camera in server.client.list_cameras()] == [("a", 1), ("b", 1)]
    wait_until(lambda: second.client.list_presets("a") == first.client.list_presets("a"))
    assert second.client.list_cameras()[0].status == "ok"
    assert get_owned_cameras(first, second) == [["a"], ["b"]]


def test_a_cursor_works_on_any_replica_and_every_watcher_sees_each_event_once(replicas):
    def publish_events(server, camera):
        for number in range(150):
            server.service.cameras[camera].events.emit_instant_event(EventKind.SCENE_CHANGED, "", detail=str(number))

    for server, camera in zip(replicas, "ab", strict=True):
        server.client.configure_camera(camera)
    collectors = [EventCollector(server.client) for server in replicas]
    threads = [threading.Thread(target=publish_events, args=job) for job in zip(replicas, "ab", strict=True)]
    for thread in threads:
        thread.start()
    received = [collector.read_events() for collector in collectors]
    for thread in threads:
        thread.join()
    wait_until(lambda: not any(server.service.context.events.get_unstored_entries(1) for server in replicas))

    for collector, events, other in zip(collectors, received, replicas[::-1], strict=True):
        collector.client = other.client
        events += collector.read_events()
        for camera in "ab":
            assert [event.detail for event in events if event.camera == camera] == list(map(str, range(150)))


def test_an_owner_that_lost_its_lease_writes_nothing_more(replicas, postgres_url):
    stale, new_owner = replicas
    feeder = FrameFeeder(stale.client).train_models()
    feeder.send_moving_object(1, 40, 100)
    wait_until(lambda: read_model_frame_counts(postgres_url) and execute_sql(postgres_url, "SELECT 1 FROM open_events"))
    camera = stale.service.registry.store.owned_cameras["gate"]
    stale.service.registry._coordinator.reconcile_task.stop(5)  # leaves only the epoch check of each write
    execute_sql(postgres_url, "UPDATE cameras SET owner = 'one that died'")

    new_owner.client.reset_preset("gate", "north")
    feeder.send_dwell(0.3)
    wait_until(lambda: camera.buffer.is_closed)
    stale.stop()
    assert read_model_frame_counts(postgres_url) == {}
    assert execute_sql(postgres_url, "SELECT count(*) FROM open_events") == [(0,)]
    assert execute_sql(postgres_url, "SELECT count(*) FROM events") == [(2,)]


def test_a_killed_owners_camera_fails_over_once_its_lease_expires(spawn_server, serve_state, postgres_url):
    owner, other = spawn_server("--state", postgres_url, "--lease-seconds", 2), serve_state(postgres_url)
    feeder, collector = FrameFeeder(owner.client).train_models(), EventCollector(other.client)
    wait_until(lambda: read_model_frame_counts(postgres_url))
    feeder.send_moving_object(1, 40, 100)
    assert wait_until(collector.read_summaries) == ["motion started north"]
    owner.kill()

    feeder.client = other.client
    assert feeder.send_frame().status == "ok"
    summaries = collector.read_summaries()
    if "events_missed" not in summaries:  # the owner's expiry is detected independently of the failover
        summaries += wait_until(collector.read_summaries)
    assert summaries.count("events_missed") == 1
    assert [summary for summary in summaries if summary != "events_missed"][-1] == "motion ended north restart"


def test_an_orphaned_camera_is_adopted_and_reported_silent(replicas, clock):
    leaving, staying = replicas
    FrameFeeder(leaving.client).send_frame()
    collector = EventCollector(staying.client)
    leaving.stop()
    assert wait_until(lambda: clock.skip(10) or collector.read_summaries()) == ["stream_silent started"]


def test_during_a_database_outage_owners_continue_and_no_lease_changes(serve_state, postgres, postgres_url, caplog):
    owner, other = serve_state(postgres_url, lease_seconds=1.5), serve_state(postgres_url, lease_seconds=1.5)
    feeder, owner_collector, other_collector = (
        FrameFeeder(owner.client).train_models(),
        EventCollector(owner.client),
        EventCollector(other.client),
    )
    owner.client.configure_camera("roof", discover_presets=True)
    postgres.stop()
    try:
        assert feeder.send_moving_object(1, 40, 100).status == "ok"
        assert owner_collector.read_summaries() == ["motion started north"]
        for step in range(8):
            discovered_id = owner.client.submit_frame("roof", render_image(noise=step), timestamp=step / 5).preset
        with pytest.raises(UnavailableError):
            owner.client.register_pose("gate", "north", sensitivity=0.9)
        with pytest.raises(UnavailableError):
            other.client.submit_frame("gate", render_image())
        assert owner.client.list_presets("gate")[0].settings == {}
        assert get_metric(owner, "store_up") == 0
        wait_until(lambda: get_metric(owner, "store_errors_total") > 20)  # longer than a lease
    finally:
        postgres.start()

    assert wait_until(other_collector.read_summaries) == ["motion started north"]
    assert owner_collector.read_summaries() == []
    wait_until(lambda: [preset.id for preset in other.client.list_presets("roof")] == [discovered_id])
    wait_until(lambda: get_metric(owner, "store_up") == 1)
    assert get_owned_cameras(owner, other) == [["gate", "roof"], []]
    assert "cannot renew leases" in caplog.text
    assert "s3cret" not in caplog.text


def test_max_cameras_counts_those_of_every_replica(serve_state, postgres_url):
    serve_state(postgres_url, max_cameras=1).client.configure_camera("a")
    with pytest.raises(TourwatchError, match="max_cameras"):
        serve_state(postgres_url, max_cameras=1).client.configure_camera("b")


def test_a_replica_can_require_the_routing_header(start_server):
    server = start_server(require_camera_header=True)
    request = pb.ConfigureCameraRequest(camera_id="gate")
    with grpc.insecure_channel(server.address) as channel:
        stub = BackgroundSubtractionStub(channel)
        for call in (lambda: stub.ConfigureCamera(request), lambda: next(stub.StreamFrames(iter([])))):
            with pytest.raises(grpc.RpcError) as raised:
                call()
            assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION
            assert "x-camera-id" in raised.value.details()
        stub.ConfigureCamera(request, metadata=[("x-camera-id", "gate")])
        assert len(stub.ListCameras(pb.ListCamerasRequest()).cameras) == 1
