import cv2
import numpy as np
import pytest

from tests.server.scenes import render_image
from tourwatch_models import Status, create_subtractor

ALGORITHMS = ["hybrid", "mode_tracking", "keypoint_density"]
PERSON = (100, 100, 30, 60)


def reload_model(subtractor):
    subtractor.load_state(subtractor.get_state())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_model_grows_after_a_small_first_frame_and_never_shrinks(algorithm):
    subtractor, image = create_subtractor(algorithm), render_image()
    small_image = cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA)
    subtractor.apply(small_image)
    for frame in (image, small_image):
        subtractor.apply(frame)
    assert subtractor.analysis_size == (160, 120)
    for _ in range(6):
        reload_model(subtractor)
        result = subtractor.apply(image)
        assert (result.status, len(result.blobs)) == (Status.OK, 0)
    for _ in range(5):
        subtractor.apply(small_image)
    assert (subtractor.analysis_size, subtractor.frames_learnt) == ((320, 240), 14)


def test_growth_does_not_absorb_an_object():
    subtractor = create_subtractor()
    for second in range(5):
        subtractor.apply(cv2.resize(render_image(), (160, 120), interpolation=cv2.INTER_AREA), second)
    results = [subtractor.apply(render_image(PERSON), second) for second in range(5, 40)]
    assert subtractor.analysis_size == (320, 240)
    assert {len(result.blobs) for result in results} == {1}
    assert len(subtractor.apply(render_image(), 40).blobs) == 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_another_aspect_ratio_is_learnt_only_once_it_has_lasted(algorithm):
    subtractor, image = create_subtractor(algorithm), render_image()
    wide_image = np.ascontiguousarray(image[30:210])
    frames = [image] * 3 + [wide_image, image] * 3 + [wide_image] * 4
    statuses = []
    for second, frame in enumerate(frames):
        reload_model(subtractor)
        statuses.append(subtractor.apply(frame, second).status)
    assert statuses[3:] == ["bad_frame", "ok"] * 3 + ["bad_frame", "bad_frame", "learning", "ok"]
