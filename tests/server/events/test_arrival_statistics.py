import pytest

from tourwatch_server.events.arrival_statistics import ArrivalStatistics

SILENCE_SECONDS = 30


def get_timeouts(burst_frame_count, gaps):
    """Send a burst at one frame per second before each gap, and return the timeout that applies during each gap."""
    statistics, time, timeouts = ArrivalStatistics(), 0, []
    for gap in gaps:
        for _ in range(burst_frame_count):
            statistics.record_arrival(time := time + 1, SILENCE_SECONDS)
        timeouts.append(statistics.get_silence_timeout(SILENCE_SECONDS))
        time += gap
    return timeouts


def test_outages_of_a_continuous_stream_do_not_delay_the_next_alarm():
    assert get_timeouts(60, [100, 400, 1000, 50, 300]) == [SILENCE_SECONDS] * 5


@pytest.mark.parametrize(("burst_frame_count", "expected_alarm_count"), [(1, 1), (10, 2), (60, 3)])
def test_sender_that_pauses_on_a_schedule_stops_raising_alarms(burst_frame_count, expected_alarm_count):
    is_silent = [timeout < 200 for timeout in get_timeouts(burst_frame_count, [200] * 8)]
    assert is_silent == [True] * expected_alarm_count + [False] * (8 - expected_alarm_count)
