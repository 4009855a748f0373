"""Leases: which replica may write a camera.

A camera's row names its owner, and the owner's row in ``replicas`` holds the expiry time of all of its leases. A SQLite
server uses a fixed token and keeps its leases across restarts, so it starts even if the disk is full.
"""

import math
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tourwatch_server.cameras.registry import check_camera_limit
from tourwatch_server.errors import UnavailableError, quote_value
from tourwatch_server.storage.database import WRITE, Database
from tourwatch_server.storage.engines import upsert_rows
from tourwatch_server.storage.event_log_sync import insert_gap
from tourwatch_server.storage.gaps import close_replica_gaps, record_gap
from tourwatch_server.storage.tables import (
    camera_gaps,
    cameras,
    count_rows,
    lock_event_log,
    presets,
    relayed_calls,
    replicas,
    snapshots,
)
from tourwatch_server.storage.write_buffer import WriteBuffer

STANDALONE_TOKEN = "lone"  # stored in cameras.owner
RENEWALS_PER_LEASE = 6  # more lets a lease survive more failed renewals, at one write each

_RENEW = "renew leases"
_DATABASE_TIME = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)  # one clock for all replicas


class CameraMovedError(UnavailableError):
    def __init__(self, camera_id: str) -> None:
        super().__init__(f"camera {quote_value(camera_id)} has moved to another replica; call again")


class LeaseConflictError(Exception):
    """The camera belongs to the replica with the token ``owner``; if that is None, another replica is acquiring it."""

    def __init__(self, owner: str | None) -> None:
        self.owner = owner


class Lease(NamedTuple):
    owner: str | None  # None if it was released or has expired
    epoch: int


