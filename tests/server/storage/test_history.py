"""ListEvents, event images and named consumers, with each kind of store and without one."""

import contextlib
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import cv2
import grpc
import numpy as np
import pytest

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tests.server.storage.helpers import execute_sql
from tourwatch import Client
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub
from tourwatch_models.types import Size
from tourwatch_server.codec.values import encode_timestamp
from tourwatch_server.domain.events import Event, EventFrame, EventKind, EventPhase
from tourwatch_server.events.image_buffer import BufferedImage, LazyJpeg
from tourwatch_server.storage.backups import export_state, import_state
from tourwatch_server.storage.engines import DATABASE_FILE


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def any_state(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "state") if request.param == "sqlite" else None


@pytest.fixture
def serve(serve_state):
    """Like `serve_state`, with a `stub` for the API's own messages."""
    with contextlib.ExitStack() as channels:

        def start(state, **options):
            server = serve_state(state, **options)
            server.stub = BackgroundSubtractionStub(channels.enter_context(grpc.insecure_channel(server.address)))
            return server

        yield start


def list_events(server, **filters):
    """Every page."""
    events, request = [], pb.ListEventsRequest(**filters)
    while True:
        page = server.stub.ListEvents(request)
        events += page.events
        if not page.next_page_token:
            return events
        assert len(page.events) == (request.page_size or 100)
        request.page_token = page.next_page_token


def get_image(server, event_id):
    """None if there is none."""
    try:
        return server.stub.GetEventImage(pb.GetEventImageRequest(event_id=event_id))
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.NOT_FOUND:
            raise
        return None


def publish_event(server, event_id, camera_id="gate", *, jpeg=None, age_days=0):
    context, frame = server.service.context, EventFrame("frame", 0, Size(16, 16))
    time = context.clock.wall() - age_days * 86_400
    event = Event(
        event_id, EventKind.SCENE_CHANGED, EventPhase.HAPPENED, camera_id, time=time, frame=frame, has_image=bool(jpeg)
    )
    if jpeg:
        context.events.images.put_image(BufferedImage(event, LazyJpeg(jpeg)))
    context.events.publish_event(event)


def create_jpeg(seed, size_bytes=50_000):
    """Random bytes that are stored like a JPEG."""
    return b"\xff\xd8" + random.Random(seed).randbytes(size_bytes)


def read_consumer(server, consumer):
    """The ids of the events up to the first heartbeat, and its cursor."""
    stream, event_ids = server.stub.WatchEvents(pb.WatchEventsRequest(consumer=consumer)), []
    for response in stream:
        if response.HasField("heartbeat"):
            stream.cancel()
            return event_ids, response.cursor
        event_ids.append(response.event.event_id or "missed")
    raise AssertionError("the watch ended")


def test_a_consumer_resumes_after_its_acknowledged_cursor(serve, any_state):
    server = serve(any_state)
    publish_event(server, "before")
    assert read_consumer(server, "mqtt")[0] == []
    publish_event(server, "a")
    event_ids, cursor = read_consumer(server, "mqtt")
    assert event_ids == read_consumer(server, "mqtt")[0] == ["a"]
    server.stub.AcknowledgeEvents(pb.AcknowledgeEventsRequest(consumer="mqtt", cursor=cursor))
    publish_event(server, "b")
    if any_state:
        server.stop()
        server = serve(any_state)
    assert (read_consumer(server, "mqtt")[0], read_consumer(server, "webhook")[0]) == (["b"], [])
    for consumer, bad_cursor in (("", cursor), ("mqtt", ""), ("mqtt", "nonsense")):
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            server.stub.AcknowledgeEvents(pb.AcknowledgeEventsRequest(consumer=consumer, cursor=bad_cursor))


def test_a_consumer_gets_the_open_events_until_its_first_acknowledgement(serve):
    server = serve(None)
    FrameFeeder(server.client).train_models().send_moving_object(1, 40, 100)
    event_ids, cursor = read_consumer(server, "mqtt")
    assert len(event_ids) == 1
    assert read_consumer(server, "mqtt")[0] == event_ids
    server.stub.AcknowledgeEvents(pb.AcknowledgeEventsRequest(consumer="mqtt", cursor=cursor))
    assert read_consumer(server, "mqtt")[0] == []


