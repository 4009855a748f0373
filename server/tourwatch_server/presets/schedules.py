"""Evaluates weekly schedules."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tourwatch_server.presets.config import WEEKDAYS, Schedule


def is_scheduled(schedule: Schedule | None, wall_time: float) -> bool:
    """Return whether Unix time ``wall_time``, in seconds, is in a period of ``schedule``. None includes all times.

    Periods are compared with the local clock, so they include both passes of an hour that a daylight-saving change
    repeats, and nothing of an hour that it skips.
    """
    if schedule is None:
        return True
    local_time = datetime.fromtimestamp(wall_time, ZoneInfo(schedule.time_zone))
    today, yesterday = WEEKDAYS[local_time.weekday()], WEEKDAYS[local_time.weekday() - 1]
    time = f"{local_time:%H:%M}"  # zero-padded, so string order is time order
    return any(
        (today in period.days and period.start <= time < period.end)
        if period.start < period.end
        else (today in period.days and time >= period.start) or (yesterday in period.days and time < period.end)
        for period in schedule.periods
    )
