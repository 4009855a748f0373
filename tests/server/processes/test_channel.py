import pickle
import signal
import socket
import threading

import numpy as np
import pytest

from tourwatch_server.cameras.registry import CameraNotFoundError
from tourwatch_server.domain.frames import FrameRequest, RawImage
from tourwatch_server.errors import OverloadedError
from tourwatch_server.processes.channel import Channel
from tourwatch_server.storage.database import StoreError


@pytest.fixture
def channels():
    channels = [Channel(connection) for connection in socket.socketpair()]
    yield channels
    for channel in channels:
        channel.close()


def test_a_frame_survives_a_signal_that_interrupts_its_transfer(channels):
    pixels, received = np.random.default_rng(0).bytes(40 * 2**20), []
    request = FrameRequest("gate", RawImage(1, 64, 64, memoryview(pixels)[1:], range(2)), "north", {"pan": 0.5})

    def interrupt_and_receive():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)  # the sender is blocked by now
        received.extend(channels[1].receive_message() for _ in range(2))

    previous_handler, receiver = (
        signal.signal(signal.SIGUSR1, lambda *_: None),
        threading.Timer(0.3, interrupt_and_receive),
    )
    receiver.start()
    channels[0].send_message(request)
    channels[0].send_message("next")
    receiver.join()
    signal.signal(signal.SIGUSR1, previous_handler)
    assert received == [FrameRequest("gate", RawImage(1, 64, 64, pixels[1:], (0, 1)), "north", {"pan": 0.5}), "next"]


def test_a_message_that_cannot_be_pickled_leaves_the_channel_usable(channels):
    with pytest.raises(TypeError):
        channels[0].send_message([b"data", threading.Lock()])
    channels[0].send_message("next")
    channels[0].close()
    assert channels[1].receive_message() == "next"
    with pytest.raises(EOFError):
        channels[1].receive_message()


@pytest.mark.parametrize("error", [CameraNotFoundError("gate"), OverloadedError("slow down", 2), StoreError("full")])
def test_an_error_keeps_its_type_message_and_attributes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
