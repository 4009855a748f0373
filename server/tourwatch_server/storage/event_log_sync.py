"""Synchronises the event log with the database: writes this server's events, and reads those of other replicas."""

from collections.abc import Sequence
from itertools import takewhile

import sqlalchemy as sa

from tourwatch_server.clock import Clock
from tourwatch_server.codec.events import parse_event, serialize_event
from tourwatch_server.domain.events import EndReason, Event, EventPhase
from tourwatch_server.events.image_buffer import BufferedImage
from tourwatch_server.events.log import MAX_RETAINED_EVENTS, EventLog, LogEntry
from tourwatch_server.storage.consumer_store import PersistentConsumerStore
from tourwatch_server.storage.database import Database
from tourwatch_server.storage.gaps import record_gap
from tourwatch_server.storage.history_rows import insert_events, put_images
from tourwatch_server.storage.loss_flag import LossFlag
from tourwatch_server.storage.periodic_task import PeriodicTask
from tourwatch_server.storage.tables import cameras, event_log, events, lock_event_log, open_events

_OPERATION = "store events"
_BATCH_EVENTS = 500  # more saves commits, and holds the log's lock against other replicas for longer
_BATCH_IMAGES = 16  # likewise
_WATCHED_POLL_SECONDS = 0.05  # shorter lowers the latency of other replicas' events, and raises the database's load
_IDLE_POLL_SECONDS = 1.0  # the poll interval without watchers

# Statements that every event runs are built once, since that costs more than executing them.
_SELECT_POSITION = sa.select(event_log.c.position)
_UPDATE_POSITION = event_log.update().values(position=sa.bindparam("last_position"))
_INSERT_ENTRIES, _INSERT_OPEN_EVENTS = events.insert(), open_events.insert()
_DELETE_OLD_ENTRIES = events.delete().where(events.c.position <= sa.bindparam("last_position"))
_SELECT_OPEN_IDS = sa.select(open_events.c.event_id).where(open_events.c.event_id.in_(sa.bindparam("event_ids")))
_DELETE_OPEN_EVENT = open_events.delete().where(open_events.c.event_id == sa.bindparam("key"))
_LOCK_CAMERAS = (
    sa.select(cameras.c.camera_id, cameras.c.owner)
    .where(cameras.c.camera_id.in_(sa.bindparam("camera_ids")))
    .order_by(cameras.c.camera_id)
    .with_for_update(read=True)
)


