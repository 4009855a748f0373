from types import SimpleNamespace

import pytest

from tourwatch import Pose, Status
from tourwatch_server.connectors.pose_synchronizer import PoseSynchronizer

POSES = {"a": Pose(0.1), "b": Pose(0.2), "c": Pose(0.3)}


def simulate_hints(reported_views, visible_views, known_views):
    """Views and the returned hints have one character per frame, at 5 fps: a preset id, or a dash for none."""
    synchronizer, hint_sequence, known_views = PoseSynchronizer(), "", set(known_views)
    for index, (reported_view, view) in enumerate(zip(reported_views, visible_views, strict=False)):
        hint = synchronizer.select_hint(POSES.get(reported_view), index / 5)
        known_views |= {view} if hint and reported_view == view else set()
        is_matched = view in known_views and not (hint and reported_view != view)
        status = Status.MOVING if view == "-" else Status.OK if is_matched else Status.UNKNOWN_VIEW
        synchronizer.record_verdict(
            hint, SimpleNamespace(status=status, preset=reported_view if hint else view), index / 5
        )
        hint_sequence += reported_view if hint else "-"
    return hint_sequence


@pytest.mark.parametrize("known_views", ["", "a", "abc"])
@pytest.mark.parametrize("lag_frames", [0, 2, 5, 10])
def test_hint_always_matches_the_visible_view_and_every_preset_gets_one(known_views, lag_frames):
    tour = "".join(view * 15 + "---" for view in "abcabc")
    visible_views = "a" * lag_frames + tour
    hint_sequence = simulate_hints(tour, visible_views, known_views)
    assert {(hint, view) for hint, view in zip(hint_sequence, visible_views, strict=False) if hint != "-"} == set(
        zip("abc", "abc", strict=True)
    )


def test_pose_of_a_static_camera_is_used_after_five_seconds():
    assert simulate_hints("a" * 30, "a" * 30, known_views="") == "-" * 25 + "a" * 5


def test_wrong_pose_is_sent_with_only_one_frame():
    assert simulate_hints("aaa--" + "c" * 40, "aaa--" + "b" * 40, known_views="ab").count("c") == 1
