"""Reports a command's error as one line."""

import sys
from typing import NoReturn

import typer
lazy from pydantic import ValidationError

lazy from tourwatch import TourwatchError
lazy from tourwatch_server.validation import format_validation_errors
lazy from tourwatch_server.video.urls import redact_urls


def format_user_error(error: Exception) -> str | None:
    """Returns None for an internal error, which keeps its traceback."""
    if isinstance(error, ValidationError):
        return format_validation_errors(error)  # str(error) would quote the values, and one may be a token
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ValueError | OSError | TourwatchError | typer.Abort) else None


def exit_with_error(message: str, exit_status: int) -> NoReturn:
    typer.echo(f"tourwatch: {redact_urls(' '.join(message.splitlines()))}", err=True)
    sys.exit(exit_status)
