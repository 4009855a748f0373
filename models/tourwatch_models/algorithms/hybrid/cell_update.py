"""The per-cell update of a full pass: the candidate, the residual scale, the mode, and replacement of the mode."""

import math
from typing import NamedTuple

from tourwatch_models.algorithms.hybrid.candidate_mode import match_candidates, update_candidates
from tourwatch_models.algorithms.hybrid.cell_arithmetic import (
    COLOR_ONE,
    DISTANCE_ONE,
    RESIDUAL_SCALE_ONE,
    WEIGHT_ONE,
    compute_channel_max,
    compute_luma,
    load_fixed,
    load_float_pixels,
    store_fixed,
)
from tourwatch_models.algorithms.hybrid.cells import ARRIVAL_SECONDS, CellStatistics
from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClass
from tourwatch_models.algorithms.hybrid.classifier.proposals import threshold_log_odds
from tourwatch_models.algorithms.hybrid.detection import Detection
from tourwatch_models.algorithms.hybrid.grid import TiledImage
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters, IlluminationParameters, UpdateParameters
from tourwatch_models.illumination import CLIPPED_LEVEL, LOG_OFFSET
from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, bits_to_mask, mask_to_bits, maximum, minimum, where
from tourwatch_models.jit.vector_memory import load, load_pixels, store
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, threshold_above, threshold_below
from tourwatch_models.types import Image, Plane


class UpdateRates(NamedTuple):
    elapsed_seconds: float  # since the last update
    frame_weight: float
    mode_rate: float
    scale_rate: float

    @classmethod
    def from_interval(cls, seconds: float, update_count: int, parameters: UpdateParameters) -> UpdateRates:
        """The first updates count for more than their duration, so that the model of a stream converges quickly."""
        frame_weight = min(max(seconds / parameters.seconds_per_weight, 1 / (update_count + 4)), 1.0)
        mode_rate = min(seconds / parameters.mode_time_constant_seconds, parameters.max_mode_rate)
        scale_rate = min(seconds / parameters.scale_time_constant_seconds, parameters.max_scale_rate)
        return cls(seconds, frame_weight, mode_rate, max(1 / (update_count + 1), scale_rate))


def update_cells(
    cells: CellStatistics,
    image: Image,
    detection: Detection,
    rates: UpdateRates,
    absorb_seconds: float,
    parameters: HybridParameters,
) -> BitMask:
    """Update ``cells`` in place from ``image``, the aligned uint8 frame. Return the cells whose mode was replaced."""
    color, update = detection.residuals.color, parameters.update
    provisional = ~threshold_above(cells.weight, update.provisional_weight * WEIGHT_ONE)
    outliers = _find_outliers(detection, provisional, update)
    inliers, matched = detection.known & ~outliers, match_candidates(cells, color, outliers, parameters.candidate)
    weight, seconds = rates.frame_weight, rates.elapsed_seconds
    update_candidates(
        cells, color, inliers, outliers, matched, weight, seconds, update.provisional_weight, parameters.candidate
    )
    replaced = _select_replaced_cells(cells, image, detection, matched, provisional, absorb_seconds, parameters)
    _update_residual_scales(cells, detection, outliers, matched, rates.scale_rate, parameters)
    _update_modes(cells, image, color, inliers, rates, update.max_weight, parameters.illumination)
    _replace_modes(cells, image, color, replaced, weight, update.provisional_weight - 1)
    return replaced


def _find_outliers(detection: Detection, provisional: BitMask, parameters: UpdateParameters) -> BitMask:
    """Return the known cells that must not be averaged into the mode."""
    distant: BitMask = detection.strongly_changed & threshold_log_odds(
        detection.log_odds, parameters.max_illumination_log_odds
    )
    return (distant | detection.protected | (dilate_mask(detection.foreground) & provisional)) & detection.known


