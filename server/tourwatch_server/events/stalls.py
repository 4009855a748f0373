"""Measures a run of frames in which no intruder could have been detected."""

from collections import Counter

from tourwatch_models import Status
from tourwatch_server.domain.frames import FrameInfo

_MIN_FRAME_COUNT = 2  # one bad frame of a slow camera is not a stall


class UnprocessedRun:
    """Consecutive frames of a camera or a preset whose status is not OK. Times are camera times, in seconds."""

    def __init__(self, start_time: float) -> None:
        self.start_time = start_time
        self._status_counts: Counter[Status] = Counter()
        self._reasons: dict[Status, str] = {}

    @property
    def dominant_status(self) -> Status:
        return self._status_counts.most_common(1)[0][0]

    @property
    def has_enough_frames(self) -> bool:
        return self._status_counts.total() >= _MIN_FRAME_COUNT

    def add_frame(self, frame: FrameInfo) -> None:
        self._status_counts[frame.status] += 1
        self._reasons[frame.status] = frame.reason

    def describe_cause(self) -> str:
        status = self.dominant_status
        quantifier = "all" if len(self._status_counts) == 1 else "most"
        return ": ".join(filter(None, (f"{quantifier} frames are {status.value}", self._reasons[status])))
