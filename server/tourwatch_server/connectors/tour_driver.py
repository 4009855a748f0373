"""Drives a camera's tour with GotoPreset. It runs only for a camera whose config has ``onvif.tour``."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from itertools import cycle

from tourwatch import AsyncClient, Event, EventKind, EventPhase, Pose, Status, TourwatchError
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.config import TourConfig, TourStopConfig
from tourwatch_server.connectors.onvif_soap import OnvifError
from tourwatch_server.connectors.position_check import PRESET_TOLERANCE
from tourwatch_server.connectors.ptz_poller import PtzPoller
from tourwatch_server.connectors.ptz_presets import is_same_pose

_ALARM_KINDS = {EventKind.MOTION, EventKind.LINE_CROSSED, EventKind.OBJECT_LEFT, EventKind.OBJECT_REMOVED}
_CHECK_INTERVAL_SECONDS = 0.1
_MOVE_TIMEOUT_SECONDS = 10.0  # for reaching a preset whose position is known
_ASSUMED_MOVE_SECONDS = 3.0  # for any other preset
_HOLD_MARGIN_SECONDS = 10.0  # added to an announced hold, so that it does not expire before it is renewed
_HOLD_CALL_TIMEOUT_SECONDS = 2.0
_MAX_RETRY_DELAY_SECONDS = 5.0

_logger = logging.getLogger(__name__)


class TourDriver:
    """Visits the stops of ``config`` in order. It holds at an alarm, and pauses while an operator moves the camera."""

    def __init__(self, client: AsyncClient, camera_id: str, config: TourConfig, poller: PtzPoller) -> None:
        self._client, self._camera_id, self._config, self._poller = client, camera_id, config, poller
        self._move_backoff = Backoff(f"camera {camera_id!r}: tour", _MAX_RETRY_DELAY_SECONDS)
        self._server_backoff = Backoff(f"camera {camera_id!r}: tour holds", _MAX_RETRY_DELAY_SECONDS)
        self._alarms: dict[str, tuple[str | None, float]] = {}  # of this stop, by event id: preset id and end time
        self._dwell_seconds = 0.0
        self._hold_renewal_time: float | None = None  # set while a hold is announced

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_alarms())
            for stop in cycle(self._config.stops):
                while self._poller.service is None or not self._poller.entries:
                    await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
                try:
                    await self._visit_stop(stop)
                except OnvifError as error:
                    cause = f"cannot move to preset {stop.preset!r}: {error}"
                    await asyncio.sleep(self._move_backoff.record_failure(cause))
                await self._end_hold()

    async def _visit_stop(self, stop: TourStopConfig) -> None:
        poller, token = self._poller, self._find_token(stop.preset)
        target = next((preset.pose for preset in poller.presets or () if preset.token == token), None)
        origin, move_count = poller.pose, poller.position_check.video_move_count
        assert poller.service is not None
        await poller.service.move_to_preset(token)
        self._alarms, self._dwell_seconds = {}, stop.dwell_seconds
        if target is None:
            await asyncio.sleep(_ASSUMED_MOVE_SECONDS)
            # The first move in the video is the tour's own.
            is_taken_over = await self._dwell(lambda: poller.position_check.video_move_count > move_count + 1)
        elif await self._wait_for_arrival(target):
            is_taken_over = await self._dwell(lambda: self._is_away_from(target))
        elif origin and self._is_away_from(origin):
            is_taken_over = True
        else:
            raise OnvifError("the camera reports no move")
        if is_taken_over:
            await self._yield_to_operator(uses_video=target is None)
        if stop is self._config.stops[-1]:
            self._move_backoff.record_success()

    def _find_token(self, preset: str) -> str:
        entries = self._poller.entries
        tokens = {entry.token for entry in entries if entry.token == preset}
        tokens = tokens or {entry.token for entry in entries if entry.name == preset}
        if len(tokens) != 1:
            raise OnvifError(f"the camera lists {len(tokens)} presets with that token or name")
        return tokens.pop()

    def _is_away_from(self, pose: Pose) -> bool:
        return self._poller.pose is not None and not is_same_pose(self._poller.pose, pose, PRESET_TOLERANCE)

    async def _wait_for_arrival(self, target: Pose) -> bool:
        deadline = time.monotonic() + _MOVE_TIMEOUT_SECONDS
        while self._poller.stationary_pose is None or self._is_away_from(target):
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
        return True

    async def _dwell(self, is_taken_over: Callable[[], bool]) -> bool:
        """Wait for the dwell and any hold. Return True as soon as ``is_taken_over`` does."""
        dwell_end_time = time.monotonic() + self._dwell_seconds
        while not is_taken_over():
            if (now := time.monotonic()) >= dwell_end_time:
                if now >= dwell_end_time + self._config.hold_seconds or not self._has_alarm():
                    return False
                await self._announce_hold()
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
        return True

    def _has_alarm(self) -> bool:
        """A late event of the previous stop, from delayed video, does not count."""
        verdict, now = self._poller.latest_verdict, time.monotonic()
        visible_preset_id = verdict.preset if verdict else None
        return any(preset_id == visible_preset_id and now < end_time for preset_id, end_time in self._alarms.values())

    async def _yield_to_operator(self, *, uses_video: bool) -> None:
        idle_seconds, poller = self._config.operator_idle_seconds, self._poller
        _logger.info("camera %r was moved; its tour resumes after %g s without a move", self._camera_id, idle_seconds)
        pose, last_move_time = poller.pose, time.monotonic()
        while time.monotonic() < last_move_time + idle_seconds:
            await self._announce_hold()
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
            is_video_moving = poller.latest_verdict is not None and poller.latest_verdict.status is Status.MOVING
            has_new_pose = poller.pose is not None and (pose is None or not is_same_pose(poller.pose, pose))
            if has_new_pose or (uses_video and is_video_moving):
                pose, last_move_time = poller.pose, time.monotonic()

    async def _announce_hold(self) -> None:
        if self._hold_renewal_time is None or time.monotonic() >= self._hold_renewal_time:
            self._hold_renewal_time = time.monotonic() + _HOLD_MARGIN_SECONDS
            await self._send_hold(2 * _HOLD_MARGIN_SECONDS)

    async def _end_hold(self) -> None:
        if self._hold_renewal_time is not None:
            self._hold_renewal_time = None
            await self._send_hold(0)

    async def _send_hold(self, duration_seconds: float) -> None:
        try:
            await self._client.hold_tour(self._camera_id, duration_seconds, timeout=_HOLD_CALL_TIMEOUT_SECONDS)
        except TourwatchError as error:  # the tour continues without the server
            self._server_backoff.record_failure(str(error))

    async def _watch_alarms(self) -> None:
        while True:
            try:
                async with self._client.watch_events(self._camera_id) as watch:
                    async for event in watch:
                        self._server_backoff.record_success()
                        if isinstance(event, Event) and event.kind in _ALARM_KINDS:
                            self._record_alarm(event)
            except TourwatchError as error:
                self._alarms = {}
                await asyncio.sleep(self._server_backoff.record_failure(str(error)))

    def _record_alarm(self, event: Event) -> None:
        if event.phase is EventPhase.ENDED:
            self._alarms.pop(event.id, None)
        else:  # an event without a duration holds for one more dwell
            duration_seconds = math.inf if event.phase is EventPhase.STARTED else self._dwell_seconds
            self._alarms[event.id] = event.preset, time.monotonic() + duration_seconds
