"""The commands and variables of the Compose file and the systemd units, through the real option parsers."""

import re
import shlex

import pytest
import yaml

from tests.server.cli.commands import run_cli
from tests.tools import REPOSITORY_ROOT, read_doc_examples
from tourwatch_server.config import load_config

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"


@pytest.fixture
def read_deploy_file(tmp_path, monkeypatch):
    """A function that reads a file of deploy/, with /etc/tourwatch replaced by a directory of the documented files."""
    (tmp_path / "serve.toml").touch()
    (tmp_path / "watch.toml").write_text(*read_doc_examples("compose-and-systemd.md", "toml"))
    for name in ("TOURWATCH_TOKEN", "GATE_PASSWORD"):
        monkeypatch.setenv(name, "secret")
    return lambda name: (DEPLOY_DIRECTORY / name).read_text().replace("/etc/tourwatch", str(tmp_path))


def test_compose_keeps_the_state_on_its_volume_and_requires_a_token(read_deploy_file, monkeypatch):
    services = yaml.safe_load(read_deploy_file("compose.yaml"))["services"]
    for name, value in services["server"]["environment"].items():
        monkeypatch.setenv(name, value)
    config = load_config(services["server"]["command"][1:])
    assert config.has_tokens
    assert config.state.startswith(services["server"]["volumes"][0].removeprefix("state:"))
    assert f"http://{config.probes}/readyz" in services["server"]["healthcheck"]["test"][-1]
    assert run_cli(*services["watch"]["command"], "--check")[0] == 0


def test_the_commands_of_the_units_are_valid(read_deploy_file):
    def read_arguments(unit_name):
        return shlex.split(re.search("ExecStart=(.*)", read_deploy_file(unit_name))[1])[1:]

    subcommand, *options = read_arguments("tourwatch.service")
    assert (subcommand, load_config(options).state) == ("serve", "tourwatch-state")
    assert run_cli(*read_arguments("tourwatch-watch.service"), "--check")[0] == 0
