"""Places a recording in time: its start, the holds in it, and the server's clock during its replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from tourwatch_server.clock import Clock

_MAX_VIDEO_SECONDS = 1e9


class Hold(NamedTuple):
    """In seconds from the first frame."""

    start: float
    end: float


class ReplayClock(Clock):
    """Its wall time is that of the frame being replayed, so that schedules and event times follow the recording."""

    def __init__(self, wall_time: float) -> None:
        self.wall_time = wall_time

    def wall(self) -> float:
        return self.wall_time


@dataclass(frozen=True)
class Timeline:
    start_time: float = 0.0
    """Seconds added to each frame's time."""
    holds: Sequence[Hold] = ()
    clock: ReplayClock | None = None
    """The clock of an in-process server."""

    def find_hold(self, frame_time: float) -> Hold | None:
        """``frame_time`` is in seconds from the first frame."""
        return next((hold for hold in self.holds if hold.start <= frame_time < hold.end), None)


def parse_hold(text: str) -> Hold:
    try:
        start, end = map(float, text.split("-"))
    except ValueError:
        start = end = 0
    if not start < end < _MAX_VIDEO_SECONDS:
        raise ValueError(f"--hold takes START-END in seconds of video, such as 45-105, not {text!r}")
    return Hold(start, end)


def parse_start_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"--start-time takes a time such as 2030-01-02T22:00:00+01:00, not {text!r}") from None
