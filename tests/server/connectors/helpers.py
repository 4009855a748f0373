"""Test destinations for the sinks, an event factory and asyncio helpers."""

import asyncio
import contextlib
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.server.connectors.programs import PASSWORD, USERNAME
from tourwatch import Event, EventKind, EventPhase


def make_event(id="e1", kind="motion", phase="started", camera="gate", preset="north", **fields):
    null_fields = dict.fromkeys(["zone", "frame_id", "timestamp", "end_reason"])
    defaults = {"time": datetime(2030, 1, 2, tzinfo=UTC), "width": 640, "height": 480, "blobs": [], "detail": ""}
    return Event(id, EventKind(kind), EventPhase(phase), camera, preset, **null_fields | defaults | fields)


async def wait_until_async(condition):
    """Poll on the event loop, since another thread could observe a job's state in the middle of an update."""
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "condition not met within 20 s"
        await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def run_in_background(job):
    task = asyncio.create_task(job.run())
    try:
        yield job
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


class WebhookListener:
    """Responds with each of ``statuses`` in turn, and then with 204. ``requests`` records those that got 204."""

    def __init__(self, port=0, statuses=(), tls=None):
        self.requests, self.statuses = [], list(statuses)
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _WebhookHandler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.listener, self.url = self, f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        listener, self.body = self.server.listener, self.rfile.read(int(self.headers["Content-Length"]))
        status = listener.statuses.pop(0) if listener.statuses else 204
        if status == 204:
            listener.requests.append(self)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class MqttSubscriber:
    """``messages`` records the topic and payload of every message on the broker, starting with the retained ones."""

    def __init__(self, broker):
        self.messages = []
        subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set(USERNAME, PASSWORD)
        self._client.on_message = lambda _c, _u, message: self.messages.append(
            (message.topic, message.payload.decode("latin-1"))
        )
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.connect("127.0.0.1", broker.port)
        self._client.subscribe("#", 1)
        self._client.loop_start()
        assert subscribed.wait(20)

    @property
    def latest_payloads(self):
        return dict(self.messages)

    def publish_command(self, topic, text):
        self._client.publish(topic, text, 1).wait_for_publish(20)

    def publish_retained(self, topic, text):
        self._client.publish(topic, text, 1, retain=True).wait_for_publish(20)

    def stop(self):
        self._client.disconnect()
        self._client.loop_stop()
