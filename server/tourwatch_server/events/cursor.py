"""The cursor with which a watcher resumes an event stream."""

import re
from typing import NamedTuple

from tourwatch_server.errors import InvalidInputError, quote_value

_CURSOR_PATTERN = re.compile(r"(\w+)-(\d{1,18})(?:-(\w+)-(\d{1,18}))?", re.ASCII)
_LOST_RUN_ID = "lost"  # no server has it, so its events are never stored


class Cursor(NamedTuple):
    origin: str  # identifies the log
    position: int  # of the last stored event that the watcher has received
    # Set if the watcher has also received events that were not yet stored:
    run_id: str = ""  # the server process that published them
    serial: int = 0  # of the last of them

    def __str__(self) -> str:
        return "-".join(map(str, self if self.run_id else self[:2]))


def mark_events_missed(text: str) -> str:
    """Return a cursor that resumes where ``text`` does, and also yields a miss."""
    return str(parse_cursor(text)._replace(run_id=_LOST_RUN_ID, serial=1))


def parse_cursor(text: str) -> Cursor:
    """The inverse of ``str(cursor)``. Raises InvalidInputError if ``text`` is malformed."""
    if not (match := _CURSOR_PATTERN.fullmatch(text)):
        raise InvalidInputError(f"{quote_value(text)} is not a cursor; send one from a response, or none")
    return Cursor(match[1], int(match[2]), match[3] or "", int(match[4] or 0))
