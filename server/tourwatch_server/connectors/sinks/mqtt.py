"""The sink that publishes events and retained states to an MQTT broker. docs/onvif-and-vms.md lists the topics."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from tourwatch import AsyncClient, Event
from tourwatch_server.connectors.config import MqttConfig, TlsConfig
from tourwatch_server.connectors.event_images import fetch_event_image
from tourwatch_server.connectors.messages import DELETED_REASON, Message, StateKey, StateMessage, serialize_json
from tourwatch_server.connectors.sinks.base import MAX_RETRY_DELAY_SECONDS, QueuedSink
from tourwatch_server.connectors.sinks.home_assistant import Discovery
from tourwatch_server.connectors.sinks.mqtt_commands import CommandHandler
from tourwatch_server.connectors.sinks.mqtt_topics import STALE_PAYLOADS, Topics, escape_topic_level

# The broker publishes the last will after 1.5 times this interval without a packet.
_KEEPALIVE_SECONDS = 10
_QOS_AT_LEAST_ONCE = 1


class MqttSink(QueuedSink):
    """paho's network thread connects, reconnects and resends unacknowledged messages.

    Args:
        server_client: Fetches images, and applies commands.
        camera_ids: The cameras of the config file. It may change at any time.
    """

    def __init__(self, config: MqttConfig, server_client: AsyncClient, camera_ids: Collection[str]) -> None:
        super().__init__(f"MQTT at {config.endpoint}", config.queue)
        self._config, self._server_client, self._camera_ids = config, server_client, camera_ids
        self._topics = Topics(config.prefix)
        self._status_topic = self._topics.status
        self._discovery = Discovery(config, self._topics) if config.home_assistant else None
        self._command_handler = CommandHandler(server_client, camera_ids, config.override_seconds)
        self._state_topics: dict[StateKey, set[str]] = {}  # as last published, to delete those of a removed zone
        self._loop = asyncio.get_running_loop()
        self._latest_states: dict[StateKey, StateMessage] = {}  # including those that are still queued
        self._retained_payloads: dict[str, bytes] = {}  # by topic: received on connecting, or published since
        self._pending_acks: dict[int, asyncio.Future[None]] = {}
        self._connected_event, self._synchronized_event = asyncio.Event(), asyncio.Event()
        self._client = _create_client(config)
        self._client.will_set(self._status_topic, "offline", _QOS_AT_LEAST_ONCE, retain=True)
        self._client.on_connect = self._wrap_callback(self._on_connect)
        self._client.on_disconnect = self._wrap_callback(self._on_disconnect)
        self._client.on_publish = self._wrap_callback(self._on_publish)
        self._client.on_message = self._wrap_callback(self._on_message)
        self._client.on_connect_fail = self._on_connect_fail

    def enqueue_message(self, message: Message) -> None:
        if isinstance(message, StateMessage):
            self._latest_states[message.key] = message
        super().enqueue_message(message)

    async def run(self) -> None:
        self._client.loop_start()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(super().run())
                tasks.create_task(self._command_handler.run())
                while await self._connected_event.wait():
                    self._connected_event.clear()
                    await self._synchronize_retained_topics()
        finally:
            threading.Thread(target=self._client.loop_stop, daemon=True).start()  # it can block for seconds

    async def deliver_message(self, message: Message) -> None:
        await self._synchronized_event.wait()
        if isinstance(message, Event):
            await self._publish_event(message)
        elif not isinstance(message, StateMessage):
            await self._publish_payload(self._topics.losses, serialize_json(message))
        elif self._latest_states.get(message.key) is message:  # never retain a superseded state
            await self._publish_state(message)

    async def drain_queue(self, timeout: float) -> None:
        deadline = self._loop.time() + timeout
        await super().drain_queue(timeout * 0.75)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._publish_retained({self._status_topic: b"offline"})
                self._client.disconnect()  # last, since a clean disconnect discards the last will

    async def _publish_event(self, event: Event) -> None:
        camera_topic = self._topics.format_camera_topic(event.camera)
        # The image goes first, so that an automation that the event starts finds it.
        if self._config.images and (image := await fetch_event_image(self._server_client, event)):
            await self._publish_payload(f"{camera_topic}/image", image, retain=True)
        await self._publish_payload(f"{camera_topic}/events", serialize_json(event))

    async def _publish_state(self, state: StateMessage) -> None:
        payloads = self._topics.format_state_payloads(state)
        removed_topics = self._state_topics.get(state.key, set()) - payloads.keys()
        self._state_topics[state.key] = set(payloads)
        await self._publish_changed(payloads | self._build_discovery_payloads(state.camera_id))
        if state.reason == DELETED_REASON and self._latest_states[state.key] is state:
            del self._latest_states[state.key]
            removed_topics |= self._state_topics.pop(state.key)
        await self._publish_changed(dict.fromkeys(removed_topics, b""))

    async def _synchronize_retained_topics(self) -> None:
        """Correct the retained topics, which the broker may have lost, or kept from a process that crashed."""
        self._retained_payloads.clear()
        topic_filters = self._topics.state_filters + ([self._discovery.config_filter] if self._discovery else [])
        self._client.subscribe([(topic_filter, 0) for topic_filter in topic_filters])
        # The broker acknowledges this after it has sent the retained messages.
        await self._publish_retained({self._status_topic: b"offline"})
        self._client.unsubscribe(topic_filters)
        if self._config.commands:
            self._client.subscribe(self._topics.command_filter, _QOS_AT_LEAST_ONCE)
        await self._publish_changed(self._build_current_payloads())
        await self._publish_retained({self._status_topic: b"online"})
        self._synchronized_event.set()

    def _build_current_payloads(self) -> dict[str, bytes]:
        payloads = {
            topic: payload
            for topic in self._retained_payloads
            if (payload := STALE_PAYLOADS.get(topic.rpartition("/")[2])) is not None
        }
        for state in self._latest_states.values():
            payloads |= self._topics.format_state_payloads(state)
        if discovery := self._discovery:
            configured_topics = set(map(discovery.format_config_topic, self._camera_ids))
            for topic in self._retained_payloads.keys() - configured_topics:
                if topic_matches_sub(discovery.config_filter, topic):
                    payloads[topic] = b""
            for camera_id in self._camera_ids:
                payloads |= self._build_discovery_payloads(camera_id)
        return payloads

    def _build_discovery_payloads(self, camera_id: str) -> dict[str, bytes]:
        if self._discovery is None:
            return {}
        topic = self._discovery.format_config_topic(camera_id)
        if camera_id not in self._camera_ids:
            return {topic: b""} if topic in self._retained_payloads else {}  # Home Assistant warns of a repeat
        previous_config, camera_state = (
            self._retained_payloads.get(topic, b""),
            self._latest_states.get((camera_id, None)),
        )
        if previous_config and (camera_state is None or camera_state.armed is None):
            return {}  # the presets are not listed yet, and their entities must outlive a restart
        preset_states = [
            state
            for state in self._latest_states.values()
            if state.camera_id == camera_id and state.preset_id is not None and state.reason != DELETED_REASON
        ]
        return {topic: self._discovery.build_config(camera_id, preset_states, previous_config)}

    async def _publish_changed(self, payloads: dict[str, bytes]) -> None:
        changed = {
            topic: payload for topic, payload in payloads.items() if self._retained_payloads.get(topic) != payload
        }
        self._retained_payloads |= changed
        for topic in [topic for topic, payload in changed.items() if not payload]:
            del self._retained_payloads[topic]
        await self._publish_retained(changed)

    async def _publish_retained(self, payloads: dict[str, bytes]) -> None:
        await asyncio.gather(
            *(self._publish_payload(topic, payload, retain=True) for topic, payload in payloads.items())
        )

    def _publish_payload(self, topic: str, payload: bytes, retain: bool = False) -> asyncio.Future[None]:
        """Return a future that completes when the broker acknowledges the message, even after a reconnection."""
        message_info = self._client.publish(topic, payload, _QOS_AT_LEAST_ONCE, retain)
        return self._pending_acks.setdefault(message_info.mid, self._loop.create_future())

    def _wrap_callback(self, handler: Callable[..., None]) -> Callable[..., None]:
        """Return a paho callback that runs ``handler`` on the event loop."""

        def callback(_client: Client, _userdata: None, *arguments: Any) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(partial(handler, *arguments))

        return callback

    def _on_connect(self, _flags: object, reason: ReasonCode, _properties: object) -> None:
        if reason.is_failure:
            self._backoff.record_failure(f"the broker refused the connection ({reason})")
        else:
            self._backoff.record_success()
            self._connected_event.set()

    def _on_connect_fail(self, *_: object) -> None:
        """Runs on paho's thread. paho passes no error, but calls this from its exception handler."""
        self._backoff.record_failure(f"cannot connect ({sys.exception()})")

    def _on_disconnect(self, _flags: object, reason: ReasonCode, _properties: object) -> None:
        self._synchronized_event.clear()
        if reason.is_failure:
            self._backoff.record_failure("the connection was closed")

    def _on_publish(self, message_id: int, *_: object) -> None:
        if (future := self._pending_acks.pop(message_id, None)) and not future.done():
            future.set_result(None)

    def _on_message(self, message: MQTTMessage) -> None:
        if topic_matches_sub(self._topics.command_filter, message.topic):
            if message.payload:  # an empty one deletes a retained command
                camera_id = self._topics.parse_command_topic(message.topic)
                self._command_handler.enqueue_command(camera_id, bytes(message.payload), message.retain)
        elif message.retain:
            self._retained_payloads[message.topic] = bytes(message.payload)


def _create_client(config: MqttConfig) -> Client:
    # A fixed client id makes the broker close the previous connection first, so its last will cannot follow "online".
    client = Client(CallbackAPIVersion.VERSION2, client_id=f"tourwatch-{escape_topic_level(config.prefix)}")
    endpoint = config.endpoint
    if endpoint.username:
        client.username_pw_set(endpoint.username, endpoint.password)
    uses_tls = endpoint.url.scheme == "mqtts"
    if uses_tls:
        client.tls_set_context((config.tls or TlsConfig()).create_ssl_context())
    client.reconnect_delay_set(1, MAX_RETRY_DELAY_SECONDS)
    client.connect_async(
        endpoint.url.hostname or "", endpoint.url.port or (8883 if uses_tls else 1883), _KEEPALIVE_SECONDS
    )
    return client
