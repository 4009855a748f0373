import contextlib

import pytest

from tests.server.storage.helpers import ServerProcess
from tourwatch import Client


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path):
    """An empty store of each kind."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "state")


@pytest.fixture
def serve_state(start_server):
    """Start a server in this process, with a `client` that does not retry."""
    with contextlib.ExitStack() as clients:

        def start(state, **options):
            server = start_server(state=state, **options)
            server.client = clients.enter_context(Client(server.address, retry=False, timeout=20))
            return server

        yield start


@pytest.fixture
def spawn_server(tmp_path):
    """Start `tourwatch serve` with these arguments. All of its cameras are in workers, unlike `serve_state`'s."""
    with contextlib.ExitStack() as processes:
        yield lambda *arguments: processes.enter_context(ServerProcess(tmp_path, "--processes", 5, *arguments))
