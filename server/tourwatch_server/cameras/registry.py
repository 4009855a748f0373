"""The interface to a server's cameras, and its implementation for a server without a store."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.commands import apply_changes
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.methods import CameraMethod, check_camera_creation
from tourwatch_server.cameras.summaries import list_presets, summarize_camera
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.requests import CameraRequest
from tourwatch_server.domain.responses import CameraSummary, PresetListing
from tourwatch_server.errors import LimitError, NotFoundError, quote_value
from tourwatch_server.events.consumers import ConsumerStore, InMemoryConsumerStore
from tourwatch_server.events.history import EventHistory, InMemoryHistory
from tourwatch_server.presets.config import CameraConfig
from tourwatch_server.processes.host import Host, LocalHost


class CameraRegistry(Protocol):
    """A camera may be in another process, so it is reached through a ``Host``.

    The methods that are not coroutines may block. ``acquire_camera``, ``read_camera`` and ``execute`` run in the
    camera's queue.
    """

    cameras: dict[str, Camera]  # those in this process

    @property
    def history(self) -> EventHistory: ...

    @property
    def consumers(self) -> ConsumerStore: ...

    async def open(self, address: str) -> None:
        """Called once the server has bound ``address``."""

    def start(self) -> None:
        """Start background work that must not delay start-up."""

    def acquire_camera(self, camera_id: str, call_start_time: float) -> Host[Camera]:
        """Return the camera for a frame, whose call or stream began at ``call_start_time`` (``time.monotonic``)."""

    def read_camera(self, camera_id: str) -> Host[Camera]:
        """Return the camera, or a read-only copy of its stored state if another replica owns it."""

    def find_camera(self, camera_id: str) -> Host[Camera] | None:
        """Return the camera if this server owns it. If it is unloaded before a call, that raises NotFoundError."""

    def map_cameras[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        """Return ``function(cameras, *args)`` from each process. It runs outside the cameras' queues."""

    def execute(self, method: CameraMethod, request: CameraRequest) -> Any:
        """Run a method on the request's camera. The response may be serialised already."""

    async def list_cameras(self) -> list[CameraSummary]:
        """The cameras of every replica, in no particular order."""

    async def list_presets(self, camera_id: str) -> PresetListing: ...

    async def refresh_events(self) -> None:
        """Bring the event log up to date for a new watcher."""

    async def has_open_gap(self, camera_id: str) -> bool:
        """Return whether a failed replica may still be losing events of the camera, or of any if the id is empty."""

    def run_periodic_tasks(self) -> None:
        """Start whatever is due by the server's clock."""

    async def close(self) -> None:
        """End all events and store all changes. Called after the scheduler has drained."""


class CameraNotFoundError(NotFoundError):
    def __init__(self, camera_id: str) -> None:
        super().__init__(f"there is no camera {quote_value(camera_id)}; create it with RegisterPose or ConfigureCamera")


def check_camera_limit(camera_count: int, max_cameras: int) -> None:
    if camera_count >= max_cameras:
        raise LimitError(f"the server has reached max_cameras ({max_cameras}); delete a camera first")


def end_events_for_restart(cameras: Iterable[Camera]) -> None:
    for camera in cameras:
        camera.events.end_all_events(EndReason.RESTART)


def summarize_cameras(cameras: Iterable[Camera]) -> list[CameraSummary]:
    return list(map(summarize_camera, cameras))


class InMemoryRegistry:
    """A ``CameraRegistry`` that persists nothing."""

    def __init__(self, context: ServerContext) -> None:
        self.cameras: dict[str, Camera] = {}
        self.history = InMemoryHistory(context.events, context.config, context.clock)
        self.consumers = InMemoryConsumerStore()
        self._context = context
        self._creation_lock = threading.Lock()

    async def open(self, address: str) -> None:
        pass

    def start(self) -> None:
        pass

    def acquire_camera(self, camera_id: str, call_start_time: float) -> Host[Camera]:
        return self.read_camera(camera_id)

    def read_camera(self, camera_id: str) -> Host[Camera]:
        return LocalHost(self._get_camera(camera_id))

    def find_camera(self, camera_id: str) -> Host[Camera] | None:
        return LocalHost(camera) if (camera := self.cameras.get(camera_id)) else None

    def map_cameras[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        return [function(list(self.cameras.values()), *args)]

    def execute(self, method: CameraMethod, request: CameraRequest) -> Any:
        if request.camera_id in self.cameras or not method.creates_camera:
            return self._execute_on(self._get_camera(request.camera_id), method, request)
        with self._creation_lock:
            check_camera_limit(len(self.cameras), self._context.config.max_cameras)
            camera = Camera(CameraConfig(camera_id=request.camera_id), self._context)
            response = self._execute_on(camera, method, check_camera_creation(request))
            self.cameras[camera.id] = camera
            return response

    async def list_cameras(self) -> list[CameraSummary]:
        return summarize_cameras(list(self.cameras.values()))

    async def list_presets(self, camera_id: str) -> PresetListing:
        return list_presets(self._get_camera(camera_id))

    async def refresh_events(self) -> None:
        pass

    async def has_open_gap(self, camera_id: str) -> bool:
        return False

    def run_periodic_tasks(self) -> None:
        pass

    async def close(self) -> None:
        end_events_for_restart(list(self.cameras.values()))

    def _get_camera(self, camera_id: str) -> Camera:
        if camera := self.cameras.get(camera_id):
            return camera
        raise CameraNotFoundError(camera_id)

    def _execute_on(self, camera: Camera, method: CameraMethod, request: CameraRequest) -> Any:
        if method.plan:
            apply_changes(camera, changes := method.plan(camera, request))
            if changes.deletes_camera:
                self.history.delete_camera(camera.id)
                del self.cameras[camera.id]
        return method.create_response(camera, request)
