"""A frame in model coordinates."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tourwatch_models.algorithms.keypoint_density.descriptors import DESCRIPTOR_RADIUS_PIXELS
from tourwatch_models.algorithms.keypoint_density.tiles import pad_image
from tourwatch_models.geometry import Registration, is_identity
from tourwatch_models.illumination import match_illumination
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, pack_bits, unpack_bits
from tourwatch_models.registration import compute_visible_mask, warp_to_model
from tourwatch_models.types import Image, Mask, Size


class View(NamedTuple):
    """The part of the model that the frames of one pose show."""

    registration: Registration
    visible: BitMask  # outside any screen mask
    matchable: BitMask  # the pixels whose descriptor is entirely visible

    @classmethod
    def from_registration(cls, registration: Registration, size: Size, screen_mask: Mask | None) -> Self:
        visible_mask = compute_visible_mask(registration, size, screen_mask)
        if screen_mask is not None:
            visible_mask &= ~screen_mask  # the background has the first frame's overlay at this position
        visible = pack_bits(visible_mask)
        return cls(registration, visible, visible & ~dilate_mask(pack_bits(~visible_mask), DESCRIPTOR_RADIUS_PIXELS))


class WarpedFrame:
    """The argument ``grey`` is in frame coordinates. The attributes are in model coordinates, and are read-only."""

    def __init__(self, grey: Image, view: View) -> None:
        self.view = view
        self.grey = grey if is_identity(view.registration) else warp_to_model(grey, view.registration)
        self.padded = pad_image(self.grey)

    @cached_property
    def visible_mask(self) -> Mask:
        return unpack_mask(self.view.visible, self.grey.shape[1])

    def match_illumination(self, grey: Image) -> Image:
        """Return ``grey``, an image in model coordinates, in this frame's illumination."""
        return match_illumination(grey, self.grey, self.visible_mask)


def unpack_mask(bit_mask: BitMask, width: int) -> Mask:
    return np.ascontiguousarray(unpack_bits(bit_mask)[:, :width])
