"""The demo's tour in real time, for viewing in the console."""

import time

import typer

from tourwatch import Client, NotFoundError
from tourwatch_server.cli.demo.depot import DEPOT_CAMERA_ID, create_depot_setup, render_depot_frames
from tourwatch_server.cli.demo.scenario import create_demo_tour, render_frames_with_traffic
from tourwatch_server.cli.signals import catch_stop_signal
from tourwatch_server.cli.terminal import start_embedded_server
from tourwatch_server.config import ServerConfig

_CAMERA_ID = "demo"


def run_live_tour(grpc_address: str, http_address: str, seed: int) -> None:
    """Serves both tours of ``seed`` on the two HOST:PORT addresses, until SIGINT or SIGTERM."""
    tour = create_demo_tour(seed)
    with (
        start_embedded_server(ServerConfig(listen=grpc_address, http=http_address)) as server,
        Client(server.address) as client,
        catch_stop_signal() as stop_event,
    ):
        client.configure_camera(_CAMERA_ID, discover_presets=True)
        create_depot_setup().configure_camera(client, DEPOT_CAMERA_ID)
        typer.echo(f"Console: http://{server.http_address}/\ngRPC:    {server.address}\nCtrl-C stops the tour.")
        next_frame_time = time.monotonic()
        for frame, depot_frame in zip(render_frames_with_traffic(tour), render_depot_frames(seed), strict=True):
            try:
                client.submit_frame(_CAMERA_ID, frame.image, timestamp=frame.time)
            except NotFoundError:  # another client has deleted the camera
                client.configure_camera(_CAMERA_ID, discover_presets=True)
            try:
                client.submit_frame(
                    DEPOT_CAMERA_ID, depot_frame.image, preset=depot_frame.preset, timestamp=depot_frame.time
                )
            except NotFoundError:
                create_depot_setup().configure_camera(client, DEPOT_CAMERA_ID)
            next_frame_time = max(next_frame_time + 1 / tour.fps, time.monotonic())
            if stop_event.wait(next_frame_time - time.monotonic()):
                return
