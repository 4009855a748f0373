"""Configures one camera on the server, and submits its frames with at most one in flight."""

import asyncio
import logging
import time

from tourwatch import (
    AsyncClient,
    DeadlineExceededError,
    InvalidArgumentError,
    LimitExceededError,
    NotFoundError,
    OverloadedError,
    Pose,
    TourwatchError,
    UnavailableError,
)
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.config import WatchedCameraConfig
from tourwatch_server.connectors.pose_synchronizer import PoseSynchronizer
from tourwatch_server.connectors.ptz_poller import PtzPoller
from tourwatch_server.connectors.ptz_presets import OnvifPreset
from tourwatch_server.connectors.status_tracker import StatusTracker
from tourwatch_server.connectors.stream_reader import LiveFrame, StreamReader

_FRAME_TIMEOUT_SECONDS = 0.5  # shorter reports a disconnected stream sooner, and causes more idle wake-ups
_MAX_RETRY_DELAY_SECONDS = 2.0
_OVERLOAD_WARNING_INTERVAL_SECONDS = 300.0

_logger = logging.getLogger(__name__)


class FrameSender:
    """Reports failures to ``tracker``. ``ptz_poller`` supplies presets and poses, if there is ONVIF."""

    def __init__(
        self,
        client: AsyncClient,
        camera_id: str,
        config: WatchedCameraConfig,
        tracker: StatusTracker,
        ptz_poller: PtzPoller | None = None,
    ) -> None:
        self._client, self._camera_id, self._config = client, camera_id, config
        self._tracker, self._ptz_poller = tracker, ptz_poller
        self._backoff = Backoff(f"camera {camera_id!r}: server", _MAX_RETRY_DELAY_SECONDS)
        self._is_configured = False
        self._registered_presets: list[OnvifPreset] | None = None
        self._next_overload_warning_time = 0.0
        self._pose_synchronizer = PoseSynchronizer()

    async def run(self) -> None:
        reader = StreamReader(
            self._camera_id, self._config.endpoint, self._config.fps, self._config.tls.to_camera_tls()
        )
        try:
            while True:
                retry_delay = 0.0
                try:
                    await self._send_next_frame(reader)
                except TourwatchError as error:
                    retry_delay = self._handle_error(error)
                await asyncio.sleep(retry_delay)
        finally:
            reader.stop()

    def _handle_error(self, error: TourwatchError) -> float:
        """Return the retry delay in seconds."""
        if isinstance(error, OverloadedError):
            if time.monotonic() >= self._next_overload_warning_time:
                _logger.warning("camera %r: the server is overloaded, so frames are dropped", self._camera_id)
                self._next_overload_warning_time = time.monotonic() + _OVERLOAD_WARNING_INTERVAL_SECONDS
            return error.retry_after
        if isinstance(error, NotFoundError):  # the server has lost its state
            self._is_configured = False
        is_server_down = isinstance(error, UnavailableError | DeadlineExceededError | NotFoundError)
        self._tracker.set_failure("frames", "no_server" if is_server_down else "refused")
        return self._backoff.record_failure(str(error))

    async def _send_next_frame(self, reader: StreamReader) -> None:
        if self._tracker.pop_missing_flag():
            self._is_configured = False
        presets = self._ptz_poller.presets if self._ptz_poller else []
        if not self._is_configured or presets != self._registered_presets:
            await self._configure_camera(presets)
            self._tracker.pop_missing_flag()  # set by a listing from before that call
        if frame := await reader.pop_latest_frame(_FRAME_TIMEOUT_SECONDS):
            await self._submit_frame(frame)
        elif reader.is_disconnected:
            self._tracker.set_failure("frames", "no_video")

    async def _configure_camera(self, presets: list[OnvifPreset] | None) -> None:
        """``presets`` is None until ONVIF responds or times out. Earlier discovery would create duplicate presets."""
        self._is_configured = False
        settings = self._config.get_setting_overrides()
        if presets is not None:
            settings.setdefault("discover_presets", not presets)
        await self._client.configure_camera(self._camera_id, screen_masks=self._config.screen_masks, **settings)
        for token, name, pose in presets or ():
            try:
                await self._client.register_pose(self._camera_id, token, pose.pan, pose.tilt, pose.zoom, name=name)
            except (InvalidArgumentError, LimitExceededError) as error:
                _logger.warning("camera %r: cannot register preset %r: %s", self._camera_id, token, error)
        self._is_configured, self._registered_presets = True, presets

    async def _submit_frame(self, frame: LiveFrame) -> None:
        hint = self._select_hint()
        verdict = await self._client.submit_frame(self._camera_id, frame.image, pose=hint, timestamp=frame.capture_time)
        self._pose_synchronizer.record_verdict(hint, verdict, time.monotonic())
        if self._ptz_poller:
            self._ptz_poller.record_verdict(verdict)
        self._tracker.set_failure("frames", None)
        self._backoff.record_success()

    def _select_hint(self) -> Pose | None:
        if self._ptz_poller is None or not self._registered_presets:
            return None
        if len(self._registered_presets) == 1:  # without a hint, the server would assign any view to the only preset
            return self._ptz_poller.pose
        return self._pose_synchronizer.select_hint(self._ptz_poller.stationary_pose, time.monotonic())
