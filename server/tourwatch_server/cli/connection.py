"""The options of a command that calls a running server, and the client that they configure."""

import os
from pathlib import Path
from typing import Annotated

import typer

lazy from tourwatch import Client, Tls

DEFAULT_SERVER = "127.0.0.1:50051"

ServerOption = Annotated[str, typer.Option(help="The server's HOST:PORT.")]
TokenFileOption = Annotated[
    Path | None, typer.Option(help="A file with the server's token. TOURWATCH_TOKEN may hold it instead.")
]
TlsOption = Annotated[bool, typer.Option("--tls", help="Use TLS, trusting the public certificate authorities.")]
TlsCaOption = Annotated[Path | None, typer.Option(help="Use TLS, trusting this PEM certificate authority.")]
TlsCertOption = Annotated[Path | None, typer.Option(help="This client's PEM certificate, for mutual TLS.")]
TlsKeyOption = Annotated[Path | None, typer.Option(help="The PEM private key of --tls-cert.")]
TlsServerNameOption = Annotated[
    str | None, typer.Option(help="Use TLS, expecting this name in the certificate instead of the server's host.")
]


def create_client(
    address: str,
    token_file: Path | None,
    tls: bool,
    tls_ca: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_server_name: str | None,
) -> Client:
    """Returns a client of the server at ``address`` (HOST:PORT). The other parameters are the options above.

    No option takes the token itself, since other users of the host can read a command line.
    """
    token = os.environ.get("TOURWATCH_TOKEN")
    if token_file:
        # Only the first line, so that the server's own file, with one token per line, works too.
        token = token_file.read_text(encoding="utf-8-sig").strip().partition("\n")[0]
    tls_options = tls_ca, tls_cert, tls_key, tls_server_name
    return Client(address, token=token, tls=Tls(*tls_options) if any(tls_options) else tls)
