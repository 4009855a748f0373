import json

import cv2
import numpy as np
import pytest

from tests.server.cli.commands import expect_error, expect_success, run_cli
from tests.server.video.clips import write_images

LABELS = np.array([[255, 255, 255, 0, 50, 170]], np.uint8)
PARTLY_CORRECT_MASK = np.array([[255, 255, 0, 0, 255, 255]], np.uint8)


@pytest.fixture
def root(tmp_path):
    for scene, second_mask in (("day/yard", PARTLY_CORRECT_MASK), ("night/gate", np.full_like(LABELS, 85))):
        write_images(tmp_path / "labels" / scene / "groundtruth", {"gt000008.png": LABELS, "gt000009.png": LABELS})
        write_images(tmp_path / "runs" / scene / "masks", {"bin8.png": PARTLY_CORRECT_MASK, "bin9.png": second_mask})
    return tmp_path


@pytest.mark.parametrize(("results", "labels"), [("", ""), ("masks", "groundtruth")])
def test_one_scene_is_scored_as_a_table(root, results, labels):
    table = expect_success("score", root / "runs/night/gate" / results, root / "labels/night/gate" / labels)
    assert " ".join(table.split()) == "Recall Precision F Object recall False alarms gate 0.333 0.667 0.444 0.000 0.000"


def test_many_scenes_are_scored_with_their_mean(root):
    scores = json.loads(expect_success("score", root / "runs", root / "labels", "--json"))
    assert list(scores["scenes"]) == ["day/yard", "night/gate"]
    assert scores["mean"]["f_measure"] == pytest.approx((2 / 3 + 4 / 9) / 2)


def test_a_missing_mask_or_swapped_arguments_are_errors(root):
    (root / "runs/day/yard/masks/bin9.png").unlink()
    assert "the first is number 9" in expect_error("score", root / "runs", root / "labels")
    assert "results first" in expect_error("score", root / "labels", root / "runs")


def test_a_size_mismatch_error_names_the_mask(root):
    write_images(root / "runs/day/yard/masks", {"bin9.png": PARTLY_CORRECT_MASK.T})
    assert "bin9.png and " in expect_error("score", root / "runs", root / "labels")


@pytest.mark.parametrize(
    ("directory", "stem"), [("runs/day/yard/masks", "bin"), ("labels/day/yard/groundtruth", "gt00000")]
)
def test_foreground_value_1_and_duplicate_frame_numbers_are_errors(root, directory, stem):
    write_images(root / directory, {f"{stem}{number}.png": PARTLY_CORRECT_MASK // 255 for number in (8, 9)})
    assert f"{directory} is 1;" in expect_error("score", root / "runs", root / "labels")
    write_images(root / directory, {"copy 9.png": PARTLY_CORRECT_MASK})
    assert "both end in the number 9" in expect_error("score", root / "runs", root / "labels")


def test_jpeg_masks_and_a_macos_archive_are_scored(tmp_path):
    disc = cv2.circle(np.zeros((64, 64), np.uint8), (30, 30), 15, 255, cv2.FILLED)
    write_images(tmp_path / "labels/yard/groundtruth", {"gt1.png": disc})
    write_images(tmp_path / "labels/__MACOSX/yard/groundtruth", {"._gt1.png": disc})
    write_images(tmp_path / "runs/yard", {"1.jpg": disc})
    assert (
        json.loads(expect_success("score", tmp_path / "runs", tmp_path / "labels", "--json"))["mean"]["f_measure"] == 1
    )


@pytest.mark.parametrize(("run_time", "has_warning"), [(600, False), (0.04, True)])
def test_a_run_that_ignored_the_times_file_gets_a_warning(root, run_time, has_warning):
    scene, run = root / "labels/day/yard", root / "runs/day/yard"
    write_images(scene / "input", {"in8.png": LABELS, "in9.png": LABELS})
    (scene / "times.txt").write_text("100\n700\n")
    (run / "results.jsonl").write_text(
        '{"frame": 8, "timestamp": 0}\n' + json.dumps({"frame": 9, "timestamp": run_time})
    )
    assert ("gives 600 s" in run_cli("score", run, scene).stderr) == has_warning
