"""Queries of past events and their images, and the history of a server without a store."""

import asyncio
import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from tourwatch_server.clock import Clock
from tourwatch_server.codec.values import decode_timestamp, encode_timestamp
from tourwatch_server.config import ServerConfig
from tourwatch_server.domain.events import Event
from tourwatch_server.domain.requests import ListEventsRequest
from tourwatch_server.domain.responses import EventImage, EventPage
from tourwatch_server.errors import InvalidInputError, NotFoundError, check_id, quote_value
from tourwatch_server.events.image_buffer import MAX_BUFFERED_BYTES, create_event_image
from tourwatch_server.events.log import EventLog

SECONDS_PER_DAY = 86_400
_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 100, 1000
_MAX_FILTER_VALUES = 32  # of kinds or phases; the store runs one query per kind


class SortKey(NamedTuple):
    """Pages list events by descending key, so new events never shift the pages that follow."""

    time: float
    sequence_number: int


class PageQuery(NamedTuple):
    """A validated request: the first ``page_size`` events that match ``filters`` and have keys below ``before``."""

    filters: ListEventsRequest
    before: SortKey | None
    page_size: int


class EventHistory(Protocol):
    async def list_events(self, query: PageQuery) -> EventPage: ...

    async def get_image(self, event_id: str) -> EventImage:
        """Raises ``ImageNotFoundError``."""


class ImageNotFoundError(NotFoundError):
    def __init__(self, event_id: str) -> None:
        super().__init__(f"event {quote_value(event_id)} has no image: it never had one, or it is no longer retained")


def parse_page_query(request: ListEventsRequest) -> PageQuery:
    """Raises InvalidInputError if a field of ``request`` is invalid."""
    for field_name in ("camera_id", "preset_id", "zone"):
        if value := getattr(request, field_name):
            check_id(field_name, value)
    if not 0 <= request.page_size <= _MAX_PAGE_SIZE:
        raise InvalidInputError(f"page_size is {request.page_size}; use 1 to {_MAX_PAGE_SIZE}, or 0 for the default")
    if max(len(request.kinds), len(request.phases)) > _MAX_FILTER_VALUES:
        raise InvalidInputError(f"kinds and phases may each have up to {_MAX_FILTER_VALUES} values")
    before = _parse_page_token(request.page_token) if request.page_token else None
    return PageQuery(request, before, request.page_size or _DEFAULT_PAGE_SIZE)


def get_listed_time(event: Event) -> float:
    """The event's time at the API's precision, so that a filter on the time that a caller received is exact."""
    timestamp = encode_timestamp(event.time)
    assert timestamp is not None
    return decode_timestamp(timestamp)


def create_page(
    matches: Sequence[tuple[SortKey, Event]], page_size: int, has_image: Callable[[str], bool]
) -> EventPage:
    """``matches`` are newest first, with one more than ``page_size`` if another page follows."""
    events = [
        replace(event, has_image=False) if event.has_image and not has_image(event.event_id) else event
        for _, event in matches[:page_size]
    ]
    if len(matches) <= page_size:
        return EventPage(events, "")
    last_key = matches[page_size - 1][0]
    return EventPage(events, f"{last_key.time!r}_{last_key.sequence_number}")


def _parse_page_token(token: str) -> SortKey:
    time_text, _, number_text = token.partition("_")
    try:
        key = SortKey(float(time_text), int(number_text))
    except ValueError:
        key = None
    if key is None or not math.isfinite(key.time) or not 0 <= key.sequence_number < 2**63:
        raise InvalidInputError(f"{quote_value(token)} is not a page_token; send a response's next_page_token, or none")
    return key


class InMemoryHistory:
    """The events that the log retains, and the images in its buffer."""

    def __init__(self, log: EventLog, config: ServerConfig, clock: Clock) -> None:
        self._log, self._clock = log, clock
        self._retention_seconds = config.history_days * SECONDS_PER_DAY
        self._deletion_positions: dict[str, int] = {}  # the log's position when each camera was last deleted
        log.images.max_bytes = min(config.history_bytes, MAX_BUFFERED_BYTES)

    async def list_events(self, query: PageQuery) -> EventPage:
        return await asyncio.to_thread(self._list_events, query)

    async def get_image(self, event_id: str) -> EventImage:
        image = self._log.images.get_image(event_id)
        if image is None or image.event.time < self._clock.wall() - self._retention_seconds:
            raise ImageNotFoundError(event_id)
        return create_event_image(image.event, await asyncio.to_thread(image.jpeg.encode))

    def delete_camera(self, camera_id: str) -> None:
        """Call it after the camera's events have ended."""
        self._deletion_positions[camera_id] = self._log.position
        self._log.images.remove_camera_images(camera_id)

    def _list_events(self, query: PageQuery) -> EventPage:
        filters = query.filters
        since = max(self._clock.wall() - self._retention_seconds, filters.since or -math.inf)
        before = min(query.before or (math.inf, 0), (math.inf if filters.until is None else filters.until, 0))
        matches = (
            (key, event)
            for position, event in self._log.get_stored_events()
            if position > self._deletion_positions.get(event.camera_id, 0)
            and _matches_filters(event, filters)
            and (since, 0) <= (key := SortKey(get_listed_time(event), position)) < before
        )
        newest = heapq.nlargest(query.page_size + 1, matches, key=lambda match: match[0])
        return create_page(newest, query.page_size, lambda event_id: bool(self._log.images.get_image(event_id)))


def _matches_filters(event: Event, filters: ListEventsRequest) -> bool:
    return (
        filters.camera_id in ("", event.camera_id)
        and filters.preset_id in ("", event.preset_id)
        and filters.zone in ("", event.zone)
        and (not filters.kinds or event.kind in filters.kinds)
        and (not filters.phases or event.phase in filters.phases)
    )
