"""The dependencies that all cameras of a server share."""

from dataclasses import dataclass

from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig
from tourwatch_server.events.log import EventLog
from tourwatch_server.metrics import Metrics


@dataclass(frozen=True)
class ServerContext:
    config: ServerConfig
    clock: Clock
    events: EventLog
    metrics: Metrics
