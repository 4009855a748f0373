import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tourwatch
from tests.client.scene import BOX, FAST_SETTINGS, LEARNING_FRAMES, make_frames, render_image, train_preset
from tourwatch import Frame, RefusedFrame, Verdict


def test_invalid_frames_are_rejected_in_order(sdk):
    train_preset(sdk)
    sent = [
        Frame(render_image(BOX), preset="north", timestamp=3, frame_id="a"),
        Frame(b"junk", preset="north", frame_id="b"),
        Frame(render_image() / 255, frame_id="c"),
        Frame(render_image(), preset="south", frame_id="d"),
        Frame(render_image(), preset="north", timestamp=3.1, frame_id="e"),
    ]
    first, *refused, last = outcomes = list(sdk.stream_frames("gate", sent, with_mask=True))
    assert [outcome.frame_id for outcome in outcomes] == list("abcde")
    assert [type(outcome.error) for outcome in refused] == [tourwatch.InvalidArgumentError] * 2 + [
        tourwatch.NotFoundError
    ]
    assert first.mask.any()
    assert not last.mask.any()


def test_a_frame_over_the_message_limit_does_not_end_the_stream(start_server, connect):
    sdk = connect(start_server(max_message_bytes=100_000).address)
    sdk.register_pose("gate", "north", **FAST_SETTINGS)
    sent = [*make_frames(3), Frame(np.tile(render_image(), (2, 2, 1)), preset="north"), *make_frames(3, start=3)]
    outcomes = list(sdk.stream_frames("gate", sent))
    assert [type(outcome) for outcome in outcomes] == [Verdict] * 3 + [RefusedFrame] + [Verdict] * 3
    assert isinstance(outcomes[3].error, tourwatch.LimitExceededError)
    assert sdk.list_presets("gate")[0].frames_learnt == 6


@pytest.mark.parametrize("limit", [1, 3])
def test_read_ahead_is_limited_to_max_in_flight(sdk, limit):
    sdk.register_pose("gate", "north", **FAST_SETTINGS)
    consumed_frames = []
    source = (consumed_frames.append(frame) or frame for frame in make_frames(12))
    read_ahead_counts = [
        len(consumed_frames) - index for index, _ in enumerate(sdk.stream_frames("gate", source, max_in_flight=limit))
    ]
    assert len(read_ahead_counts) == 12
    assert max(read_ahead_counts) <= limit


def test_the_callers_array_may_be_reused(sdk):
    train_preset(sdk)
    image = render_image(BOX)
    with sdk.open_stream("gate", max_in_flight=1) as stream:
        frame_id = stream.send(Frame(image, preset="north", timestamp=3))
        image[:] = render_image()
        with pytest.raises(tourwatch.InvalidArgumentError, match="in flight"):
            stream.send(image)
        verdict = stream.receive()
    assert (verdict.frame_id, len(verdict.blobs)) == (frame_id, 1)


def test_in_flight_frames_are_resent_and_learnt_once(proxy, client, connect):
    sdk = connect(proxy.address)
    train_preset(sdk)
    with sdk.open_stream("gate") as stream:
        proxy.drop_responses = True
        sent = [stream.send(frame) for frame in make_frames(4, start=LEARNING_FRAMES)]
        while client.list_presets("gate")[0].frames_learnt == LEARNING_FRAMES:
            assert stream.receive(wait=0.02) is None
        proxy.drop_connections()
        assert [stream.receive().frame_id for _ in sent] == sent
    assert client.list_presets("gate")[0].frames_learnt == LEARNING_FRAMES + 4


def test_a_stream_fails_over_to_another_server(server, start_server, proxy, connect):
    replacement_server = start_server()
    for address in (server.address, replacement_server.address):
        connect(address).register_pose("gate", "north", **FAST_SETTINGS)
    times = []
    for verdict in connect(proxy.address).stream_frames("gate", make_frames(20)):
        times.append(verdict.timestamp)
        if len(times) == 5:
            proxy.upstream = replacement_server.address
            server.stop()
    assert times == [index / 10 for index in range(20)]


def test_shed_frames_are_resent_or_refused(start_server, connect):
    address = start_server(max_queued_bytes=640 * 480 * 3).address
    sent = [Frame(np.tile(render_image(), (4, 4, 1)), preset="north")] * 12
    connect(address).register_pose("gate", "north", **FAST_SETTINGS)
    shed = [
        outcome
        for outcome in connect(address, retry=False).stream_frames("gate", sent)
        if isinstance(outcome, RefusedFrame)
    ]
    assert {type(outcome.error) for outcome in shed} == {tourwatch.OverloadedError}
    assert [type(outcome) for outcome in connect(address).stream_frames("gate", sent)] == [Verdict] * 12


def test_a_slow_caller_does_not_cause_a_timeout(proxy, connect):
    sdk = connect(proxy.address)
    train_preset(sdk)
    with sdk.open_stream("gate", timeout=1) as stream:
        proxy.drop_responses = True
        stream.send(Frame(render_image(), preset="north"))
        proxy.drop_connections()
        time.sleep(1.1)
        assert stream.receive().status == "ok"


def test_a_stream_times_out_on_an_unavailable_or_unresponsive_server(closed_address, proxy, connect):
    with pytest.raises(tourwatch.UnavailableError, match=closed_address):
        list(connect(closed_address, timeout=0.4).stream_frames("gate", make_frames(2)))
    proxy.drop_responses = True
    with pytest.raises(tourwatch.DeadlineExceededError):
        list(connect(proxy.address, timeout=0.2).stream_frames("gate", make_frames(2)))


def test_closing_the_client_wakes_a_receiver(proxy, connect):
    proxy.drop_responses = True
    sdk = connect(proxy.address, timeout=float("inf"))
    stream = sdk.open_stream("gate")
    stream.send(render_image())
    with ThreadPoolExecutor() as pool:
        pending_call = pool.submit(stream.receive)
        time.sleep(0.1)
        sdk.close()
        assert isinstance(pending_call.exception(10), tourwatch.ClosedError)
