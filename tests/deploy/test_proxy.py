"""Routing, with tokens and mutual TLS on."""

import asyncio
import json
import subprocess
import sys
from urllib.parse import quote, urlencode

import grpc
import psutil
import pytest

from tests.certificates import write_certificates
from tests.client import scene
from tests.deploy.replicas import SERVER_NAME, Replicas
from tests.programs import wait_until
from tourwatch import Client, Heartbeat, Tls, UnavailableError
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub

CAMERAS = ["gate", "yard", "car park", "a+b", "roof/east", "Tür (1), links", "100%", "dock"]


@pytest.fixture(scope="module")
def replicas(postgres, tmp_path_factory):
    tls = {"existingSecret": "certificate", "mutual": True}
    with Replicas(tmp_path_factory.mktemp("replicas"), postgres.create_database(), tls=tls) as replicas:
        replicas.start()
        with replicas.create_client() as client:
            for camera in CAMERAS:
                scene.train_preset(client, camera)
        yield replicas


@pytest.fixture
def client(replicas):
    with replicas.create_client() as client:
        yield client


def create_credentials(replicas):
    ca, certificate, key = (path.read_bytes() for path in replicas.tls)
    return grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(ca, key, certificate), grpc.access_token_call_credentials(replicas.token)
    )


def create_frame_request(camera):
    image = pb.RawImage(format="PIXEL_FORMAT_BGR", width=scene.WIDTH, height=scene.HEIGHT)
    image.data = scene.render_image().tobytes()
    return pb.SubmitFrameRequest(camera_id=camera, preset_id="north", image={"raw": image}, learn=False)


def test_cameras_are_partitioned_across_both_replicas(replicas):
    first, second = (replicas.get_camera_ids(number) & set(CAMERAS) for number in (0, 1))
    assert first and second
    assert sorted([*first, *second]) == sorted(CAMERAS)


def test_listing_and_watching_cover_all_cameras(replicas, client):
    for _ in range(2):  # calls for no camera are distributed round-robin
        assert {camera.id for camera in client.list_cameras()} >= set(CAMERAS)
    with client.watch_events(heartbeats=True) as watch, client.watch_events(heartbeats=True) as other:
        for camera in CAMERAS:
            scene.trigger_motion(client, camera)
        for events in (watch, other):
            pending_cameras, heartbeats = set(CAMERAS), 0
            while pending_cameras and heartbeats < 3:
                if isinstance(event := next(events), Heartbeat):
                    heartbeats += 1
                elif event.kind == "motion":
                    pending_cameras.discard(event.camera)
            assert not pending_cameras


def test_a_call_without_the_camera_header_is_rejected(replicas):
    with grpc.secure_channel(replicas.get_address(), create_credentials(replicas)) as channel:
        stub = BackgroundSubtractionStub(channel)
        calls = (
            lambda: stub.SubmitFrame(create_frame_request("gate")),
            lambda: next(stub.StreamFrames(iter([create_frame_request("gate")]))),
        )
        for call in calls * 40:  # the rejection races with the frame that the proxy is still sending
            with pytest.raises(grpc.RpcError) as error_info:
                call()
            assert error_info.value.code() == grpc.StatusCode.FAILED_PRECONDITION
            assert "lacks the x-camera-id header" in error_info.value.details()


def test_equivalent_header_encodings_route_to_the_same_replica(replicas):
    before = replicas.get_camera_ids(0)
    with grpc.secure_channel(replicas.get_address(), create_credentials(replicas)) as channel:
        for camera in CAMERAS:
            header = "".join(f"%{byte:02x}" for byte in camera.encode())
            BackgroundSubtractionStub(channel).SubmitFrame(
                create_frame_request(camera), metadata=[("x-camera-id", header)]
            )
    assert replicas.get_camera_ids(0) == before


def test_console_requests_are_routed_to_the_owning_replica(replicas, client):
    assert b"<html" in replicas.http_get("/")
    for camera in CAMERAS:
        query = urlencode({"camera": camera, "preset": "north"})
        replicas.http_get(f"/api/frame?{query}")  # frames are kept only while the console polls, and only in memory
        client.submit_frame(camera, scene.render_image(), preset="north", learn=False)
        for headers in ({}, {"x-camera-id": quote(camera, safe="")}):
            assert json.loads(replicas.http_get(f"/api/frame?{query}", **headers))["image"]
        assert replicas.http_get(f"/api/background?{query}").startswith(b"\xff\xd8")


def test_200_streams_and_single_calls_share_one_connection(replicas):
    async def open_stream(stub, camera):
        options = {"metadata": [("x-camera-id", camera)], "timeout": 60}
        settings = {"algorithm": "ALGORITHM_MODE_TRACKING"}
        await stub.RegisterPose(
            pb.RegisterPoseRequest(camera_id=camera, preset_id="north", settings=settings), **options
        )
        stream = stub.StreamFrames(**options)
        await stream.write(create_frame_request(camera))
        assert (await stream.read()).HasField("verdict")
        return stream

    async def run():
        async with grpc.aio.secure_channel(replicas.get_address(), create_credentials(replicas)) as channel:
            stub = BackgroundSubtractionStub(channel)
            streams = []
            for first in range(0, 200, 10):
                streams += await asyncio.gather(*(open_stream(stub, f"camera-{n}") for n in range(first, first + 10)))
            assert len((await stub.ListCameras(pb.ListCamerasRequest(), timeout=20)).cameras) >= 200
            assert not any(stream.done() for stream in streams)
            peers = [f"127.0.0.1:{item.raddr.port}" for item in psutil.Process().net_connections() if item.raddr]
            assert peers.count(replicas.get_address()) == 1

    asyncio.run(run())


def test_a_client_without_a_certificate_is_rejected(replicas):
    options = {"token": replicas.token, "tls": Tls(replicas.tls.ca), "retry": False}
    with Client(replicas.get_address(), **options) as client, pytest.raises(UnavailableError):
        client.list_cameras()


def test_helm_test_passes_and_deletes_its_camera(replicas, client):
    (container,) = replicas.objects["Pod/tourwatch-test"]["spec"]["containers"]
    env = {item["name"]: replicas.rewrite_for_localhost(item["value"]) for item in container["env"]}
    subprocess.run(
        [sys.executable, *container["command"][1:]], env=env | {"TARGET": replicas.get_address()}, check=True
    )
    wait_until(lambda: not [camera for camera in client.list_cameras() if camera.id.startswith("helm-test")])


def test_a_renewed_certificate_needs_no_restart(replicas, tmp_path):
    for renewed in write_certificates(tmp_path, [SERVER_NAME]):
        renewed.replace(replicas.directory / "tls" / renewed.name)
    with replicas.create_client() as client:
        for camera in CAMERAS:
            assert client.list_presets(camera)
