"""A preset's background model, which may be evicted from memory and is then loaded on demand."""

import math
from enum import Enum, auto
from typing import Protocol

from tourwatch_models import FrameImage, ModelSettings, Regions, Result, Status, Subtractor
from tourwatch_models.types import Homography, Image, Size, State
from tourwatch_server.errors import UnavailableError

_MEASURE_INTERVAL_FRAMES = 16  # after the first frame of a dwell, a model's size hardly changes


class Residency(Enum):
    RESIDENT = auto()
    EVICTED = auto()  # only its snapshot exists
    UNVERIFIED = auto()  # loaded from its snapshot, and has not processed a frame since


class SnapshotSource(Protocol):
    """The stored snapshot of one model."""

    def load_into(self, subtractor: Subtractor) -> bool:
        """Returns False if the snapshot is missing or unusable. Raises ``UnavailableError`` if the store fails."""

    def quarantine(self, error: Exception) -> None:
        """Keep the snapshot that was loaded for inspection, because the model raised ``error``."""


class ModelHandle:
    """Owns a ``Subtractor``. Properties never block, and may be read from any thread."""

    def __init__(self, settings: ModelSettings) -> None:
        # When to relearn depends on the whole tour, so the tour tracker decides it.
        self._subtractor = Subtractor(settings, relearn_timeout_seconds=math.inf)
        self.residency = Residency.RESIDENT
        self.is_dirty = False  # it has learnt since its last snapshot
        self.is_ready = False  # it has returned Status.OK
        self.generation = 0  # incremented when the model is discarded, which invalidates its snapshots
        self.measured_bytes = 0  # a recent value of memory_bytes, which is slower to read
        self._source: SnapshotSource | None = None  # unless RESIDENT
        self._evicted_frames_learnt = 0
        self._frames_until_measurement = 0

    @property
    def settings(self) -> ModelSettings:
        return self._subtractor.settings

    @property
    def frames_learnt(self) -> int:
        return self._evicted_frames_learnt if self.residency is Residency.EVICTED else self._subtractor.frames_learnt

    @property
    def memory_bytes(self) -> int:
        return self._subtractor.memory_bytes

    def apply(
        self,
        image: FrameImage,
        timestamp: float | None = None,
        *,
        learn: bool = True,
        is_new_visit: bool | None = None,
        initial_transform: Homography | None = None,
        is_occluded: bool = False,
    ) -> Result:
        """``Subtractor.apply``, after loading the model if it is evicted."""
        try:
            self._ensure_loaded()
        except UnavailableError as error:
            # Relearning would overwrite the stored model, and an error would end the stream for every other preset.
            return Result(Status.LEARNING, image.frame_size, f"its model is in the store, but {error}")
        try:
            result = self._subtractor.apply(
                image,
                timestamp,
                learn=learn,
                is_new_visit=is_new_visit,
                initial_transform=initial_transform,
                is_occluded=is_occluded,
            )
        except Exception as error:
            if self._source is None:
                raise
            self._source.quarantine(error)
            self.reset()
            result = self._subtractor.apply(image, timestamp, learn=learn)
        self._record_result(result.status, learn)
        return result

    def configure(self, settings: ModelSettings, regions: Regions) -> None:
        if not settings.is_model_compatible(self.settings):
            self.reset()
        self._subtractor.configure(settings, regions)

    def reset(self) -> None:
        self._subtractor.reset()
        self.residency, self._source = Residency.RESIDENT, None
        self._start_generation()
        self._measure_memory()

    def release_buffers(self) -> None:
        self._subtractor.release_buffers()
        self._measure_memory()

    def evict(self, source: SnapshotSource, frames_learnt: int) -> None:
        """Free the model's memory. It is loaded from ``source`` when next needed; anything newer is lost."""
        self._evicted_frames_learnt, self._source, self.residency = frames_learnt, source, Residency.EVICTED
        self._subtractor.reset()
        self.is_dirty = False
        self._measure_memory()

    def get_background_image(self) -> Image | None:
        return self._ensure_loaded().get_background_image()

    def get_threshold_map(self) -> Image | None:
        return self._ensure_loaded().get_threshold_map()

    def get_size(self) -> Size | None:
        """The analysis size, or None before the first frame."""
        return self._ensure_loaded().analysis_size

    def get_state(self) -> State:
        return self._ensure_loaded().get_state()

    def create_copy(self) -> ModelHandle:
        """Return a resident copy, to be given its regions with ``configure``."""
        duplicate = ModelHandle(self.settings)
        duplicate._subtractor.load_state(self.get_state())
        duplicate.is_ready = self.is_ready
        duplicate._measure_memory()
        return duplicate

    def _ensure_loaded(self) -> Subtractor:
        if self._source and self.residency is Residency.EVICTED:
            if self._source.load_into(self._subtractor):
                self.residency = Residency.UNVERIFIED
                self._measure_memory()
            else:
                self.reset()
        return self._subtractor

    def _record_result(self, status: Status, learn: bool) -> None:
        self.residency, self._source = Residency.RESIDENT, None
        frames_learnt = self._subtractor.frames_learnt
        if status is Status.OK:
            self.is_ready = True
            self._frames_until_measurement -= 1
            if self._frames_until_measurement < 0:
                self._measure_memory()
                self._frames_until_measurement = _MEASURE_INTERVAL_FRAMES
        else:
            if learn and status is Status.LEARNING and frames_learnt == 1:  # the subtractor has started a new model
                self._start_generation()
            self._measure_memory()
        self.is_dirty |= learn and frames_learnt > 0

    def _start_generation(self) -> None:
        self.generation += 1
        self.is_dirty = self.is_ready = False

    def _measure_memory(self) -> None:
        self.measured_bytes, self._frames_until_measurement = self.memory_bytes, 0
