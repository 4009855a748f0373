"""Logging and progress output on standard error."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich import progress
lazy from rich.console import Console

from tourwatch_server.cli.signals import INTERRUPTED_EXIT_STATUS
lazy from tourwatch_models import Algorithm
lazy from tourwatch_server.app.embedded import EmbeddedServer
lazy from tourwatch_server.app.warmup import WarmUpOptions
lazy from tourwatch_server.clock import Clock
lazy from tourwatch_server.config import ServerConfig

_COMPILING_MESSAGE = "Compiling the kernels, for the first start only"


def configure_logging() -> None:
    """Logs with timestamps, for a command that runs unattended: this package from INFO, libraries from WARNING."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tourwatch_server").setLevel(logging.INFO)


@contextmanager
def show_progress[Item](items: Iterable[Item], total: int | None, quiet: bool = False) -> Iterator[Iterable[Item]]:
    """Yields an iterator over ``items`` that advances a progress bar, if standard error is a terminal.

    Args:
        items: One item per frame.
        total: The number of items, or None if it is unknown.
        quiet: Hides the progress bar.
    """
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "frames", progress.TimeRemainingColumn())
    is_hidden = quiet or not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=is_hidden) as bar:
        task = bar.add_task("", total=total)

        def count_items() -> Iterator[Item]:
            for item in items:
                yield item
                bar.advance(task)

        yield count_items()


@contextmanager
def start_embedded_server(
    config: ServerConfig, quiet: bool = False, clock: Clock | None = None, algorithms: Collection[Algorithm] = ()
) -> Iterator[EmbeddedServer]:
    """Runs a server with ``config`` in this process, with the kernels of ``algorithms``, or of all if it is empty.

    Unless ``quiet``, a terminal shows a progress bar while it starts.
    """
    console = Console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    is_hidden = quiet or not console.is_terminal
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=is_hidden)
    task = bar.add_task("Starting", total=None)

    def report_progress(fraction: float) -> None:
        bar.update(task, description=_COMPILING_MESSAGE, total=1, completed=fraction)

    warm_up_options = WarmUpOptions(algorithms or tuple(Algorithm), report_progress)
    with ExitStack() as stack:
        try:
            with bar:
                server = stack.enter_context(EmbeddedServer(config, clock, warm_up_options))
        except KeyboardInterrupt:
            os._exit(INTERRUPTED_EXIT_STATUS)  # sys.exit would wait for the JIT compiler
        yield server