def test_random_filters_and_page_sizes_list_exactly_the_matching_events(serve, any_state):
    server, rng = serve(any_state), random.Random(0)
    values = {"camera_id": ["gate", "ro%f'"], "preset_id": ["north", "south"], "zone": ["door", "yard"]}
    for camera_id in values["camera_id"]:
        server.client.configure_camera(camera_id)
    kinds, now = [EventKind.MOTION, EventKind.LINE_CROSSED, EventKind.OBSCURED], server.service.context.clock.wall()
    kinds_and_phases = list(zip(kinds, [EventPhase.STARTED, EventPhase.HAPPENED, EventPhase.STARTED], strict=True))
    times = [now - 3600 + step / 7 for step in range(40)]
    events = [
        Event(str(number), *rng.choice(kinds_and_phases), *map(rng.choice, values.values()), rng.choice(times))
        for number in range(300)
    ]
    for event in events:
        server.service.context.events.publish_event(event)
    events = sorted(events, key=lambda event: event.time)[::-1]
    for _ in range(40):
        phases = rng.sample(list(EventPhase), rng.randrange(3))
        filters = {name: rng.choice(choices) for name, choices in values.items() if rng.random() < 0.4}
        selected_kinds, (since, until) = rng.sample(kinds, rng.randrange(3)), sorted(rng.sample(times, 2))
        expected_ids = [
            event.event_id
            for event in events
            if all(getattr(event, name) == value for name, value in filters.items())
            and event.kind in (selected_kinds or kinds)
            and event.phase in (phases or EventPhase)
            and since <= event.time < until
        ]
        filters |= {"since": encode_timestamp(since), "until": encode_timestamp(until), "kinds": selected_kinds}
        listed = list_events(server, page_size=rng.choice([0, 3, 20]), phases=phases, **filters)
        assert [event.event_id for event in listed] == expected_ids
    assert len(list_events(server)) == 300
    for invalid in ({"page_token": "nan_1"}, {"page_token": "x"}, {"page_size": 1001}, {"zone": "a\0"}):
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            list_events(server, **invalid)


