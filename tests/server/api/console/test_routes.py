import json
import time
from http.client import HTTPConnection

import pytest

from tests.server.scenes import FrameFeeder
from tourwatch import Client
from tourwatch_server.api.console import preview

CSRF_HEADERS = {"X-Tourwatch-Console": "1"}
PRESET_QUERY = "?camera=gate&preset=north"
READ_PATHS = [
    f"/api/{name}{PRESET_QUERY}"
    for name in ("frame", "background", "thumbnail", "threshold-map", "events", "open-events", "session")
]
DELETE_CALL = "/api/call/DeleteCamera", json.dumps({"camera_id": "gate"})


def send_request(server, path, body=None, **headers):
    connection = HTTPConnection(server.http_address)
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_cross_site_and_rebound_host_requests_are_forbidden(server, client):
    FrameFeeder(client).send_frame()
    assert {send_request(server, path, **CSRF_HEADERS)[0] for path in READ_PATHS} == {200}
    for headers in ({}, {**CSRF_HEADERS, "Host": "other.example"}):
        assert {send_request(server, path, **headers)[0] for path in READ_PATHS} == {403}
        assert send_request(server, *DELETE_CALL, **headers)[0] == 403
    assert len(client.list_cameras()) == 1


def test_console_uses_the_grpc_tokens(start_server):
    server = start_server(http="127.0.0.1:0", write_token="w", read_token="r")
    with Client(server.address, token="w") as client:
        FrameFeeder(client).send_frame()
    assert {send_request(server, path, **CSRF_HEADERS)[0] for path in READ_PATHS} == {401}
    assert {send_request(server, path, **CSRF_HEADERS, Authorization="Bearer r")[0] for path in READ_PATHS} == {200}
    assert [
        send_request(server, *DELETE_CALL, **CSRF_HEADERS, Authorization=f"Bearer {token}")[0] for token in "xrww"
    ] == [401, 403, 200, 404]


@pytest.mark.parametrize(("body", "message"), [("{", b"not a RegisterPoseRequest"), ("{}", b"camera_id is empty")])
def test_invalid_call_gets_status_400_with_the_cause(server, body, message):
    status, text = send_request(server, "/api/call/RegisterPose", body, **CSRF_HEADERS)
    assert status == 400
    assert message in text


def test_frames_are_buffered_only_while_polled(server, client, monkeypatch):
    monkeypatch.setattr(preview, "_IDLE_TIMEOUT_SECONDS", 1)
    feeder = FrameFeeder(client)
    feeder.send_frame()
    assert send_request(server, READ_PATHS[0], **CSRF_HEADERS) == (200, b"{}")
    result = feeder.send_frame()
    assert json.loads(send_request(server, READ_PATHS[0], **CSRF_HEADERS)[1])["result"]["frame_id"] == result.frame_id
    time.sleep(1.2)
    feeder.send_frame()
    assert send_request(server, READ_PATHS[0], **CSRF_HEADERS) == (200, b"{}")


def test_internal_error_is_logged_and_not_returned(server, monkeypatch, caplog):
    monkeypatch.setattr(server.service.context.events, "get_recent_events", lambda *_: {}["the database's password"])
    assert send_request(server, READ_PATHS[4], **CSRF_HEADERS) == (
        500,
        b"the server met an internal error; its log has the cause",
    )
    assert "the database's password" in caplog.text
