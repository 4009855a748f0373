"""The single thread that writes camera rows, so that each camera's writes reach the database in order."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import sqlalchemy as sa

from tourwatch_server.storage.database import WRITE, Database, StoreError
from tourwatch_server.storage.metrics import StoreMetrics
from tourwatch_server.storage.periodic_task import PeriodicTask
from tourwatch_server.storage.replication.leases import CameraMovedError, LeaseManager
from tourwatch_server.storage.write_buffer import (
    RowKind,
    RowWrites,
    SnapshotRow,
    WriteBuffer,
    encode_snapshots,
    execute_writes,
    is_deferrable,
)

_STORE_MODELS = "store models"
_BATCH_MODELS = 8  # more saves commits, and delays configuration calls for longer
_INTERVAL_SECONDS = 0.25  # longer batches more cameras into one commit, and leaves their rows unwritten for longer
_QUARANTINE_KINDS = (RowKind.QUARANTINED_MODEL, RowKind.QUARANTINED_VIEW)

type TransactionHook = Callable[[sa.Connection], None]


@dataclass
class _CommitRequest:
    buffer: WriteBuffer
    writes: RowWrites
    before: TransactionHook | None
    after: TransactionHook | None
    future: Future[None] = field(default_factory=Future)
    has_timed_out: bool = False


class Writer:
    def __init__(self, database: Database, leases: LeaseManager, metrics: StoreMetrics) -> None:
        self.backlog_bytes = 0  # as of the last run, plus what was queued since
        self._database, self._leases, self._metrics = database, leases, metrics
        self._commit_requests: deque[_CommitRequest] = deque()
        self._incoming_buffers: deque[WriteBuffer] = deque()
        self._pending_buffers: dict[WriteBuffer, None] = {}  # an ordered set, oldest first
        self.task = PeriodicTask("writer", self._write_batch, lambda: _INTERVAL_SECONDS)

    def enqueue(self, buffer: WriteBuffer, writes: RowWrites) -> None:
        """Write in the background, with retries until it succeeds."""
        if writes:
            buffer.add(writes)
            quarantined_count = sum(key.kind in _QUARANTINE_KINDS and bool(row) for key, row in writes.items())
            self._metrics.quarantined_snapshots.inc(quarantined_count)
            self.backlog_bytes += _sum_snapshot_bytes(writes)
            self._incoming_buffers.append(buffer)

    def commit(
        self,
        buffer: WriteBuffer,
        writes: RowWrites,
        before: TransactionHook | None = None,
        after: TransactionHook | None = None,
    ) -> None:
        """Write synchronously, without retries. ``before`` and ``after`` run in the same transaction.

        Call it in the camera's queue. Raises ``StoreError``, or ``CameraMovedError`` if the lease has ended.
        """
        self._database.raise_if_stalled()
        request = _CommitRequest(buffer, writes, before, after)
        self._commit_requests.append(request)
        self.task.request_run()
        try:
            self._database.wait_for(request.future)
        except StoreError:
            request.has_timed_out = True
            raise

    def flush(self, buffer: WriteBuffer, after: TransactionHook | None = None) -> None:
        """Commit all of a buffer, ahead of other cameras. ``after`` runs in the last transaction."""
        while len(models := [item for item in buffer.get_pending().items() if is_deferrable(item[1])]) > _BATCH_MODELS:
            self.commit(buffer, dict(models[:_BATCH_MODELS]))
        self.commit(buffer, dict(models), after=after)

    def _write_batch(self) -> bool:
        while self._commit_requests:
            request = self._commit_requests.popleft()
            if request.future.set_running_or_notify_cancel():
                try:
                    self._execute_commit(request)
                    request.future.set_result(None)
                except Exception as error:
                    request.future.set_exception(error)
        has_more_work = self._write_pending()
        if not has_more_work:
            self._database.probe_failed_operations()
        return has_more_work

    def _execute_commit(self, request: _CommitRequest) -> None:
        buffer = request.buffer
        # An earlier deletion must not be reordered: a preset that is registered again would get its old model back.
        earlier_writes = {
            key: row for key, row in buffer.get_pending().items() if key in request.writes or not is_deferrable(row)
        }
        writes = earlier_writes | request.writes
        encode_snapshots(writes)
        with self._database.begin_write(WRITE) as connection:
            if request.before:
                request.before(connection)
            if not self._leases.lock_leases(connection, [buffer]):
                raise CameraMovedError(buffer.camera_id)
            execute_writes(connection, [(buffer.camera_id, writes)])
            if request.after:
                request.after(connection)
            if request.has_timed_out:
                raise StoreError("the caller has timed out")
        buffer.remove_committed(earlier_writes)
        self._update_metrics(writes)

    def _write_pending(self) -> bool:
        while self._incoming_buffers:
            self._pending_buffers[self._incoming_buffers.popleft()] = None
        pending = {buffer: writes for buffer in self._pending_buffers if (writes := buffer.get_pending())}
        self._pending_buffers = dict.fromkeys(pending)
        self.backlog_bytes = sum(map(_sum_snapshot_bytes, pending.values()))
        urgent_batch: dict[WriteBuffer, RowWrites] = {}
        model_batch: dict[WriteBuffer, RowWrites] = {}
        model_count = 0
        for buffer, writes in pending.items():
            for key, row in writes.items():
                if not is_deferrable(row):
                    urgent_batch.setdefault(buffer, {})[key] = row
                elif model_count < _BATCH_MODELS:
                    model_batch.setdefault(buffer, {})[key] = row
                    model_count += 1
        # In this order, since a model is useless without its preset's row and its camera's clock.
        self._execute_batch(WRITE, urgent_batch)
        self._execute_batch(_STORE_MODELS, model_batch)
        return model_count == _BATCH_MODELS

    def _execute_batch(self, operation: str, batch: dict[WriteBuffer, RowWrites]) -> None:
        if not batch:
            return
        for writes in batch.values():
            encode_snapshots(writes)  # before the transaction, which would hold its locks meanwhile
        with self._database.begin_write(operation) as connection:
            buffers = self._leases.lock_leases(connection, list(batch))
            execute_writes(connection, [(buffer.camera_id, batch[buffer]) for buffer in buffers])
        for buffer in buffers:
            buffer.remove_committed(batch[buffer])
            self._update_metrics(batch[buffer])

    def _update_metrics(self, writes: RowWrites) -> None:
        for key, row in writes.items():
            if isinstance(row, SnapshotRow):
                self._metrics.snapshots.inc(key.kind is RowKind.MODEL)
                self._metrics.snapshot_bytes.inc(row.memory_bytes)


def _sum_snapshot_bytes(writes: RowWrites) -> int:
    return sum(row.memory_bytes for row in writes.values() if isinstance(row, SnapshotRow))
