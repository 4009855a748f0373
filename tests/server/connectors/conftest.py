import contextlib

import pytest

from tests.server.connectors.programs import Mediamtx, Mosquitto, WatchProcess


@pytest.fixture
def stop_on_teardown():
    """A function that returns its argument, and calls the argument's ``stop`` method at teardown."""
    with contextlib.ExitStack() as stack:

        def register_resource(resource):
            stack.callback(resource.stop)
            return resource

        yield register_resource


@pytest.fixture
def mediamtx(tmp_path, stop_on_teardown):
    return stop_on_teardown(Mediamtx(tmp_path)).start()


@pytest.fixture
def mosquitto(tmp_path, stop_on_teardown):
    """Not started."""
    return stop_on_teardown(Mosquitto(tmp_path))


@pytest.fixture
def start_watch(tmp_path, stop_on_teardown):
    return lambda config: stop_on_teardown(WatchProcess(tmp_path, config))
