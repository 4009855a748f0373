"""Runs each camera's jobs in order, and different cameras concurrently, on a pool of worker threads."""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from tourwatch_server.admission import AdmissionController
from tourwatch_server.call_intake import CallIntake
from tourwatch_server.errors import UnavailableError

_SHORT_WAIT_SECONDS = 0.05  # a job that blocks for longer than this releases its worker slot to a new thread
_DRAIN_POLL_SECONDS = 0.01
_OVERTAKES_PER_WORKER = 4  # more keeps more processes busy, and departs further from round robin

_log = logging.getLogger(__name__)

type _Future = asyncio.Future[Any] | concurrent.futures.Future[Any]


class _Job(NamedTuple):
    function: Callable[[], Any]
    future: _Future | None  # None for a background task
    frame_bytes: int = 0
    task_name: str = ""


@dataclass(slots=True)
class _CameraQueue:
    camera_id: str
    jobs: deque[_Job] = field(default_factory=deque)  # the first is running, or is next to run
    estimated_seconds: float = 0.0  # of the first job, while this queue waits for a worker
    process: object = None  # that runs the first job


class CameraScheduler:
    """Round robin over the cameras that have work, one job at a time.

    A camera whose process is idle may overtake a few others, since jobs in one process contend for its GIL.
    """

    def __init__(self, worker_count: int, max_queued_bytes: int) -> None:
        self.get_process: Callable[[str], object] = lambda camera_id: None  # the one that holds a camera
        self.call_intake = CallIntake()
        self._worker_count = worker_count
        self._admission = AdmissionController(worker_count, max_queued_bytes)
        self._lock = threading.Lock()
        self._queues: dict[str, _CameraQueue] = {}  # only those that have jobs
        self._ready: deque[_CameraQueue] = deque()  # waiting for a worker
        self._wake_ups = SimpleQueue[bool]()  # True for each ready queue; False stops a worker
        self._running_counts = Counter[object]()  # of jobs, by process
        self._overtake_count = 0  # since the first ready queue became the first
        self._ready_seconds = 0.0  # sum of their estimated_seconds
        self._is_draining = False
        self._pool_threads: set[int] = set()  # a thread that leaves the pool finishes its job and exits
        self._long_wait_count = 0
        for _ in range(worker_count):
            self._start_worker()

    @property
    def queued_frames(self) -> int:
        return self._admission.queued_frames

    @property
    def queued_bytes(self) -> int:
        return self._admission.queued_bytes

    def submit[T](self, camera_id: str, function: Callable[[], T], frame_bytes: int = 0) -> asyncio.Future[T]:
        """Queue a job, from the event loop. A job with non-zero ``frame_bytes`` is a frame, and may be shed.

        Raises ``OverloadedError`` if it is not admitted, and ``UnavailableError`` while draining.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._admit_job(camera_id, _Job(function, future, frame_bytes))
        return future

    def submit_threadsafe[T](
        self, camera_id: str, function: Callable[[], T], frame_bytes: int = 0, *, run_inline: bool = False
    ) -> concurrent.futures.Future[T]:
        """``submit`` for any thread. The result does not pass through the event loop.

        With ``run_inline``, the calling thread runs the job before returning, unless the camera has earlier jobs.
        """
        future = concurrent.futures.Future[T]()
        future.set_running_or_notify_cancel()  # so that it cannot be cancelled while its job runs
        if queue := self._admit_job(camera_id, _Job(function, future, frame_bytes), reserve_queue=run_inline):
            start_time = time.perf_counter()
            try:
                _run_job(queue.jobs[0])
            finally:  # a KeyboardInterrupt must not block the camera's queue
                self._finish_job(queue, start_time)
        return future

    def post(self, camera_id: str, task_name: str, function: Callable[[], object], *, deduplicate: bool = True) -> bool:
        """Queue a background task, from any thread. Returns False, and queues nothing, while draining.

        ``task_name`` completes "could not ..." in the log. With ``deduplicate``, a task of that name that is already
        queued for the camera is not queued again.
        """
        with self._lock:
            if self._is_draining:
                return False
            queue = self._queues.get(camera_id)
            if not (deduplicate and queue and any(job.task_name == task_name for job in queue.jobs)):
                self._enqueue(camera_id, _Job(function, None, task_name=task_name))
            return True

    def wait_for[T](self, future: concurrent.futures.Future[T], timeout_seconds: float) -> T:
        """Block inside a job until ``future`` is done. This delays the job's own camera, and no other."""
        if self._long_wait_count or not concurrent.futures.wait([future], _SHORT_WAIT_SECONDS).done:
            self.release_worker()
        try:
            return future.result(_SHORT_WAIT_SECONDS)
        except TimeoutError:
            with self._lock:
                self._long_wait_count += 1
        try:
            return future.result(timeout_seconds)
        finally:
            with self._lock:
                self._long_wait_count -= 1

    def release_worker(self) -> None:
        """Replace the calling thread in the pool, because its job is about to block."""
        if threading.get_ident() in self._pool_threads:
            self._pool_threads.remove(threading.get_ident())
            self._start_worker()

    async def drain(self) -> None:
        """Reject new jobs, finish the queued ones, and stop the workers."""
        with self._lock:
            self._is_draining = True
        while self._queues:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        for _ in range(self._worker_count):
            self._wake_ups.put(False)

    def _admit_job(self, camera_id: str, job: _Job, *, reserve_queue: bool = False) -> _CameraQueue | None:
        """With ``reserve_queue``, an idle camera's queue is returned for the caller to run, and wakes no worker."""
        with self._lock:
            if self._is_draining:
                raise UnavailableError("the server is stopping; try again")
            queue = self._queues.get(camera_id)
            jobs_ahead = len(queue.jobs) if queue else 0
            if job.frame_bytes:
                ready_seconds = 0.0
                if self._ready:
                    free_fraction = max(1 - self.call_intake.get_paused_fraction() / self._worker_count, 0.1)
                    ready_seconds = self._ready_seconds / free_fraction
                self._admission.admit_frame(camera_id, job.frame_bytes, jobs_ahead, len(self._ready), ready_seconds)
            else:
                self._admission.admit_call(camera_id, jobs_ahead)
            if queue or not reserve_queue:
                self._enqueue(camera_id, job)
                return None
            queue = self._queues[camera_id] = _CameraQueue(camera_id, deque([job]), process=self.get_process(camera_id))
            self._running_counts[queue.process] += 1
            return queue

    def _enqueue(self, camera_id: str, job: _Job) -> None:
        queue = self._queues.get(camera_id) or self._queues.setdefault(camera_id, _CameraQueue(camera_id))
        queue.jobs.append(job)
        if len(queue.jobs) == 1:
            self._mark_ready(queue)

    def _mark_ready(self, queue: _CameraQueue) -> None:
        job = queue.jobs[0]
        if job.frame_bytes:
            queue.estimated_seconds = self._admission.estimate_frame_seconds(queue.camera_id)
        else:
            queue.estimated_seconds = self._admission.estimate_task_seconds(job.task_name)
        self._ready_seconds += queue.estimated_seconds
        queue.process = self.get_process(queue.camera_id)
        self._ready.append(queue)
        self._wake_ups.put(True)

    def _pop_ready_queue(self) -> _CameraQueue:
        index, max_overtakes = 0, _OVERTAKES_PER_WORKER * self._worker_count
        if self._running_counts[self._ready[0].process] and self._overtake_count < max_overtakes:
            candidates = enumerate(islice(self._ready, max_overtakes))
            index = next((index for index, queue in candidates if not self._running_counts[queue.process]), 0)
        self._overtake_count = self._overtake_count + 1 if index else 0
        queue = self._ready[index]
        del self._ready[index]
        self._ready_seconds -= queue.estimated_seconds
        self._running_counts[queue.process] += 1
        return queue

    def _start_worker(self) -> None:
        threading.Thread(target=self._run_worker, name="worker", daemon=True).start()

    def _run_worker(self) -> None:
        thread_id = threading.get_ident()
        self._pool_threads.add(thread_id)
        while thread_id in self._pool_threads and self._wake_ups.get():
            with self._lock:
                queue = self._pop_ready_queue()
            while self._run_next_job(queue):
                pass
            if self._ready:
                self.call_intake.pause_for_calls()
        self._pool_threads.discard(thread_id)

    def _run_next_job(self, queue: _CameraQueue) -> bool:
        """Returns True to continue with this queue: while no other waits, it keeps the thread and its CPU cache."""
        start_time = time.perf_counter()
        _run_job(queue.jobs[0])
        return self._finish_job(queue, start_time)

    def _finish_job(self, queue: _CameraQueue, start_time: float) -> bool:
        with self._lock:
            job = queue.jobs.popleft()
            if job.frame_bytes:
                self._admission.release_frame(job.frame_bytes)
            if is_in_pool := threading.get_ident() in self._pool_threads:  # otherwise it was blocked, or inline
                self._record_cost(queue.camera_id, job, time.perf_counter() - start_time)
            if queue.jobs and is_in_pool and not self._ready and not self.call_intake.is_pause_due:
                return True
            self._running_counts[queue.process] -= 1
            if queue.jobs:
                self._mark_ready(queue)
            else:
                del self._queues[queue.camera_id]
            return False

    def _record_cost(self, camera_id: str, job: _Job, seconds: float) -> None:
        if job.frame_bytes:
            self._admission.record_frame_cost(camera_id, seconds)
        elif job.task_name:
            self._admission.record_task_cost(job.task_name, seconds)


def _run_job(job: _Job) -> None:
    result = error = None
    try:
        if not (job.future and job.future.cancelled()):  # cancelled: the call's deadline has passed
            result = job.function()
    except Exception as raised:
        error = raised
    if isinstance(job.future, concurrent.futures.Future):
        _resolve_future(job.future, result, error)
    elif job.future:
        job.future.get_loop().call_soon_threadsafe(_resolve_future, job.future, result, error)
    elif error and not isinstance(error, UnavailableError):
        _log.error("could not %s", job.task_name, exc_info=error)


def _resolve_future(future: _Future, result: object, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
