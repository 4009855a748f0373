"""Runs the command line in this process, and reads its output files."""

import contextlib
import io
import json
from typing import NamedTuple

import cv2
import pytest

from tourwatch_server.cli import main


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr), pytest.raises(SystemExit) as raised:
        main([str(argument) for argument in arguments])
    return CommandResult(raised.value.code, stdout.getvalue(), stderr.getvalue())


def expect_success(*arguments):
    """Returns the command's standard output."""
    result = run_cli(*arguments)
    assert result.exit_status == 0, result.stderr + result.stdout
    return result.stdout


def expect_error(*arguments):
    """Returns the command's error message, which must be a single line."""
    result = run_cli(*arguments)
    assert result.exit_status in (1, 2)
    (line,) = result.stderr.splitlines()
    return line


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_masks(output_directory):
    return [cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in sorted((output_directory / "masks").glob("*.png"))]
