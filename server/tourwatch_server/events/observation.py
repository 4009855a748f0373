"""What a preset's event rules know of one frame."""

from collections.abc import Iterable
from itertools import compress, islice
from typing import NamedTuple

from tourwatch_models.masks.blobs import Box
from tourwatch_server.domain.events import EventBlob
from tourwatch_server.domain.frames import FrameInfo, ZonedBlobs
from tourwatch_server.events.tracking.tracker import FrameTracks

_MAX_EVENT_BLOBS = 16


class Observation(NamedTuple):
    """A frame whose status is OK."""

    frame: FrameInfo
    blobs: ZonedBlobs
    tracks: FrameTracks
    time: float  # camera time, in seconds
    is_single_frame_visit: bool  # whether no further frame of this visit is expected to confirm the blobs


def create_event_blobs(blobs: ZonedBlobs, indices: Iterable[int]) -> tuple[EventBlob, ...]:
    """Return the blobs at the first ``_MAX_EVENT_BLOBS`` of ``indices``."""
    columns = blobs.columns
    return tuple(
        EventBlob(
            box=Box(*columns.boxes[index].tolist()),
            area_pixels=int(columns.areas[index]),
            center=tuple(columns.centres[index].tolist()),
            score=float(columns.scores[index]),
            stationary=bool(columns.stationary[index]),
            zones=tuple(filter(None, compress(blobs.zone_names, blobs.membership[:, index]))),
            track_id=int(blobs.track_ids[index]),
        )
        for index in islice(indices, _MAX_EVENT_BLOBS)
    )
