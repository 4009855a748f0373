"""Polls the server's listings, which carry the health and arming of cameras and presets."""

import asyncio
import time
from collections.abc import Mapping

from tourwatch import AsyncClient, Camera, NotFoundError, TourwatchError
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.status_tracker import StatusTracker

_POLL_INTERVAL_SECONDS = 1.0  # shorter reports a change sooner, and costs one ListCameras call
# For a camera whose own listing shows no change. Shorter reports an edited or rescheduled zone sooner, and costs one
# ListPresets call for each camera.
_PRESET_LIST_INTERVAL_SECONDS = 5.0
_CALL_TIMEOUT_SECONDS = 10.0  # shorter reports a hung server sooner, and mistakes a loaded one for it
_MAX_CONCURRENT_CALLS = 8


class StatusPoller:
    """Passes listings to ``trackers``, which is keyed by camera id and may change at any time."""

    def __init__(self, client: AsyncClient, trackers: Mapping[str, StatusTracker]) -> None:
        self._client, self._trackers = client, trackers
        self._backoff = Backoff("listing cameras", _POLL_INTERVAL_SECONDS)
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CALLS)
        self._next_listing_times: dict[str, float] = {}

    async def run(self) -> None:
        while True:
            try:
                cameras = {
                    camera.id: camera for camera in await self._client.list_cameras(timeout=_CALL_TIMEOUT_SECONDS)
                }
            except TourwatchError as error:
                self._backoff.record_failure(str(error))
                for tracker in self._trackers.values():
                    tracker.set_failure("listing", "no_server")
            else:
                updates = [self._update_tracker(tracker, cameras.get(key)) for key, tracker in self._trackers.items()]
                if all(await asyncio.gather(*updates)):
                    self._backoff.record_success()
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _update_tracker(self, tracker: StatusTracker, camera: Camera | None) -> bool:
        """Return False if the server has failed."""
        if camera is None:
            tracker.record_missing_camera()
        elif tracker.needs_presets(camera) or time.monotonic() >= self._next_listing_times.get(camera.id, 0):
            try:
                async with self._semaphore:
                    presets = await self._client.list_presets(camera.id, timeout=_CALL_TIMEOUT_SECONDS)
            except NotFoundError:
                tracker.record_missing_camera()
            except TourwatchError as error:
                self._backoff.record_failure(str(error))
                tracker.set_failure("listing", "no_server")
                return False
            else:
                tracker.set_listing(camera, presets)
                self._next_listing_times[camera.id] = time.monotonic() + _PRESET_LIST_INTERVAL_SECONDS
        return True
