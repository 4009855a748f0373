"""The output of a subtractor for one frame."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from tourwatch_models.geometry import Registration
from tourwatch_models.masks.blobs import Blobs
from tourwatch_models.masks.runs import draw_runs, find_runs
from tourwatch_models.types import Mask, Size


class Status(StrEnum):
    """Only ``OK`` has a mask and blobs, so that a frame that was not segmented is never mistaken for an empty one."""

    OK = "ok"
    LEARNING = "learning"
    MOVING = "moving"
    UNKNOWN_VIEW = "unknown_view"
    BAD_FRAME = "bad_frame"
    OBSCURED = "obscured"


@dataclass(frozen=True)
class Result:
    status: Status
    frame_size: Size
    reason: str = ""  # the cause of a status other than OK, for display
    blobs: Blobs = field(default_factory=Blobs.empty)  # by descending area, in frame pixels
    registration: Registration | None = None  # at ``frame_size``
    analysis_mask: Mask | None = None  # in frame coordinates, at the analysis size
    scene_change: str = ""  # describes a global change, on the first frame that shows it
    removed: Blobs = field(default_factory=Blobs.empty)  # `hybrid`: learnt background that is gone, until relearnt
    ghosts: Blobs = field(default_factory=Blobs.empty)  # ``removed``, and objects of the first frames that are gone

    @cached_property
    def mask(self) -> Mask | None:
        """255 for foreground and 0 for background, at ``frame_size``. None unless the status is OK."""
        if self.analysis_mask is None or self.analysis_mask.shape[::-1] == self.frame_size:
            return self.analysis_mask
        return draw_runs(find_runs(self.analysis_mask), Size(*self.analysis_mask.shape[::-1]), self.frame_size)
