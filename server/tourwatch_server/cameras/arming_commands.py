"""Plans SetArmed and HoldTour. Neither changes the configuration's ``version``."""

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.commands import Changes
from tourwatch_server.domain.requests import HoldTourRequest, SetArmedRequest
from tourwatch_server.domain.responses import ArmingOverride
from tourwatch_server.errors import InvalidInputError

_MAX_OVERRIDE_SECONDS = 366 * 86_400
_MAX_HOLD_SECONDS = 86_400  # a hold suppresses health events, so a duration in milliseconds must not last for weeks


def plan_set_armed(camera: Camera, request: SetArmedRequest) -> Changes:
    seconds, expires = request.duration_seconds, None
    if seconds is not None:
        if request.armed is None:
            raise InvalidInputError("duration_seconds is set together with clear; omit it, or set armed")
        if not 0 < seconds <= _MAX_OVERRIDE_SECONDS:  # also true for NaN
            raise InvalidInputError(
                f"duration_seconds is {seconds}; give more than 0 and at most {_MAX_OVERRIDE_SECONDS}, or omit it"
            )
        expires = camera.context.clock.wall() + seconds
    override = None if request.armed is None else ArmingOverride(request.armed, expires)
    return Changes(camera.config.model_copy(update={"arming_override": override}))


def plan_hold_tour(camera: Camera, request: HoldTourRequest) -> Changes:
    seconds = request.duration_seconds
    if not 0 <= seconds <= _MAX_HOLD_SECONDS:  # also true for NaN
        raise InvalidInputError(f"duration_seconds is {seconds}; give up to {_MAX_HOLD_SECONDS}, or 0 to end the hold")
    expires = camera.context.clock.wall() + seconds if seconds else None
    return Changes(camera.config.model_copy(update={"hold_expires": expires}))
