"""Home Assistant's MQTT discovery: one device for each camera. docs/vms/home-assistant.md lists its entities."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from tourwatch import EventKind
from tourwatch_server.connectors.config import MqttConfig
from tourwatch_server.connectors.messages import StateMessage
from tourwatch_server.connectors.sinks.mqtt_topics import Topics

type Component = dict[str, Any]

# "None" makes the state unknown, so that a disarmed or blind zone is never shown as clear.
_MOTION_TEMPLATE = "{{ {'motion': 'ON', 'quiet': 'OFF'}.get(value, 'None') }}"
# At start-up, an empty payload deletes the health of the previous run. A template error would keep its state.
_PROBLEM_TEMPLATE = "{{ 'OFF' if value and value_json.state == 'available' else 'ON' }}"
_PROBLEM_ATTRIBUTES_TEMPLATE = (
    "{{ ({'reason': value_json.reason, 'health': value_json.health} if value else {}) | to_json }}"
)
_EVENT_TEMPLATE = (
    "{{ {'event_type': value_json.kind, 'id': value_json.id, 'preset': value_json.preset_name or value_json.preset,"
    " 'zone': value_json.zone, 'tripwire': value_json.tripwire, 'direction': value_json.direction} | to_json"
    " if value_json.phase != 'ended' else '' }}"
)


def _hash_names(*names: str | None) -> str:
    """Home Assistant allows only letters, digits, _ and - in an id, and any text can name a camera."""
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]


class Discovery:
    def __init__(self, config: MqttConfig, topics: Topics) -> None:
        self._config, self._topics = config, topics
        # The node id tells this process's devices from those of others on the broker.
        self._node_topic = f"{config.discovery_prefix}/device/tourwatch_{_hash_names(config.prefix)}"
        self.config_filter = f"{self._node_topic}/+/config"

    def format_config_topic(self, camera_id: str) -> str:
        return f"{self._node_topic}/{_hash_names(camera_id)}/config"

    def build_config(self, camera_id: str, preset_states: Iterable[StateMessage], previous_config: bytes) -> bytes:
        """Return the device's config. It removes the components of ``previous_config`` that no longer exist."""
        device_id = f"tourwatch_{_hash_names(self._config.prefix, camera_id)}"
        components = self._build_camera_components(camera_id)
        for state in preset_states:
            components |= self._build_motion_components(state)
        for key, component in components.items():
            component["unique_id"] = f"{device_id}_{key}"
            component["availability"] = [{"topic": self._topics.status}, *component.get("availability", ())]
            component["availability_mode"] = "all"
        config = {
            "device": {"identifiers": [device_id], "name": camera_id, "manufacturer": "tourwatch"},
            "origin": {"name": "tourwatch"},
            "components": _find_removed_components(previous_config) | components,
        }
        return json.dumps(config, sort_keys=True).encode()

    def _build_camera_components(self, camera_id: str) -> dict[str, Component]:
        topic = self._topics.format_camera_topic(camera_id)
        components: dict[str, Component] = {
            "problem": {
                "platform": "binary_sensor",
                "name": "Problem",
                "device_class": "problem",
                "state_topic": f"{topic}/health",
                "value_template": _PROBLEM_TEMPLATE,
                "json_attributes_topic": f"{topic}/health",
                "json_attributes_template": _PROBLEM_ATTRIBUTES_TEMPLATE,
            },
            "event": {
                "platform": "event",
                "name": "Event",
                "state_topic": f"{topic}/events",
                "event_types": [kind.value for kind in EventKind],
                "value_template": _EVENT_TEMPLATE,
            },
        }
        if self._config.images:
            components["image"] = {
                "platform": "image",
                "name": "Last event",
                "image_topic": f"{topic}/image",
                "content_type": "image/jpeg",
            }
        if self._config.commands:
            components["armed"] = {
                "platform": "switch",
                "name": "Armed",
                "state_topic": f"{topic}/armed",
                "command_topic": f"{topic}/armed/set",
                "payload_on": "armed",
                "payload_off": "disarmed",
            }
        return components

    def _build_motion_components(self, state: StateMessage) -> dict[str, Component]:
        """One sensor for each zone, or one for a preset without zones."""
        camera_id, preset_id = state.camera_id, state.preset_id or ""
        preset_topic = self._topics.format_preset_topic(camera_id, preset_id)
        zone_topics: dict[str | None, str] = {
            zone: self._topics.format_zone_topic(camera_id, preset_id, zone) for zone in state.zone_states
        }
        return {
            f"motion_{_hash_names(preset_id, zone)}": {
                "platform": "binary_sensor",
                "name": " ".join(filter(None, (state.preset_name or preset_id, zone, "motion"))),
                "device_class": "motion",
                "state_topic": f"{topic}/state",
                "value_template": _MOTION_TEMPLATE,
                "availability": [{"topic": f"{preset_topic}/availability"}],
            }
            for zone, topic in (zone_topics or {None: preset_topic}).items()
        }


def _find_removed_components(previous_config: bytes) -> dict[str, Component]:
    """Home Assistant removes a component whose config has only its platform. An omitted one would stay."""
    try:
        components = json.loads(previous_config)["components"]
        return {key: {"platform": value["platform"]} for key, value in components.items() if len(value) > 1}
    except ValueError, LookupError, TypeError, AttributeError:
        return {}
