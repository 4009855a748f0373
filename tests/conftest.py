import contextlib

import pytest

from tests.postgres import pgbouncer_url, postgres, postgres_url  # noqa: F401
from tourwatch import Client
from tourwatch_models.jit.shared_cache import install_cache_locks
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig


def pytest_configure():
    install_cache_locks()  # so that each kernel is compiled by only one of pytest's workers


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that is skipped because a program is missing")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


class SkippingClock(Clock):
    """The real clock, offset by the time that a test has skipped."""

    offset_seconds = 0.0

    def wall(self):
        return super().wall() + self.offset_seconds

    def monotonic(self):
        return super().monotonic() + self.offset_seconds

    def skip(self, seconds):
        self.offset_seconds += seconds


@pytest.fixture
def clock():
    return SkippingClock()


@pytest.fixture
def start_server(clock):
    """Return a function that starts a real server on loopback with the given options, until the test ends."""
    with contextlib.ExitStack() as servers:
        yield lambda **options: servers.enter_context(
            EmbeddedServer(ServerConfig(**{"listen": "127.0.0.1:0", **options}), clock)
        )


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client
