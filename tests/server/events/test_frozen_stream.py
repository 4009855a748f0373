from tourwatch_server.domain.frames import Repetition
from tourwatch_server.events.frozen_stream import FrozenStreamDetector

TIMEOUT_SECONDS = 30


def measure_freeze_delay(previous_run_lengths, change=Repetition.CHANGED):
    """Show each image for its run's length at one frame per second, and return the seconds to detect a freeze."""
    detector = FrozenStreamDetector()
    lengths = (*previous_run_lengths, 200)
    frames = [Repetition.DUPLICATE if index else change for length in lengths for index in range(length)]
    results = [detector.detect_freeze(frame, time, TIMEOUT_SECONDS) for time, frame in enumerate(frames)]
    return results.index(True) - sum(previous_run_lengths)


def test_one_short_freeze_does_not_delay_later_alarms():
    assert measure_freeze_delay([21, *[1] * 90]) == TIMEOUT_SECONDS


def test_recurring_repetition_extends_the_timeout():
    assert measure_freeze_delay([21, 1, 2] * 10) == 4 * 20


def test_freeze_is_timed_from_before_the_key_frames_that_differ():
    assert measure_freeze_delay([2] * 10, Repetition.SIMILAR) + 2 * 10 == 25


def test_static_scene_before_a_freeze_does_not_shorten_the_timeout():
    assert measure_freeze_delay([2] * 100, Repetition.SIMILAR) == TIMEOUT_SECONDS
