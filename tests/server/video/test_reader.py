import itertools
import os
import socket
import threading
import time

import av
import numpy as np
import pytest

from tests.programs import wait_until
from tests.server.connectors.rtsp_camera import add_encoder
from tests.server.video.clips import ESCAPED_PASSWORD, get_luma, make_test_image, serve_rtsp_camera, write_clip
from tourwatch_server.video.frame import SourceError
from tourwatch_server.video.prefetch import FramePrefetcher
from tourwatch_server.video.sources import open_source
from tourwatch_server.video.urls import redact_urls

TEST_IMAGES = [make_test_image(index) for index in range(12)]
X265_OPTIONS = {"codec": "libx265", "x265-params": "log-level=none:pools=none", "tune": "zerolatency"}


def read_frames(path, **options):
    return list(open_source(str(path), **options).read_frames())


def get_corner_levels(frame):
    return int(get_luma(frame)[6, 6]), int(get_luma(frame)[-6, -6])


@pytest.mark.parametrize(
    ("name", "size", "encoder_options"),
    [
        ("a.mp4", (96, 64), {}),
        ("a.ts", (96, 64), {}),
        ("a.h264", (96, 64), {}),
        ("12:30 é.mkv", (96, 64), X265_OPTIONS),
        ("ten-bit.mkv", (96, 64), {"pix_fmt": "yuv420p10le"}),
        ("full-range.avi", (96, 64), {"codec": "mjpeg", "pix_fmt": "yuvj422p"}),
        ("full-range.mkv", (96, 64), {"codec": "libvpx-vp9", "full_range": True}),
        ("odd.mkv", (97, 65), {"codec": "ffv1"}),
        ("odd.mp4", (97, 65), {"pix_fmt": "yuv444p"}),
        ("grey.mkv", (96, 64), {"codec": "ffv1", "pix_fmt": "gray"}),
        ("rgb.mov", (96, 64), {"codec": "png", "pix_fmt": "rgb24"}),
    ],
)
def test_every_format_is_converted_to_video_range_i420(tmp_path, monkeypatch, name, size, encoder_options):
    write_clip(tmp_path / name, [make_test_image(index, size) for index in range(5)], **encoder_options)
    monkeypatch.chdir(tmp_path)
    frames = read_frames(name)
    assert [frame.number for frame in frames] == [1, 2, 3, 4, 5]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08, 0.12, 0.16], abs=0.002)
    assert (frames[0].image.format, frames[0].image.width, frames[0].image.height) == ("i420", *size)
    assert get_corner_levels(frames[0]) == pytest.approx((235, 16), abs=4)


def test_variable_frame_rate_keeps_timestamps_unless_overridden(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", TEST_IMAGES[:4], times=[5, 5.04, 7, 7.5])
    assert [frame.time for frame in read_frames(clip)] == [0, 0.04, 2, 2.5]
    assert [frame.time for frame in read_frames(clip, frame_interval=30)] == [0, 30, 60, 90]


@pytest.mark.parametrize(
    ("degrees", "shape", "white_position"),
    [(90, (96, 64), (-6, 6)), (-90, (96, 64), (6, -6)), (180, (64, 96), (-6, -6))],
)
def test_rotation_metadata_is_applied(tmp_path, degrees, shape, white_position):
    plane = get_luma(read_frames(write_clip(tmp_path / "a.mp4", TEST_IMAGES[:2], rotation=degrees))[0])
    assert plane.shape == shape
    assert plane[white_position] > 225


def test_interlaced_video_is_deinterlaced(tmp_path):
    interlaced = make_test_image()
    interlaced[::2, 30:60] = 230
    plane = get_luma(read_frames(write_clip(tmp_path / "a.mp4", [interlaced] * 2, flags="+ildct+ilme"))[0])
    assert np.ptp(plane[8:56, 40]) < 15


def test_damaged_packet_yields_error_frames_in_presentation_order(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", TEST_IMAGES, g="6", bf="1", b_strategy="0", sc_threshold="0")
    with av.open(clip) as container:
        packet = [packet for packet in container.demux() if packet.size][2]  # the B-frame with index 1
    data = bytearray(clip.read_bytes())
    data[packet.pos : packet.pos + 4] = b"\xff" * 4
    clip.write_bytes(data)
    frames = read_frames(clip)
    assert [frame.time for frame in frames] == pytest.approx([index / 25 for index in range(12)])
    assert [frame.number for frame in frames if frame.image is None] == [2]
    assert "damaged" in frames[1].error


@pytest.mark.parametrize("name", ["a.avi", "a.h264", "a.ts"])
def test_b_frames_have_increasing_times_at_the_stream_rate(tmp_path, caplog, name):
    options = {"output_ts_offset": str(2**33 / 90_000 - 2)} if name == "a.ts" else {}  # a timestamp rollover
    with av.open(tmp_path / name, "w", options=options) as container:
        stream = add_encoder(container, (96, 64), 10, bf="3", b_strategy="0")
        for index in range(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_test_image(index), "bgr24")))
        container.mux(stream.encode(None))
    assert [frame.time for frame in read_frames(tmp_path / name)] == pytest.approx(np.arange(40) / 10)
    assert caplog.text == ""