def test_an_image_shows_its_event_at_once_and_after_a_restart(serve, any_state):
    server = serve(any_state)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    feeder.send_moving_object(1, 40, 100)
    [start] = collector.read_events()
    assert get_image(server, start.id)
    if any_state:
        server.stop()
        server = serve(any_state)
    image = get_image(server, start.id)
    pixels = cv2.imdecode(np.frombuffer(image.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert pixels.shape == render_image().shape == (image.height, image.width, 3)
    [box] = [blob.box for blob in image.blobs]
    difference = cv2.absdiff(pixels, render_image()).mean(axis=2)
    assert difference[box.y : box.y + box.height, box.x : box.x + box.width].mean() > 5 * difference.mean()
    assert {event.has_image for event in list_events(server, kinds=[pb.EVENT_KIND_MOTION])} == {True}
    assert get_image(server, "unknown") is None


def test_a_larger_view_of_the_object_replaces_the_image(serve, any_state):
    server = serve(any_state)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    heights = [*range(30, 70, 3), *range(70, 30, -3)]
    verdicts = [feeder.send_frame((40 + 3 * step, 100, height // 2, height)) for step, height in enumerate(heights)]
    feeder.send_dwell(4)
    start, end = collector.read_events()
    assert (start.blobs[0].box.height < 55, end.phase) == (True, "ended")
    image = get_image(server, start.id)
    [blob], [verdict] = image.blobs, [verdict for verdict in verdicts if verdict.frame_id == image.frame_id]
    assert blob.box.height == verdict.blobs[0].box.height >= 65
    pixels = cv2.imdecode(np.frombuffer(image.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert np.count_nonzero(cv2.absdiff(pixels, render_image()).max(axis=2) > 40) > 0.6 * blob.area_pixels


def test_a_blob_that_includes_another_object_does_not_replace_the_image(serve):
    server = serve(None)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    for step in range(40):
        feeder.send_frame((60 + 3 * step, 100, 16, 40), (200 - 3 * step, 130, 16, 40))
    feeder.send_dwell(4)
    start, _ = collector.read_events()
    assert [blob.box.height < 50 for blob in get_image(server, start.id).blobs] == [True, True]


def test_a_covered_lens_has_an_image(serve):
    server = serve(None)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    for step in range(1, 20):
        server.client.submit_frame("gate", np.full_like(render_image(), step % 2), timestamp=feeder.time + step / 10)
    [event] = [event for event in collector.read_events() if event.kind == "obscured"]
    assert cv2.imdecode(np.frombuffer(get_image(server, event.id).jpeg, np.uint8), cv2.IMREAD_COLOR).max() < 5


def test_another_replica_has_each_image_when_its_watcher_gets_the_event(serve, postgres_url):
    owner, other = serve(postgres_url), serve(postgres_url)
    owner.client.configure_camera("gate")
    stream = other.stub.WatchEvents(pb.WatchEventsRequest())
    next(stream)
    for number in range(50):
        publish_event(owner, str(number), jpeg=create_jpeg(number))
    event_ids = (response.event.event_id for response in stream if response.HasField("event"))
    for event_id in takewhile(lambda event_id: event_id != "49", event_ids):
        assert get_image(other, event_id).jpeg == create_jpeg(int(event_id))
    stream.cancel()


def test_the_image_url_needs_only_the_read_token(start_server):
    server = start_server(http="127.0.0.1:0", read_token="viewer", write_token="admin")
    publish_event(server, "a", jpeg=create_jpeg(0))
    url, headers = f"http://{server.http_address}/api/events/{{}}/image", {"Authorization": "Bearer viewer"}
    with urlopen(Request(url.format("a"), headers=headers)) as response:
        assert (response.headers["Content-Type"], response.read()) == ("image/jpeg", create_jpeg(0))
    for request, status in ((Request(url.format("a")), "401"), (Request(url.format("b"), headers=headers), "404")):
        with pytest.raises(HTTPError, match=status):
            urlopen(request)


def test_retention_deletes_expired_events_and_then_the_oldest_images(serve, any_state):
    server = serve(any_state, history_bytes="180kB")
    server.client.configure_camera("gate")
    publish_event(server, "expired", jpeg=create_jpeg(0), age_days=30.1)
    for number in range(6):
        publish_event(server, str(number), jpeg=create_jpeg(number), age_days=29.9)
    expected = [(str(number), number >= 3) for number in reversed(range(6))]
    wait_until(lambda: [(event.event_id, event.has_image) for event in list_events(server)] == expected)
    assert [bool(get_image(server, event_id)) for event_id in ("expired", "2", "3")] == [False, False, True]


def test_events_without_images_are_bounded_by_history_bytes(serve, state):
    server = serve(state, history_bytes="10kB")
    server.client.configure_camera("gate")
    for number in range(100):
        publish_event(server, str(number))
    wait_until(lambda: len(events := list_events(server)) <= 25 and events[0].event_id == "99")
    [(total_bytes, counted_bytes)] = execute_sql(
        state, "SELECT (SELECT sum(size_bytes) FROM event_history), event_bytes FROM event_log"
    )
    assert 9000 < total_bytes == counted_bytes <= 10_000


def test_deleting_a_camera_deletes_its_events_and_images(serve, any_state):
    server = serve(any_state)
    server.client.configure_camera("roof")
    FrameFeeder(server.client).train_models().send_moving_object(1, 40, 100)
    publish_event(server, "kept", "roof", jpeg=create_jpeg(999))
    for number in range(100):  # more than one transaction deletes
        publish_event(server, str(number), jpeg=create_jpeg(number, 100))
    wait_until(lambda: len(list_events(server)) == 102)
    server.client.delete_camera("gate")
    server.client.configure_camera("gate")
    assert [event.event_id for event in list_events(server)] == ["kept"]
    assert [bool(get_image(server, event_id)) for event_id in ("0", "99", "kept")] == [False, False, True]


def test_a_deleted_camera_leaves_no_image_in_the_bytes_of_the_state_directory(serve, tmp_path):
    server = serve(state := str(tmp_path / "state"), snapshot_seconds=0.3)
    feeder = FrameFeeder(server.client).train_models()
    publish_event(server, "a", jpeg=create_jpeg(0))
    contents = {create_jpeg(0)}
    while len(contents) < 5:  # replaced snapshots count too
        feeder.send_dwell(0.3)
        contents |= {data for (data,) in execute_sql(state, "SELECT data FROM snapshots")}
    samples = [data[index : index + 48] for data in contents for index in range(1000, len(data) - 48, 4000)]
    samples = [sample for sample in samples if len(set(sample)) > 16]

    def count_samples():
        data = b"".join(path.read_bytes() for path in Path(state).iterdir())
        return sum(sample in data for sample in samples)

    assert count_samples() > 10
    server.client.delete_camera("gate")
    assert count_samples() == 0


def test_writes_succeed_while_a_reader_delays_the_erasure_of_deleted_data(serve, tmp_path):
    server = serve(str(tmp_path))
    server.client.configure_camera("gate")
    with contextlib.closing(sqlite3.connect(tmp_path / DATABASE_FILE)) as reader, ThreadPoolExecutor() as executor:
        reader.executescript("BEGIN; SELECT * FROM cameras")
        deletion, camera_ids = executor.submit(server.client.delete_camera, "gate"), []
        with Client(server.address, retry=False) as client:
            while not camera_ids or not deletion.done():
                camera_ids.append(client.configure_camera(f"camera-{len(camera_ids):04}").id)
        deletion.result()
    assert [camera.id for camera in server.client.list_cameras()] == camera_ids


def test_a_backup_has_the_history_and_its_consumers_are_told_of_a_miss(serve, tmp_path, state):
    server = serve(original := str(tmp_path / "original"))
    server.client.configure_camera("gate")
    read_consumer(server, "mqtt")
    publish_event(server, "a", jpeg=create_jpeg(0))
    server.stop()
    export_state(original, tmp_path / "backup.sqlite")
    import_state(tmp_path / "backup.sqlite", state)
    server = serve(state)
    assert read_consumer(server, "mqtt")[0] == ["missed"]
    publish_event(server, "b")
    assert [event.event_id for event in list_events(server)] == ["b", "a"]
    assert get_image(server, "a").jpeg == create_jpeg(0)
    assert execute_sql(state, "SELECT image_bytes FROM event_log")[0][0] > 50_000
