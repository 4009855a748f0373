"""Selection of the tiles that an incremental pass evaluates. In most streams they are a small fraction."""

from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.parameters import GatingParameters
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, absolute_difference, convert, mask_to_bits, maximum
from tourwatch_models.jit.vector_memory import load
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Image, Plane

# The states of a tile, in ascending order of work.
TILE_SKIPPED = 0  # treated as background
TILE_HALO = 1  # also background, but its differences are computed for the gradients of an adjacent row
TILE_ACTIVE = 2  # evaluated in full

_MARGIN_ROWS = 1  # are also active, so that a boundary has background cells to be measured against


class TileGate(NamedTuple):
    """The frame of the last full update."""

    image: Image  # padded BGR cells in model coordinates
    foreground: BitMask  # where an unchanged tile is therefore not background
    running_timers: BitMask  # the cells whose stationary timer is nonzero

    def select_tiles(
        self, image: Image, active: BitMask, min_threshold_scale: float, parameters: GatingParameters
    ) -> Plane | None:
        """Return the state of each tile of ``image`` as rows x tiles, or None if no tile is active.

        The tiles of ``active`` are active even if they have not changed.
        """
        change_levels = round(parameters.change_levels * min(min_threshold_scale, 1))
        tile_states, is_any_active = _select_tiles(self.image, image, active, self.foreground, change_levels)
        return tile_states if is_any_active else None


@jit(hold_gil=True)
def _select_tiles(
    previous: Image, current: Image, active: BitMask, foreground: BitMask, change_levels: int
) -> tuple[Plane, bool]:
    height, tile_count = active.shape
    tile_states, is_any_active = np.full((height, tile_count), TILE_SKIPPED, np.uint8), False
    for y in range(height):
        for tile in range(tile_count):
            if active[y, tile] | foreground[y, tile] or _has_tile_changed(
                previous, current, y, tile * LANES, change_levels
            ):
                is_any_active = True
                for row in range(max(y - _MARGIN_ROWS, 0), min(y + _MARGIN_ROWS + 1, height)):
                    tile_states[row, tile] = TILE_ACTIVE
                for row in (max(y - _MARGIN_ROWS - 1, 0), min(y + _MARGIN_ROWS + 1, height - 1)):
                    tile_states[row, tile] = max(tile_states[row, tile], TILE_HALO)
    return tile_states, is_any_active


@jit_inline
def _has_tile_changed(previous: Image, current: Image, y: int, x: int, change_levels: int) -> bool:
    """The channels remain interleaved, since only the maximum over them is needed."""
    change = convert(0, np.uint8)
    for offset in range(0, 3 * LANES, LANES):
        change = maximum(change, absolute_difference(load(previous, (y, x, offset)), load(current, (y, x, offset))))
    return bool(mask_to_bits(change > change_levels))
