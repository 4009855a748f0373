"""Named consumers of the event log, whose cursors the server keeps."""

from typing import NamedTuple, Protocol

from tourwatch_server.errors import LimitError

MAX_CONSUMERS = 10_000  # a consumer never expires, since it would then miss events without being told


class Consumer(NamedTuple):
    cursor: str
    has_acknowledged: bool  # if not, it may not have received the events that were open at ``cursor``


class ConsumerStore(Protocol):
    async def get_or_create_consumer(self, name: str, initial_cursor: str, camera_id: str) -> Consumer:
        """Return the consumer. A new one starts at ``initial_cursor``, for ``camera_id`` or, if that is empty, all."""

    async def store_cursor(self, name: str, cursor: str) -> None:
        """Record an acknowledgement, creating the consumer if it is new."""


def check_consumer_limit(consumer_count: int) -> None:
    if consumer_count >= MAX_CONSUMERS:
        raise LimitError(f"the server has reached its limit of {MAX_CONSUMERS} consumers; reuse a consumer's name")


class InMemoryConsumerStore:
    def __init__(self) -> None:
        self._consumers: dict[str, Consumer] = {}

    async def get_or_create_consumer(self, name: str, initial_cursor: str, camera_id: str = "") -> Consumer:
        if name not in self._consumers:
            check_consumer_limit(len(self._consumers))
        return self._consumers.setdefault(name, Consumer(initial_cursor, has_acknowledged=False))

    async def store_cursor(self, name: str, cursor: str) -> None:
        await self.get_or_create_consumer(name, cursor)
        self._consumers[name] = Consumer(cursor, has_acknowledged=True)
