import subprocess
import sys
from importlib import metadata

from tests.server.cli.commands import expect_error, expect_success


def test_help_lists_the_commands_without_importing_slow_packages():
    command = [sys.executable, "-X", "importtime", "-m", "tourwatch_server", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {"demo", "run", "score", "serve"} <= set(process.stdout.split())
    assert not {"av", "cv2", "grpc", "numba", "numpy", "pydantic", "rich"} & set(process.stderr.split())


def test_version_option_prints_the_package_version():
    assert expect_success("--version") == f"tourwatch {metadata.version('tourwatch')}\n"


def test_a_usage_error_is_one_line_without_the_password():
    line = expect_error("score", "masks", "scene", "rtsp://admin:hunter2@127.0.0.1/live")
    assert "rtsp://***@127.0.0.1/live" in line
    assert "hunter2" not in line


def test_a_url_among_several_sources_is_rejected_without_the_password(tmp_path):
    line = expect_error("run", "a.mp4", "rtsp://admin:hunter2@127.0.0.1/live", "--out", tmp_path / "out")
    assert "must all be video files" in line
    assert "hunter2" not in line


def test_a_command_group_without_a_subcommand_prints_its_help():
    assert expect_success("state") == expect_success("state", "--help")
