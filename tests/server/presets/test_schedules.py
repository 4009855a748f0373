from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourwatch_server.presets.config import WEEKDAYS, Schedule
from tourwatch_server.presets.schedules import is_scheduled

DAY_MINUTES = 24 * 60
# Days with a change of UTC offset: by an hour, by half an hour, at midnight, and by a whole day.
TRANSITIONS = [
    ("Europe/Paris", "2024-03-31"),
    ("Europe/Paris", "2024-10-27"),
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("Australia/Lord_Howe", "2024-04-07"),
    ("America/Santiago", "2024-04-07"),
    ("America/Santiago", "2024-09-08"),
    ("Pacific/Apia", "2011-12-30"),
]
PERIODS = st.tuples(
    st.sets(st.integers(0, 6), min_size=1), st.integers(0, DAY_MINUTES - 1), st.integers(0, DAY_MINUTES)
)


def create_schedule(time_zone, *periods):
    """Each period is (day indices, start minute, end minute)."""

    def format_minute(minute):
        return f"{minute // 60:02}:{minute % 60:02}"

    return Schedule(
        time_zone=time_zone,
        periods=[
            {"days": [WEEKDAYS[day] for day in days], "start": format_minute(start), "end": format_minute(end)}
            for days, start, end in periods
        ],
    )


def sample_times(date, step_minutes):
    """Return Unix times from two days before ``date`` until two days after it."""
    start = datetime.fromisoformat(date).replace(tzinfo=UTC) - timedelta(days=2)
    return [start.timestamp() + 60 * minute for minute in range(0, 4 * DAY_MINUTES, step_minutes)]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sampled_from(TRANSITIONS), st.lists(PERIODS, min_size=1, max_size=3))
def test_schedule_equals_its_set_of_local_minutes(transition, periods):
    time_zone, date = transition
    schedule, week_minutes = create_schedule(time_zone, *periods), 7 * DAY_MINUTES
    armed_minutes = {
        (day * DAY_MINUTES + minute) % week_minutes
        for days, start, end in periods
        for day in days
        for minute in range(start, end if end > start else end + DAY_MINUTES)
    }
    for time in sample_times(date, 7):
        offset_seconds = datetime.fromtimestamp(time, ZoneInfo(time_zone)).utcoffset().total_seconds()
        local_minute = int(time + offset_seconds) // 60 + 3 * DAY_MINUTES  # the epoch is a Thursday
        assert is_scheduled(schedule, time) == (local_minute % week_minutes in armed_minutes)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.sampled_from(TRANSITIONS), st.sets(st.integers(0, DAY_MINUTES - 1), min_size=2, max_size=2))
def test_complementary_periods_leave_no_gap_and_no_overlap(transition, minutes):
    (time_zone, date), (start, end) = transition, minutes
    first, second = (create_schedule(time_zone, (range(7), *bounds)) for bounds in ((start, end), (end, start)))
    assert all(is_scheduled(first, time) != is_scheduled(second, time) for time in sample_times(date, 11))


@pytest.mark.parametrize(("date", "expected_hours"), [("2024-03-31", 7), ("2024-06-02", 8), ("2024-10-27", 9)])
def test_saturday_night_lasts_as_long_as_the_local_clock_says(date, expected_hours):
    schedule = create_schedule("Europe/Paris", ([5], 22 * 60, 6 * 60))
    assert sum(is_scheduled(schedule, time) for time in sample_times(date, 1)) == 60 * expected_hours
