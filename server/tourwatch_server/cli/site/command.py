"""The subcommands of ``tourwatch config``."""

import traceback
from pathlib import Path
from typing import Annotated

import typer

from tourwatch_server.cli.connection import (
    DEFAULT_SERVER,
    ServerOption,
    TlsCaOption,
    TlsCertOption,
    TlsKeyOption,
    TlsOption,
    TlsServerNameOption,
    TokenFileOption,
    create_client,
)
from tourwatch_server.cli.errors import exit_with_error, format_user_error
lazy from tourwatch_server.cli.site.operations import apply_site, diff_site, export_site

app = typer.Typer()

_DIFFERENT_EXIT_STATUS, _DIFF_ERROR_EXIT_STATUS = 1, 2

_DirectoryArgument = Annotated[Path, typer.Argument(help="The site directory, with one file per camera.")]


@app.callback(invoke_without_command=True)
def _print_default_help(context: typer.Context) -> None:
    """Keep a server's cameras, presets, zones and schedules in a directory of text files."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command("export")
def export_config(
    directory: _DirectoryArgument,
    server: ServerOption = DEFAULT_SERVER,
    token_file: TokenFileOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    tls_server_name: TlsServerNameOption = None,
) -> None:
    """Write the server's configuration, with a reference image for each preset."""
    with create_client(server, token_file, tls, tls_ca, tls_cert, tls_key, tls_server_name) as client:
        export_site(client, directory)


@app.command("diff")
def diff_config(
    directory: _DirectoryArgument,
    server: ServerOption = DEFAULT_SERVER,
    token_file: TokenFileOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    tls_server_name: TlsServerNameOption = None,
) -> None:
    """Compare the directory with the server. Exit status 0: equal; 1: different; 2: error."""
    try:
        with create_client(server, token_file, tls, tls_ca, tls_cert, tls_key, tls_server_name) as client:
            has_changes = diff_site(client, directory)
    except Exception as error:
        if (message := format_user_error(error)) is None:
            traceback.print_exc()
        exit_with_error(message or "internal error", _DIFF_ERROR_EXIT_STATUS)
    raise typer.Exit(_DIFFERENT_EXIT_STATUS if has_changes else 0)


@app.command("apply")
def apply_config(
    directory: _DirectoryArgument,
    server: ServerOption = DEFAULT_SERVER,
    prune: Annotated[bool, typer.Option("--prune", help="Also delete whatever the files omit.")] = False,
    token_file: TokenFileOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    tls_server_name: TlsServerNameOption = None,
) -> None:
    """Check the directory, and then make the server match it. Learnt models are kept."""
    with create_client(server, token_file, tls, tls_ca, tls_cert, tls_key, tls_server_name) as client:
        apply_site(client, directory, prune=prune)
