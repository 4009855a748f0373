"""The behaviour that ``Subtractor`` gives to every algorithm."""

import math

import numpy as np
import pytest

from tests.models.algorithms.hybrid.harness import SCENE, train_on_stream
from tests.models.scenes import make_scene, make_transform, warp_scene
from tourwatch_models import Algorithm, Status, create_subtractor
from tourwatch_models.registration import ImageRegistrar
from tourwatch_models.types import Size

OTHER_SCENE = make_scene(seed=5)
SEARCHING_ALGORITHMS = [Algorithm.HYBRID, Algorithm.KEYPOINT_DENSITY]


@pytest.fixture
def search_starts(monkeypatch):
    """The initial registration of each pose search."""
    starts, register = [], ImageRegistrar.register

    def record_search(registrar, frame, initial=None, screen_mask=None):
        starts.append(initial)
        return register(registrar, frame, initial, screen_mask)

    monkeypatch.setattr(ImageRegistrar, "register", record_search)
    return starts


@pytest.mark.parametrize("algorithm", list(Algorithm))
def test_model_is_relearnt_when_the_timeout_expires(algorithm):
    harness = train_on_stream(frame_count=3, algorithm=algorithm, register_frames=True)
    harness.subtractor.relearn_timeout_seconds = 100
    results = [harness.submit_frame(OTHER_SCENE, 30) for _ in range(6)]
    assert [result.status for result in results] == [*[Status.UNKNOWN_VIEW] * 4, Status.LEARNING, Status.OK]
    assert [index for index, result in enumerate(results) if result.scene_change] == [4]


@pytest.mark.parametrize("algorithm", list(Algorithm))
def test_relearn_timeout_restarts_on_a_match_and_ignores_frames_with_learning_off(algorithm):
    harness = train_on_stream(frame_count=3, algorithm=algorithm, register_frames=True)
    harness.subtractor.relearn_timeout_seconds = 100
    for learn, frame_count in ((True, 4), (True, 4), (False, 8)):
        statuses = {harness.submit_frame(OTHER_SCENE, 30, learn=learn).status for _ in range(frame_count)}
        assert statuses == {Status.UNKNOWN_VIEW}
        assert harness.submit_frame(SCENE, 30).status is Status.OK


@pytest.mark.parametrize("algorithm", list(Algorithm))
def test_unconfirmed_model_is_relearnt_after_three_failures(algorithm):
    harness = train_on_stream(frame_count=1, algorithm=algorithm, register_frames=True)
    harness.subtractor.relearn_timeout_seconds = math.inf
    statuses = [result.status for result in harness.submit_frames(OTHER_SCENE, 4)]
    assert statuses == [Status.UNKNOWN_VIEW, Status.UNKNOWN_VIEW, Status.LEARNING, Status.OK]


@pytest.mark.parametrize("algorithm", SEARCHING_ALGORITHMS)
@pytest.mark.parametrize(
    ("is_new_visit", "gap_seconds", "expected_search_count"),
    [(None, 0.04, 0), (None, 30, 1), (True, 0.04, 1), (False, 30, 0)],
)
def test_is_new_visit_overrides_the_gap(algorithm, is_new_visit, gap_seconds, expected_search_count, search_starts):
    harness = train_on_stream(frame_count=12, algorithm=algorithm)
    search_starts.clear()
    assert harness.submit_frame(SCENE, gap_seconds, is_new_visit=is_new_visit).status is Status.OK
    assert len(search_starts) == expected_search_count


@pytest.mark.parametrize("algorithm", SEARCHING_ALGORITHMS)
@pytest.mark.parametrize("analysis_pixels", [None, 320 * 240])
def test_initial_transform_extends_the_search_range(algorithm, analysis_pixels):
    size = Size(640, 480)
    scene, model_to_frame = make_scene(size), make_transform(130, 0, size=size)
    subtractor = train_on_stream(scene, 3, algorithm=algorithm, analysis_pixels=analysis_pixels).subtractor
    frame = warp_scene(scene, model_to_frame)
    assert subtractor.apply(frame, 30, learn=False).status is Status.UNKNOWN_VIEW
    result = subtractor.apply(frame, 30, initial_transform=make_transform(-120, 5, size=size))
    assert result.status is Status.OK
    center = result.registration.frame_to_model @ model_to_frame @ (320, 240, 1)
    assert center[:2] / center[2] == pytest.approx((320, 240), abs=1)


@pytest.mark.parametrize("transform", [np.eye(2), np.zeros((3, 3)), np.ones((3, 3)), np.full((3, 3), np.nan)])
def test_invalid_initial_transform_is_rejected_without_changing_the_model(transform):
    subtractor = create_subtractor()
    subtractor.apply(SCENE, 0)
    with pytest.raises(ValueError, match="initial_transform"):
        subtractor.apply(SCENE[:100], 30, initial_transform=transform)
    assert subtractor.frames_learnt == 1
