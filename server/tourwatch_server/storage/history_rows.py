"""The SQL of the event history and its images. Every function that writes needs the lock of ``lock_event_log``."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tourwatch_server.codec.events import parse_event, serialize_event
from tourwatch_server.domain.events import Event
from tourwatch_server.domain.responses import EventImage, EventPage
from tourwatch_server.events.history import PageQuery, create_page, get_listed_time
from tourwatch_server.events.image_buffer import BufferedImage, create_event_image
from tourwatch_server.storage.history_search import find_page_keys
from tourwatch_server.storage.tables import event_history, event_images, event_log

_ROW_OVERHEAD_BYTES = 500  # an estimate for the other columns and the index entries
_SIZE_COLUMNS = {event_history: event_log.c.event_bytes, event_images: event_log.c.image_bytes}

# Statements that every event runs are built once, since that costs more than executing them.
_SELECT_LAST_ID = sa.select(sa.func.max(event_history.c.id))
_INSERT_ROWS = {table: table.insert() for table in _SIZE_COLUMNS}
_DELETE_IMAGE = (
    event_images.delete().where(event_images.c.event_id == sa.bindparam("key")).returning(event_images.c.size_bytes)
)
_ADD_BYTES = {
    table: event_log.update().values({column: column + sa.bindparam("byte_count")})
    for table, column in _SIZE_COLUMNS.items()
}


def insert_events(connection: sa.Connection, events: Sequence[Event]) -> None:
    if not events:
        return
    first_id = (connection.scalar(_SELECT_LAST_ID) or 0) + 1
    rows = [
        {
            "id": row_id,
            "time": get_listed_time(event),
            "camera_id": event.camera_id,
            "kind": int(event.kind),
            "preset_id": event.preset_id,
            "zone": event.zone,
            "phase": int(event.phase),
            "event": (data := serialize_event(event)),
            "size_bytes": len(data) + _ROW_OVERHEAD_BYTES,
        }
        for row_id, event in enumerate(events, first_id)
    ]
    _insert_rows(connection, event_history, rows)


def put_images(connection: sa.Connection, images: Sequence[BufferedImage]) -> None:
    """Insert each event's image, or replace it."""
    if not images:
        return
    replaced_bytes = sum(connection.scalar(_DELETE_IMAGE, {"key": image.event.event_id}) or 0 for image in images)
    rows = [
        {
            "event_id": image.event.event_id,
            "camera_id": image.event.camera_id,
            "time": get_listed_time(image.event),
            "event": (data := serialize_event(image.event)),
            "jpeg": (jpeg := image.jpeg.encode()),
            "size_bytes": len(data) + len(jpeg) + _ROW_OVERHEAD_BYTES,
        }
        for image in images
    ]
    _insert_rows(connection, event_images, rows, replaced_bytes)


def delete_rows(
    connection: sa.Connection, table: sa.Table, condition: sa.ColumnElement[bool], max_count: int | None = None
) -> int:
    """Delete up to ``max_count`` rows of ``table``, which is the history or the images. Returns their number."""
    [key] = table.primary_key
    is_selected = key.in_(sa.select(key).where(condition).limit(max_count))
    sizes = connection.scalars(table.delete().where(is_selected).returning(table.c.size_bytes)).all()
    _add_bytes(connection, table, -sum(sizes))
    return len(sizes)


def delete_oldest_rows(connection: sa.Connection, table: sa.Table, excess_bytes: int, max_count: int) -> int:
    """Delete rows until they cover ``excess_bytes`` or number ``max_count``. Returns their number."""
    [key] = table.primary_key
    keys = []
    for value, size_bytes in connection.execute(
        sa.select(key, table.c.size_bytes).order_by(table.c.time).limit(max_count)
    ).all():
        if excess_bytes > 0:
            keys.append(value)
            excess_bytes -= size_bytes
    return delete_rows(connection, table, key.in_(keys))


def recount_bytes(connection: sa.Connection) -> None:
    for table, column in _SIZE_COLUMNS.items():
        total = sa.select(sa.func.coalesce(sa.func.sum(table.c.size_bytes), 0)).scalar_subquery()
        connection.execute(event_log.update().values({column: total}))


def read_image(connection: sa.Connection, event_id: str) -> EventImage | None:
    query = sa.select(event_images.c.event, event_images.c.jpeg).where(event_images.c.event_id == event_id)
    row = connection.execute(query).first()
    return create_event_image(parse_event(row.event), row.jpeg) if row else None


def read_page(connection: sa.Connection, query: PageQuery) -> EventPage:
    columns, keys = event_history.c, find_page_keys(connection, query)
    is_listed = columns.id.in_([key.sequence_number for key in keys])
    data_by_id = dict(connection.execute(sa.select(columns.id, columns.event).where(is_listed)).all())
    matches = [(key, parse_event(data_by_id[key.sequence_number])) for key in keys]
    has_listed_event = event_images.c.event_id.in_({event.event_id for _, event in matches if event.has_image})
    image_ids = set(connection.scalars(sa.select(event_images.c.event_id).where(has_listed_event)))
    return create_page(matches, query.page_size, image_ids.__contains__)


def _insert_rows(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]], freed_bytes: int = 0) -> None:
    connection.execute(_INSERT_ROWS[table], rows)
    _add_bytes(connection, table, sum(row["size_bytes"] for row in rows) - freed_bytes)


def _add_bytes(connection: sa.Connection, table: sa.Table, byte_count: int) -> None:
    if byte_count:
        connection.execute(_ADD_BYTES[table], {"byte_count": byte_count})
