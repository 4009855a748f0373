"""Selects the frame that becomes each event's image. It copies no pixels and encodes nothing.

An event's image is the frame that started it. A motion event often starts while its object is distant or half in view,
so a clearly better frame of the same object replaces that image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tourwatch_models.types import Size
from tourwatch_server.domain.events import Event, EventFrame, EventKind, EventPhase
from tourwatch_server.domain.frames import FrameInfo, ImageData, ZonedBlobs
from tourwatch_server.events.image_buffer import BufferedImage, ImageBuffer, LazyJpeg
from tourwatch_server.events.observation import create_event_blobs
from tourwatch_server.events.tracking.tracker import FrameTracks

_MIN_IMPROVEMENT = 1.3  # the ratio of scores that replaces an image; lower costs more encodings
_CLIPPED_WEIGHT = 0.5  # of the score of a blob that touches the frame's edge
_REPLACEMENT_DELAY_SECONDS = 5.0  # shorter shows a better frame sooner, and encodes more that are replaced again


@dataclass(slots=True)
class _Selection:
    """The search for an open motion event's best frame."""

    start: Event
    track_ids: frozenset[int]
    min_score: float  # that the next candidate must reach
    candidate: tuple[ImageData, FrameInfo, ZonedBlobs, list[int]] | None = None  # with the indices of its blobs
    deadline: float = 0.0  # the camera time at which the candidate replaces the image


class ImageRecorder:
    """Records the images of one camera, in its queue."""

    def __init__(self, buffer: ImageBuffer) -> None:
        self._buffer = buffer
        self._data: ImageData | None = None  # of the frame that is being processed
        self._jpeg: LazyJpeg | None = None  # of that frame, once it has raised an event
        self._tracks: FrameTracks | None = None
        self._selections: dict[str, _Selection] = {}  # by event id

    def set_tracks(self, tracks: FrameTracks) -> None:
        """Call it for each frame that has blobs, before ``end_frame``."""
        self._tracks = tracks

    def begin_frame(self, data: ImageData) -> None:
        self._data, self._jpeg = data, None

    def end_frame(self, frame: FrameInfo, blobs: ZonedBlobs | None, time: float) -> None:
        """Offer the frame to the open motion events of its preset. ``time`` is its camera time, in seconds."""
        for selection in self._selections.values():
            if blobs and len(blobs.track_ids) and selection.start.preset_id == frame.preset_id:
                self._offer_frame(selection, frame, blobs, time)
            if selection.candidate and time >= selection.deadline:
                self._submit_candidate(selection)
        self._data = self._jpeg = None

    def record_event(self, event: Event) -> Event:
        """Call it before publishing any phase of an event, and publish the event that it returns."""
        if event.phase is EventPhase.ENDED:
            if selection := self._selections.pop(event.event_id, None):
                self._submit_candidate(selection)
        elif self._data is not None and (frame := event.frame) and frame.frame_id:
            event, self._jpeg = replace(event, has_image=True), self._jpeg or LazyJpeg(self._data)
            self._buffer.put_image(BufferedImage(event, self._jpeg))
            if event.kind is EventKind.MOTION and event.blobs:
                score = max(_score_blob(blob.box, blob.area_pixels, frame.size) for blob in event.blobs)
                track_ids = frozenset(blob.track_id for blob in event.blobs)
                self._selections[event.event_id] = _Selection(event, track_ids, _MIN_IMPROVEMENT * score)
        return event

    def _offer_frame(self, selection: _Selection, frame: FrameInfo, blobs: ZonedBlobs, time: float) -> None:
        columns, indices, score = blobs.columns, [], 0.0
        for index, track_id in enumerate(blobs.track_ids.tolist()):
            if track_id in selection.track_ids:
                indices.append(index)
                area_pixels = columns.areas.item(index)
                # A blob that includes another object is larger, but shows this one worse.
                if area_pixels >= selection.min_score and self._tracks and self._tracks.count_tracks(index) <= 1:
                    score = max(score, _score_blob(columns.boxes[index].tolist(), area_pixels, frame.size))
        if score < selection.min_score or self._data is None:
            return
        if selection.candidate is None:
            selection.deadline = time + _REPLACEMENT_DELAY_SECONDS
        selection.candidate, selection.min_score = (self._data, frame, blobs, indices), score

    def _submit_candidate(self, selection: _Selection) -> None:
        if selection.candidate:
            data, frame, blobs, indices = selection.candidate
            event_frame = EventFrame(frame.frame_id, frame.capture_time_seconds, frame.size)
            event = replace(selection.start, frame=event_frame, blobs=create_event_blobs(blobs, indices))
            self._buffer.put_image(BufferedImage(event, LazyJpeg(data)))
            selection.candidate = None
            selection.min_score *= _MIN_IMPROVEMENT


def _score_blob(box: Sequence[int], area_pixels: int, frame_size: Size) -> float:
    x, y, width, height = box
    is_clipped = min(x, y, frame_size.width - x - width, frame_size.height - y - height) <= 0
    return area_pixels * (_CLIPPED_WEIGHT if is_clipped else 1.0)