def _select_replaced_cells(
    cells: CellStatistics,
    image: Image,
    detection: Detection,
    matched: BitMask,
    provisional: BitMask,
    absorb_seconds: float,
    parameters: HybridParameters,
) -> BitMask:
    """Select the cells that have no mode, a provisional ghost, a winning candidate or an expired timer."""
    components = detection.components
    ghosts = components.draw_class(ComponentClass.GHOST, parameters.classifier.min_ghost_probability)
    replaced = ~(detection.known | detection.protected) | (dilate_mask(ghosts) & provisional)
    static = matched & threshold_above(cells.candidate_weight, parameters.update.min_static_weight * WEIGHT_ONE)
    if count_set_bits(static):
        replaced |= _select_winning_candidates(cells, image, detection, static, provisional, parameters)
    if count_set_bits(expired := matched & ~threshold_below(cells.stationary_seconds, float(absorb_seconds))):
        # An object is absorbed whole, with its boundary, or fragments would remain.
        replaced |= expired | dilate_mask(components.draw_mask(components.compute_overlap(expired) > 0.5))
    replaced &= detection.visible
    return replaced


def _select_winning_candidates(
    cells: CellStatistics,
    image: Image,
    detection: Detection,
    static: BitMask,
    provisional: BitMask,
    parameters: HybridParameters,
) -> BitMask:
    """Select the ``static`` candidates that lie under a ghost, outweigh a provisional mode, or are illumination."""
    outweighing, unclipped = _test_candidates(cells.candidate_weight, cells.weight, image, static)
    persistent = threshold_above(cells.candidate_weight, parameters.update.min_illumination_weight * WEIGHT_ONE)
    winning: BitMask = (outweighing & provisional) | (persistent & ~detection.protected & unclipped)
    # The static parts are classified separately, since a ghost often touches the object that left it.
    parts = detection.classifier.classify_mask(static & detection.foreground, detection.background)
    thresholds = parameters.classifier
    ghosts = parts.draw_class(ComponentClass.GHOST, thresholds.min_static_ghost_probability)
    certain = parts.draw_class(ComponentClass.OBJECT, thresholds.min_certain_probability)
    certain |= detection.components.draw_class(ComponentClass.OBJECT, thresholds.min_certain_probability)
    winning &= ~dilate_mask(certain & detection.protected)
    return dilate_mask(ghosts) | winning


def _update_residual_scales(
    cells: CellStatistics,
    detection: Detection,
    outliers: BitMask,
    matched: BitMask,
    rate: float,
    parameters: HybridParameters,
) -> None:
    # Dynamic background can match the candidate too, but does not remain for two updates.
    transient = ~(matched & threshold_above(cells.stationary_seconds, ARRIVAL_SECONDS))
    moderate = threshold_below(detection.residuals.distance, parameters.update.max_dynamic_distance * DISTANCE_ONE)
    components, thresholds = detection.components, parameters.classifier
    is_dynamic = components.probabilities[ComponentClass.DYNAMIC_BACKGROUND] > thresholds.min_dynamic_probability
    # A surface that sways loses edges as it gains them, though one frame of it may look like an object.
    is_swaying = components.get_feature("log_contrast_ratio") < math.log(thresholds.max_swaying_contrast_ratio)
    is_dynamic |= is_swaying & (components.areas < thresholds.max_swaying_area)
    is_dynamic |= components.areas < thresholds.max_twig_area
    dynamic = components.draw_mask(is_dynamic)
    is_traffic = components.probabilities[ComponentClass.OBJECT] > thresholds.min_certain_probability
    transient &= ~dilate_mask(
        components.draw_mask(is_traffic & ~is_dynamic & (components.areas >= thresholds.min_traffic_area))
    )
    _move_scales_to_targets(
        cells.residual_scale,
        detection.residuals.scale_target,
        detection.known & ~detection.protected,
        outliers & moderate & transient,
        dynamic & transient,
        rate,
        parameters.update.foreground_scale_factor,
        min(rate * parameters.update.dynamic_scale_factor, 1.0),
    )


@jit(hold_gil=True)
def _test_candidates(candidate_weight: Plane, weight: Plane, image: Image, mask: BitMask) -> tuple[BitMask, BitMask]:
    """Return the cells of ``mask`` where the candidate outweighs the mode, and those where ``image`` is not clipped."""
    outweighing, unclipped = mask.copy(), mask.copy()
    for y in range(mask.shape[0]):
        for tile in range(mask.shape[1]):
            if mask[y, tile]:
                cell = y, tile * LANES
                outweighing[y, tile] &= mask_to_bits(load(candidate_weight, cell) > load(weight, cell))
                unclipped[y, tile] &= mask_to_bits(compute_channel_max(load_pixels(image, cell)) < CLIPPED_LEVEL)
    return outweighing, unclipped


