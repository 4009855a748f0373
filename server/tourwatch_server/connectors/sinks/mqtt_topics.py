"""The names of the MQTT topics, and the retained payloads of a state. docs/onvif-and-vms.md lists them."""

from urllib.parse import quote, unquote

from tourwatch_server.connectors.messages import DELETED_REASON, StateMessage, serialize_json

# What replaces a retained payload of an earlier run, by the topic's last level. Empty deletes it.
STALE_PAYLOADS = {"state": b"unavailable", "availability": b"offline", "health": b"", "armed": b""}


def escape_topic_level(name: str) -> str:
    """Percent-encode an id, since /, + and # are special in a topic."""
    return quote(name, safe="")


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix, self.status, self.losses = prefix, f"{prefix}/status", f"{prefix}/losses"
        self.command_filter = f"{prefix}/cameras/+/armed/set"
        self.state_filters = [
            f"{prefix}/cameras/+/{suffix}"
            for suffix in ("availability", "health", "armed", "presets/+/+", "presets/+/zones/+/state")
        ]

    def format_camera_topic(self, camera_id: str) -> str:
        return f"{self.prefix}/cameras/{escape_topic_level(camera_id)}"

    def format_preset_topic(self, camera_id: str, preset_id: str) -> str:
        return f"{self.format_camera_topic(camera_id)}/presets/{escape_topic_level(preset_id)}"

    def format_zone_topic(self, camera_id: str, preset_id: str, zone: str) -> str:
        return f"{self.format_preset_topic(camera_id, preset_id)}/zones/{escape_topic_level(zone)}"

    def parse_command_topic(self, topic: str) -> str:
        """Return the camera id of a topic that matches ``command_filter``."""
        return unquote(topic.split("/")[-3])

    def format_state_payloads(self, state: StateMessage) -> dict[str, bytes]:
        availability = b"offline" if state.state == "unavailable" else b"online"
        if state.preset_id is None:
            topic = self.format_camera_topic(state.camera_id)
            payloads = {f"{topic}/availability": availability, f"{topic}/health": serialize_json(state)}
            if state.armed is not None:
                payloads[f"{topic}/armed"] = b"armed" if state.armed else b"disarmed"
            if state.reason == DELETED_REASON:
                payloads[f"{topic}/image"] = b""
            return payloads
        topic = self.format_preset_topic(state.camera_id, state.preset_id)
        return {f"{topic}/state": state.state.encode(), f"{topic}/availability": availability} | {
            f"{self.format_zone_topic(state.camera_id, state.preset_id, zone)}/state": zone_state.encode()
            for zone, zone_state in state.zone_states.items()
        }
