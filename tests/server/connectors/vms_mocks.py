"""Strict mocks of each VMS's published interface. A request that departs from it is recorded in ``violations``."""

import json
import re
import uuid
from datetime import datetime
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

from aiohttp import web

from tests.server.connectors.programs import PASSWORD, USERNAME


class VmsMock:
    """``changes`` records the camera and "on" or "off" of each accepted trigger. ``outage_status`` fails them all."""

    base_path = ""

    def __init__(self):
        self.changes, self.violations, self.descriptions = [], [], []
        self.login_count, self.token, self.outage_status, self.request_count = 0, None, None, 0

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle_request))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{self.base_path}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        assert not self.violations

    async def _handle_request(self, request):
        self.request_count += 1
        if self.outage_status:
            return web.Response(status=self.outage_status)
        try:
            return self.create_response(request, request.rel_url.raw_path, await request.text())
        except (AssertionError, LookupError, TypeError, ValueError, ElementTree.ParseError) as error:
            self.violations.append((request.method, request.raw_path, error))
            return web.Response(status=400)

    def create_token(self):
        self.login_count, self.token = self.login_count + 1, uuid.uuid4().hex
        return self.token


def parse_json(request, body):
    assert request.content_type == "application/json"
    return json.loads(body)


class FrigateMock(VmsMock):
    target = "front_door"

    def __init__(self):
        super().__init__()
        self._cameras_by_event, self._unsaved_ids = {}, set()

    def create_response(self, request, path, body):
        fields = parse_json(request, body)
        if (request.method, path) == ("POST", "/api/login"):
            assert fields == {"user": USERNAME, "password": PASSWORD}
            response = web.Response()
            response.set_cookie("frigate_token", self.create_token(), httponly=True)
            return response
        if not self.token or request.cookies.get("frigate_token") != self.token:
            return web.Response(status=401)
        if request.method == "POST":
            camera = unquote(re.fullmatch(r"/api/events/([^/]+)/[a-z_]+/create", path)[1])
            assert fields.keys() <= {"sub_label", "score", "duration", "include_recording", "pre_capture", "draw"}
            assert isinstance(fields["duration"], int)
            if camera != self.target:
                return web.json_response({"success": False}, status=404)
            event_id = f"1900000000.5-{uuid.uuid4().hex[:6]}"
            self._cameras_by_event[event_id] = camera
            self._unsaved_ids.add(event_id)
            self.changes.append((camera, "on"))
            return web.json_response({"success": True, "event_id": event_id})
        assert request.method == "PUT"
        event_id = re.fullmatch(r"/api/events/([^/]+)/end", path)[1]
        if event_id in self._unsaved_ids:  # Frigate saves an event asynchronously
            self._unsaved_ids.remove(event_id)
            return web.json_response({"success": False}, status=404)
        self.changes.append((self._cameras_by_event.pop(event_id), "off"))
        return web.json_response({"success": True})


class NxWitnessMock(VmsMock):
    target = "2b4f1a2e-0000-4000-8000-00000000000a"

    def create_response(self, request, path, body):
        fields = parse_json(request, body)
        assert request.method == "POST"
        if path == "/rest/v4/login/sessions":
            assert fields == {"username": USERNAME, "password": PASSWORD, "setCookie": False}
            return web.json_response({"token": self.create_token()})
        assert path == "/rest/v4/events/generic"
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(status=401)
        assert fields.keys() == {"timestamp", "state", "source", "caption", "description", "deviceIds"}
        assert re.fullmatch(r"\d{13}", fields["timestamp"])
        (device_id,) = fields["deviceIds"]
        self.descriptions.append(fields["description"])
        self.changes.append((str(uuid.UUID(device_id)), {"started": "on", "stopped": "off"}[fields["state"]]))
        return web.json_response({})


class MilestoneMock(VmsMock):
    target = "camera-7.example"

    def create_response(self, request, path, body):
        assert (request.method, path, request.content_type) == ("POST", "/", "text/xml")
        namespace = "{urn:milestone-systems}"
        root = ElementTree.fromstring(body)
        assert root.tag == f"{namespace}AnalyticsEvent"
        header = root.find(f"{namespace}EventHeader")
        names = ("ID", "Timestamp", "Type", "Message", "Source")
        assert [child.tag for child in header] == [namespace + name for name in names]
        assert str(uuid.UUID(header[0].text)) == header[0].text
        assert datetime.fromisoformat(header[1].text).tzinfo
        assert header[3].text == "tourwatch"
        if (camera := header[4].findtext(f"{namespace}Name")) != self.target:
            return web.Response(text="Warning: Device not known")
        self.descriptions.append(root.findtext(f"{namespace}Description"))
        self.changes.append((camera, "on"))
        return web.Response()


class SynologyMock(VmsMock):
    target = "s3cr3t+/=&"

    def create_response(self, request, path, body):
        query = dict(request.query)
        token, status = query.pop("token"), query.pop("status")
        assert (request.method, path, body) == ("GET", "/webapi/entry.cgi", "")
        assert query == {"api": "SYNO.SurveillanceStation.Webhook", "method": '"Incoming"', "version": "1"}
        if token == self.target:
            self.changes.append((token, {"active": "on", "inactive": "off"}[status]))
        return web.json_response({"success": token == self.target})


class BlueIrisMock(VmsMock):
    target = "Cam 1"

    def create_response(self, request, path, body):
        assert (request.method, path, body) == ("GET", "/admin", "")
        assert "trigger" in request.rel_url.raw_query_string.split("&")
        assert set(request.query) == {"camera", "trigger", "memo", "user", "pw"}
        assert (request.query["user"], request.query["pw"]) == (USERNAME, PASSWORD)
        self.descriptions.append(request.query["memo"])
        self.changes.append((request.query["camera"], "on"))
        return web.Response(text="signal=green")


class ZoneMinderMock(VmsMock):
    target, base_path = "7", "/zm/"

    def create_response(self, request, path, body):
        if (request.method, path) == ("POST", "/zm/api/host/login.json"):
            assert request.content_type == "application/x-www-form-urlencoded"
            assert parse_qsl(body, strict_parsing=True) == [("user", USERNAME), ("pass", PASSWORD)]
            return web.json_response({"access_token": self.create_token()})
        assert request.method == "GET"
        monitor, command = re.fullmatch(r"/zm/api/monitors/alarm/id:(\d+)/command:(on|off)\.json", path).groups()
        if request.query["token"] != self.token:
            return web.Response(status=401)
        self.changes.append((monitor, command))
        return web.json_response({"status": "Forcing alarm on" if command == "on" else "Cancelling forced alarm"})


MOCKS = {
    "frigate": FrigateMock,
    "nx_witness": NxWitnessMock,
    "milestone": MilestoneMock,
    "synology": SynologyMock,
    "blue_iris": BlueIrisMock,
    "zoneminder": ZoneMinderMock,
}
