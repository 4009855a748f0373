import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.video.clips import make_test_image, write_clip
from tourwatch_server.connectors.stream_reader import decode_at_rate
from tourwatch_server.video.h264 import FrameNumberChecker
from tourwatch_server.video.packets import PacketReader
from tourwatch_server.video.sources import open_source

TRANSPORT_PACKET_BYTES = 188
X264 = {"g": "20", "sc_threshold": "0"}
ENCODERS = {
    "h264": X264 | {"bf": "0"},
    "h264 baseline": X264 | {"profile": "baseline", "slices": "3"},
    "h264 b-frames": X264 | {"b_strategy": "0", "x264-params": "cqm=jvt"},
    "h264 open gop": X264 | {"b_strategy": "0", "x264-params": "open-gop=1"},
    "h264 intra refresh": X264 | {"g": "10", "bf": "0", "intra-refresh": "1"},
    "h265": {"codec": "libx265", "g": "20", "x265-params": "log-level=none:pools=none:scenecut=0"},
}


def copy_with_fault(source, target, packet_index, is_truncated):
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for index, packet in enumerate(packet for packet in reader.demux() if packet.size):
            if index == packet_index:
                if not is_truncated:
                    continue
                original, packet = packet, av.Packet(bytes(packet)[: packet.size * 3 // 4])
                packet.pts, packet.dts, packet.time_base = original.pts, original.dts, original.time_base
            packet.stream = stream
            writer.mux(packet)
    return target


def decode_as_run(path):
    return [frame.image.data.tobytes() for frame in open_source(str(path)).read_frames() if frame.image]


def decode_as_watch(path):
    return [frame.image.data.tobytes() for frame in decode_at_rate(PacketReader(str(path)), 120)]


def write_noisy_clip(path, encoder):
    noise = np.random.default_rng(0).integers(0, 20, (60, 64, 96, 1), np.uint8)
    return write_clip(path, [make_test_image(index) // 2 + noise[index] for index in range(60)], **ENCODERS[encoder])


@pytest.mark.parametrize("decode", [decode_as_run, decode_as_watch])
@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_no_frame_predicted_from_a_lost_frame_is_passed_on(tmp_path, encoder, suffix, decode):
    clip = write_noisy_clip(tmp_path / f"a.{suffix}", encoder)
    expected = decode_as_run(clip)
    assert len(expected) == 60
    for packet_index in (5, 6, 7, 20):
        actual = decode(copy_with_fault(clip, tmp_path / f"b.{suffix}", packet_index, is_truncated=False))
        assert set(actual) <= set(expected)
        assert expected[50] in actual


@pytest.mark.parametrize("encoder", ["h264", "h264 b-frames"])
def test_no_frame_predicted_from_a_truncated_frame_is_passed_on(tmp_path, encoder):
    clip = write_noisy_clip(tmp_path / "a.ts", encoder)
    actual, expected = decode_as_run(copy_with_fault(clip, tmp_path / "b.ts", 5, True)), decode_as_run(clip)
    assert set(actual) < set(expected)
    assert actual[-40:] == expected[20:]


@pytest.mark.parametrize("decode", [decode_as_run, decode_as_watch])
@pytest.mark.parametrize("encoder", ["h264", "h265"])
def test_no_frame_predicted_from_a_key_frame_with_a_lost_transport_packet_is_passed_on(tmp_path, encoder, decode):
    clip = write_noisy_clip(tmp_path / "a.ts", encoder)
    expected, data = decode_as_run(clip), clip.read_bytes()
    with av.open(clip) as reader:
        start, end = [packet.pos for packet in reader.demux() if packet.size][20:22]
    for offset in range(start, end, TRANSPORT_PACKET_BYTES):
        (tmp_path / "b.ts").write_bytes(data[:offset] + data[offset + TRANSPORT_PACKET_BYTES :])
        actual = decode(tmp_path / "b.ts")
        assert set(actual) <= set(expected)
        assert expected[50] in actual


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_no_frame_predicted_from_a_truncated_h265_sample_is_passed_on(tmp_path, suffix):
    clip = write_noisy_clip(tmp_path / f"a.{suffix}", "h265")
    actual, expected = decode_as_run(copy_with_fault(clip, tmp_path / f"b.{suffix}", 5, True)), decode_as_run(clip)
    assert set(actual) < set(expected)
    assert actual[-40:] == expected[20:]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.binary(max_size=40), st.lists(st.binary(max_size=40), max_size=3), st.sampled_from([0x67, 0x41, 0x65]))
def test_frame_number_checker_accepts_any_bytes(extradata, payloads, unit_header):
    checker = FrameNumberChecker(extradata)
    for payload in payloads:
        assert checker.detect_gap(memoryview(bytes([0, 0, 1, unit_header]) + payload)) in (True, False)
