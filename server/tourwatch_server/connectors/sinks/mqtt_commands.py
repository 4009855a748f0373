"""Arms and disarms cameras on MQTT commands."""

import asyncio
import logging
from collections.abc import Container

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tourwatch import AsyncClient, TourwatchError
from tourwatch_server.validation import format_validation_errors

_KEYWORDS = {b"armed": True, b"disarmed": False, b"schedule": None}
_MAX_QUEUED_COMMANDS = 1000

_logger = logging.getLogger(__name__)


class _ArmingCommand(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    armed: bool | None
    duration_seconds: float | None = Field(None, gt=0)


class CommandHandler:
    """Applies commands in order, and never retries one: a late disarming would be unexpected.

    Args:
        camera_ids: The cameras that commands may address. It may change at any time.
        override_seconds: The duration of a command that gives none.
    """

    def __init__(self, client: AsyncClient, camera_ids: Container[str], override_seconds: float) -> None:
        self._client, self._camera_ids, self._override_seconds = client, camera_ids, override_seconds
        self._queue: asyncio.Queue[tuple[str, _ArmingCommand]] = asyncio.Queue(_MAX_QUEUED_COMMANDS)

    def enqueue_command(self, camera_id: str, payload: bytes, is_retained: bool) -> None:
        try:
            if is_retained:
                raise ValueError("it is retained, and would apply again at each connection")
            if camera_id not in self._camera_ids:
                raise ValueError("the config file has no such camera")
            if self._queue.full():
                raise ValueError(f"{_MAX_QUEUED_COMMANDS} commands are queued already")
            self._queue.put_nowait((camera_id, _parse_command(payload)))
        except ValueError as error:
            _logger.warning("camera %r: ignoring an MQTT command: %s", camera_id, error)

    async def run(self) -> None:
        while True:
            camera_id, command = await self._queue.get()
            duration = None if command.armed is None else command.duration_seconds or self._override_seconds
            try:
                await self._client.set_armed(camera_id, command.armed, duration_seconds=duration)
            except TourwatchError as error:
                _logger.warning("camera %r: an MQTT command failed: %s", camera_id, error)
            else:
                _logger.info("camera %r: MQTT set armed=%s, duration_seconds=%s", camera_id, command.armed, duration)


def _parse_command(payload: bytes) -> _ArmingCommand:
    if (keyword := payload.strip().lower()) in _KEYWORDS:
        return _ArmingCommand(armed=_KEYWORDS[keyword], duration_seconds=None)
    try:
        return _ArmingCommand.model_validate_json(payload)
    except ValidationError as error:
        raise ValueError(
            f'{format_validation_errors(error)}; send armed, disarmed, schedule or {{"armed": false, '
            '"duration_seconds": 600}'
        ) from None
