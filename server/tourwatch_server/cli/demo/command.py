"""The options of ``tourwatch demo``."""

from pathlib import Path
from typing import Annotated

import typer

lazy from tourwatch_server.cli.demo.comparison import run_comparison
lazy from tourwatch_server.cli.demo.live import run_live_tour


def run_demo(
    output_path: Annotated[
        Path | None, typer.Option("--out", "-o", help="The output directory. Default without --serve: tourwatch-demo.")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Keep touring in real time, and serve the console.")] = False,
    http: Annotated[str, typer.Option(help="HOST:PORT of the console. Port 0 selects a free port.")] = "127.0.0.1:0",
    listen: Annotated[str, typer.Option(help="HOST:PORT for gRPC while serving.")] = "127.0.0.1:0",
    rounds: Annotated[int, typer.Option(min=2, help="Rounds of the tour. The first is for learning.")] = 6,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the generated street.")] = 1,
    animation: Annotated[bool, typer.Option("--animation", help="Write the last round as comparison.webp.")] = False,
) -> None:
    """Run a simulated guard tour, and compare our masks with MOG2's.

    A virtual PTZ camera tours a generated street, with traffic, pose error and changing light. A real server receives
    only the images: no preset and no pose.
    A second camera shows tracks, a tripwire, the object events, schedules, disarming and a hold.
    """
    if output_path or not serve:
        run_comparison(output_path or Path("tourwatch-demo"), rounds, seed, animation)
    if serve:
        run_live_tour(listen, http, seed)
