"""The interface between ``Subtractor`` and an algorithm. All images and transforms are at the analysis size."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.geometry import IDENTITY, Registration
from tourwatch_models.image.frame_image import FrameImage
from tourwatch_models.result import Status
from tourwatch_models.settings import ModelSettings
from tourwatch_models.types import Image, Mask, Size, State

INITIAL_GHOST_LEVEL = 1  # in ``ModelOutput.removed_map``: an object that was only in the first frames is gone


class ModelInput(NamedTuple):
    """One frame and its processing options."""

    image: FrameImage  # the caller owns the pixels: a model must copy what it retains
    elapsed_seconds: float  # since the last learnt frame; never negative
    learn: bool  # if false, the model's state must not change
    settings: ModelSettings
    # Multiplies the detection threshold. A map is in model coordinates, and is the same object until regions change.
    threshold_scale: float | NDArray[np.float32]
    screen_mask: Mask | None  # in frame coordinates: overlay pixels, such as a burnt-in clock
    is_new_visit: bool | None = None  # None if the caller does not know
    initial_registration: Registration = IDENTITY  # the start of the pose search on a new visit
    is_occluded: bool = False  # an object hides the view, and the camera has not moved

    def starts_visit(self, min_gap_seconds: float) -> bool:
        """Return ``is_new_visit``, or if that is None, whether ``elapsed_seconds`` reaches ``min_gap_seconds``."""
        return self.elapsed_seconds >= min_gap_seconds if self.is_new_visit is None else self.is_new_visit


class ModelOutput(NamedTuple):
    """The segmentation of one frame, in frame coordinates. The arrays are present only if the status is OK."""

    status: Status  # OK, or UNKNOWN_VIEW if the frame did not register
    reason: str = ""
    mask: Mask | None = None  # post-processed; the caller owns it
    # The next two may be at half resolution, and may have padding columns.
    score_map: Image | None = None  # one channel; a blob's score is the mean over its pixels, divided by 255
    stationary_mask: Mask | None = None  # foreground that has not changed for ``stationary_seconds``
    registration: Registration | None = None
    scene_change: str = ""
    removed_map: Image | None = None  # at the analysis size: 255 x the probability that learnt background is gone


class Model(ABC):
    """The background model of one view. ``initialize`` or ``load_state`` is called before any other method."""

    def __init__(self, size: Size, settings: ModelSettings) -> None:
        self.size = size

    @abstractmethod
    def initialize(self, model_input: ModelInput) -> None:
        """Take the frame as the background, and discard any previous one."""

    def reinitialize(self, model_input: ModelInput) -> None:
        """Replace a background on which frames have failed to register until the relearn timeout."""
        self.initialize(model_input)

    @abstractmethod
    def process_frame(self, model_input: ModelInput) -> ModelOutput:
        """Segment the frame, and update the background if ``model_input.learn`` is true."""

    @property
    @abstractmethod
    def is_confirmed(self) -> bool:
        """Whether a second frame has matched the initial one. An unconfirmed model is replaced without a timeout."""

    @abstractmethod
    def get_background_image(self) -> Image:
        """Return a new height x width x 3 BGR image, in model coordinates."""

    @abstractmethod
    def get_threshold_map(self) -> Image:
        """Return height x width uint8 in model coordinates: 0 at the minimum threshold, up to 255 if it is raised."""

    @abstractmethod
    def release_buffers(self) -> None:
        """Free the working memory between visits. The results of later visits do not depend on this call."""

    @abstractmethod
    def get_state(self) -> State:
        """Return new arrays for ``load_state``. Their names and layout are the stored snapshot format."""

    @abstractmethod
    def load_state(self, state: State) -> None:
        """Continue from the output of ``get_state``, without retaining its arrays."""

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...
