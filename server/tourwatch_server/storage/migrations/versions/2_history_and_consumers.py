"""Adds the event history with its images, named consumers and gaps. The history starts with the log's events."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from tourwatch_server.codec.events import parse_event

revision = "2"
down_revision = "1"

_FILTER_COLUMNS = ("camera_id", "kind", "preset_id", "zone")
_INDEX_KEYS = (*((name,) for name in _FILTER_COLUMNS), ("camera_id", "preset_id"), ("camera_id", "zone"))
_ROW_OVERHEAD_BYTES = 500
_MAX_FILL_BYTES = 2**26  # per row, below SQLite's limit


def upgrade() -> None:
    op.create_table(
        "camera_gaps",
        Column("camera_id", Text, primary_key=True),
        Column("replica_id", Text, primary_key=True),
        Column("time", Double, nullable=False),
    )
    op.create_table(
        "consumers",
        Column("name", Text, primary_key=True),
        *_create_columns(cursor=Text, has_acknowledged=Boolean),
    )
    op.create_table(
        "event_images",
        Column("event_id", Text, primary_key=True),
        *_create_columns(camera_id=Text, time=Double, size_bytes=Integer, event=LargeBinary, jpeg=LargeBinary),
    )
    for column in ("camera_id", "time"):
        op.create_index(f"ix_event_images_{column}", "event_images", [column])
    history = op.create_table(
        "event_history",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        *_create_columns(time=Double, camera_id=Text, kind=Integer, preset_id=Text, zone=Text, phase=Integer),
        *_create_columns(size_bytes=Integer, event=LargeBinary),
    )
    op.create_index("ix_event_history_time", "event_history", ["time", "id", "phase"])
    for key in _INDEX_KEYS:
        others = [name for name in _FILTER_COLUMNS if name not in key]
        op.create_index(f"ix_event_history_{'_'.join(key)}", "event_history", [*key, "time", "id", *others, "phase"])

    rows = _read_logged_events()
    op.bulk_insert(history, rows)
    for column, value in (("event_bytes", sum(row["size_bytes"] for row in rows)), ("image_bytes", 0)):
        op.add_column("event_log", Column(column, BigInteger, nullable=False, server_default="0"))
        op.execute(sa.table("event_log", sa.column(column)).update().values({column: value}))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE event_images ALTER COLUMN jpeg SET STORAGE EXTERNAL")  # they are compressed already
    else:
        _zero_free_pages()


def _zero_free_pages() -> None:
    """Version 1 may have left replaced snapshots in SQLite's free pages, where deleting a camera would not reach."""
    connection = op.get_bind()
    op.execute("CREATE TABLE zero_fill (data BLOB)")
    page_bytes = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
    while page_count := connection.exec_driver_sql("PRAGMA freelist_count").scalar_one():
        op.execute(f"INSERT INTO zero_fill VALUES (zeroblob({min(page_count * page_bytes, _MAX_FILL_BYTES)}))")
    op.execute("DROP TABLE zero_fill")


def _create_columns(**types: Any) -> list[Column[Any]]:
    return [Column(name, column_type, nullable=False) for name, column_type in types.items()]


def _read_logged_events() -> list[dict[str, Any]]:
    """The history's rows for the logged events, except those of deleted cameras."""
    connection = op.get_bind()
    camera_ids = set(connection.scalars(sa.text("SELECT camera_id FROM cameras")))
    return [
        {
            "id": position,
            "time": event.time,
            "camera_id": event.camera_id,
            "kind": int(event.kind),
            "preset_id": event.preset_id,
            "zone": event.zone,
            "phase": int(event.phase),
            "size_bytes": len(data) + _ROW_OVERHEAD_BYTES,
            "event": data,
        }
        for position, data in connection.execute(sa.text("SELECT position, event FROM events"))
        if (event := parse_event(data)).camera_id in camera_ids
    ]
