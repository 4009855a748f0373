"""The ``ConsumerStore`` of a server with a store."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from tourwatch_server.errors import LimitError
from tourwatch_server.events.consumers import MAX_CONSUMERS, Consumer, check_consumer_limit
from tourwatch_server.events.cursor import mark_events_missed
from tourwatch_server.events.log import EventLog
from tourwatch_server.storage.database import READ, WRITE, Database, StoreError
from tourwatch_server.storage.engines import upsert_rows
from tourwatch_server.storage.gaps import has_recorded_gap
from tourwatch_server.storage.tables import consumers, count_rows, lock_event_log


class FirstWatch(NamedTuple):
    cursor: str
    camera_id: str  # empty for all cameras


class PersistentConsumerStore:
    """``on_pending`` is called after an addition to ``pending_consumers``."""

    def __init__(self, database: Database, log: EventLog, on_pending: Callable[[], None]) -> None:
        self._database, self._log, self._on_pending = database, log, on_pending
        # Each consumer that may be new, and that a failing store could not create. Without its first cursor, a later
        # call would start after the events in between. ``EventLogSync`` stores them with its next events.
        self.pending_consumers: dict[str, FirstWatch] = {}

    async def get_or_create_consumer(self, name: str, initial_cursor: str, camera_id: str) -> Consumer:
        first_watch = self.pending_consumers.get(name, FirstWatch(initial_cursor, camera_id))
        try:
            return await self._database.run_async(partial(self._get_or_create_consumer, name, first_watch))
        except StoreError, asyncio.CancelledError:  # a caller may give up before the store times out
            if len(self.pending_consumers) < MAX_CONSUMERS:
                self.pending_consumers.setdefault(name, first_watch)
                self._on_pending()
            raise

    async def store_cursor(self, name: str, cursor: str) -> None:
        await self._database.run_async(partial(self._store_cursor, name, cursor))

    def insert_missing_consumers(self, connection: sa.Connection, first_watches: Mapping[str, FirstWatch]) -> None:
        """Create those that do not exist, up to the limit. The caller holds the event log's lock."""
        for name, first_watch in first_watches.items():
            if _read_consumer(connection, name) is None:
                with contextlib.suppress(LimitError):  # the consumer's next call reports it
                    self._create_consumer(connection, name, first_watch)

    def _get_or_create_consumer(self, name: str, first_watch: FirstWatch) -> Consumer:
        with self._database.begin_read(READ) as connection:  # an existing consumer resumes even if the disk is full
            if consumer := _read_consumer(connection, name):
                return consumer
        with self._database.begin_write(WRITE) as connection:
            lock_event_log(connection)  # serialises the creation of consumers
            return _read_consumer(connection, name) or self._create_consumer(connection, name, first_watch)

    def _create_consumer(self, connection: sa.Connection, name: str, first_watch: FirstWatch) -> Consumer:
        cursor = first_watch.cursor
        # The server that caused a gap may also have lost an earlier first watch of this consumer.
        if self._log.has_unstored_gap() or has_recorded_gap(connection, first_watch.camera_id):
            cursor = mark_events_missed(cursor)
        _insert_consumer(connection, name, consumer := Consumer(cursor, has_acknowledged=False))
        return consumer

    def _store_cursor(self, name: str, cursor: str) -> None:
        consumer = Consumer(cursor, has_acknowledged=True)
        with self._database.begin_write(WRITE) as connection:
            if not connection.execute(consumers.update().where(consumers.c.name == name), consumer._asdict()).rowcount:
                _insert_consumer(connection, name, consumer)


def _read_consumer(connection: sa.Connection, name: str) -> Consumer | None:
    query = sa.select(consumers.c.cursor, consumers.c.has_acknowledged).where(consumers.c.name == name)
    row = connection.execute(query).first()
    return Consumer(*row) if row else None


def _insert_consumer(connection: sa.Connection, name: str, consumer: Consumer) -> None:
    check_consumer_limit(count_rows(connection, consumers))
    upsert_rows(connection, consumers, [{"name": name, **consumer._asdict()}])
