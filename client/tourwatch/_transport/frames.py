"""The in-flight frames of a stream, and the handling of each response or error."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from tourwatch._transport.retries import RetryPolicy
from tourwatch._wire import decode, encode, status_codes
from tourwatch.errors import ClosedError, DeadlineExceededError, InvalidArgumentError, TourwatchError
from tourwatch.inputs import Frame, Image
from tourwatch.results import RefusedFrame, Verdict
from tourwatch.v1 import background_subtraction_pb2 as pb

# Frames sent ahead of their verdicts. More hides a longer round trip, and costs memory and latency.
DEFAULT_IN_FLIGHT = 4
# The server caches this many frame ids, so that no frame is learnt twice when all are sent again.
IN_FLIGHT_LIMIT = 64

Outcome: TypeAlias = Verdict | RefusedFrame


class _PendingFrame(NamedTuple):
    frame_id: str
    request: bytes | TourwatchError  # a frame that cannot be sent keeps its position in the order


class InFlightFrames:
    """The non-blocking state of a frame stream. ``cancel_call`` cancels the stream's current RPC, if any."""

    def __init__(
        self,
        camera: str,
        retry_policy: RetryPolicy,
        max_in_flight: int,
        with_mask: bool,
        cancel_call: Callable[[], None],
    ) -> None:
        if max_in_flight not in range(1, IN_FLIGHT_LIMIT + 1):
            raise InvalidArgumentError(f"max_in_flight is {max_in_flight!r}; it must be from 1 to {IN_FLIGHT_LIMIT}")
        self._camera = camera
        self._retry_policy = retry_policy
        self._max_in_flight = max_in_flight
        self._with_mask = with_mask
        self._cancel_call = cancel_call
        self._pending_frames: deque[_PendingFrame] = deque()
        self._resume_time = 0.0
        self._idle_since = time.monotonic()
        self._wait_deadline = math.inf
        self._closed = False

    def __len__(self) -> int:
        return len(self._pending_frames)

    @property
    def is_full(self) -> bool:
        return len(self._pending_frames) >= self._max_in_flight

    def add_frame(self, frame: Frame | Image) -> tuple[str, bytes | None]:
        """Returns the frame's id and its request, which is None if the frame cannot be encoded."""
        self._check_open()
        if self.is_full:
            raise InvalidArgumentError(f"{len(self)} frames are in flight already; receive a verdict first")
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        frame_id = frame.frame_id or encode.generate_frame_id()
        try:
            request = encode.encode_frame(self._camera, frame, frame_id, self._with_mask)
        except InvalidArgumentError as error:
            self._pending_frames.append(_PendingFrame(frame_id, error))
            return frame_id, None
        self._pending_frames.append(_PendingFrame(frame_id, request))
        return frame_id, request

    def get_pending_requests(self) -> list[bytes]:
        """The requests that a new RPC must send first."""
        return [entry.request for entry in self._pending_frames if isinstance(entry.request, bytes)]

    @property
    def is_backing_off(self) -> bool:
        """The retry delay has not elapsed yet."""
        return time.monotonic() < self._resume_time

    @contextmanager
    def track_wait(self, wait: float | None) -> Iterator[None]:
        """Only time inside this block counts towards the timeout, so a slow caller does not cause one."""
        self._retry_policy.extend_deadline(time.monotonic() - self._idle_since)
        self._wait_deadline = math.inf if wait is None else time.monotonic() + wait
        try:
            yield
        finally:
            self._idle_since = time.monotonic()

    def get_poll_timeout(self, connected: bool) -> float | None:
        """Seconds to wait for a response before checking the deadlines again. None for no limit."""
        deadline = min(self._wait_deadline, math.inf if connected else self._resume_time)
        limits = (deadline - time.monotonic(), self._retry_policy.get_remaining_seconds())
        return min((max(limit, 0.0) for limit in limits if limit is not None and limit < math.inf), default=None)

    def check_wait_expired(self) -> bool:
        """Whether the caller's ``wait`` has elapsed. Closes the stream and raises if the oldest frame timed out."""
        if self._retry_policy.get_remaining_seconds() == 0:
            self.close()
            raise DeadlineExceededError(f"timed out waiting for a verdict for camera {self._camera!r}")
        return time.monotonic() >= self._wait_deadline

    def pop_encoding_failure(self) -> RefusedFrame | None:
        """The oldest frame's outcome, if it could not be sent."""
        self._check_open()
        if not self._pending_frames:
            raise InvalidArgumentError("no frame is in flight; send one first")
        request = self._pending_frames[0].request
        return None if isinstance(request, bytes) else RefusedFrame(self._pop_frame_id(), request)

    def handle_response(self, response: bytes | TourwatchError) -> Outcome | None:
        """The oldest frame's outcome, given a response or the RPC's error. None if it is to be sent again."""
        self._check_open()
        if isinstance(response, TourwatchError):
            if not (self._reject_oversized_frame(response) or self._schedule_retry(response)):
                self.close()
                raise response
            return None
        message = pb.StreamFramesResponse.FromString(response)
        if message.HasField("verdict"):
            self._pop_frame_id()
            return decode.decode_verdict(Verdict, self._camera, message.verdict)
        error = status_codes.convert_frame_error(message.error)
        return None if self._schedule_retry(error) else RefusedFrame(self._pop_frame_id(), error)

    def close(self) -> None:
        self._closed = True
        self._cancel_call()

    def _reject_oversized_frame(self, error: TourwatchError) -> bool:
        """One frame that is too large makes gRPC end the whole call. The others are resent in a new one."""
        limit = status_codes.parse_message_limit(error)
        if limit is not None:
            for index, entry in enumerate(self._pending_frames):
                if isinstance(entry.request, bytes) and len(entry.request) > limit:
                    self._pending_frames[index] = _PendingFrame(entry.frame_id, error)
                    self._cancel_call()
                    return True
        return False

    def _schedule_retry(self, error: TourwatchError) -> bool:
        delay = self._retry_policy.get_retry_delay(error)
        if delay is not None:
            self._cancel_call()
            self._resume_time = time.monotonic() + delay
        return delay is not None

    def _pop_frame_id(self) -> str:
        self._retry_policy.reset_deadline()
        return self._pending_frames.popleft().frame_id

    def _check_open(self) -> None:
        if self._closed:
            raise ClosedError("the frame stream is closed")
