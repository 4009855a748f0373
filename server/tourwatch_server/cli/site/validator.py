"""Validates a plan by running it on a private server that has the limits and the defaults of the real one."""

from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import cached_property

from tourwatch import Client, InvalidArgumentError, LimitExceededError, Limits
from tourwatch_server.cli.run.session import start_private_server
from tourwatch_server.cli.site.live import LiveCamera
from tourwatch_server.cli.site.planner import Plan


class PlanValidator(ExitStack):
    """A context manager. The private server starts when the first plan needs it."""

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits

    def validate_plan(self, camera_id: str, live: LiveCamera | None, plan: Plan) -> None:
        """Raises the TourwatchError that the real server would raise for ``plan``."""
        if not plan.calls:
            return
        if live:
            self._copy_camera(camera_id, live)
        for call in plan.calls:
            call(self._client)
        self._client.delete_camera(camera_id)

    @cached_property
    def _client(self) -> Client:
        options = asdict(self._limits)
        options["defaults"] = options.pop("default_settings")
        return self.enter_context(start_private_server(**options))

    def _copy_camera(self, camera_id: str, live: LiveCamera) -> None:
        """What a server stored earlier may be invalid now, and must not block the plan that corrects it."""
        client, ignore_errors = self._client, suppress(InvalidArgumentError, LimitExceededError)
        client.configure_camera(camera_id)
        with ignore_errors:
            live.setup.model_copy(update={"presets": []}).configure_camera(client, camera_id)
        for preset in live.setup.presets:
            with ignore_errors:
                client.register_pose(camera_id, preset.id)
                preset.register_preset(client, camera_id)
                client.register_pose(camera_id, preset.id, reference=live.backgrounds.get(preset.id))
