"""``tourwatch watch``: sends real cameras to a server, and forwards its events to sinks."""

import os
from pathlib import Path
from typing import Annotated, NoReturn
lazy import asyncio

import typer

lazy from tourwatch_server.app.process_tuning import tune_process
lazy from tourwatch_server.cli.signals import set_stop_handler
lazy from tourwatch_server.cli.terminal import configure_logging
lazy from tourwatch_server.connectors.config import load_config
lazy from tourwatch_server.connectors.site import check_site, watch_site


def watch_cameras(
    config_file: Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file of cameras and event sinks.")],
    check: Annotated[bool, typer.Option("--check", help="Check the file and its secrets, and exit.")] = False,
) -> None:
    """Send RTSP cameras to a server, and publish its events.

    Events and states go to standard output as JSON lines, and to the MQTT broker, the webhooks and the VMSs that
    CONFIG names. The cameras are reloaded when it changes.
    A minimal CONFIG has the line [cameras.gate], and under it url = "rtsp://HOST/PATH".
    """
    if check:
        config = load_config(config_file)
        check_site(config)
        for camera_id, camera in config.cameras.items():
            onvif_suffix = f", ONVIF at {camera.onvif_endpoint}" if camera.onvif else ""
            typer.echo(f"{camera_id}: {camera.endpoint} at {camera.fps:g} fps{onvif_suffix}")
        return
    configure_logging()
    asyncio.run(_watch_until_signal(config_file))


async def _watch_until_signal(config_file: Path) -> NoReturn:
    tune_process()
    stop_event = asyncio.Event()
    set_stop_handler(stop_event.set)
    await watch_site(config_file, stop_event)
    # sys.exit would wait for threads that are blocked on DNS resolution or on a full pipe.
    os._exit(0)
