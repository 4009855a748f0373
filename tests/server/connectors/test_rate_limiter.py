import av
import numpy as np
import pytest

from tests.server.connectors.rtsp_camera import add_stream
from tourwatch_server.connectors import stream_reader
from tourwatch_server.connectors.rate_limiter import DecodeMode, FrameRateLimiter
from tourwatch_server.video.packets import PacketReader


def simulate_stream(fps, keyframe_interval=25, get_timestamp=lambda time: time, decode_seconds=0.0):
    """Simulate 60 s at 25 fps. Return the capture times and the latencies of the frames that are sent."""
    limiter, now, sent_frames = FrameRateLimiter(fps), 0.0, []
    for index in range(60 * 25):
        time, is_keyframe = index / 25, index % keyframe_interval == 0
        now = max(now, time)
        limiter.record_packet(get_timestamp(time), is_keyframe, now)
        if limiter.decode_mode is DecodeMode.ALL or (limiter.decode_mode is DecodeMode.KEYFRAMES and is_keyframe):
            now += decode_seconds
            if limiter.try_acquire():
                sent_frames.append((time, now - time))
    return np.array(sent_frames).T


@pytest.mark.parametrize(("fps", "expected"), [(0.5, 30), (1, 60), (7, 420), (25, 1500), (60, 1500)])
def test_output_rate_matches_fps(fps, expected):
    assert len(simulate_stream(fps)[0]) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    "get_timestamp",
    [lambda _: None, lambda _: 7.0, lambda t: t % 20, lambda t: t + 1e6 * (t > 30), lambda t: 0.9995 * t],
)
def test_invalid_camera_timestamps_do_not_stall_frames(get_timestamp):
    times, _ = simulate_stream(5, get_timestamp=get_timestamp)
    assert np.diff(times).max() < 0.3


def test_slow_decoder_skips_the_backlog():
    times, latencies = simulate_stream(5, decode_seconds=0.08)
    assert latencies.max() < 2.3
    assert np.diff(times).max() < 3.7  # the backlog, the time to skip it, and the wait for a keyframe


@pytest.mark.parametrize(("codec", "options"), [("h264", {"bf": "2"}), ("h265", {}), ("mjpeg", {})])
def test_only_keyframes_are_decoded_if_frequent_enough(tmp_path, monkeypatch, codec, options):
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = add_stream(container, codec, (96, 64), 10, keyframe_interval=5)
        stream.codec_context.options |= options
        for index in range(100):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 96), 2 * index, np.uint8), "gray")))
        container.mux(stream.encode())
    decode_calls, decode = [], stream_reader._decode_latest_frame
    monkeypatch.setattr(
        stream_reader, "_decode_latest_frame", lambda *packets: decode_calls.append(1) or decode(*packets)
    )

    frames = list(stream_reader.decode_at_rate(PacketReader(str(tmp_path / "clip.mp4")), 2))

    indices = [(int(frame.image.data[0]) - 16) * 255 / 219 / 2 for frame in frames]
    assert indices[-17:] == pytest.approx(range(15, 100, 5), abs=1.2)
    assert len(decode_calls) <= 30
