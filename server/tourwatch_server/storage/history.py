"""The ``EventHistory`` of a server with a store: queries, retention, and the deletion of a camera's history."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.domain.responses import EventImage, EventPage
from tourwatch_server.events.history import SECONDS_PER_DAY, ImageNotFoundError, PageQuery
from tourwatch_server.events.image_buffer import create_event_image
from tourwatch_server.storage import history_rows
from tourwatch_server.storage.database import READ, Database, StoreError
from tourwatch_server.storage.periodic_task import PeriodicTask
from tourwatch_server.storage.tables import event_history, event_images, event_log, lock_event_log

_DELETE = "delete old events"
_RETENTION_INTERVAL_SECONDS = 1.0  # longer lets the history overshoot history_bytes further
# Rows deleted per transaction. More saves commits, and delays new events for longer.
_BATCH_ROWS = {event_images: 64, event_history: 2000}


class PersistentHistory:
    def __init__(self, context: ServerContext, database: Database, sync_task: PeriodicTask) -> None:
        """``sync_task`` stores the events and images that this server has published."""
        self._context, self._database, self._sync_task = context, database, sync_task
        self._is_erasure_pending = True  # the previous process may have crashed just after a deletion
        self.retention_task = PeriodicTask("retention", self._enforce_retention, lambda: _RETENTION_INTERVAL_SECONDS)

    async def list_events(self, query: PageQuery) -> EventPage:
        if self._context.events.has_unstored_entries and not self._database.failures:
            with contextlib.suppress(StoreError):  # so that the page has the events that watchers have received
                await self._database.wait_for_async(self._sync_task.request_run())
        return await self._run_query(partial(history_rows.read_page, query=query))

    async def get_image(self, event_id: str) -> EventImage:
        if buffered := self._context.events.images.get_image(event_id):  # it leaves the buffer only after its commit
            return create_event_image(buffered.event, await asyncio.to_thread(buffered.jpeg.encode))
        if image := await self._run_query(partial(history_rows.read_image, event_id=event_id)):
            return image
        raise ImageNotFoundError(event_id)

    def delete_camera(self, camera_id: str, commit: Callable[[Callable[[sa.Connection], None]], None]) -> None:
        """Delete a camera's history, in its queue. Raises ``StoreError``.

        Args:
            commit: Deletes the camera and ends its events. It must start its transaction by calling its argument.
        """
        # One transaction for a large history would always time out.
        while self._database.run(partial(self._delete_surplus_batch, camera_id)):
            pass
        commit(partial(_delete_camera_rows, camera_id))
        self._context.events.images.remove_camera_images(camera_id)
        self._is_erasure_pending = True
        with contextlib.suppress(StoreError):
            # Its last events are logged while it does not exist, or they would join a successor's history.
            self._database.wait_for(self._sync_task.request_run())
            self._database.run(self._erase_deleted_data)

    async def _run_query[T](self, query: Callable[[sa.Connection], T]) -> T:
        def run_in_transaction() -> T:
            with self._database.begin_read(READ) as connection:
                return query(connection)

        return await self._database.run_async(run_in_transaction)

    def _delete_surplus_batch(self, camera_id: str) -> bool:
        """Delete a batch of rows if the camera has more than one batch. Returns whether it had."""
        with self._database.begin_write(_DELETE) as connection:
            lock_event_log(connection)
            for table, batch_rows in _BATCH_ROWS.items():
                matches_camera = table.c.camera_id == camera_id
                if connection.scalar(sa.select(table.c.camera_id).where(matches_camera).offset(batch_rows).limit(1)):
                    return bool(history_rows.delete_rows(connection, table, matches_camera, batch_rows))
        return False

    def _erase_deleted_data(self) -> None:
        """SQLite zeroes what is deleted, but its write-ahead log has copies until no reader needs them."""
        if self._is_erasure_pending and self._database.directory:
            self._is_erasure_pending = False
            if not self._database.truncate_write_ahead_log():
                self._is_erasure_pending = True

    def _enforce_retention(self) -> bool:
        self._erase_deleted_data()
        with self._database.begin_read(_DELETE) as connection:
            if self._plan_deletion(connection) is None:
                return False
        with self._database.begin_write(_DELETE) as connection:
            lock_event_log(connection)
            delete_batch = self._plan_deletion(connection)  # again, since another replica may have done it
            return bool(delete_batch and delete_batch())

    def _plan_deletion(self, connection: sa.Connection) -> Callable[[], int] | None:
        """Return the function that deletes the next batch of rows, or None if the history is within its limits."""
        config = self._context.config
        expiry_time = self._context.clock.wall() - config.history_days * SECONDS_PER_DAY
        for table, batch_rows in _BATCH_ROWS.items():
            oldest_time = connection.scalar(sa.select(sa.func.min(table.c.time)))
            if oldest_time is not None and oldest_time < expiry_time:
                return partial(history_rows.delete_rows, connection, table, table.c.time < expiry_time, batch_rows)
        event_bytes, image_bytes = connection.execute(sa.select(event_log.c.event_bytes, event_log.c.image_bytes)).one()
        if (excess_bytes := event_bytes + image_bytes - config.history_bytes) <= 0:
            return None
        # An image is hundreds of times as large as an event, so events outlive their images.
        table = event_images if image_bytes > event_bytes else event_history
        return partial(history_rows.delete_oldest_rows, connection, table, excess_bytes, _BATCH_ROWS[table])


def _delete_camera_rows(camera_id: str, connection: sa.Connection) -> None:
    lock_event_log(connection)
    for table in _BATCH_ROWS:
        history_rows.delete_rows(connection, table, table.c.camera_id == camera_id)
