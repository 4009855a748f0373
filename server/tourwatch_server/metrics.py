"""The Prometheus metrics that requests update. ``api/service_collector.py`` computes the others at scrape time."""

import math
import threading
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

STAGES = ("queue", "decode", "locate", "subtract", "events", "reply")
_STAGE_BUCKETS_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)

type StageDuration = tuple[str, float]
"""One of ``STAGES``, and its seconds."""


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.stage_seconds = StageHistogram()
        self.registry.register(self.stage_seconds)
        self.errors = Counter(
            "tourwatch_errors", "Rejected calls and frames, by gRPC status.", ["method", "code"], registry=self.registry
        )
        self.frames_shed = Counter("tourwatch_frames_shed", "Frames rejected under overload.", registry=self.registry)


class StageHistogram(Collector):
    """Records all stages of a frame in one call, at a fifth of the cost of prometheus_client's ``Histogram``."""

    def __init__(self) -> None:
        self._bucket_counts = {stage: [0] * (len(_STAGE_BUCKETS_SECONDS) + 1) for stage in STAGES}
        self._total_seconds = dict.fromkeys(STAGES, 0.0)
        self._lock = threading.Lock()

    def record_durations(self, durations: Iterable[StageDuration]) -> None:
        with self._lock:
            for stage, seconds in durations:
                self._bucket_counts[stage][bisect_left(_STAGE_BUCKETS_SECONDS, seconds)] += 1
                self._total_seconds[stage] += seconds

    def collect(self) -> Iterator[Metric]:
        description = "Time that a frame spends in each stage."
        family = HistogramMetricFamily("tourwatch_stage_seconds", description, labels=["stage"])
        bounds = list(map(floatToGoString, (*_STAGE_BUCKETS_SECONDS, math.inf)))
        with self._lock:
            for stage, counts in self._bucket_counts.items():
                buckets = list(zip(bounds, accumulate(counts), strict=True))
                family.add_metric([stage], buckets, self._total_seconds[stage])
        yield family


class Stopwatch:
    """Times the consecutive stages of one frame."""

    def __init__(self, start_time: float | None = None) -> None:
        """The first stage starts now, or at ``start_time`` by ``time.monotonic``, which all processes share."""
        self.durations: list[StageDuration] = []
        self._stage_start_time = start_time or time.monotonic()

    def record_stage(self, stage: str) -> None:
        """Record the duration of ``stage``, one of ``STAGES``, and start the next stage."""
        now = time.monotonic()
        self.durations.append((stage, now - self._stage_start_time))
        self._stage_start_time = now
