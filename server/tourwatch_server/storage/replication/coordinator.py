"""A replica's background tasks: renew leases, hand cameras over, execute forwarded calls, adopt orphaned cameras."""

import contextlib
import math
import random
import time
from collections.abc import Sequence
from functools import partial

from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.errors import RequestError, to_request_error
from tourwatch_server.scheduler import CameraScheduler
from tourwatch_server.storage.camera_store import CameraStore
from tourwatch_server.storage.database import READ, StoreError
from tourwatch_server.storage.periodic_task import PeriodicTask
from tourwatch_server.storage.replication.call_forwarder import CallForwarder, ForwardedCall
from tourwatch_server.storage.replication.leases import RENEWALS_PER_LEASE, CameraMovedError, Lease, LeaseConflictError

_POLL_SECONDS = 0.1  # shorter lowers the latency of handovers and forwarded calls, and raises the database's load
_RETRY_SECONDS = 1.0  # the poll interval while the database fails
_RECONCILE_SECONDS = 1.0  # shorter detects a lost lease sooner, and reads every camera's row more often
_ORPHAN_TIMEOUT_SECONDS = 15.0  # a camera without an owner for this long is adopted, so that its silence is reported
# Cameras are adopted in small batches, so that a frame does not wait behind all of them.
_ADOPTION_BATCH_SIZE, _ADOPTION_INTERVAL_SECONDS = 8, 0.2


class ReplicaCoordinator:
    def __init__(
        self, context: ServerContext, scheduler: CameraScheduler, store: CameraStore, forwarder: CallForwarder
    ) -> None:
        self.requested_camera_ids: Sequence[str] = ()  # other replicas are waiting for these
        self._clock, self._scheduler, self._store, self._forwarder = context.clock, scheduler, store, forwarder
        self._orphaned_at: dict[str, float] = {}
        self._adoptable_ids: list[str] = []
        self._unloadable_ids: set[str] = set()  # logged once; only a call tries them again
        self.reconcile_task = PeriodicTask(
            "lease reconciliation",
            self._reconcile_leases,
            lambda: _ADOPTION_INTERVAL_SECONDS if self._adoptable_ids else _RECONCILE_SECONDS,
        )
        self.replication_tasks: list[PeriodicTask] = []
        if store.database.is_shared:
            renewal_seconds = context.config.lease_seconds / RENEWALS_PER_LEASE
            self.replication_tasks += [
                PeriodicTask("lease renewal", store.leases.renew_leases, lambda: renewal_seconds),
                PeriodicTask(
                    "request polling",
                    self._poll_requests,
                    lambda: _RETRY_SECONDS if store.database.failures else _POLL_SECONDS,
                ),
            ]

    def _reconcile_leases(self) -> None:
        """Compare the cameras in memory with the leases in the database."""
        store, cameras, now = self._store, self._store.owned_cameras.copy(), self._clock.monotonic()
        released_at = store.released_at.copy()  # before the query, or a new camera could be mistaken for a deleted one
        with store.database.begin_read(READ) as connection:
            leases = store.leases.read_leases(connection)
        for deleted_id in released_at.keys() - leases.keys():
            del store.released_at[deleted_id]
        for camera_id, camera in cameras.items():
            if leases.get(camera_id) != (store.leases.token, camera.buffer.epoch):
                camera.buffer.is_closed = True
                self._scheduler.post(camera_id, "unload a camera", partial(store.get_if_owned, camera_id))
        self._adopt_orphans({key: lease for key, lease in leases.items() if key not in cameras}, now)

    def _adopt_orphans(self, unloaded_leases: dict[str, Lease], now: float) -> None:
        self._orphaned_at = {
            camera_id: self._orphaned_at.get(camera_id, now)
            for camera_id, lease in unloaded_leases.items()
            if lease.owner in (None, self._store.leases.token)
        }
        self._adoptable_ids = [
            camera_id
            for camera_id, orphaned_at in self._orphaned_at.items()
            if (unloaded_leases[camera_id].owner or now - orphaned_at > _ORPHAN_TIMEOUT_SECONDS)
            and camera_id not in self._unloadable_ids
        ]
        for camera_id in random.sample(self._adoptable_ids, min(len(self._adoptable_ids), _ADOPTION_BATCH_SIZE)):
            adopt = partial(self._adopt_camera, camera_id, self._orphaned_at[camera_id])
            self._scheduler.post(camera_id, "adopt a camera", adopt)

    def _adopt_camera(self, camera_id: str, orphaned_at: float) -> None:
        try:
            self._store.acquire_camera(camera_id, silent_since=orphaned_at)
        except LeaseConflictError, StoreError:
            pass
        except Exception:
            self._unloadable_ids.add(camera_id)
            raise

    def _poll_requests(self) -> None:
        polled_at = time.monotonic()
        with self._store.database.begin_write("poll for requests from other replicas") as connection:
            self.requested_camera_ids = self._store.leases.read_handover_requests(connection)
            calls = self._forwarder.claim_calls(connection)
        for call in calls:
            camera_id, execute = call.request.camera_id, partial(self._execute_call, call)
            if not self._scheduler.post(camera_id, "execute a forwarded call", execute, deduplicate=False):
                self._forwarder.send_response(call, CameraMovedError(camera_id))
        for camera_id in self.requested_camera_ids:
            self._scheduler.post(camera_id, "hand over a camera", partial(self._hand_over_camera, camera_id, polled_at))

    def _hand_over_camera(self, camera_id: str, polled_at: float) -> None:
        if self._store.released_at.get(camera_id, -math.inf) < polled_at:
            with contextlib.suppress(LeaseConflictError):
                self._store.hand_over_camera(camera_id)

    def _execute_call(self, call: ForwardedCall) -> None:
        method, request = call.method, call.request
        outcome: bytes | RequestError
        try:
            camera = self._store.get_if_owned(request.camera_id)
            outcome = self._store.execute(camera, method, request) if camera else CameraMovedError(request.camera_id)
        except Exception as error:
            outcome = to_request_error(method.name, error)
        self._forwarder.send_response(call, outcome)
