import av
import cv2
import pytest

from tests.server.video.clips import make_test_image
from tourwatch_server.video.writer import VideoWriter


def test_output_is_browser_compatible_for_irregular_sizes_and_times(tmp_path):
    path = tmp_path / "a.mp4"
    with VideoWriter(path) as writer:
        for time, size in [(100, (97, 65)), (100.2, (97, 65)), (50, (200, 100)), (50, (97, 65)), (9000, (97, 65))]:
            writer.write_frame(make_test_image(size=size), time)
    data = path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 98, 66)
        frames = list(container.decode())
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.4, 0.6, 1.6])
    assert (
        cv2.absdiff(frames[0].to_ndarray(format="bgr24"), cv2.resize(make_test_image(size=(97, 65)), (98, 66))).mean()
        < 3
    )
