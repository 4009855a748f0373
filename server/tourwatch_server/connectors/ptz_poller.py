"""Polls an ONVIF camera's presets and position. It never moves the camera."""

import asyncio
import logging
import math
import time
from contextlib import aclosing

from tourwatch import Pose, Verdict
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.connectors.onvif_device import PtzService, connect_ptz_service
from tourwatch_server.connectors.onvif_soap import OnvifError, SoapClient
from tourwatch_server.connectors.position_check import PositionCheck
from tourwatch_server.connectors.ptz_presets import OnvifPreset, PresetEntry, is_same_pose, select_valid_presets
from tourwatch_server.video.tls import DEFAULT_CAMERA_TLS, CameraTls

# Between GetStatus calls. Shorter gives a hint sooner after a move, and costs CPU here and in the camera.
_POLL_INTERVAL_SECONDS = 0.3
_MAX_POSE_AGE_SECONDS = 1.5  # an older pose is not used as a hint
# Without a usable position for this long, presets are discovered. Longer tolerates a slower move or a reboot, and
# leaves a new camera unprocessed for longer.
_FALLBACK_TIMEOUT_SECONDS = 15.0
# Between GetPresets calls. Shorter finds a new preset sooner; the response is large, and slow on some cameras.
_PRESET_LIST_INTERVAL_SECONDS = 300.0
_MAX_RETRY_DELAY_SECONDS = 30.0

_logger = logging.getLogger(__name__)


class PtzPoller:
    """``profile_token`` selects the media profile. If it is None, the first profile with PTZ is used."""

    def __init__(
        self, camera_id: str, endpoint: Endpoint, profile_token: str | None, tls: CameraTls = DEFAULT_CAMERA_TLS
    ) -> None:
        self.presets: list[OnvifPreset] | None = None
        """None until it is known whether the positions are usable. Empty while presets must be discovered."""
        self.service: PtzService | None = None
        """Set while the camera is connected."""
        self.entries: list[PresetEntry] = []
        """All that the camera lists, with or without a position."""
        self.latest_verdict: Verdict | None = None
        self.position_check = PositionCheck(_FALLBACK_TIMEOUT_SECONDS)
        self._camera_id, self._endpoint, self._profile_token, self._tls = camera_id, endpoint, profile_token, tls
        self._backoff = Backoff(f"camera {camera_id!r}: ONVIF at {endpoint}", _MAX_RETRY_DELAY_SECONDS)
        self._pose: Pose | None = None
        self._is_stationary = False
        self._pose_expiry_time = -math.inf
        self._failure_cause = "no response"
        self._fallback_timer: asyncio.TimerHandle | None = None

    @property
    def pose(self) -> Pose | None:
        """The latest reported pose, or None if it has expired."""
        return self._pose if time.monotonic() < self._pose_expiry_time else None

    @property
    def stationary_pose(self) -> Pose | None:
        """``pose``, if two consecutive polls agree. MoveStatus is ignored, since many cameras never update it."""
        return self.pose if self._is_stationary else None

    def record_verdict(self, verdict: Verdict) -> None:
        """Call it for each of the camera's frames, so that the positions are checked against the video."""
        self.latest_verdict = verdict
        self.position_check.record_status(verdict.status, time.monotonic())

    async def run(self) -> None:
        self._restart_fallback_timer()
        try:
            async with aclosing(SoapClient(self._endpoint, self._tls)) as client:
                while True:
                    try:
                        await self._connect_and_poll(client)
                    except (OnvifError, ValueError) as error:  # ValueError: an invalid service address
                        self._failure_cause = str(error) if isinstance(error, OnvifError) else "an invalid response"
                        await asyncio.sleep(self._backoff.record_failure(self._failure_cause))
        finally:
            self.service = None
            if self._fallback_timer:
                self._fallback_timer.cancel()

    async def _connect_and_poll(self, client: SoapClient) -> None:
        self.service = service = await connect_ptz_service(client, self._profile_token)
        self.entries = await service.list_presets() if service else []
        presets = select_valid_presets(self.entries)
        if service is None or not presets:
            self._backoff.record_success()
            self._fall_back_to_discovery("no preset has a usable position" if service else "the camera has no PTZ")
            await asyncio.sleep(_PRESET_LIST_INTERVAL_SECONDS)
            return
        next_listing_time = time.monotonic() + _PRESET_LIST_INTERVAL_SECONDS
        while time.monotonic() < next_listing_time:
            self._record_pose(await service.get_pose(), presets)
            self._backoff.record_success()
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _record_pose(self, pose: Pose | None, presets: list[OnvifPreset]) -> None:
        was_stationary = self._is_stationary
        self._is_stationary = bool(pose and self._pose and is_same_pose(pose, self._pose))
        if pose is None:  # some cameras report none while they move
            self._failure_cause = "GetStatus gives no usable position"
            return
        # A dwell keeps its second reading, since the first may be from the very end of the move.
        if not (was_stationary and self._is_stationary):
            self._pose = pose
        self._pose_expiry_time, self._failure_cause = time.monotonic() + _MAX_POSE_AGE_SECONDS, "no response"
        self._restart_fallback_timer()
        if self._is_stationary:
            self.position_check.record_pose(pose, presets)
        if self.position_check.fault:
            self._fall_back_to_discovery(self.position_check.fault)
        elif presets != self.presets:
            self.presets = presets
            _logger.info("camera %r: ONVIF lists %d presets", self._camera_id, len(presets))

    def _restart_fallback_timer(self) -> None:
        if self._fallback_timer:
            self._fallback_timer.cancel()
        self._fallback_timer = asyncio.get_running_loop().call_later(
            _FALLBACK_TIMEOUT_SECONDS, lambda: self._fall_back_to_discovery(self._failure_cause)
        )

    def _fall_back_to_discovery(self, cause: str) -> None:
        if self.presets != []:
            self.presets = []
            _logger.warning("camera %r: ONVIF: %s, so presets will be discovered", self._camera_id, cause)
