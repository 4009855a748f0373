import pytest

from tourwatch_server.presets.visit_statistics import VisitStatistics


def add_visits(visits, spans, *, is_tour=False):
    """Add one frame per second over each (start, end) span, and return ``revisit_seconds``."""
    for start, end in spans:
        for time in range(start, end + 1):
            visits.add_frame(time, is_same_preset=not is_tour or time > start)
    return visits.revisit_seconds


@pytest.mark.parametrize("uptime", [20, 3600])
@pytest.mark.parametrize("pause", [3, 900])
def test_pause_is_not_a_revisit(uptime, pause):
    assert add_visits(VisitStatistics(), [(0, uptime), (uptime + pause, uptime + pause + 5)]) is None


def test_scheduled_restart_is_not_a_revisit():
    assert add_visits(VisitStatistics(), [(start, start + 3590) for start in range(0, 18000, 3600)]) is None


def test_return_of_a_fixed_camera_from_another_view_is_not_a_revisit():
    assert add_visits(VisitStatistics(), [(0, 3600), (3660, 3665)], is_tour=True) is None


@pytest.mark.parametrize(
    ("dwell", "interval", "is_tour", "count"), [(2, 30, True, 2), (2, 30, False, 3), (300, 900, True, 3)]
)
def test_periodic_visits_give_their_interval(dwell, interval, is_tour, count):
    spans = [(index * interval, index * interval + dwell) for index in range(count)]
    assert add_visits(VisitStatistics(), spans, is_tour=is_tour) == interval


def test_stored_uptime_is_discarded_once_the_camera_streams():
    visits = VisitStatistics()
    visits.load_state([2, 500, 86400, 86403.0, 86903.0, 86403.0, [86403.0]])
    assert add_visits(visits, [(86904, 86905)]) is None


def test_restart_is_not_a_revisit():
    visits, restored = VisitStatistics(), VisitStatistics()
    add_visits(visits, [(0, 10)])
    restored.load_state(visits.get_state())
    assert add_visits(restored, [(60, 65)], is_tour=True) is None


def test_outages_never_replace_the_estimate():
    visits = VisitStatistics()
    add_visits(visits, [(0, 2), (30, 32)], is_tour=True)
    for start in range(100, 800, 70):
        visits.record_fault(is_outage=True)
        assert add_visits(visits, [(start, start + 2)], is_tour=True) == 30


def test_outage_in_the_first_round_counts_only_if_it_recurs():
    visits, estimates = VisitStatistics(), []
    for start in (0, 600, 630, 660):
        estimates.append(add_visits(visits, [(start, start + 2)], is_tour=True))
        visits.record_fault(is_outage=True)
    assert estimates == [None, None, None, 30]
