"""Runs `tourwatch watch` and the servers that it uses, on loopback. A server can be restarted on the same port."""

import base64
import getpass
import hashlib
import json
import os
import socket
import subprocess

from tests.programs import TOURWATCH_COMMAND, find_free_port, find_program, wait_until

USERNAME = "viewer"
PASSWORD = "s3cr3t @/?#%41&+ü"  # no colon, which mediamtx does not support
_INSTALL_SCRIPT = "install-watch-tools"


class _Daemon:
    def __init__(self, directory):
        self.directory, self.port, self._process = directory, find_free_port(), None

    def start(self):
        self._process = subprocess.Popen(
            self.command, cwd=self.directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, f"{self.command} failed"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


class Mediamtx(_Daemon):
    """An RTSP server. Publishing is anonymous; reading requires the credentials."""

    def __init__(self, directory, certificates=None):
        super().__init__(directory)
        self.command = [find_program("mediamtx", _INSTALL_SCRIPT), "mediamtx.yml"]
        password_hash = "sha256:" + base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USERNAME, "pass": password_hash, "permissions": [{"action": "read"}]},
            ],
        }
        if certificates:
            self.tls_port = find_free_port()
            config |= {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self.tls_port}",
                "rtspServerCert": str(certificates.certificate),
                "rtspServerKey": str(certificates.key),
            }
        (directory / "mediamtx.yml").write_text(json.dumps(config))

    def get_url(self, path):
        return f"rtsp://127.0.0.1:{self.port}/{path}"


class Mosquitto(_Daemon):
    """An MQTT broker that requires the credentials, and persists nothing."""

    def __init__(self, directory, extra_config=""):
        super().__init__(directory)
        self.command = [find_program("mosquitto", _INSTALL_SCRIPT), "-c", "mosquitto.conf"]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        subprocess.run(
            [
                find_program("mosquitto_passwd", _INSTALL_SCRIPT),
                "-c",
                "-b",
                directory / "passwords",
                USERNAME,
                PASSWORD,
            ],
            check=True,
        )
        (directory / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file passwords\nlistener {self.port} 127.0.0.1\n{extra_config}"
        )


class WatchProcess:
    """A `tourwatch watch` subprocess. Its config can refer to the environment variable PASSWORD."""

    def __init__(self, directory, config):
        (directory / "watch.toml").write_text(config)
        self._stdout_path, self._log_path = directory / "out.jsonl", directory / "watch.log"
        with self._stdout_path.open("w") as stdout, self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*TOURWATCH_COMMAND, "watch", directory / "watch.toml"],
                stdout=stdout,
                stderr=log,
                env={**os.environ, "PASSWORD": PASSWORD},
            )

    def read_log(self):
        return self._log_path.read_text()

    def read_messages(self, **fields):
        lines = self._stdout_path.read_text().split("\n")[:-1]
        return [message for message in map(json.loads, lines) if fields.items() <= message.items()]

    def read_states(self, camera):
        """Map each preset id, and None for the camera, to its latest state, or to the reason if it is unavailable."""
        return {
            state["preset"]: state["reason"] or state["state"]
            for state in self.read_messages(kind="state", camera=camera)
        }

    def wait_until(self, condition, timeout=60):
        return wait_until(condition, timeout, lambda: self._stdout_path.read_text()[-3000:] + self.read_log())

    def stop(self):
        self.process.kill()
        self.process.wait()
