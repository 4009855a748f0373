"""A real Home Assistant on loopback, with its MQTT integration. scripts/try-with-vms installs it."""

import asyncio
import json
import re
import subprocess
import threading
import time
from urllib.request import Request, urlopen

import aiohttp

from tests.programs import find_free_port, wait_until
from tests.server.connectors.programs import PASSWORD, USERNAME
from tests.tools import TOOLS_DIRECTORY
from tests.vms.waiting import wait_for_response

HASS = TOOLS_DIRECTORY / "hass" / "bin" / "hass"


class HomeAssistant:
    """``transitions`` records the entity id and the new state of every change of state."""

    def __init__(self, directory):
        self._directory, self._token, self.transitions = directory, "", []
        port = find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        (directory / ".storage").mkdir(parents=True)
        (directory / "configuration.yaml").write_text("frontend:\n")
        self._write_store("http", 1, {"server_host": ["127.0.0.1"], "server_port": port})
        # These steps would set up analytics and cloud integrations.
        self._write_store("onboarding", 4, {"done": ["core_config", "analytics", "integration"]})
        # These are set up even without default_config, unless they are disabled.
        entry = {"version": 1, "title": "", "data": {}, "source": "system", "disabled_by": "user"}
        entries = [entry | {"domain": domain, "entry_id": domain} for domain in ("analytics", "marketplace")]
        self._write_store("core.config_entries", 1, {"entries": entries})

    def start(self):
        with (self._directory / "output.log").open("a") as log:
            self._process = subprocess.Popen([HASS, "--config", self._directory, "--skip-pip"], stdout=log, stderr=log)
        if not self._token:
            self._create_user()
        wait_until(lambda: wait_for_response(lambda: self.call_api("config"))["state"] == "RUNNING", timeout=300)
        is_subscribed = threading.Event()
        threading.Thread(target=lambda: asyncio.run(self._record_transitions(is_subscribed)), daemon=True).start()
        assert is_subscribed.wait(60)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def connect_broker(self, port):
        flow = self.call_api("config/config_entries/flow", {"handler": "mqtt"})
        options = {"set_client_cert": False, "set_ca_cert": "off"}
        result = self.call_api(
            f"config/config_entries/flow/{flow['flow_id']}",
            {
                "broker": "127.0.0.1",
                "port": port,
                "username": USERNAME,
                "password": PASSWORD,
                "other_settings": options,
            },
        )
        assert result["type"] == "create_entry", result

    def fetch_bytes(self, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        with urlopen(Request(f"{self.url}/{path}", body, headers), timeout=60) as response:
            return response.read()

    def call_api(self, path, body=None):
        return json.loads(self.fetch_bytes(f"api/{path}", body and json.dumps(body).encode()))

    def get_states(self):
        return {entity["entity_id"]: entity["state"] for entity in self.call_api("states")}

    def get_attributes(self, entity_id):
        return self.call_api(f"states/{entity_id}")["attributes"]

    def wait_for_states(self, expected_states, timeout=90):
        """A state of None in ``expected_states`` waits for the entity to be removed."""

        def has_states():
            time.sleep(0.1)
            states = self.get_states()
            return all(states.get(entity_id) == state for entity_id, state in expected_states.items())

        wait_until(has_states, timeout, lambda: f"expected {expected_states}\nactual {self.get_states()}")

    def read_mqtt_warnings(self):
        log = (self._directory / "output.log").read_text()
        return re.findall(r"(?:WARNING|ERROR) \(\w+\) \[[^]]*(?:mqtt|template|binary_sensor|image|switch|event).*", log)

    def open_device_page(self, page, entity_id):
        template = json.dumps({"template": f"{{{{ device_id('{entity_id}') }}}}"}).encode()
        device_id = self.fetch_bytes("api/template", template).decode()
        tokens = {"access_token": self._token, "hassUrl": self.url, "expires": (time.time() + 1800) * 1000}
        page.add_init_script(f"localStorage.hassTokens = {json.dumps(json.dumps(tokens))}")
        page.route("**/api/brands/**", lambda route: route.abort())  # the server would download logos
        page.goto(f"{self.url}/config/devices/device/{device_id}")
        page.get_by_text("Problem").first.wait_for(timeout=120_000)

    def _write_store(self, key, version, data):
        (self._directory / ".storage" / key).write_text(json.dumps({"key": key, "version": version, "data": data}))

    def _create_user(self):
        user = {"name": USERNAME, "username": USERNAME, "password": PASSWORD, "client_id": self.url, "language": "en"}
        code = wait_for_response(lambda: self.call_api("onboarding/users", user))["auth_code"]
        form = f"grant_type=authorization_code&code={code}&client_id={self.url}"
        self._token = json.loads(self.fetch_bytes("auth/token", form.encode()))["access_token"]

    async def _record_transitions(self, is_subscribed):
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{self.url}/api/websocket") as socket:
            await socket.send_json({"type": "auth", "access_token": self._token})
            await socket.send_json({"id": 1, "type": "subscribe_events", "event_type": "state_changed"})
            async for message in socket:
                match message.json():
                    case {"type": "result", "success": True}:
                        is_subscribed.set()
                    case {"event": {"data": {"entity_id": entity_id, "new_state": {"state": state}}}}:
                        self.transitions.append((entity_id, state))
