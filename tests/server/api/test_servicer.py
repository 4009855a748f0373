"""The gRPC API through generated stubs, without the SDK, as a client in another language uses it."""

import queue
import threading
import time

import cv2
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.programs import wait_until
from tests.server.scenes import render_image
from tourwatch import Frame
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub

JPEG = cv2.imencode(".jpg", render_image())[1].tobytes()


def create_request(**fields):
    return pb.SubmitFrameRequest(**{"camera_id": "gate", "preset_id": "north", "image": {"encoded": JPEG}, **fields})


@pytest.fixture
def channel(start_server):
    with grpc.insecure_channel(start_server(max_streams=2, max_message_bytes=100_000).address) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    stub = BackgroundSubtractionStub(channel)
    stub.RegisterPose(pb.RegisterPoseRequest(camera_id="gate", preset_id="north"))
    return stub


def test_health_and_reflection(channel):
    for name in ("", "tourwatch.v1.BackgroundSubtraction"):
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
        assert response.status == response.SERVING
    assert "tourwatch.v1.BackgroundSubtraction" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_missing_frame_id_and_capture_time_are_generated(stub):
    first, second = stub.SubmitFrame(create_request()), stub.SubmitFrame(create_request())
    assert first.frame_id != second.frame_id
    assert first.capture_time_seconds == pytest.approx(time.time(), abs=30)
    assert stub.SubmitFrame(create_request(capture_time_seconds=0)).capture_time_seconds == 0


@pytest.mark.parametrize(
    ("request_", "header", "code", "message"),
    [
        (create_request(camera_id="nope"), None, "NOT_FOUND", "no camera 'nope'"),
        (create_request(preset_id="nope"), None, "NOT_FOUND", "no preset 'nope'"),
        (create_request(camera_id=""), None, "INVALID_ARGUMENT", "camera_id is empty"),
        (create_request(frame_id="a\nb"), None, "INVALID_ARGUMENT", "control character"),
        (create_request(image=None), None, "INVALID_ARGUMENT", "it is empty"),
        (create_request(mask_encoding=9), None, "INVALID_ARGUMENT", "encoding is 9"),
        (create_request(capture_time_seconds=float("nan")), None, "INVALID_ARGUMENT", "is nan"),
        (create_request(), "dock%201", "INVALID_ARGUMENT", "header says 'dock 1'"),
        (create_request(image={"encoded": bytes(200_000)}), None, "RESOURCE_EXHAUSTED", "100000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_gets_the_expected_status(stub, request_, header, code, message):
    with pytest.raises(grpc.RpcError) as error:
        stub.SubmitFrame(request_, metadata=[("x-camera-id", header)] if header else [])
    assert error.value.code().name == code
    assert message in error.value.details()


def test_stream_responds_in_order_and_continues_after_invalid_frames(stub):
    frames = [
        create_request(),
        create_request(image={"encoded": b"garbage"}),
        create_request(camera_id="dock"),
        create_request(camera_id=""),
    ]
    frames += [
        create_request() for _ in range(200)
    ]  # sent faster than they are processed: flow control must block, not shed
    for index, request in enumerate(frames):
        request.frame_id = str(index)
    responses = list(stub.StreamFrames(iter(frames)))
    assert [response.verdict.frame_id or response.error.frame_id for response in responses] == [
        request.frame_id for request in frames
    ]
    assert [(response.error.frame_id, response.error.code) for response in responses if response.error.code] == [
        ("1", 3),
        ("2", 3),
    ]


def test_streams_count_against_max_streams_until_closed(stub):
    watches = [stub.WatchEvents(pb.WatchEventsRequest()) for _ in range(2)]
    assert all(next(watch).HasField("heartbeat") for watch in watches)
    with pytest.raises(grpc.RpcError, match=r"max_streams \(2\)"):
        list(stub.StreamFrames(iter([create_request()])))
    watches[0].cancel()
    stub.SubmitFrame(create_request())
    assert len(list(stub.StreamFrames(iter([create_request()])))) == 1


def test_invalid_utf_8_is_an_invalid_argument(stub, channel, caplog):
    valid = create_request(frame_id="cafe").SerializeToString()
    latin_1, path = valid.replace(b"cafe", b"caf\xe9"), "/tourwatch.v1.BackgroundSubtraction/"
    with pytest.raises(grpc.RpcError, match="UTF-8") as error:
        channel.unary_unary(path + "SubmitFrame")(latin_1)
    assert error.value.code().name == "INVALID_ARGUMENT"
    responses = channel.stream_stream(path + "StreamFrames")(iter([latin_1, valid]))
    rejected, accepted = map(pb.StreamFramesResponse.FromString, responses)
    assert (rejected.error.code, accepted.verdict.frame_id) == (3, "cafe")
    assert not caplog.records


def test_frames_queued_at_shutdown_get_responses(server, client):
    client.register_pose("gate", "north")
    scheduler, release = server.service.scheduler, threading.Event()
    scheduler.post("gate", "block the queue", lambda: release.wait(60))
    with client.open_stream("gate") as stream:
        frame_ids = [stream.send(Frame(JPEG, preset="north")) for _ in range(3)]
        wait_until(lambda: scheduler.queued_frames == 3)
        threading.Thread(target=server.stop).start()
        wait_until(lambda: not scheduler.post("other", "probe for draining", lambda: None))
        release.set()
        assert [stream.receive().frame_id for _ in frame_ids] == frame_ids


def test_streams_open_at_shutdown_end_without_log_messages(server, caplog):
    request_queues = [queue.SimpleQueue() for _ in range(20)]
    with grpc.insecure_channel(server.address) as channel:
        stub = BackgroundSubtractionStub(channel)
        calls = [stub.StreamFrames(iter(request_queue.get, None)) for request_queue in request_queues]
        calls += [health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest()) for _ in range(20)]
        for request_queue in request_queues:
            request_queue.put(create_request())
        for call in calls:
            next(call)
        server.stop()
        for request_queue in request_queues:
            request_queue.put(None)
        for call in calls:
            with pytest.raises(grpc.RpcError) as error:
                list(call)
            assert error.value.code().name == "UNAVAILABLE"
    assert not caplog.records
