"""The sink that keeps one alarm per camera in a VMS."""

import asyncio
import contextlib
import logging
from collections.abc import Collection, Mapping

from pydantic import SecretStr

from tourwatch import Event
from tourwatch_server.connectors.config import TriggerConfig
from tourwatch_server.connectors.messages import Message, StateMessage
from tourwatch_server.connectors.sinks.base import Sink
from tourwatch_server.connectors.sinks.http import create_http_session
from tourwatch_server.connectors.triggers.alarm import CameraAlarm
from tourwatch_server.connectors.triggers.session import TriggerSession

_DRAIN_POLL_SECONDS = 0.05

_logger = logging.getLogger(__name__)


class TriggerSink(Sink):
    """Each camera has its own task, so that one that the VMS rejects does not delay the others."""

    needs_open_events = True

    def __init__(self, name: str, config: TriggerConfig) -> None:
        super().__init__(f"trigger {name!r} at {config.endpoint}")
        self._config, self._targets = config, config.cameras
        self._alarms: dict[str, CameraAlarm] = {}
        self._new_alarms: asyncio.Queue[CameraAlarm] = asyncio.Queue()
        self._settled_count = 0

    def set_targets(self, targets: Mapping[str, SecretStr] | None, retained_ids: Collection[str]) -> None:
        """Replace the ``cameras`` table of the config, except for the entries of ``retained_ids``."""
        retained = {key: SecretStr(target) for key in retained_ids if (target := self._get_target(key)) is not None}
        self._targets = None if targets is None else {**retained, **targets}
        for camera_id, alarm in list(self._alarms.items()):
            if alarm.target != self._get_target(camera_id):
                for event in self._alarms.pop(camera_id).release_target():
                    self._record_event(event)

    def get_settled_count(self) -> int:
        if all(alarm.is_settled for alarm in self._alarms.values()):
            self._settled_count = self.enqueued_count
        return self._settled_count

    def enqueue_message(self, message: Message) -> None:
        self.enqueued_count += 1
        if isinstance(message, StateMessage) and message.is_final and message.preset_id is None:
            if alarm := self._alarms.get(message.camera_id):
                alarm.end_all_events()
        elif isinstance(message, Event) and message.kind in self._config.kinds:
            self._record_event(message)

    async def run(self) -> None:
        async with create_http_session(self._config.tls) as http_session, asyncio.TaskGroup() as tasks:
            session = TriggerSession(self._config, http_session)
            try:
                while True:
                    tasks.create_task((await self._new_alarms.get()).run(session))
            finally:  # for the next run, if a task has failed
                self._new_alarms = asyncio.Queue()
                for alarm in self._alarms.values():
                    self._new_alarms.put_nowait(alarm)

    async def drain_queue(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.get_settled_count() < self.enqueued_count:
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)
                return
        _logger.warning("%s: stopping with requests unsent", self.name)

    def _record_event(self, event: Event) -> None:
        if (target := self._get_target(event.camera)) is None:
            return
        if event.camera not in self._alarms:
            alarm = CameraAlarm(f"{self.name}, camera {event.camera!r}", self._config, target)
            self._alarms[event.camera] = alarm
            self._new_alarms.put_nowait(alarm)
        self._alarms[event.camera].record_event(event)

    def _get_target(self, camera_id: str) -> str | None:
        if self._targets is None:
            return camera_id
        return self._targets[camera_id].get_secret_value() if camera_id in self._targets else None
