"""The ``tourwatch`` command. Each subcommand has a module or package, whose slow imports are lazy for ``--help``.

A subcommand reports a user error by raising ``ValueError``, ``OSError`` or an SDK error, which ``main`` prints.
"""

import sys
from typing import Annotated, NoReturn
lazy from importlib import metadata

import typer

from tourwatch_server.cli import serve, state
from tourwatch_server.cli.demo.command import run_demo
from tourwatch_server.cli.errors import exit_with_error, format_user_error
from tourwatch_server.cli.events import list_events
from tourwatch_server.cli.run.command import process_source
from tourwatch_server.cli.score import score_masks
from tourwatch_server.cli.site.command import app as config_app
from tourwatch_server.cli.watch import watch_cameras

# Help is plain text, since importing rich would take longer than everything else together.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("demo")(run_demo)
app.command("run")(process_source)
app.command("score")(score_masks)
app.command("serve", context_settings=serve.CONTEXT_SETTINGS)(serve.run_service)
app.command("watch")(watch_cameras)
app.command("events")(list_events)
app.add_typer(config_app, name="config")
app.add_typer(state.app, name="state")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Background subtraction for PTZ cameras on a guard tour, and for fixed cameras."""
    if version:
        typer.echo(f"tourwatch {metadata.version('tourwatch')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main(arguments: list[str] | None = None) -> NoReturn:
    """Runs the command line ``arguments`` (by default ``sys.argv[1:]``), and exits with its status."""
    try:
        exit_status = app(arguments, prog_name="tourwatch", standalone_mode=False)
    except typer.TyperException as error:
        exit_with_error(f"{error.format_message()} (see --help)", error.exit_code)
    except Exception as error:
        if (message := format_user_error(error)) is None:
            raise
        exit_with_error(message, 1)
    sys.exit(exit_status or 0)
