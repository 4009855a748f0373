"""Restricts an event stream to the kinds that its watcher accepts: an older SDK fails on a kind that it lacks."""

from collections.abc import Iterable
from dataclasses import replace

from tourwatch_server.domain.events import Event, EventKind, WatchUpdate

_DEFAULT_KINDS = frozenset(kind for kind in EventKind if kind <= EventKind.ZONES_SUSPENDED)  # every client knows these


class KindFilter:
    def __init__(self, accepted_kinds: Iterable[int]) -> None:
        """``accepted_kinds`` is the field of ``WatchEventsRequest``."""
        self._accepted_kinds = frozenset(accepted_kinds) or _DEFAULT_KINDS

    def convert_update(self, update: WatchUpdate) -> WatchUpdate | None:
        """Return what to send for ``update``, or None to skip it."""
        event = update.content
        if not isinstance(event, Event) or event.kind in self._accepted_kinds:
            return update
        substitute = EventKind.VIEW_LOST if event.preset_id else EventKind.STREAM_SILENT
        if event.kind == EventKind.DETECTION_STALLED and substitute in self._accepted_kinds:
            return update._replace(content=replace(event, kind=substitute))
        return None