class LeaseManager:
    def __init__(self, database: Database, replica_id: str, lease_seconds: float) -> None:
        self.token = uuid.uuid4().hex if database.is_shared else STANDALONE_TOKEN
        self._database, self._replica_id, self._lease_seconds = database, replica_id, lease_seconds
        self._renewed_at = math.inf

    def register_replica(self) -> None:
        """An earlier process with this replica id is dead, so its leases end now instead of at their expiry."""
        with self._database.begin_write(_RENEW) as connection:
            _delete_failed_replicas(connection, replicas.c.replica_id == self._replica_id)
        self.renew_leases()

    def unregister_replica(self) -> None:
        """Call it only if all of this replica's events are stored. Otherwise its expiry reports the loss."""
        with self._database.begin_write(_RENEW) as connection:
            connection.execute(replicas.delete().where(replicas.c.token == self.token))

    def renew_leases(self) -> None:
        """Extend this replica's leases, and delete expired replicas with their forwarded calls."""
        with self._database.begin_write(_RENEW) as connection:
            connection.execute(sa.select(replicas.c.token).order_by(replicas.c.token).with_for_update())
            now, start_time = connection.execute(sa.select(_DATABASE_TIME)).scalar_one(), time.monotonic()
            expires_at = now + self._lease_seconds
            if self._is_renewal_overdue():  # the outage may have affected every replica, so all get a grace period
                connection.execute(replicas.update().values(expires_at=expires_at))
            row = {"token": self.token, "replica_id": self._replica_id, "expires_at": expires_at}
            upsert_rows(connection, replicas, [row])
            _delete_failed_replicas(connection, replicas.c.expires_at < now)
            close_replica_gaps(connection, self._replica_id)
            connection.execute(relayed_calls.delete().where(relayed_calls.c.sender.not_in(sa.select(replicas.c.token))))
        self._renewed_at = start_time

    def acquire_lease(self, camera_id: str, *, request_handover: bool, defer_to_requester: bool) -> int | None:
        """Returns the lease's epoch, or None if the camera does not exist. Raises ``LeaseConflictError``.

        ``request_handover`` asks a live owner to release the camera. ``defer_to_requester`` leaves a released camera to
        the replica that requested it.
        """
        if self._is_renewal_overdue():
            self.renew_leases()
        matches_camera = cameras.c.camera_id == camera_id
        with self._database.begin_write(WRITE) as connection:
            is_requested = connection.scalar(sa.select(cameras.c.wanted).where(matches_camera).with_for_update())
            lease = self.read_leases(connection, matches_camera).get(camera_id)
            if lease is None or lease.owner == self.token:
                return lease and lease.epoch
            if lease.owner is None and not (defer_to_requester and is_requested):
                values = {"owner": self.token, "epoch": lease.epoch + 1, "wanted": False}
                connection.execute(cameras.update().where(matches_camera).values(values))
                return lease.epoch + 1
            if request_handover:
                connection.execute(cameras.update().where(matches_camera, ~cameras.c.wanted).values(wanted=True))
        raise LeaseConflictError(lease.owner)

    def release_lease(self, camera_id: str, connection: sa.Connection) -> None:
        """A handover request stays set until the camera is acquired."""
        if self._database.is_shared:
            connection.execute(cameras.update().where(cameras.c.camera_id == camera_id).values(owner=None))

    def read_leases(self, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> dict[str, Lease]:
        live_tokens = self.read_live_tokens(connection)
        rows = connection.execute(sa.select(cameras.c.camera_id, cameras.c.owner, cameras.c.epoch).where(*conditions))
        return {camera_id: Lease(owner if owner in live_tokens else None, epoch) for camera_id, owner, epoch in rows}

    def read_live_tokens(self, connection: sa.Connection) -> set[str]:
        if not self._database.is_shared:
            return {self.token}
        query = sa.select(replicas.c.token).where(replicas.c.expires_at > _DATABASE_TIME)
        return {self.token, *connection.scalars(query)}

    def read_handover_requests(self, connection: sa.Connection) -> Sequence[str]:
        """The ids of this replica's cameras that another replica has requested."""
        query = sa.select(cameras.c.camera_id).where(cameras.c.owner == self.token, cameras.c.wanted)
        return connection.scalars(query).all()

    def lock_leases(self, connection: sa.Connection, buffers: list[WriteBuffer]) -> list[WriteBuffer]:
        """Return the buffers whose lease is valid, and locked until the transaction ends. Close the others."""
        query = sa.select(cameras.c.camera_id, cameras.c.epoch).where(
            cameras.c.camera_id.in_({buffer.camera_id for buffer in buffers}), cameras.c.owner == self.token
        )
        epochs = dict(connection.execute(query.order_by(cameras.c.camera_id).with_for_update()).all())
        for buffer in buffers:
            buffer.is_closed |= epochs.get(buffer.camera_id) != buffer.epoch
        return [buffer for buffer in buffers if not buffer.is_closed]

    def insert_camera(self, buffer: WriteBuffer, max_cameras: int, connection: sa.Connection) -> None:
        """Insert an empty row that this replica owns, for the same transaction to fill."""
        lock_event_log(connection)  # serialises insertions, so that the count is exact
        if connection.scalar(sa.select(cameras.c.camera_id).where(cameras.c.camera_id == buffer.camera_id)):
            raise LeaseConflictError(None)
        check_camera_limit(count_rows(connection, cameras), max_cameras)
        values = {"camera_id": buffer.camera_id, "owner": self.token, "epoch": buffer.epoch, "wanted": False}
        connection.execute(cameras.insert().values(record="", progress="", summary=b"", **values))

    def delete_camera(self, camera_id: str, connection: sa.Connection) -> None:
        for table in (snapshots, presets, camera_gaps, cameras):
            connection.execute(table.delete().where(table.c.camera_id == camera_id))

    def _is_renewal_overdue(self) -> bool:
        return time.monotonic() - self._renewed_at > self._lease_seconds / 2


def _delete_failed_replicas(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
    statement = replicas.delete().where(condition).returning(replicas.c.replica_id, replicas.c.token)
    if failed_replicas := connection.execute(statement).all():
        insert_gap(connection)
        for replica_id, token in failed_replicas:
            record_gap(connection, replica_id, token)


def create_initial_epoch() -> int:
    """Greater than every epoch of a deleted camera with the same id."""
    return time.time_ns() // 1000
