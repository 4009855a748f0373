"""The interface of sinks, and the base class of those with a bounded queue that is delivered in order."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from collections import deque

from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.messages import LossMessage, Message, StateKey, StateMessage

MAX_RETRY_DELAY_SECONDS = 5

_logger = logging.getLogger(__name__)


class DeliveryError(Exception):
    """A delivery failed and can be retried. The error's text contains no secret."""


class MessageRejectedError(DeliveryError):
    """The destination will never accept this message, so it is not retried."""


class Sink(ABC):
    """``name`` identifies the sink in the log."""

    needs_open_events = False
    """After a restart, the sink gets the starts of the open events again."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.enqueued_count = 0

    @abstractmethod
    def enqueue_message(self, message: Message) -> None:
        """Add ``message`` without blocking, and increment ``enqueued_count``."""

    @abstractmethod
    def get_settled_count(self) -> int:
        """Return how many of the first messages the destination has received, or been told that it lost."""

    @abstractmethod
    async def run(self) -> None:
        """Deliver messages until cancelled."""

    @abstractmethod
    async def drain_queue(self, timeout: float) -> None:
        """Wait up to ``timeout`` seconds for ``run`` to deliver the remaining messages, before shutdown."""

    def report_missed_events(self) -> None:
        self.enqueue_message(LossMessage("events_missed"))


class QueuedSink(Sink):
    """``capacity`` is the maximum number of queued messages."""

    def __init__(self, name: str, capacity: int) -> None:
        super().__init__(name)
        self._capacity = capacity
        self._settled_count = 0
        self._backoff = Backoff(name, MAX_RETRY_DELAY_SECONDS)
        self._queue: deque[Message] = deque()
        # The latest evicted state of each key is still delivered. Otherwise an earlier "quiet" would stay current.
        self._evicted_states: dict[StateKey, StateMessage] = {}
        self._dropped_count = 0  # not yet reported in a LossMessage
        self._current_message: Message | None = None
        self._message_available, self._queue_drained = asyncio.Event(), asyncio.Event()

    @abstractmethod
    async def deliver_message(self, message: Message) -> None:
        """Return once the destination has ``message``, or raise ``DeliveryError``."""

    def enqueue_message(self, message: Message) -> None:
        """A full queue evicts its oldest message."""
        self.enqueued_count += 1
        self._queue.append(message)
        if len(self._queue) > self._capacity:
            self._evict_oldest_message()
        self._queue_drained.clear()
        self._message_available.set()

    def get_settled_count(self) -> int:
        return self._settled_count

    def report_missed_events(self) -> None:
        if not self._queue or self._queue[-1] != LossMessage("events_missed"):  # many cameras can report one loss
            super().report_missed_events()

    async def run(self) -> None:
        while True:
            while (message := self._pop_next_message()) is not None:
                self._current_message = message
                try:
                    await self._deliver_with_retry(message)
                except Exception:
                    self._record_drop(message)
                    raise
                if not self._dropped_count:
                    self._settled_count = self.enqueued_count - len(self._queue)
            self._current_message = None
            self._queue_drained.set()
            self._message_available.clear()
            await self._message_available.wait()

    async def drain_queue(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue_drained.wait(), timeout)
        pending_count = len(self._queue) + len(self._evicted_states) + (self._current_message is not None)
        if undelivered_count := pending_count + self._dropped_count:
            _logger.warning("%s: stopping with %d messages undelivered", self.name, undelivered_count)

    def _evict_oldest_message(self) -> None:
        message = self._queue.popleft()
        if isinstance(message, StateMessage):
            superseded = self._evicted_states.pop(message.key, None)
            self._evicted_states[message.key] = message
            if superseded is None:
                return
        if not self._dropped_count:
            _logger.warning("%s: the queue of %d is full; dropping the oldest messages", self.name, self._capacity)
        self._dropped_count += 1

    def _record_drop(self, message: Message) -> None:
        if not isinstance(message, LossMessage):
            self._dropped_count += 1

    def _pop_next_message(self) -> Message | None:
        # No two loss reports in a row while the queue has messages, or a slow destination would get nothing else.
        if self._dropped_count and not (isinstance(self._current_message, LossMessage) and self._queue):
            dropped_count, self._dropped_count = self._dropped_count, 0
            _logger.warning("%s: %d messages were dropped", self.name, dropped_count)
            return LossMessage("dropped", dropped_count)
        if self._evicted_states:
            return self._evicted_states.pop(next(iter(self._evicted_states)))
        return self._queue.popleft() if self._queue else None

    async def _deliver_with_retry(self, message: Message) -> None:
        while True:
            try:
                await self.deliver_message(message)
            except MessageRejectedError as error:
                _logger.warning("%s: %s; dropping the message", self.name, error)
                self._record_drop(message)
                return
            except DeliveryError as error:
                await asyncio.sleep(self._backoff.record_failure(str(error)))
            else:
                self._backoff.record_success()
                return
