"""The cursor and retry state of an event watch."""

from typing import TypeAlias

from tourwatch._transport.retries import RetryPolicy
from tourwatch._wire import decode, encode
from tourwatch.errors import TourwatchError, UnavailableError
from tourwatch.results import Event, EventsMissed, Heartbeat
from tourwatch.v1 import background_subtraction_pb2 as pb

# Seconds without a message after which the connection counts as dead: two of the server's heartbeats and a margin.
HEARTBEAT_TIMEOUT_SECONDS = 12.0

WatchItem: TypeAlias = Event | EventsMissed | Heartbeat


class WatchState:
    def __init__(
        self,
        camera: str | None,
        cursor: str | None,
        heartbeats: bool,
        retry_policy: RetryPolicy,
        consumer: str | None = None,
    ) -> None:
        self._consumer = consumer
        self.camera = camera or ""
        self.cursor = cursor or ""
        self._include_heartbeats = heartbeats
        self._retry_policy = retry_policy
        self._is_listing = False  # some open events were received, but no cursor yet
        self._listing_was_interrupted = False
        self._is_retrying = False

    def build_request(self) -> bytes:
        self._listing_was_interrupted = self._is_listing
        return encode.build_message(
            pb.WatchEventsRequest,
            camera_id=self.camera,
            cursor=self.cursor,
            consumer=self._consumer,
            accepted_kinds=pb.EventKind.values()[1:],
        ).SerializeToString()

    def parse_response(self, data: bytes) -> list[WatchItem]:
        message = pb.WatchEventsResponse.FromString(data)
        # The open events are listed again, and one that was listed before may have ended since.
        items: list[WatchItem] = [EventsMissed()] if self._listing_was_interrupted or message.HasField("missed") else []
        if message.HasField("event"):
            items.append(decode.decode_event(message.event))
        elif message.HasField("heartbeat") and self._include_heartbeats:
            items.append(Heartbeat(message.cursor))
        self.cursor = message.cursor
        self._is_listing = not message.cursor
        self._listing_was_interrupted = self._is_retrying = False
        return items

    def get_reconnect_delay(self, error: TourwatchError) -> float:
        """Seconds to wait before the next call. Raises ``error`` if it is not retried."""
        if not self._is_retrying:
            self._retry_policy.reset_deadline()
        delay = self._retry_policy.get_retry_delay(error)
        self._is_retrying = delay is not None
        if delay is None:
            raise error
        return delay


def create_heartbeat_timeout_error(target: str) -> UnavailableError:
    return UnavailableError(f"{target} has sent no heartbeat for {HEARTBEAT_TIMEOUT_SECONDS:g} s")
