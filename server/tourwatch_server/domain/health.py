"""The health of a camera or a preset, as the API defines it."""

from enum import StrEnum, auto
from typing import NamedTuple


class HealthState(StrEnum):
    WATCHING = auto()
    LEARNING = auto()
    STALLED = auto()
    SILENT = auto()
    OBSCURED = auto()
    FROZEN = auto()
    VIEW_LOST = auto()
    ZONES_SUSPENDED = auto()
    HELD = auto()


class Health(NamedTuple):
    state: HealthState
    reason: str
    since: float  # Unix time in seconds at which the state was entered