@pytest.mark.parametrize(("codec", "pixel_format"), [("ffv1", "gray16le"), ("png", "gray16be")])
def test_thermal_video_keeps_its_contrast(tmp_path, codec, pixel_format):
    image = np.tile(np.linspace(7800, 8200, 96).astype(np.uint16), (64, 1))
    with av.open(tmp_path / "a.nut", "w") as container:
        stream = add_encoder(container, (96, 64), 10, codec, pixel_format)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray16le")) + stream.encode(None))
    assert np.ptp(get_luma(read_frames(tmp_path / "a.nut")[0])) > 100


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_truncated_file_yields_its_frames_and_a_warning(tmp_path, caplog, name):
    clip = write_clip(tmp_path / name, 10 * TEST_IMAGES, codec="ffv1")
    assert (len(read_frames(clip)), caplog.text) == (120, "")
    with av.open(clip) as container:
        middle_offset = [packet.pos for packet in container.demux()][60]
    os.truncate(clip, middle_offset)
    assert len(read_frames(clip)) in (60, 61)  # a partial packet yields a damaged frame
    assert f"{name} is truncated" in caplog.text


def test_metadata_need_not_be_utf_8(tmp_path):
    clip = write_clip(tmp_path / "a.avi", TEST_IMAGES, codec="ffv1")
    assert b"Lavf" in clip.read_bytes()
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(read_frames(clip)) == 12


@pytest.mark.parametrize(("name", "content"), [("a.mp4", b""), ("a.mp4", b"junk" * 99), ("a.txt", b"a note\n" * 999)])
def test_non_video_file_is_rejected_with_its_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=name):
        read_frames(tmp_path / name)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://admin:p@s/s w#rd@cam:554/live", "rtsp://***@cam:554/live"),
        ("rtsp://cam/user=admin_password=abc_channel=1.sdp", "rtsp://cam/user=admin_password=***"),
        ("http://cam/video.cgi?u=admin&p=abc", "http://cam/video.cgi?***"),
        ("rtsp://cam/live", "rtsp://cam/live"),
    ],
)
def test_url_secrets_are_redacted(url, expected):
    assert redact_urls(f"cannot open {url} today") == f"cannot open {expected} today"


@pytest.mark.parametrize("scheme", ["rtsp://", "rtsp:/", ""])
def test_unresponsive_or_mistyped_url_fails_without_leaking_password(scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(SourceError) as raised:
        open_source(f"{scheme}admin:{ESCAPED_PASSWORD}@127.0.0.1:{listener.getsockname()[1]}/live", timeout=0.3)
    assert ESCAPED_PASSWORD not in str(raised.value)
    assert ("timed out" if scheme == "rtsp://" else "no file or directory") in str(raised.value)


@pytest.mark.parametrize(
    "encoder_options",
    [
        {"tune": "zerolatency"},
        X265_OPTIONS,
        {"codec": "mjpeg", "pix_fmt": "yuvj420p", "huffman": "default", "force_duplicated_matrix": "1"},
    ],
    ids=["h264", "h265", "mjpeg"],
)
def test_rtsp_frames_have_stream_timestamps(tmp_path, encoder_options):
    with serve_rtsp_camera(tmp_path, **encoder_options) as (url, _):
        source = open_source(url)
        frames = list(itertools.islice((frame for frame in source.read_frames() if frame.image), 8))
    assert source.is_live
    assert source.is_real_time
    assert ESCAPED_PASSWORD not in source.name
    assert np.diff([frame.time for frame in frames[2:]]) == pytest.approx(0.04, abs=0.002)
    assert get_corner_levels(frames[-1]) == pytest.approx((235, 16), abs=6)


def test_wrong_password_is_reported_as_the_cause(tmp_path):
    with (
        serve_rtsp_camera(tmp_path, tune="zerolatency") as (url, _),
        pytest.raises(SourceError, match="password is wrong"),
    ):
        open_source(url.replace(ESCAPED_PASSWORD, "other"))


@pytest.mark.parametrize(("is_real_time", "expected_numbers"), [(False, range(1, 13)), (True, range(5, 13))])
def test_prefetcher_drops_oldest_frames_only_for_real_time_source(tmp_path, is_real_time, expected_numbers):
    source = open_source(str(write_clip(tmp_path / "a.mp4", TEST_IMAGES)))
    source.is_real_time = is_real_time
    with FramePrefetcher(source, threading.Event()) as frames:
        wait_until(lambda: frames._is_closed if is_real_time else len(frames._buffer) == 8)
        assert [frame.number for frame in frames] == list(expected_numbers)


def test_pipe_drops_no_frames_and_may_change_resolution(tmp_path):
    parts = [
        write_clip(tmp_path / "a.h264", [make_test_image(size=size)] * 12).read_bytes()
        for size in ((96, 64), (128, 80))
    ]
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[b"".join(parts)], daemon=True).start()
    source = open_source(str(tmp_path / "pipe"))
    with FramePrefetcher(source, threading.Event()) as frames:
        time.sleep(0.3)
        assert [get_luma(frame).shape for frame in frames] == 12 * [(64, 96)] + 12 * [(80, 128)]
    assert source.is_live
