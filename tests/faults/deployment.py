"""A whole site on loopback: cameras, `tourwatch watch`, its three sinks, and the servers with their store."""

import contextlib
import os
import socket
import time

from tests.client.tcp_proxy import TcpProxy
from tests.faults.cameras import EMPTY_FRAME_INDEX, FPS, FaultyCamera, render_frame
from tests.faults.processes import Process
from tests.server.connectors.helpers import MqttSubscriber, WebhookListener
from tests.server.connectors.programs import PASSWORD, USERNAME, Mediamtx, Mosquitto
from tourwatch import Client

SILENCE_SECONDS = 2
LEASE_SECONDS = 3
SINKS = ("json_lines", "webhook", "mqtt")
_WEBHOOK_QUEUE = 40  # small enough for an outage to overflow it


class Deployment(contextlib.ExitStack):
    """One server with SQLite, or two replicas if ``postgres`` is a cluster. ``watch`` uses one replica at a time.

    Every fourth camera is on a tour.
    """

    def __init__(self, directory, camera_count, postgres=None, *, has_defects=False):
        super().__init__()
        directory.mkdir(parents=True, exist_ok=True)
        self.postgres, self.log_path = postgres, directory / "deployment.log"
        self.camera_ids = [f"camera-{index}" for index in range(camera_count)]
        self.trace = []  # the lines of ``tracing``
        self.cameras, self.servers, self.database_proxies, self.active_index = {}, [], [], 0
        self._directory, self._has_defects, self._addresses = directory, has_defects, []

    def start(self):
        self._log_file = self.log_path.open("w", buffering=1)
        self.callback(self._log_file.close)
        self._start_servers()
        mediamtx, broker = self._stop_on_exit(Mediamtx(self._directory)), self._stop_on_exit(Mosquitto(self._directory))
        mediamtx.start()
        self.mqtt, self.webhook = map(self._stop_on_exit, (MqttSubscriber(broker.start()), WebhookListener()))
        self.cameras = {
            key: self._stop_on_exit(FaultyCamera(mediamtx.get_url(key), is_touring=index % 4 == 3))
            for index, key in enumerate(self.camera_ids)
        }
        self._router = self.enter_context(TcpProxy(self._addresses[0]))
        self._write_watch_config(mediamtx, broker)
        for server in self.servers:
            server.wait_until_ready()
        with Client(self._addresses[0]) as client:
            for camera_id, camera in self.cameras.items():
                for preset_id, view in camera.views.items():
                    client.register_pose(camera_id, preset_id, reference=render_frame(EMPTY_FRAME_INDEX, view=view))
        self.watch = self._create_process("watch", "watch", str(self._directory / "watch.toml"))
        self.watch.start()

    def write_log(self, text):
        with contextlib.suppress(ValueError):  # a reader thread can outlive the file
            self._log_file.write(f"{time.monotonic():.2f} {text}\n")

    def switch_replica(self):
        """Route ``watch`` to the next replica, as a proxy does after a failed health check."""
        self.active_index = (self.active_index + 1) % len(self.servers)
        self._router.upstream = self._addresses[self.active_index]
        self._router.drop_connections()

    def read_new_messages(self):
        """Yield the sink, the MQTT topic or "", and the payload of each message received since the last call."""
        lines = self._lines_file.read().split(b"\n")
        self._lines_file.seek(-len(lines.pop()), os.SEEK_CUR)  # an incomplete line
        yield from (("json_lines", "", line.decode()) for line in lines)
        while self.webhook.requests:
            yield "webhook", "", self.webhook.requests.pop(0).body.decode()
        while self.mqtt.messages:
            yield "mqtt", *self.mqtt.messages.pop(0)

    def _start_servers(self):
        states = [self._directory / "state"]
        if self.postgres:
            url, address = self.postgres.create_database(), f"127.0.0.1:{self.postgres.port}"
            self.database_proxies = [self.enter_context(TcpProxy(address)) for _ in range(2)]
            states = [url.replace(address, proxy.address) for proxy in self.database_proxies]
        for index, state in enumerate(states):
            self._addresses.append(address := self._reserve_address())
            options = f"--listen={address}", f"--state={state}", f"--lease-seconds={LEASE_SECONDS}"
            self.servers.append(self._create_process(f"server-{index}", "serve", *options, "--snapshot-seconds=10"))
            self.servers[-1].start()

    def _create_process(self, name, *arguments):
        process = Process(name, list(arguments), self.write_log, self.trace.append, has_defects=self._has_defects)
        return self._stop_on_exit(process)

    def _write_watch_config(self, mediamtx, broker):
        credentials = f'username = "{USERNAME}"\npassword = "{PASSWORD}"'
        settings = f"silence_seconds = {SILENCE_SECONDS}, clear_seconds = 0.5, discover_presets = false"
        tables = [
            f'[server]\ntarget = "{self._router.address}"',
            f"[defaults]\n{credentials}\nfps = {FPS}\nsettings = {{ {settings} }}",
            '[json_lines]\npath = "events.jsonl"',
            f'[webhooks.vms]\nurl = "{self.webhook.url}"\nqueue = {_WEBHOOK_QUEUE}',
            f'[mqtt]\nurl = "{broker.url}"\n{credentials}',
            *(f'[cameras.{key}]\nurl = "{mediamtx.get_url(key)}"' for key in self.camera_ids),
        ]
        (self._directory / "watch.toml").write_text("\n".join(tables))
        self._lines_file = self.enter_context((self._directory / "events.jsonl").open("w+b"))

    def _reserve_address(self):
        """Bound but not listening, so that no other socket gets the port while its server restarts."""
        reserved_socket = self.enter_context(socket.socket())
        reserved_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved_socket.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{reserved_socket.getsockname()[1]}"

    def _stop_on_exit(self, component):
        self.callback(component.stop)
        return component
