"""Copies a live camera's configuration for a dry run, with read-only calls."""

from contextlib import suppress
from pathlib import Path

from tourwatch import Client, FailedPreconditionError
from tourwatch_server.cli.run.setup import Setup


def fetch_setup(client: Client, camera_id: str, reference_directory: Path) -> Setup:
    """Returns the configuration of ``camera_id``, with its backgrounds as references in ``reference_directory``."""
    presets = client.list_presets(camera_id)
    camera = next((camera for camera in client.list_cameras() if camera.id == camera_id), None)
    if camera is None:
        raise ValueError(f"the server has no camera {camera_id!r}")
    setup = Setup.from_camera(camera, presets)
    setup.settings = dict(camera.effective_settings)  # the server's defaults may differ from the built-in ones
    for index, preset in enumerate(setup.presets):
        with suppress(FailedPreconditionError):  # a preset that received no frame has no background
            png = client.get_background(camera_id, preset.id).png
            preset.reference = reference_directory / f"{index}.png"
            preset.reference.write_bytes(png)
    return setup


def merge_setups(base: Setup, overrides: Setup) -> Setup:
    """Returns ``base`` with each value that ``overrides`` sets. Presets are paired by id."""
    presets = {preset.id: preset for preset in base.presets}
    for preset in overrides.presets:
        base_preset = presets.get(preset.id, preset)
        values = {name: value for name, value in preset if value is not None}
        presets[preset.id] = base_preset.model_copy(
            update=values | {"settings": base_preset.settings | preset.settings}
        )
    values = {name: value for name, value in overrides if value is not None}
    return base.model_copy(
        update=values | {"settings": base.settings | overrides.settings, "presets": list(presets.values())}
    )


def remove_schedules(setup: Setup) -> None:
    """For a recording whose time of day is unknown, to which they would be applied by the current time."""
    setup.schedule = None
    for preset in setup.presets:
        preset.zones = preset.zones and [zone.model_copy(update={"schedule": None}) for zone in preset.zones]
