"""Distributes a server's cameras over its processes. The database and the event log stay in the main process."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig
from tourwatch_server.domain.events import Event
from tourwatch_server.events.image_buffer import BufferedImage, ImageBuffer
from tourwatch_server.events.log import EventLog
from tourwatch_server.metrics import Metrics
from tourwatch_server.processes.host import Host, LocalHost
from tourwatch_server.processes.worker import ParentProxy, WorkerExitedError, WorkerProcess
from tourwatch_server.storage.camera_table import CameraTable
from tourwatch_server.storage.snapshot_loader import ModelReader
from tourwatch_server.storage.write_buffer import WriteBuffer

# With this many workers, receiving their frames takes most of the main process's GIL, so it holds no cameras itself.
MIN_WORKERS_FOR_DEDICATED_MAIN = 4
_PUBLISH_EVENT, _PUT_IMAGE, _READ_MODEL = "publish_event", "put_image", "read_model"

type CameraWorker = WorkerProcess[CameraTable]


class OwnedCamera(NamedTuple):
    """A camera whose lease this server holds. It is the ``Host`` of its ``Camera``."""

    id: str
    buffer: WriteBuffer
    table: Host[CameraTable]

    def call[**P, R](self, function: Callable[Concatenate[Camera, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.table.call(CameraTable.call_on_camera, self.id, function, *args, **kwargs)
        return result


class CameraHosts:
    """The ``CameraTable`` of each process. Thread-safe."""

    def __init__(
        self,
        context: ServerContext,
        read_model: ModelReader,
        local_cameras: dict[str, Camera],
        workers: Sequence[CameraWorker],
    ) -> None:
        log = context.events
        for worker in workers:
            worker.callbacks = {
                _PUBLISH_EVENT: log.publish_event,
                _PUT_IMAGE: log.images.put_image,
                _READ_MODEL: read_model,
            }
        self._tables: list[Host[CameraTable]] = [LocalHost(CameraTable(context, read_model, local_cameras)), *workers]
        candidates = workers if len(workers) >= MIN_WORKERS_FOR_DEDICATED_MAIN else self._tables
        self._camera_counts: Counter[Host[CameraTable]] = Counter(dict.fromkeys(candidates, 0))
        self._lock = threading.Lock()

    def reserve_table(self) -> Host[CameraTable]:
        """Return the table with the fewest cameras, for one more. Undo it with ``release_table``."""
        with self._lock:
            table = min(self._camera_counts, key=self._camera_counts.__getitem__)
            self._camera_counts[table] += 1
            return table

    def release_table(self, table: Host[CameraTable]) -> None:
        with self._lock:
            self._camera_counts[table] -= 1

    def map_tables[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        """Return ``function(table, *args)`` from each process that is alive."""
        results = []
        for table in self._tables:
            with contextlib.suppress(WorkerExitedError):
                results.append(table.call(function, *args))
        return results


def create_worker_table(config: ServerConfig, parent: ParentProxy) -> CameraTable:
    """Return the table of a worker process, whose events and reads of models go through ``parent``."""

    def read_model(camera_id: str, preset_id: str) -> bytes | None:
        data: bytes | None = parent.run_callback(_READ_MODEL, camera_id, preset_id)
        return data

    return CameraTable(ServerContext(config, Clock(), _ForwardingLog(parent), Metrics()), read_model, {})


class _ForwardingLog(EventLog):
    def __init__(self, parent: ParentProxy) -> None:
        super().__init__()
        self.images, self._parent = _ForwardingImageBuffer(parent), parent

    def publish_event(self, event: Event | None) -> None:
        self._parent.post_callback(_PUBLISH_EVENT, event)


class _ForwardingImageBuffer(ImageBuffer):
    def __init__(self, parent: ParentProxy) -> None:
        super().__init__()
        self._parent = parent

    def put_image(self, image: BufferedImage) -> None:
        self._parent.post_callback(_PUT_IMAGE, image)
