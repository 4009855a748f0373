"""Reads a camera's configuration and backgrounds from a server."""

from contextlib import suppress
from typing import NamedTuple

from tourwatch import Camera, Client, FailedPreconditionError, NotFoundError, Preset
from tourwatch_server.cli.run.setup import Setup


class LiveCamera(NamedTuple):
    setup: Setup
    presets: dict[str, Preset]  # by id
    backgrounds: dict[str, bytes]  # PNG files by preset id, of the presets that have learnt a frame


def fetch_camera(client: Client, camera: Camera) -> LiveCamera:
    presets = {preset.id: preset for preset in client.list_presets(camera.id)}
    backgrounds = {}
    for preset_id in presets:
        with suppress(FailedPreconditionError, NotFoundError):  # a discovered preset can expire at any time
            backgrounds[preset_id] = client.get_background(camera.id, preset_id).png
    return LiveCamera(Setup.from_camera(camera, presets.values()), presets, backgrounds)
