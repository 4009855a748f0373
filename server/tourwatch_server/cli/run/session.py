"""One camera on one server, for the duration of a run."""

import secrets
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any, NamedTuple, Self

from pydantic import SecretStr

from tourwatch import (
    Client,
    EndReason,
    Event,
    EventsMissed,
    Frame,
    Heartbeat,
    InvalidArgumentError,
    RawFrame,
    RefusedFrame,
    TourwatchError,
    Verdict,
)
from tourwatch_models import Algorithm
from tourwatch_server.cli.run.embedded_client import EmbeddedClient
from tourwatch_server.cli.run.timeline import Hold, ReplayClock, Timeline
from tourwatch_server.cli.terminal import start_embedded_server
from tourwatch_server.config import ServerConfig
from tourwatch_server.video.frame import SourceFrame

_MAX_MESSAGE_BYTES = 2**27  # enough for an 8K BGR frame
_MAX_IN_FLIGHT = 4
_HOLD_MARGIN_SECONDS = 3600.0  # a hold also expires by the server's clock, and a replay may be slower than real time
_MAX_HOLD_SECONDS = 86_400.0
_CLEANUP_TIMEOUT_SECONDS = 2.0
"""For deleting the temporary camera after an error. It is short because the server may be unreachable."""


class FrameResult(NamedTuple):
    frame: SourceFrame
    verdict: Verdict | None
    """None if the frame is unreadable; ``frame.error`` then gives the cause."""


@contextmanager
def start_private_server(
    quiet: bool = False, clock: ReplayClock | None = None, algorithms: Collection[Algorithm] = (), **options: Any
) -> Iterator[Client]:
    """Yields a client of an in-process server without storage. A random token excludes other users of the host.

    Only the kernels of ``algorithms`` are loaded, unless it is empty. ``options`` are fields of ``ServerConfig``.
    """
    options.setdefault("max_message_bytes", _MAX_MESSAGE_BYTES)
    token = secrets.token_urlsafe()
    config = ServerConfig(listen="127.0.0.1:0", write_token=SecretStr(token), **options)
    with (
        start_embedded_server(config, quiet, clock, algorithms) as server,
        EmbeddedClient(server, token) as client,
    ):
        yield client


class CameraSession:
    """Submits a run's frames as one camera, and reads that camera's events.

    Args:
        client: The connection to the server.
        camera_id: By default a random id, so that runs do not share models.
        keep_camera: Leaves the camera on the server. Otherwise it is deleted when the session ends.
        timeline: The start time and the holds of the frames.
    """

    def __init__(
        self, client: Client, camera_id: str | None = None, keep_camera: bool = False, timeline: Timeline | None = None
    ) -> None:
        self._timeline = timeline or Timeline()
        self.client = client
        self._session_id = secrets.token_hex(4)
        self.camera_id = f"run-{self._session_id}" if camera_id is None else camera_id
        self._must_delete_camera = not keep_camera
        self._event_cursor: str | None = None

    def __enter__(self) -> Self:
        self.read_events()  # advances the cursor past the events of earlier runs
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(TourwatchError):
            self._delete_temporary_camera(_CLEANUP_TIMEOUT_SECONDS)

    def process_frames(self, frames: Iterable[SourceFrame], preset_id: str | None = None) -> Generator[FrameResult]:
        """Yields one result for each of ``frames``, in order. ``preset_id``, if given, is sent with every frame."""
        # One stream for each interval, so that a hold applies to exactly its frames.
        for hold, interval_frames in groupby(frames, lambda frame: self._timeline.find_hold(frame.time)):
            with self._announce_hold(hold) if hold else nullcontext():
                start_time = self._timeline.start_time
                timed_frames = (
                    replace(frame, time=start_time + frame.time) if start_time else frame for frame in interval_frames
                )
                yield from self._stream_frames(timed_frames, preset_id)

    @contextmanager
    def _announce_hold(self, hold: Hold) -> Iterator[None]:
        if clock := self._timeline.clock:
            clock.wall_time = self._timeline.start_time + hold.start
        self.client.hold_tour(self.camera_id, min(hold.end - hold.start + _HOLD_MARGIN_SECONDS, _MAX_HOLD_SECONDS))
        try:
            yield
        finally:
            with suppress(TourwatchError):
                self.client.hold_tour(self.camera_id, 0, timeout=_CLEANUP_TIMEOUT_SECONDS)

    def _stream_frames(self, frames: Iterable[SourceFrame], preset_id: str | None) -> Generator[FrameResult]:
        pending_frames, clock = deque[SourceFrame](), self._timeline.clock

        def generate_requests() -> Iterator[Frame]:
            for frame in frames:
                pending_frames.append(frame)
                if frame.image is not None:
                    # Unique per session: the server would otherwise treat a short rerun's frames as retries.
                    frame_id = f"{self._session_id}-{frame.number}"
                    if clock:
                        clock.wall_time = frame.time
                    yield Frame(frame.image, preset=preset_id, timestamp=frame.time, frame_id=frame_id)

        max_in_flight = 1 if clock else _MAX_IN_FLIGHT  # the clock must show the time of the frame being processed
        requests = generate_requests()
        for response in self.client.stream_frames(
            self.camera_id, requests, with_mask=True, max_in_flight=max_in_flight
        ):
            while (frame := pending_frames.popleft()).image is None:
                yield FrameResult(frame, None)
            if not isinstance(response, RefusedFrame):
                yield FrameResult(frame, response)
            # One image file may be corrupt. A video frame is rejected only for its size, as all later ones would be.
            elif isinstance(response.error, InvalidArgumentError) and not isinstance(frame.image, RawFrame):
                yield FrameResult(replace(frame, image=None, error=str(response.error)), None)
            else:
                raise response.error
        yield from (FrameResult(frame, None) for frame in pending_frames)

    def read_events(self) -> list[Event | EventsMissed]:
        """Returns the camera's events since the previous call."""
        with self.client.watch_events(self.camera_id, cursor=self._event_cursor, heartbeats=True) as watch:
            updates = list(takewhile(lambda update: not isinstance(update, Heartbeat), watch))
            self._event_cursor = watch.cursor
        return [update for update in updates if not isinstance(update, Heartbeat)]

    def get_frame_number(self, event: Event) -> int | None:
        """Returns the number of the frame that caused ``event``, or None if this session did not send it."""
        session_id, _, frame_number = (event.frame_id or "").partition("-")
        return int(frame_number) if session_id == self._session_id else None

    def end_session(self) -> list[Event | EventsMissed]:
        """Deletes a temporary camera, and returns the final events.

        The deletion ends the open events. They are reported as ``NO_LONGER_OBSERVED``, since the input has ended.
        """
        events = self.read_events()
        self._delete_temporary_camera()
        return events + [
            replace(event, end_reason=EndReason.NO_LONGER_OBSERVED)
            if isinstance(event, Event) and event.end_reason is EndReason.DELETED
            else event
            for event in self.read_events()
        ]

    def _delete_temporary_camera(self, timeout_seconds: float | None = None) -> None:
        if self._must_delete_camera:
            self._must_delete_camera = False
            self.client.delete_camera(self.camera_id, timeout=timeout_seconds)
