"""One camera's alarm in a VMS: on while any of its events is open."""

import asyncio
import contextlib
import logging
import math
import time
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus

from tourwatch import Event, EventPhase
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.config import TriggerConfig
from tourwatch_server.connectors.sinks.base import MAX_RETRY_DELAY_SECONDS, DeliveryError
from tourwatch_server.connectors.triggers.session import ResponseError, TriggerSession
from tourwatch_server.connectors.triggers.templates import get_event_variables

_logger = logging.getLogger(__name__)


class CameraAlarm:
    """Sends the current state rather than each change, so that a backlog never replays old alarms.

    Args:
        name: Identifies the trigger and the camera in the log.
        target: The camera's id in the VMS.
    """

    def __init__(self, name: str, config: TriggerConfig, target: str) -> None:
        self.target = target
        self._name, self._config = name, config
        self._backoff = Backoff(name, MAX_RETRY_DELAY_SECONDS)
        self._open_events: dict[str, Event] = {}
        self._unsent_event: Event | None = None  # the latest one that occurred while the alarm was off
        self._event_to_end: Event | None = None  # set while the VMS may have the alarm on
        self._is_on = False
        self._has_started = False  # until then, an earlier process may have left the alarm on
        self._kept_values: dict[str, str] = {}
        self._repeat_time = self._off_time = 0.0  # monotonic
        self._changed = asyncio.Event()

    @property
    def is_settled(self) -> bool:
        """No request is outstanding for the events so far."""
        return self._unsent_event is None and (bool(self._open_events) or self._event_to_end is None)

    def record_event(self, event: Event) -> None:
        if event.phase is EventPhase.ENDED:
            if self._open_events.pop(event.id, None) is None and not self._has_started:
                self._event_to_end = event
        else:
            if event.phase is EventPhase.STARTED:
                self._open_events[event.id] = event
            if not self._is_on:
                self._unsent_event = event
        self._off_time = time.monotonic() + self._config.off_delay_seconds
        self._changed.set()

    def end_all_events(self) -> None:
        """Switch the alarm off without the delay, since nothing will report the ends of the open events."""
        self._open_events.clear()
        self._off_time = time.monotonic()
        self._changed.set()

    def release_target(self) -> list[Event]:
        """Switch the alarm off, cancel a pending start, and return the open events for the camera's next target."""
        open_events, self._unsent_event = list(self._open_events.values()), None
        self.end_all_events()
        return open_events

    async def run(self, session: TriggerSession) -> None:
        while True:
            self._changed.clear()
            try:
                delay = await self._send_due_request(session)
            except DeliveryError as error:
                await asyncio.sleep(self._backoff.record_failure(str(error)))
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if delay == math.inf else delay):
                    await self._changed.wait()

    async def _send_due_request(self, session: TriggerSession) -> float:
        """Return the seconds until another request can be due."""
        self._discard_expired_event()
        now, latest_open_event = time.monotonic(), next(reversed(self._open_events.values()), None)
        if not self._is_on and (event := latest_open_event or self._unsent_event):
            await self._send_start(session, event)
        elif latest_open_event:
            if now < self._repeat_time:
                return self._repeat_time - now
            await self._send_start(session, latest_open_event)
        elif self._event_to_end is None:
            return math.inf
        elif now < self._off_time:
            return self._off_time - now
        else:
            await self._send_end(session, self._event_to_end)
        self._backoff.record_success()
        return 0

    def _discard_expired_event(self) -> None:
        if (event := self._unsent_event) and event.id not in self._open_events:
            age_seconds = (datetime.now(UTC) - event.time).total_seconds()
            if age_seconds > self._config.max_age_seconds:
                _logger.warning("%s: skipping an event %.0f s old, over max_age_seconds", self._name, age_seconds)
                self._unsent_event = None

    async def _send_start(self, session: TriggerSession, event: Event) -> None:
        # A request that times out may still have switched the alarm on.
        self._event_to_end, self._has_started = event, True
        self._kept_values = await session.send_request(self._config.start, get_event_variables(event, self.target))
        self._is_on, self._unsent_event = True, None
        self._repeat_time = time.monotonic() + (self._config.repeat_seconds or math.inf)

    async def _send_end(self, session: TriggerSession, event: Event) -> None:
        self._is_on = False
        end = self._config.end
        if end and end.variable_names & self._config.start.keep.keys() <= self._kept_values.keys():
            variables = get_event_variables(replace(event, time=datetime.now(UTC)), self.target)
            try:
                await session.send_request(end, variables | self._kept_values)
            except ResponseError as error:
                is_overdue = time.monotonic() - self._off_time > self._config.max_age_seconds
                if not is_overdue or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise
                _logger.warning("%s: the VMS rejects the end request (%s); dropping it", self._name, error)
        self._event_to_end, self._kept_values = None, {}
