import cv2
import numpy as np
import pytest

from tourwatch_server.evaluation import Counts, LabeledScene, PixelCounts, count_frame, count_pixels, find_scenes

LABELS = np.array([[255, 255, 255, 0, 50, 0, 85, 170]], np.uint8)


def write_scene(directory, frame_numbers):
    for subdirectory, prefix in [("input", "in"), ("groundtruth", "gt")]:
        (directory / subdirectory).mkdir(parents=True)
        for number in frame_numbers:
            cv2.imwrite(str(directory / subdirectory / f"{prefix}{number}.png"), LABELS)


def test_shadows_are_background_and_unknown_labels_are_ignored():
    counts = count_pixels(np.array([[255, 85, 0, 0, 255, 0, 255, 255]], np.uint8), LABELS)
    assert counts == PixelCounts(true_positives=1, false_positives=1, false_negatives=2)
    assert (counts.recall, counts.precision, counts.f_measure) == (1 / 3, 0.5, 0.4)


def test_a_missing_mask_counts_all_foreground_as_false_negatives():
    assert count_pixels(None, LABELS) + count_pixels(LABELS, LABELS) == PixelCounts(3, 0, 3)
    assert PixelCounts().f_measure == 0


def test_a_mask_of_another_shape_is_rejected():
    with pytest.raises(ValueError, match=r"shape \(2, 8\)"):
        count_pixels(np.zeros((2, 8), np.uint8), LABELS)


def test_only_frames_in_the_temporal_region_are_scored(tmp_path):
    write_scene(tmp_path / "baseline" / "road", range(8, 13))
    (tmp_path / "baseline" / "road" / "temporalROI.txt").write_bytes(b"\xef\xbb\xbf9 11\r\n")
    (scene,) = find_scenes(tmp_path)
    assert (list(scene.input_paths), list(scene.label_paths)) == ([8, 9, 10, 11, 12], [9, 10, 11])
    assert scene.read_labels(8) is None
    assert np.array_equal(scene.read_labels(9), LABELS)


def test_a_directory_without_labels_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="no labels"):
        LabeledScene.from_directory(tmp_path)


def test_find_scenes_follows_symbolic_links(tmp_path):
    write_scene(tmp_path / "elsewhere", [1, 2])
    (tmp_path / "picked").mkdir()
    (tmp_path / "picked/yard").symlink_to(tmp_path / "elsewhere")
    assert [scene.directory.name for scene in find_scenes(tmp_path / "picked")] == ["yard"]


@pytest.mark.parametrize(("covered_rows", "expected_recall"), [(2, 1), (1, 0)])
def test_an_object_is_detected_from_a_quarter_of_its_area(covered_rows, expected_recall):
    labels, mask = np.zeros((2, 40, 70), np.uint8)
    labels[:8, :8] = labels[20, :59] = 255  # the second is too small to count
    mask[:covered_rows] = 255
    assert count_frame(mask, labels).object_recall == expected_recall


@pytest.mark.parametrize(
    ("background_pixels", "foreground_pixels", "is_false"), [(60, 2, True), (60, 3, False), (59, 0, False)]
)
def test_a_false_component_is_mostly_on_background(background_pixels, foreground_pixels, is_false):
    labels, mask = np.full((100, 100), 170, np.uint8), np.eye(100, dtype=np.uint8) * 255
    labels[:background_pixels], labels[background_pixels : background_pixels + foreground_pixels] = 50, 255
    counts = sum([count_frame(mask, labels), count_frame(None, labels)], Counts())
    assert counts.false_alarm_rate == is_false / 2


def test_frame_times_come_from_the_times_file_or_the_default_interval(tmp_path):
    write_scene(tmp_path, [8, 9, 10])
    assert LabeledScene.from_directory(tmp_path).read_times(30) == {8: 0, 9: 30, 10: 60}
    (tmp_path / "times.txt").write_bytes(b"\xef\xbb\xbf100\r\n100.5\r\n700\r\n\r\n")
    assert LabeledScene.from_directory(tmp_path).read_times(30) == {8: 0, 9: 0.5, 10: 600}
