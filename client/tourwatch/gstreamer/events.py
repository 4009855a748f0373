"""Posts one camera's events on the bus, for one run of the element."""

import threading
from collections.abc import Callable

from tourwatch import Client, Event, EventsMissed, EventWatch, Heartbeat, TourwatchError
from tourwatch.gstreamer.submitter import RECONNECT_DELAY_SECONDS

# Seconds that EOS waits for the events of its last frames.
DRAIN_TIMEOUT_SECONDS = 2.0


class EventPoster:
    def __init__(self, client: Client, camera: str, post_event: Callable[[Event | EventsMissed], None]) -> None:
        self._client = client
        self._camera = camera
        self._post_event = post_event
        self._condition = threading.Condition()
        self._watch: EventWatch | None = None
        self._synced_watch: EventWatch | None = None  # the last watch that has caught up
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tourwatch-events", daemon=True)

    def start(self) -> None:
        """Returns once the server will miss no new event. A second call does nothing."""
        if self._thread.ident is None:
            self._thread.start()
            self._wait_for_watch_after(None)

    def drain(self) -> None:
        """Posts every event up to now. A new watch replays from the cursor and then sends a heartbeat."""
        watch = self._watch
        if watch is not None and watch is self._synced_watch:
            watch.close()
            self._wait_for_watch_after(watch)

    def stop(self) -> None:
        """The thread ends when the client is closed."""
        with self._condition:
            self._stopped.set()
            self._condition.notify_all()

    def _wait_for_watch_after(self, watch: EventWatch | None) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: self._synced_watch is not watch or self._stopped.is_set(), DRAIN_TIMEOUT_SECONDS
            )

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._forward_events()
            except TourwatchError:  # FrameSubmitter gets the same error, and reports it
                self._stopped.wait(RECONNECT_DELAY_SECONDS)

    def _forward_events(self) -> None:
        cursor = self._watch.cursor if self._watch else None
        self._watch = watch = self._client.watch_events(self._camera, cursor=cursor, heartbeats=True)
        for item in watch:
            if isinstance(item, Heartbeat):
                with self._condition:
                    self._synced_watch = watch
                    self._condition.notify_all()
            else:
                self._post_event(item)