@jit_no_alloc
def _move_scales_to_targets(
    scales: TiledImage,
    targets: TiledImage,
    normal: BitMask,
    slow: BitMask,
    fast: BitMask,
    rate: float,
    slow_factor: float,
    fast_rate: float,
) -> None:
    """``fast`` has the highest priority, but applies only to increases. ``slow`` has the lowest."""
    for y in range(scales.shape[0]):
        for tile in range(scales.shape[1]):
            scale = load_fixed(scales, (y, tile), RESIDUAL_SCALE_ONE)
            error = load_fixed(targets, (y, tile), RESIDUAL_SCALE_ONE) - scale
            step = error * rate
            step = where(bits_to_mask(normal[y, tile]), step, where(bits_to_mask(slow[y, tile]), step * slow_factor, 0))
            step = where(bits_to_mask(fast[y, tile]) & (error > 0), error * fast_rate, step)
            store_fixed(scales, (y, tile), RESIDUAL_SCALE_ONE, scale + step)


@jit_no_alloc
def _update_modes(
    cells: CellStatistics,
    image: Image,
    color: TiledImage,
    inliers: BitMask,
    rates: UpdateRates,
    max_weight: float,
    illumination: IlluminationParameters,
) -> None:
    """The mean shift of Ianasi et al., with a flat kernel. A black frame does not update a much brighter mode."""
    for y in range(color.shape[0]):
        for tile in range(color.shape[1]):
            cell, index = (y, tile * LANES), (y, tile)
            levels, mode = load_float_pixels(image, cell), load_fixed(cells.mode, index, COLOR_ONE)
            luma = compute_luma(levels)
            is_mode_dark = compute_luma(mode) < (luma + LOG_OFFSET) * illumination.min_reveal_gain
            is_updated = ((luma >= illumination.black_level) | is_mode_dark) & bits_to_mask(inliers[index])
            weight = load_fixed(cells.weight, cell, WEIGHT_ONE)
            new_weight = weight + rates.frame_weight
            store_fixed(cells.weight, cell, WEIGHT_ONE, where(is_updated, minimum(new_weight, max_weight), weight))
            sample, is_clipped = load_fixed(color, index, COLOR_ONE), load(cells.is_clipped, index)
            rate = where(is_updated, maximum(rates.frame_weight / new_weight, rates.mode_rate), 0)
            raises_bound = is_updated & (is_clipped > 0) & (sample > mode)
            store_fixed(cells.mode, index, COLOR_ONE, where(raises_bound, sample, mode + (sample - mode) * rate))
            store(cells.is_clipped, index, where(is_updated & (levels < CLIPPED_LEVEL), 0, is_clipped))


@jit_no_alloc(hold_gil=True)
def _replace_modes(
    cells: CellStatistics, image: Image, color: TiledImage, replaced: BitMask, frame_weight: float, max_weight: float
) -> None:
    """The frame becomes a provisional mode, and the previous mode becomes the candidate."""
    for y in range(color.shape[0]):
        for tile in range(color.shape[1]):
            cell, index = (y, tile * LANES), (y, tile)
            if not replaced[index]:
                continue
            is_replaced, mode = bits_to_mask(replaced[index]), load(cells.mode, index)
            store(cells.mode, index, where(is_replaced, load(color, index), mode))
            store(cells.candidate_mode, index, where(is_replaced, mode, load(cells.candidate_mode, index)))
            was_clipped = load(cells.is_clipped, index)
            is_clipped = where(load_pixels(image, cell) >= CLIPPED_LEVEL, 1, was_clipped & 0)
            store(cells.is_clipped, index, where(is_replaced, is_clipped, was_clipped))
            weight = load_fixed(cells.weight, cell, WEIGHT_ONE)
            candidate_weight = load_fixed(cells.candidate_weight, cell, WEIGHT_ONE)
            new_weight = minimum(maximum(candidate_weight, frame_weight), max_weight)
            candidate_weight = where(is_replaced, minimum(weight, new_weight) * 0.5, candidate_weight)
            store_fixed(cells.weight, cell, WEIGHT_ONE, where(is_replaced, new_weight, weight))
            store_fixed(cells.candidate_weight, cell, WEIGHT_ONE, candidate_weight)
            store(cells.stationary_seconds, cell, where(is_replaced, 0, load(cells.stationary_seconds, cell)))
