"""The state machine of a camera on its tour."""

import math
from enum import Enum, auto

from tourwatch_models.views.camera_motion import MAX_FRAME_GAP_SECONDS


class TourState(Enum):
    UNKNOWN = auto()  # the initial state; the camera is static at a view that matches no preset
    MOVING = auto()  # it is panning, tilting or zooming
    OBSCURED = auto()  # its lens is covered or blinded
    ARRIVING = auto()  # it is at a preset whose model has no recent frame to continue from
    DWELLING = auto()  # it is at the preset whose model learnt a frame at most MAX_FRAME_GAP_SECONDS ago

    @property
    def is_at_preset(self) -> bool:
        return self is TourState.DWELLING or self is TourState.ARRIVING


class TourEvent(Enum):
    """An input of the state machine. Each frame causes exactly one of the first five."""

    PRESET_MATCHED = auto()
    NO_MATCH = auto()
    CAMERA_MOVED = auto()
    LENS_OBSCURED = auto()
    FRAME_CORRUPTED = auto()
    PRESET_INVALIDATED = auto()  # a preset was reset or removed, so the next frame must be matched again


def get_next_state(state: TourState, event: TourEvent, gap_seconds: float = math.inf) -> TourState:
    """Return the state that follows ``event``.

    ``gap_seconds`` applies to PRESET_MATCHED. It is the capture time since the matched preset's model learnt a frame,
    or infinity if the camera has been at another preset since then.
    """
    match event:
        case TourEvent.PRESET_MATCHED:
            return TourState.DWELLING if gap_seconds <= MAX_FRAME_GAP_SECONDS else TourState.ARRIVING
        case TourEvent.NO_MATCH:
            return TourState.UNKNOWN
        case TourEvent.CAMERA_MOVED:
            return TourState.MOVING
        case TourEvent.LENS_OBSCURED:
            return TourState.OBSCURED
        case TourEvent.FRAME_CORRUPTED:
            return state
        case TourEvent.PRESET_INVALIDATED:
            return TourState.UNKNOWN if state.is_at_preset else state
