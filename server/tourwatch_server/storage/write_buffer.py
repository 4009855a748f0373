"""A camera's pending row writes, and their translation to SQL."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from tourwatch_server.storage import tables
from tourwatch_server.storage.engines import upsert_rows
from tourwatch_server.storage.snapshots import Snapshot, encode_snapshot


class RowKind(StrEnum):
    CAMERA = "camera"
    PRESET = "preset"
    # The other values are stored, in the column snapshots.part.
    MODEL = "model"
    VIEW = "view"
    QUARANTINED_MODEL = "damaged model"
    QUARANTINED_VIEW = "damaged view"


class RowKey(NamedTuple):
    """Identifies a row among those of one camera."""

    kind: RowKind
    preset_id: str = ""


class SnapshotRow:
    """A row of the snapshots table. It is encoded on first use, which is normally on the writer's thread."""

    def __init__(self, content: Snapshot | bytes, frames_learnt: int = 0, *, is_deferrable: bool = False) -> None:
        """A row that ``is_deferrable`` may be committed later than the rows that were queued with it."""
        self._content, self.frames_learnt, self.is_deferrable = content, frames_learnt, is_deferrable

    def __getstate__(self) -> dict[str, Any]:
        """A worker process encodes its own snapshots, so that the main process does not become the bottleneck."""
        self.encode()
        return vars(self)

    @property
    def memory_bytes(self) -> int:
        content = self._content
        return len(content) if isinstance(content, bytes) else sum(array.nbytes for array in content.arrays.values())

    def encode(self) -> bytes:
        content = self._content
        self._content = data = content if isinstance(content, bytes) else encode_snapshot(content)
        return data


type Row = dict[str, Any]
type RowWrites = dict[RowKey, Row | SnapshotRow | None]
"""The new value of each row; None deletes it."""


def is_deferrable(row: Row | SnapshotRow | None) -> bool:
    return isinstance(row, SnapshotRow) and row.is_deferrable


def encode_snapshots(writes: RowWrites) -> None:
    for row in writes.values():
        if isinstance(row, SnapshotRow):
            row.encode()


class WriteBuffer:
    """One camera's writes under one lease. Each stays until it is committed, or replaced by a newer one."""

    def __init__(self, camera_id: str, epoch: int) -> None:
        self.camera_id, self.epoch = camera_id, epoch
        self.is_closed = False  # the lease has ended, so nothing more can be written
        self._writes: RowWrites = {}
        self._lock = threading.Lock()

    def add(self, writes: RowWrites) -> None:
        with self._lock:
            for key, row in writes.items():
                if isinstance(row, SnapshotRow) and key in self._writes:
                    row.is_deferrable &= is_deferrable(self._writes[key])
                self._writes[key] = row

    def get_pending(self) -> RowWrites:
        with self._lock:
            return {} if self.is_closed else self._writes.copy()

    def remove_committed(self, committed: RowWrites) -> None:
        with self._lock:
            for key, row in committed.items():
                if key in self._writes and self._writes[key] is row:
                    del self._writes[key]


def execute_writes(connection: sa.Connection, batch: Iterable[tuple[str, RowWrites]]) -> None:
    """Execute (camera id, writes) pairs with one statement per table and operation, for any number of cameras."""
    upserts: dict[sa.Table, list[Row]] = defaultdict(list)
    deletes: dict[sa.Table, list[Row]] = defaultdict(list)
    camera_updates = []
    for camera_id, writes in batch:
        for (kind, preset_id), row in writes.items():
            table, key = tables.presets, {"camera_id": camera_id, "preset_id": preset_id}
            if kind is not RowKind.PRESET:
                table, key = tables.snapshots, {**key, "part": kind.value}
            if isinstance(row, SnapshotRow):
                upserts[table].append({**key, "frames_learnt": row.frames_learnt, "data": row.encode()})
            elif row is None:
                deletes[table].append(key)
            elif kind is RowKind.CAMERA:
                camera_updates.append({"id": camera_id, **row})
            else:
                upserts[table].append(key | row)
    if camera_updates:
        statement = tables.cameras.update().where(tables.cameras.c.camera_id == sa.bindparam("id"))
        connection.execute(statement, camera_updates)
    for table, rows in deletes.items():
        matches_key = (column == sa.bindparam(column.name) for column in table.primary_key)
        connection.execute(table.delete().where(*matches_key), rows)
    for table, rows in upserts.items():
        upsert_rows(connection, table, rows)
