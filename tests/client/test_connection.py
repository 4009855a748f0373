import asyncio
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tourwatch
from tests.certificates import write_certificates
from tests.client.scene import FAST_SETTINGS, LEARNING_FRAMES, render_image, train_preset
from tourwatch import Tls

SECRET = "s3cret-t0ken"


def test_unavailable_error_names_the_target_within_the_deadline(connect, closed_address):
    started = time.monotonic()
    with pytest.raises(tourwatch.UnavailableError, match=f"{closed_address}.*refused"):
        connect(closed_address).list_cameras(timeout=0.5)
    assert time.monotonic() - started < 5


def test_a_call_is_retried_until_the_server_is_available(server, proxy, connect):
    proxy.upstream = None
    with pytest.raises(tourwatch.UnavailableError):
        connect(proxy.address, retry=False, timeout=600).list_cameras()
    threading.Timer(0.3, setattr, [proxy, "upstream", server.address]).start()
    assert connect(proxy.address).list_cameras() == []


def test_an_unresponsive_server_raises_deadline_exceeded(proxy, connect):
    sdk = connect(proxy.address)
    sdk.list_cameras()
    proxy.drop_responses = True
    with pytest.raises(tourwatch.DeadlineExceededError):
        sdk.list_cameras(timeout=0.2)


def test_a_frame_whose_reply_was_lost_is_learnt_once(proxy, client, connect):
    sdk = connect(proxy.address)
    train_preset(sdk)
    proxy.drop_responses = True
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(sdk.submit_frame, "gate", render_image(), preset="north", timestamp=3)
        while client.list_presets("gate")[0].frames_learnt == LEARNING_FRAMES and not reply.done():
            time.sleep(0.01)
        proxy.drop_connections()
    assert reply.result().status == "ok"
    assert client.list_presets("gate")[0].frames_learnt == LEARNING_FRAMES + 1


def test_overload_is_retried_or_raised(start_server, connect):
    address = start_server(max_queued_bytes=2 * 640 * 480 * 3).address
    image = np.tile(render_image(), (4, 4, 1))

    def submit_burst(sdk):
        sdk.register_pose("gate", "north", **FAST_SETTINGS)
        with ThreadPoolExecutor(16) as pool:
            calls = [pool.submit(sdk.submit_frame, "gate", image, preset="north") for _ in range(32)]
        return [call.exception() for call in calls if call.exception()]

    shed = submit_burst(connect(address, retry=False))
    assert shed
    assert all(isinstance(error, tourwatch.OverloadedError) and error.retry_after > 0 for error in shed)
    assert submit_burst(connect(address)) == []


def test_a_limit_is_not_retried(start_server, connect):
    sdk = connect(start_server(max_cameras=1).address, timeout=600)
    sdk.configure_camera("one")
    with pytest.raises(tourwatch.LimitExceededError, match="max_cameras"):
        sdk.configure_camera("two")


def test_a_closed_client_raises_closed_error(sdk):
    sdk.close()
    for call in (sdk.list_cameras, sdk.watch_events, lambda: sdk.open_stream("gate")):
        with pytest.raises(tourwatch.ClosedError):
            call()


def test_closing_the_client_cancels_a_pending_call(proxy, connect):
    sdk = connect(proxy.address, timeout=600)
    sdk.list_cameras()
    proxy.drop_responses = True
    with ThreadPoolExecutor() as pool:
        pending_call = pool.submit(sdk.list_cameras)
        time.sleep(0.1)
        sdk.close()
        assert isinstance(pending_call.exception(10), tourwatch.ClosedError)


def test_a_task_that_is_cancelled_as_its_client_closes_stays_cancelled(proxy):
    async def scenario():
        async with tourwatch.AsyncClient(proxy.address) as sdk:
            await sdk.list_cameras()
            proxy.drop_responses = True
            pending_call = asyncio.create_task(sdk.list_cameras())
            await asyncio.sleep(0.1)
            pending_call.cancel()
        await asyncio.wait([pending_call])
        assert pending_call.cancelled()

    asyncio.run(scenario())


def test_errors_are_classified_by_status_code_not_message(sdk):
    with pytest.raises(tourwatch.NotFoundError):
        sdk.list_presets("RST_STREAM", timeout=2)


def test_tokens_are_sent_and_never_logged(start_server, connect, capfd):
    address = start_server(write_token=SECRET + "w", read_token=SECRET + "r").address
    writer = connect(address, token=SECRET + "w\n")
    train_preset(writer)
    output_text = repr(writer)
    for token, error in {
        None: tourwatch.UnauthenticatedError,
        SECRET: tourwatch.UnauthenticatedError,
        SECRET + "r": tourwatch.PermissionDeniedError,
        SECRET + "\nw": tourwatch.InvalidArgumentError,
        SECRET + "é": tourwatch.InvalidArgumentError,
    }.items():
        for call in (
            lambda sdk: sdk.delete_camera("gate"),
            lambda sdk: list(sdk.stream_frames("gate", [render_image()])),
        ):
            with pytest.raises(error) as caught:
                call(connect(address, token=token))
            output_text += "".join(traceback.format_exception(caught.value))
    assert SECRET not in output_text + "".join(capfd.readouterr())


def test_mutual_tls(start_server, connect, tmp_path):
    ca, certificate, key = write_certificates(tmp_path, ["tourwatch.test"], loopback=False)
    address = start_server(tls_cert=certificate, tls_key=key, tls_client_ca=ca).address
    train_preset(connect(address, tls=Tls(ca, certificate, key, server_name="tourwatch.test")))
    for tls in (False, True, Tls(ca, server_name="tourwatch.test"), Tls(ca, certificate, key)):
        with pytest.raises(tourwatch.UnavailableError):
            connect(address, tls=tls, retry=False).list_cameras()


def test_errors_name_the_invalid_connection_option(connect, closed_address, tmp_path):
    for expected_message, tls in {
        "missing.pem": Tls(tmp_path / "missing.pem"),
        "both": Tls(certificate="client.pem"),
        "not its content$": Tls(ca="-----BEGIN CERTIFICATE-----"),
    }.items():
        with pytest.raises(tourwatch.InvalidArgumentError, match=expected_message):
            connect(closed_address, tls=tls)
    with pytest.raises(tourwatch.InvalidArgumentError, match="HOST:PORT"):
        connect(f"http://{closed_address}")
