import cv2
import numpy as np
import pytest

from tests.server.video.clips import make_test_image, write_images
from tourwatch_server.video.frame import SourceError
from tourwatch_server.video.sources import open_source


def read_frames(directory, **options):
    return list(open_source(str(directory), **options).read_frames())


def test_images_are_in_natural_order_and_other_files_are_ignored(tmp_path):
    write_images(tmp_path, dict.fromkeys(["Shot10.JPG", "shot2.png", "shot9.bmp", "._shot3.jpg"], make_test_image()))
    (tmp_path / "Thumbs.db").write_bytes(b"\0")
    (tmp_path / "old.jpg").mkdir()
    assert [(frame.file_name, frame.number, frame.time) for frame in read_frames(tmp_path, frame_interval=30)] == [
        ("shot2.png", 2, 0),
        ("shot9.bmp", 9, 30),
        ("Shot10.JPG", 10, 60),
    ]


@pytest.mark.parametrize("names", [["a.png", "b.png"], ["10-00-59.png", "10-01-00.png"], ["7.jpg", "7.png"]])
def test_frames_are_counted_if_file_numbers_do_not_increase(tmp_path, names):
    write_images(tmp_path, dict.fromkeys(names, make_test_image()))
    assert [(frame.number, frame.file_name) for frame in read_frames(tmp_path)] == list(enumerate(names, start=1))


@pytest.mark.parametrize(
    "stems",
    [["0.25", "0.5", "10.0"], ["gate_1700000000.25", "gate_1700000000.5", "gate_1700000001"], ["cam1.9", "cam1.10"]],
)
def test_fractional_timestamps_are_sorted_numerically(tmp_path, stems):
    write_images(tmp_path, {f"{stem}.png": make_test_image() for stem in stems})
    assert [frame.file_name for frame in read_frames(tmp_path)] == [f"{stem}.png" for stem in stems]


@pytest.mark.parametrize(
    ("suffix", "gain", "offset"), [("png", 257, 0), ("png", 16, 0), ("tiff", 2, 7500)], ids=["16", "12", "thermal"]
)
def test_high_bit_depth_images_share_one_range_and_keep_contrast(tmp_path, suffix, gain, offset):
    background = np.tile(np.linspace(60, 160, 96).astype(np.uint16), (64, 1)) * gain + offset
    with_object = background.copy()
    with_object[:20, :20], background[0, 0] = 200 * gain + offset, 65535  # a warm object, and a stuck pixel
    write_images(tmp_path, {f"1.{suffix}": background, f"2.{suffix}": with_object})
    first, second = (frame.image[..., 0] for frame in read_frames(tmp_path))
    assert np.array_equal(first[20:], second[20:])
    assert np.ptp(first[20:]) >= 100
    assert second[5, 5] - 30 > first[20:].max()


def test_cdnet_scene_is_read_from_input_directory(tmp_path):
    write_images(tmp_path, {"ROI.bmp": make_test_image()})
    write_images(tmp_path / "input", {"in000470.jpg": make_test_image()})
    assert [(frame.number, frame.file_name) for frame in read_frames(tmp_path)] == [(470, "in000470.jpg")]


@pytest.mark.parametrize(
    "tiff",
    [
        b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0",
        b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0",
    ],
)
def test_exif_orientation_is_applied(tmp_path, tiff):
    jpeg, exif = cv2.imencode(".jpg", make_test_image())[1].tobytes(), b"Exif\0\0" + tiff + bytes(4)
    (tmp_path / "1.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + jpeg[2:])
    assert cv2.absdiff(read_frames(tmp_path)[0].image, np.rot90(make_test_image(), -1)).mean() < 2


def test_unreadable_files_yield_frames_with_errors(tmp_path):
    (tmp_path / "1.jpg").touch()
    (tmp_path / "2.png").write_text("<html>")
    (tmp_path / "3.jpg").symlink_to(tmp_path / "gone")
    assert [(frame.image, bool(frame.error)) for frame in read_frames(tmp_path)] == 3 * [(None, True)]


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(SourceError, match="contains no images"):
        read_frames(tmp_path)


@pytest.mark.parametrize("subdirectory", ["", "input"])
def test_times_file_is_used_unless_an_interval_is_given(tmp_path, subdirectory):
    write_images(tmp_path / "input", dict.fromkeys(["1.png", "2.png"], make_test_image()))
    (tmp_path / "times.txt").write_text("5\n605\n")
    assert [frame.time for frame in read_frames(tmp_path / subdirectory)] == [0, 600]
    assert [frame.time for frame in read_frames(tmp_path / subdirectory, frame_interval=2)] == [0, 2]


@pytest.mark.parametrize(
    ("text", "message"), [("0", "1 times for 2 images"), ("0\nnan", "line 2: expected"), ("2\n1", "line 2: 1 is less")]
)
def test_invalid_times_file_is_rejected(tmp_path, text, message):
    write_images(tmp_path, dict.fromkeys(["1.png", "2.png"], make_test_image()))
    (tmp_path / "times.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_frames(tmp_path)
