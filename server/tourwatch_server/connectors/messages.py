"""The messages that sinks deliver. Their JSON keys are a public format, documented in docs/onvif-and-vms.md."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from tourwatch import Event, Health

type State = Literal["available", "motion", "quiet", "disarmed", "unavailable"]
type StateKey = tuple[str, str | None]
"""A camera id, and a preset id or None for the camera itself."""

DELETED_REASON = "deleted"
"""The reason in the final state of a deleted preset, or of a camera that was removed from the config file."""
STOPPED_REASON = "stopped"


def _get_utc_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class StateMessage:
    """A change of state. A camera is available or unavailable; a preset has any state but available."""

    camera_id: str
    preset_id: str | None
    state: State
    reason: str | None = None
    """Set if the state is unavailable."""
    time: datetime = field(default_factory=_get_utc_time, compare=False)
    health: Health | None = None
    """The server's health state. None while the server is unreachable."""
    armed: bool | None = None
    preset_name: str = ""
    zone_states: Mapping[str, State] = field(default_factory=dict)

    @property
    def is_final(self) -> bool:
        """No further message about this camera or preset follows."""
        return self.reason in (DELETED_REASON, STOPPED_REASON)

    @property
    def key(self) -> StateKey:
        return self.camera_id, self.preset_id

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "state",
            "camera": self.camera_id,
            "preset": self.preset_id,
            "state": self.state,
            "reason": self.reason,
            "health": _format_health(self.health) if self.health else None,
            "armed": self.armed,
            "preset_name": self.preset_name,
            "zones": dict(self.zone_states),
            "time": self.time.isoformat(timespec="milliseconds"),
        }


def _format_health(health: Health) -> dict[str, str]:
    return {
        "state": health.state.value,
        "reason": health.reason,
        "since": health.since.isoformat(timespec="milliseconds"),
    }


@dataclass(frozen=True)
class LossMessage:
    """Reports messages that a sink will never get: dropped by this process, or no longer retained by the server."""

    kind: Literal["dropped", "events_missed"]
    dropped_count: int | None = None
    time: datetime = field(default_factory=_get_utc_time, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "count": self.dropped_count, "time": self.time.isoformat(timespec="milliseconds")}


type Message = Event | StateMessage | LossMessage


def serialize_json(message: Message, image: bytes | None = None) -> bytes:
    """Return ``message`` as compact JSON on one line, in ASCII, with ``image`` in Base64."""
    fields = message.to_dict() | ({"image": base64.b64encode(image).decode()} if image else {})
    return json.dumps(fields, separators=(",", ":")).encode()
