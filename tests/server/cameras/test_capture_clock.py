import numpy as np
import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import InvalidArgumentError
from tourwatch_server.cameras.capture_clock import CaptureClock
from tourwatch_server.errors import InvalidInputError


def compute_intervals(capture_times, arrival_interval=0.001):
    clock = CaptureClock()
    return np.diff([clock.advance_time(time, index * arrival_interval) for index, time in enumerate(capture_times)])


def test_consistent_capture_times_are_unchanged():
    clock, times = CaptureClock(), [1.7e9, 1.7e9 + 0.04, 1.7e9 + 0.04, 1.7e9 + 30.5]
    assert [clock.advance_time(time, 0) for time in times] == times


@pytest.mark.parametrize("jump", [3600, 90, -3600, -5, 1e10])
def test_clock_jump_counts_as_one_frame_interval(jump):
    times = [index / 10 + (jump if index >= 2000 else 0) for index in range(2010)]
    assert compute_intervals(times) == pytest.approx(0.1, abs=1e-4)


def test_tour_gaps_count_in_full():
    times = [visit * 100 + frame / 10 for visit in range(5) for frame in range(20)]
    assert compute_intervals(times) == pytest.approx(np.diff(times))


def test_gap_confirmed_by_arrival_times_counts_in_full():
    assert compute_intervals([0, 900, 1800], arrival_interval=900) == pytest.approx([900, 900])


def test_time_lapse_is_accepted_from_its_second_interval():
    assert compute_intervals([0, 900, 1800, 2700])[1:] == pytest.approx([900, 900])


def test_time_advances_when_capture_times_are_constant():
    assert compute_intervals([5.0] * 200, arrival_interval=0.1)[-100:] == pytest.approx(0.1)


@pytest.mark.parametrize("jump", [86400, -86400])
def test_clock_jump_neither_fires_nor_stalls_timers(client, jump):
    feeder, collector, static_box = FrameFeeder(client).train_models(), EventCollector(client), (100, 100, 40, 30)
    feeder.send_dwell(1, static_box)
    feeder.time += jump
    verdict = feeder.send_dwell(1, static_box)
    assert (verdict.status, [blob.stationary for blob in verdict.blobs]) == ("ok", [False])
    assert collector.read_summaries() == ["motion started north"]
    feeder.send_dwell(4)
    assert collector.read_summaries() == ["motion ended north cleared"]


@pytest.mark.parametrize("offsets", [(0, 2), (0, 45), (0, 100), (0, 3600), (0, -100), (0, 50, -7200)])
@pytest.mark.parametrize("run_length", [1, 7])
def test_alternating_senders_advance_the_clock_at_the_true_rate(offsets, run_length):
    times = [1.8e9 + index / 10 + offsets[index // run_length % len(offsets)] for index in range(240)]
    intervals = compute_intervals(times)[40:]
    assert intervals.sum() == pytest.approx(0.1 * len(intervals), abs=0.5)
    assert intervals.min() >= 0


@pytest.mark.parametrize(("burst_length", "step"), [(10, 0.001), (20, 0.001), (10, 0)])
def test_bursts_are_spaced_evenly(burst_length, step):
    times = [index // burst_length * burst_length / 10 + index % burst_length * step for index in range(100)]
    assert compute_intervals(times)[burst_length:] == pytest.approx(0.1)


def test_irregular_bursts_neither_reverse_nor_outrun_the_clock():
    lengths = np.random.default_rng(0).integers(1, 30, 200)
    times = [
        end / 10 + index / 1000
        for end, length in zip(lengths.cumsum(), lengths, strict=True)
        for index in range(length)
    ]
    intervals = compute_intervals(times)
    assert intervals.min() >= 0
    assert intervals.sum() == pytest.approx(times[-1] - times[0], abs=5.01)


@pytest.mark.parametrize("frame_rate", [1, 2, 4, 5, 10, 25, 29.97])
def test_milliseconds_are_refused(frame_rate):
    with pytest.raises(InvalidInputError, match="milliseconds"):
        compute_intervals([round(index * 1000 / frame_rate) for index in range(25)], arrival_interval=1 / frame_rate)


@pytest.mark.parametrize(
    ("start", "interval", "arrival_interval"), [(0, 30, 0.03), (0, 60, 0), (1.8e9, 100, 0), (0, 40, 40)]
)
def test_slow_streams_are_not_taken_for_milliseconds(start, interval, arrival_interval):
    times = [start + index * interval for index in range(50)]
    assert compute_intervals(times, arrival_interval) == pytest.approx(interval)


def test_time_lapse_that_resembles_milliseconds_is_accepted_without_check_time_unit(client):
    image = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    client.register_pose("site", "view")
    for index in range(24):
        client.submit_frame("site", image, timestamp=100 * index)
    with pytest.raises(InvalidArgumentError, match="check_time_unit"):
        client.submit_frame("site", image, timestamp=2400)
    client.configure_camera("site", check_time_unit=False)
    assert client.submit_frame("site", image, timestamp=2400).status == "ok"
