"""Two server processes behind HAProxy, each run from the chart's own files. Only paths and addresses are changed."""

import base64
import contextlib
import os
import re
import signal
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

from tests.certificates import write_certificates
from tests.deploy.chart import MULTI_REPLICA_VALUES, find_deploy_tool, render_chart
from tests.programs import wait_until
from tests.server.storage.helpers import ServerProcess
from tourwatch import Client, Tls

GRPC, HTTP, PROBES = 50051, 8080, 8081
PROXY = "proxy"
SERVER_NAME = "tourwatch.site.svc"


class Replicas(contextlib.ExitStack):
    def __init__(self, directory, postgres_url, **values):
        super().__init__()
        self.directory, self.servers = directory, {}
        self.objects = render_chart(**MULTI_REPLICA_VALUES, **values)
        self.tls = write_certificates(self._create_mount_directory("tls"), [SERVER_NAME]) if "tls" in values else None
        (self._create_mount_directory("postgres") / "url").write_text(postgres_url)
        for name, token in self.objects["Secret/tourwatch-tokens"]["data"].items():
            (self._create_mount_directory("tokens") / name).write_bytes(base64.b64decode(token))
        self.token = (directory / "tokens" / "write-token").read_text()
        self._ports = {
            (instance, port): self._reserve_port() for instance in (0, 1, PROXY) for port in (GRPC, HTTP, PROBES)
        }
        for name in ("ConfigMap/tourwatch", "ConfigMap/tourwatch-proxy"):
            for file, text in self.objects[name]["data"].items():
                (self._create_mount_directory("config") / file).write_text(self.rewrite_for_localhost(text))

    def start(self):
        for server in [self._launch(0), self._launch(1)]:
            self.enter_context(server)
        path = f"{Path(find_deploy_tool('haproxy')).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["sh", self.directory / "config" / "run-proxy.sh"]
        proxy = subprocess.Popen(command, env={"PATH": path, "TMPDIR": self.directory}, start_new_session=True)
        self.callback(proxy.wait)
        self.callback(os.killpg, proxy.pid, signal.SIGKILL)
        wait_until(lambda: self._is_listening(PROXY, PROBES) or proxy.poll())
        assert proxy.poll() is None

    def restart_replica(self, replica_index):
        self.enter_context(self._launch(replica_index))

    def get_address(self, instance=PROXY, port=GRPC):
        return f"127.0.0.1:{self._ports[instance, port]}"

    def create_client(self, **options):
        return Client(self.get_address(), token=self.token, tls=Tls(*self.tls) if self.tls else False, **options)

    def http_get(self, path, instance=PROXY, **headers):
        context = None
        if self.tls:
            context = ssl.create_default_context(cafile=self.tls.ca)
            context.load_cert_chain(self.tls.certificate, self.tls.key)
        url = f"{'https' if self.tls else 'http'}://{self.get_address(instance, HTTP)}{path}"
        headers |= {"Authorization": f"Bearer {self.token}", "X-Tourwatch-Console": "1"}
        with urlopen(Request(url, headers=headers), context=context, timeout=20) as response:
            return response.read()

    def get_camera_ids(self, replica_index):
        """Return the cameras that this replica owns and has processed frames of."""
        return set(
            re.findall(r'tourwatch_frames_total{camera="(.*?)"', self.http_get("/metrics", replica_index).decode())
        )

    def rewrite_for_localhost(self, text):
        text = text.replace("/etc/tourwatch", str(self.directory))
        text = re.sub(r"bind :(\d+)", lambda m: f"bind {self.get_address(PROXY, int(m[1]))}", text)
        text = re.sub(r"-(\d):8080 check port 8081", lambda m: m[0][:-4] + str(self._ports[int(m[1]), PROBES]), text)
        return re.sub(r"tourwatch-(\d):(\d+)", lambda m: self.get_address(int(m[1]), int(m[2])), text)

    def _launch(self, replica_index):
        ports = {"listen": GRPC, "http": HTTP, "probes": PROBES}
        addresses = [f"--{option}={self.get_address(replica_index, port)}" for option, port in ports.items()]
        self.servers[replica_index] = server = ServerProcess(
            self.directory, "--config", "config/serve.toml", *addresses
        )
        self.callback(server.kill)
        return server

    def _create_mount_directory(self, name):
        (self.directory / name).mkdir(exist_ok=True)
        return self.directory / name

    def _reserve_port(self):
        """Bound but not listening: a server can take the port, and nothing else is given it in the meantime."""
        reserved_socket = self.enter_context(socket.socket())
        reserved_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved_socket.bind(("127.0.0.1", 0))
        return reserved_socket.getsockname()[1]

    def _is_listening(self, instance, port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._ports[instance, port])) == 0
