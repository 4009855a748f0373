"""Records the cameras that a gap in the event log may have affected, for watchers that have no cursor before it."""

import time

import sqlalchemy as sa

from tourwatch_server.codec.summaries import parse_camera_summary
from tourwatch_server.storage.engines import upsert_rows
from tourwatch_server.storage.tables import camera_gaps, cameras

_ANY_SERVER = ""  # the replica_id of a row that is kept until its camera is deleted


def record_gap(connection: sa.Connection, replica_id: str = _ANY_SERVER, token: str | None = None) -> None:
    """Record a gap for every camera, or for those of the failed replica with ``replica_id`` and ``token``.

    The caller holds the event log's lock.
    """
    query = sa.select(cameras.c.camera_id).where(cameras.c.owner == token if token else sa.true())
    values = {"replica_id": replica_id, "time": time.time()}
    if rows := [{"camera_id": camera_id, **values} for camera_id in connection.scalars(query)]:
        upsert_rows(connection, camera_gaps, rows)


def close_replica_gaps(connection: sa.Connection, replica_id: str) -> None:
    """Record that the replica has reconnected or restarted, so that it loses no more events."""
    connection.execute(camera_gaps.delete().where(camera_gaps.c.replica_id == replica_id))


def has_recorded_gap(connection: sa.Connection, camera_id: str) -> bool:
    """Return whether the camera, or any if ``camera_id`` is empty, existed at the time of a gap."""
    query = sa.select(camera_gaps.c.time).where(_match_camera(camera_id))
    return connection.execute(query.limit(1)).first() is not None


def has_open_gap(connection: sa.Connection, camera_id: str) -> bool:
    """Return whether a replica that is cut off may still be processing the camera, or any if ``camera_id`` is empty.

    That ends when the replica returns, or when another replica receives the camera's frames.
    """
    query = sa.select(camera_gaps.c.time, cameras.c.summary).where(
        cameras.c.camera_id == camera_gaps.c.camera_id,
        camera_gaps.c.replica_id != _ANY_SERVER,
        _match_camera(camera_id),
    )
    rows = connection.execute(query).all()
    return any((parse_camera_summary(summary).last_frame_time or 0) <= gap_time for gap_time, summary in rows)


def _match_camera(camera_id: str) -> sa.ColumnElement[bool]:
    return camera_gaps.c.camera_id == camera_id if camera_id else sa.true()
