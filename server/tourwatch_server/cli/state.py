"""``tourwatch state``: export and import of a server's stored state."""

from pathlib import Path
from typing import Annotated

import typer

lazy from tourwatch_server.config import load_config
lazy from tourwatch_server.storage.backups import export_state, import_state
lazy from tourwatch_server.storage.engines import get_state_location

app = typer.Typer()

_StateOption = Annotated[
    str | None, typer.Option(help="The state directory or postgresql URL; by default that of `serve`.")
]
_StateFileOption = Annotated[Path | None, typer.Option(help="A file that holds the directory or URL.")]
_ConfigOption = Annotated[Path | None, typer.Option(help="The TOML file of `serve`.")]


@app.callback(invoke_without_command=True)
def _print_default_help(context: typer.Context) -> None:
    """Back up a server's state, or move it between a directory and PostgreSQL."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command("export")
def export_backup(
    file: Annotated[Path, typer.Argument(help="The backup to create.")],
    state: _StateOption = None,
    state_file: _StateFileOption = None,
    config: _ConfigOption = None,
) -> None:
    """Write cameras, presets, models and events to one file. The server may be running."""
    summary = export_state(_resolve_location(state, state_file, config), file)
    typer.echo(f"exported to {file}: cameras {summary.camera_count}, presets {summary.preset_count}")


@app.command("import")
def import_backup(
    file: Annotated[Path, typer.Argument(help="A backup from `tourwatch state export`.")],
    state: _StateOption = None,
    state_file: _StateFileOption = None,
    config: _ConfigOption = None,
) -> None:
    """Restore a backup into a new directory or an empty database. No server may be using it."""
    summary = import_state(file, _resolve_location(state, state_file, config))
    typer.echo(f"imported from {file}: cameras {summary.camera_count}, presets {summary.preset_count}")


def _resolve_location(state: str | None, state_file: Path | None, config: Path | None) -> str | Path:
    options = {"state-file": state_file, "config": config}
    return state or get_state_location(load_config([f"--{name}={value}" for name, value in options.items() if value]))
