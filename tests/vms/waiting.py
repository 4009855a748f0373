import contextlib
import time

from tests.programs import wait_until


def wait_for_response(send_request):
    """Repeat ``send_request`` until a server that is starting accepts it, and return its result."""

    def try_request():
        with contextlib.suppress(OSError):
            return send_request()
        time.sleep(0.5)
        return None

    return wait_until(try_request, timeout=300)
