"""Decides which objects get a motion event of their own while their zone already has one open."""

from collections import deque
from dataclasses import dataclass, field
from math import inf

from tourwatch_server.events.tracking.records import compute_area, is_upright
from tourwatch_server.events.tracking.tracker import FrameTracks

_MIN_PRESENCE_SECONDS = 0.15  # excludes short-lived fragments of known objects, even if min_duration_seconds is 0
# In squared view widths. A smaller box is often the first part of an entering object, so its time starts a frame later.
_MIN_DISTINCT_AREA = 0.003
_MAX_GAP_SECONDS = 1.0  # an object that is missed for longer restarts its time in the zone
_MAX_MERGED_DELAY_SECONDS = 1.5  # an event waits this long for a blob that shows the new object alone
_ENTRY_CELL_SIZE = 0.25  # of the view's width
_BUSY_ARRIVAL_COUNT, _BUSY_WINDOW_SECONDS = 10, 60.0  # an entry with more arrivals than this in the window is busy
_BUSY_INTERVAL_SECONDS = 30.0  # between the events of a busy entry


@dataclass(slots=True)
class _Entry:
    """The objects of one shape, upright or not, that first appear in one cell of the view."""

    arrival_times: deque[float] = field(default_factory=lambda: deque(maxlen=_BUSY_ARRIVAL_COUNT + 1))
    event_time: float = -inf

    def allows_event(self, time: float) -> bool:
        times = self.arrival_times
        is_busy = len(times) > _BUSY_ARRIVAL_COUNT and times[-1] - times[0] < _BUSY_WINDOW_SECONDS
        return not is_busy or time - self.event_time >= _BUSY_INTERVAL_SECONDS


@dataclass(slots=True)
class _Arrival:
    start_time: float
    last_time: float
    entry: _Entry | None = None  # set once the object has been present for long enough


class ArrivalFilter:
    """Remembers the objects of one zone that an event has reported. Times are camera times, in seconds."""

    def __init__(self) -> None:
        self._reported_ids: set[int] = set()  # of tracks and of their groups
        self._arrivals: dict[int, _Arrival] = {}  # by track id
        self._entries: dict[tuple[int, int, bool], _Entry] = {}

    def mark_reported(self, tracks: FrameTracks, blob_indices: list[int]) -> None:
        self._reported_ids.intersection_update(tracks.records["group_id"].tolist() + tracks.records["id"].tolist())
        self._reported_ids.update(tracks.group_ids[blob_indices].tolist(), tracks.track_ids[blob_indices].tolist())

    def forget_reported(self) -> None:
        self._reported_ids.clear()

    def find_new_objects(
        self, tracks: FrameTracks, start_times: dict[int, float], time: float, min_seconds: float, credit_seconds: float
    ) -> list[int]:
        """Return the indices of the blobs that are due an event.

        Args:
            start_times: When each of the zone's confirmed moving blobs appeared in it, by the blob's index.
            min_seconds: How long an object must have been in the zone.
            credit_seconds: The time in the zone that an object has on its first frame.
        """
        track_ids, group_ids, new_indices = tracks.track_ids.tolist(), tracks.group_ids.tolist(), []
        for index, start_time in start_times.items():
            if track_ids[index] in self._reported_ids:
                continue
            arrival = self._record_arrival(tracks, track_ids[index], start_time, time, credit_seconds)
            if group_ids[index] in self._reported_ids or tracks.is_unresolved(track_ids[index]):
                continue
            if time - arrival.start_time < _MAX_MERGED_DELAY_SECONDS and tracks.is_sharing_blob(track_ids[index]):
                continue
            if not arrival.entry and time - arrival.start_time >= max(min_seconds, _MIN_PRESENCE_SECONDS):
                arrival.entry = self._record_entry(tracks, index, time)
            if arrival.entry and arrival.entry.allows_event(time):
                arrival.entry.event_time = time
                new_indices.append(index)
        return new_indices

    def _record_arrival(
        self, tracks: FrameTracks, track_id: int, start_time: float, time: float, credit_seconds: float
    ) -> _Arrival:
        arrival = self._arrivals.get(track_id)
        if arrival is None or time - arrival.last_time > _MAX_GAP_SECONDS + credit_seconds:
            recent = {key: item for key, item in self._arrivals.items() if time - item.last_time <= _MAX_GAP_SECONDS}
            record = tracks.find_record(track_id)
            if record is None or compute_area(record["size"]) < _MIN_DISTINCT_AREA:
                start_time = time
            else:  # a blob that has split from another has the start time of that one
                start_time = max(start_time, float(record["start_time"]))
            arrival = _Arrival(min(start_time, time - credit_seconds), time)
            self._arrivals = recent | {track_id: arrival}
        arrival.last_time = time
        return arrival

    def _record_entry(self, tracks: FrameTracks, blob_index: int, time: float) -> _Entry | None:
        track_id = int(tracks.track_ids[blob_index])
        if (record := tracks.find_record(track_id)) is None or tracks.is_minor_part(track_id):
            return None
        cell = complex(record["origin"]) / _ENTRY_CELL_SIZE
        entry = self._entries.setdefault(
            (int(cell.real), int(cell.imag), is_upright(complex(record["size"]))), _Entry()
        )
        entry.arrival_times.append(time)
        return entry
