"""Frames here sleep instead of computing, so that the server's capacity does not depend on the machine."""

import asyncio
import signal
import threading
import time
from collections import Counter
from concurrent.futures import Future
from functools import partial
from types import SimpleNamespace

import pytest

from tourwatch_server import call_intake
from tourwatch_server.errors import OverloadedError, UnavailableError
from tourwatch_server.scheduler import CameraScheduler

WORKER_COUNT, FRAME_SECONDS = 2, 0.02
CAPACITY = WORKER_COUNT / FRAME_SECONDS


async def submit_frames(rates, seconds):
    """Each camera's accepted frames, and the maximum queue length in seconds of work."""
    scheduler, accepted, max_queued_frames = CameraScheduler(WORKER_COUNT, 2**30), Counter(), 0
    schedule = sorted(
        ((frame + camera / len(rates)) / rate, camera)
        for camera, rate in enumerate(rates)
        for frame in range(round(rate * seconds))
    )
    start_time = time.monotonic()
    for offset_seconds, camera in schedule:
        await asyncio.sleep(max(start_time + offset_seconds - time.monotonic(), 0))
        try:
            scheduler.submit(str(camera), lambda: time.sleep(FRAME_SECONDS), frame_bytes=1)
            accepted[camera] += 1
        except OverloadedError as error:
            assert 0 < error.retry_after_seconds < 1
        max_queued_frames = max(max_queued_frames, scheduler.queued_frames)
    await scheduler.drain()
    return [accepted[camera] for camera in range(len(rates))], max_queued_frames / CAPACITY


@pytest.mark.parametrize("cameras", [3, 40])
def test_at_twice_the_capacity_the_queue_stays_short_and_admission_is_fair(cameras):
    accepted, queued_seconds = asyncio.run(submit_frames([2 * CAPACITY / cameras] * cameras, seconds=2.5))
    assert queued_seconds < 1
    assert min(accepted) >= sum(accepted) / cameras / 2


def test_high_rate_cameras_do_not_starve_low_rate_ones():
    accepted, queued_seconds = asyncio.run(submit_frames([4] * 8 + [CAPACITY] * 8, seconds=2))
    assert accepted[:8] == [8] * 8
    assert queued_seconds < 1


def test_cheap_background_tasks_do_not_count_as_overload():
    async def run():
        scheduler, release_event = CameraScheduler(1, 2**30), threading.Event()
        await scheduler.submit("gate", lambda: time.sleep(FRAME_SECONDS), frame_bytes=1)
        for camera in range(500):
            scheduler.post(str(camera), "wait", release_event.wait)
        frame = scheduler.submit("gate", lambda: "processed", frame_bytes=1)
        release_event.set()
        await scheduler.drain()
        return await frame

    assert asyncio.run(run()) == "processed"


def test_queued_bytes_are_limited_with_capacity_reserved_for_other_cameras():
    async def run():
        scheduler, release_event = CameraScheduler(1, 1000), threading.Event()
        scheduler.submit("flood", release_event.wait, frame_bytes=400)
        with pytest.raises(OverloadedError, match="max_queued_bytes"):
            scheduler.submit("flood", release_event.wait, frame_bytes=400)
        other = scheduler.submit("other", lambda: "processed", frame_bytes=400)
        release_event.set()
        await scheduler.drain()
        assert (await other, scheduler.queued_bytes) == ("processed", 0)
        with pytest.raises(UnavailableError):
            scheduler.submit("other", print)

    asyncio.run(run())


def test_a_blocked_job_delays_only_its_own_camera():
    async def run():
        scheduler, query_future, order = CameraScheduler(1, 1000), Future(), []
        scheduler.submit("slow", lambda: order.append(scheduler.wait_for(query_future, 20)))
        queued_job = scheduler.submit("slow", lambda: order.append("queued"))
        await scheduler.submit("other", lambda: order.append("other camera"))
        query_future.set_result("waited")
        await queued_job
        await scheduler.drain()
        return order

    assert asyncio.run(run()) == ["other camera", "waited", "queued"]


def test_an_inline_job_runs_on_the_calling_thread_unless_the_camera_has_earlier_jobs():
    scheduler, release_event = CameraScheduler(1, 1000), threading.Event()
    inline_job = scheduler.submit_threadsafe("gate", threading.get_ident, 1, run_inline=True)
    assert inline_job.result(0) == threading.get_ident()
    scheduler.submit_threadsafe("gate", release_event.wait)
    queued_job = scheduler.submit_threadsafe("gate", threading.get_ident, 1, run_inline=True)
    assert not queued_job.done()
    release_event.set()
    assert queued_job.result(20) != threading.get_ident()
    asyncio.run(scheduler.drain())
    assert scheduler.queued_frames == 0


def test_an_interrupted_inline_job_releases_its_camera():
    scheduler = CameraScheduler(1, 1000)
    with pytest.raises(KeyboardInterrupt):
        scheduler.submit_threadsafe("gate", partial(signal.default_int_handler, signal.SIGINT, None), run_inline=True)
    assert scheduler.submit_threadsafe("gate", lambda: "processed").result(20) == "processed"
    asyncio.run(scheduler.drain())


def test_a_camera_whose_process_is_idle_goes_first_and_starves_no_other():
    async def run():
        scheduler, order, blocking_events = CameraScheduler(2, 1000), [], [threading.Event() for _ in range(2)]
        scheduler.get_process = lambda camera: camera.partition("/")[0]
        started = threading.Semaphore(0)
        for process, event in zip(("busy", "idle"), blocking_events, strict=True):
            scheduler.submit(f"{process}/blocking", lambda event=event: (started.release(), event.wait()))
            started.acquire()
        cameras = ["busy/0", *(f"idle/{number}" for number in range(20))]
        jobs = [scheduler.submit(camera, partial(order.append, camera)) for camera in cameras]
        blocking_events[1].set()
        await asyncio.gather(*jobs)
        blocking_events[0].set()
        await scheduler.drain()
        return order

    assert asyncio.run(run()).index("busy/0") == 8


def test_a_worker_pauses_only_while_calls_keep_arriving(monkeypatch):
    intake, clock = call_intake.CallIntake(), SimpleNamespace(now=100.0, last_call_time=0.0)

    def simulate_sleep(seconds):
        clock.now += seconds
        if clock.now <= clock.last_call_time:
            intake.record_call()

    def measure_pause(arrival_seconds):
        start_time, clock.last_call_time = clock.now, clock.now + arrival_seconds
        intake.record_call()
        intake.pause_for_calls()
        return clock.now - start_time

    monkeypatch.setattr(call_intake, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=simulate_sleep))
    assert not intake.is_pause_due
    assert measure_pause(0.1) == pytest.approx(0.1, abs=0.005)
    assert measure_pause(0.1) == 0  # too soon after the previous pause
    for _ in range(20):
        clock.now += 0.5
        assert measure_pause(60) == pytest.approx(0.5, abs=0.005)
    clock.now += 0.25
    assert intake.get_paused_fraction() == pytest.approx(0.5, abs=0.05)
    clock.now += 10
    assert intake.get_paused_fraction() < 0.001