class EventLogSync:
    def __init__(self, database: Database, log: EventLog, clock: Clock, token: str) -> None:
        self._database, self._log, self._clock, self._token = database, log, clock, token
        self.consumers = PersistentConsumerStore(database, log, self._update_loss_flag)
        self.task = PeriodicTask("event log sync", self._synchronize, self._get_interval_seconds)
        self._loss_flag: LossFlag | None = None  # replicas detect a loss by an expired lease instead
        log.on_publish = self._handle_publish

    def load_log(self) -> None:
        with self._database.begin_read(_OPERATION) as connection:
            self._read_whole_log(connection)
            # Left by a server that crashed while it deleted a camera.
            is_orphaned = open_events.c.camera_id.not_in(sa.select(cameras.c.camera_id))
            orphaned_events = connection.scalars(sa.select(open_events.c.event).where(is_orphaned)).all()
            self.end_stored_events(orphaned_events, EndReason.DELETED)
        if directory := self._database.directory:
            self._loss_flag = LossFlag(directory, self.has_unstored_changes)
            if self._loss_flag.has_lost_events:
                self._log.publish_event(None)

    def has_unstored_changes(self) -> bool:
        """Return whether a watcher could lose events if this process ended now."""
        return self._log.has_unstored_entries or bool(self.consumers.pending_consumers)

    def close(self) -> None:
        """Call it once ``task`` has stopped."""
        if self._loss_flag:
            self._loss_flag.close()

    def end_stored_events(self, start_events: Sequence[bytes], reason: EndReason) -> None:
        """End open events that the server which started them can no longer end."""
        for event in map(parse_event, start_events):
            self._log.publish_event(event.create_end_event(reason, self._clock.wall()))

    def _handle_publish(self) -> None:
        self._update_loss_flag()
        self.task.wake()

    def _update_loss_flag(self) -> None:
        if self._loss_flag:
            self._loss_flag.update()

    def _get_interval_seconds(self) -> float:
        is_polling = self._database.is_shared and self._log.is_watched and _OPERATION not in self._database.failures
        return _WATCHED_POLL_SECONDS if is_polling else _IDLE_POLL_SECONDS

    def _synchronize(self) -> bool:
        images = self._log.images.get_oldest_images(_BATCH_IMAGES)
        pending_consumers = self.consumers.pending_consumers.copy()
        if not images and not pending_consumers and not self._log.has_unstored_entries:
            if self._database.is_shared:
                with self._database.begin_read(_OPERATION) as connection:
                    self._read_new_entries(connection, connection.execute(_SELECT_POSITION).scalar_one())
            return False
        for image in images:
            image.jpeg.encode()  # before the transaction, which would hold its locks meanwhile
        with self._database.begin_write(_OPERATION) as connection:
            # This also finds this server's events, if the last commit succeeded but its acknowledgement was lost.
            self._read_new_entries(connection, lock_event_log(connection))
            self.consumers.insert_missing_consumers(connection, pending_consumers)
            batch = self._select_batch(images)
            batch_events = [entry.event for entry in batch if entry.event] + [image.event for image in images]
            owners = _lock_cameras(connection, {event.camera_id for event in batch_events})
            entries = self._filter_entries(connection, batch, owners)
            self._insert_entries(connection, entries)
            # The last events of a deleted camera reach watchers, but not the history.
            insert_events(connection, [event for _, _, event in entries if event and event.camera_id in owners])
            put_images(connection, [image for image in images if image.event.camera_id in owners])
        self._log.append_stored_entries(entries, settled_serial=batch[-1].serial if batch else 0)
        self._log.images.remove_images(images)
        for name in pending_consumers:
            del self.consumers.pending_consumers[name]
        self._update_loss_flag()
        return len(batch) == _BATCH_EVENTS or len(images) == _BATCH_IMAGES

    def _select_batch(self, images: list[BufferedImage]) -> list[LogEntry]:
        """Stop at an event whose image is not among ``images``, so that no replica has an event before its image."""
        event_ids = {image.event.event_id for image in images}

        def is_ready(entry: LogEntry) -> bool:
            event = entry.event
            return event is None or event.event_id in event_ids or not self._log.images.get_image(event.event_id)

        return list(takewhile(is_ready, self._log.get_unstored_entries(_BATCH_EVENTS)))

    def _read_new_entries(self, connection: sa.Connection, stored_position: int) -> None:
        new_count = stored_position - self._log.position
        if not 0 <= new_count <= MAX_RETAINED_EVENTS:
            self._read_whole_log(connection)
        elif new_count:
            self._log.append_stored_entries(_read_entries_after(connection, self._log.position))

    def _read_whole_log(self, connection: sa.Connection) -> None:
        origin, position = connection.execute(sa.select(event_log.c.origin, event_log.c.position)).one()
        start_events = connection.scalars(sa.select(open_events.c.event).order_by(open_events.c.position)).all()
        entries = _read_entries_after(connection, position - MAX_RETAINED_EVENTS)
        self._log.load_stored_log(origin, position, entries, list(map(parse_event, start_events)))

    def _filter_entries(
        self, connection: sa.Connection, batch: list[LogEntry], owners: dict[str, str | None]
    ) -> list[LogEntry]:
        """Drop an event's second end, and the timeouts of a camera that another replica now owns.

        What this server saw in a frame is kept even if it has lost the camera since, as during a network partition.
        """
        batch_events = [entry.event for entry in batch if entry.event]
        foreign_camera_ids = {camera_id for camera_id, owner in owners.items() if owner != self._token}
        ended_ids = [event.event_id for event in batch_events if event.phase is EventPhase.ENDED]
        open_ids = set(connection.scalars(_SELECT_OPEN_IDS, {"event_ids": ended_ids}) if ended_ids else ())

        def accept_event(event: Event) -> bool:
            if event.phase is EventPhase.ENDED:
                is_accepted = event.event_id in open_ids
            else:
                is_timeout = event.phase is EventPhase.STARTED and not (event.frame and event.frame.frame_id)
                is_accepted = not is_timeout or event.camera_id not in foreign_camera_ids
            if is_accepted:
                open_ids.symmetric_difference_update({event.event_id})
            return is_accepted

        return [entry for entry in batch if entry.event is None or accept_event(entry.event)]

    def _insert_entries(self, connection: sa.Connection, entries: list[LogEntry]) -> None:
        rows, started_rows, ended_ids = [], [], []
        for position, (run_id, serial, event) in enumerate(entries, self._log.position + 1):
            row = {"position": position, "event": serialize_event(event) if event else b""}
            rows.append({"run": run_id, "serial": serial, **row})
            if event and event.phase is EventPhase.STARTED:
                started_rows.append({"event_id": event.event_id, "camera_id": event.camera_id, **row})
            elif event and event.phase is EventPhase.ENDED:
                ended_ids.append(event.event_id)
        if any(entry.event is None for entry in entries):
            record_gap(connection)
        if started_rows:
            connection.execute(_INSERT_OPEN_EVENTS, started_rows)
        if ended_ids:
            connection.execute(_DELETE_OPEN_EVENT, [{"key": event_id} for event_id in ended_ids])
        if rows:
            connection.execute(_INSERT_ENTRIES, rows)
            connection.execute(_UPDATE_POSITION, {"last_position": position})
            connection.execute(_DELETE_OLD_ENTRIES, {"last_position": position - MAX_RETAINED_EVENTS})


def insert_gap(connection: sa.Connection) -> None:
    """Tell every watcher that events may have been lost, by a replica that stopped without storing them."""
    position = lock_event_log(connection) + 1
    connection.execute(events.insert().values(position=position, run="-", serial=0, event=b""))
    record_gap(connection)
    connection.execute(event_log.update().values(position=position))


def _lock_cameras(connection: sa.Connection, camera_ids: set[str]) -> dict[str, str | None]:
    """Return the owner of each camera that exists, and keep it from changing until the transaction ends."""
    return dict(connection.execute(_LOCK_CAMERAS, {"camera_ids": list(camera_ids)}).all())


def _read_entries_after(connection: sa.Connection, position: int) -> list[LogEntry]:
    query = sa.select(events.c.run, events.c.serial, events.c.event).where(events.c.position > position)
    rows = connection.execute(query.order_by(events.c.position))
    return [LogEntry(run_id, serial, parse_event(data) if data else None) for run_id, serial, data in rows]
