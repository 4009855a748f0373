"""The update of a background model from a segmented frame."""

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.background_model import BackgroundModel
from tourwatch_models.algorithms.hybrid.candidate_mode import reset_timers
from tourwatch_models.algorithms.hybrid.cell_arithmetic import DISTANCE_ONE
from tourwatch_models.algorithms.hybrid.cell_update import UpdateRates, update_cells
from tourwatch_models.algorithms.hybrid.color_mode import ColorMode, is_day_night_switch
from tourwatch_models.algorithms.hybrid.detail import update_detail
from tourwatch_models.algorithms.hybrid.detection import Detection
from tourwatch_models.algorithms.hybrid.illumination import adapt_model_illumination
from tourwatch_models.algorithms.hybrid.long_term_reference import recover_slow_objects
from tourwatch_models.algorithms.hybrid.pass_selection import Pass
from tourwatch_models.algorithms.hybrid.pose_tracker import PoseTracker
from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult
from tourwatch_models.algorithms.hybrid.tile_gating import TileGate
from tourwatch_models.illumination import IlluminationModel, fit_illumination
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, threshold_above, unpack_bits
from tourwatch_models.types import Image

_DETAIL_ROW_STRIDE = 32  # each illumination adaptation refreshes the detail of one row in this many


def update_model(result: SegmentationResult, absorb_seconds: float) -> None:
    """Update ``result.background``. An object that is stationary for ``absorb_seconds`` becomes background."""
    background, detection = result.background, result.detection
    background.pose_tracker.record_pose(result.pose, result.frame)
    background.seconds_since_update += result.frame.elapsed_seconds
    background.foreground_fraction = result.foreground_fraction
    _update_history(result)
    if detection is None:
        return
    if result.frame_pass is Pass.FULL:
        _apply_full_update(result, detection, absorb_seconds)
    else:
        max_distance = round(background.parameters.candidate.background_distance * DISTANCE_ONE)
        assert background.tile_gate
        timers = background.cells.stationary_seconds, background.tile_gate.running_timers
        reset_timers(*timers, detection.residuals.distance, max_distance, detection.protected)


def _update_history(result: SegmentationResult) -> None:
    background, detection, frame = result.background, result.detection, result.frame
    parameters, age_seconds = background.parameters.classifier, background.pose_tracker.age_seconds
    if age_seconds % parameters.flash_decay_seconds < frame.elapsed_seconds:
        background.flash_history.decay_counts()
    if detection and not frame.is_new_visit and frame.elapsed_seconds <= parameters.max_onset_seconds:
        background.flash_history.record_onsets(
            detection.components, detection.residuals.features, background.previous_changed
        )
    if detection and result.frame_pass is Pass.FULL:
        is_mature = background.update_count >= background.parameters.passes.min_stable_update_count
        background.is_stable = is_mature and not frame.is_new_visit and _has_only_known_objects(background, detection)
    background.previous_objects = detection.objects if detection else background.empty_mask
    background.evidence = detection.evidence if detection else None
    margin = background.parameters.gating.object_margin_cells
    background.tracked_cells = dilate_mask(detection.protected, margin) if detection else background.empty_mask
    background.previous_changed = detection.changed if detection else background.empty_mask


def _has_only_known_objects(background: BackgroundModel, detection: Detection) -> bool:
    components = detection.components
    is_new = components.areas > background.parameters.passes.max_stable_area
    is_new &= components.compute_overlap(background.previous_objects) == 0
    return not is_new.any()


def _apply_full_update(result: SegmentationResult, detection: Detection, absorb_seconds: float) -> None:
    background, frame, parameters = result.background, result.frame, result.background.parameters
    if background.color_mode is ColorMode.COLOR and result.color_mode is ColorMode.GREY:
        background.daytime_image = background.cells.render_mode()
    background.cells, background.illumination = result.cells, result.illumination
    background.tolerance_factors = result.tolerance_factors
    image, _ = frame.align_to_model(result.pose)
    if frame.is_occluded:  # whatever the classes, the changes are those of the occluding object and its shadow
        detection = detection._replace(protected=detection.protected | dilate_mask(detection.changed))
    is_switch = is_day_night_switch(background.color_mode, result.color_mode)
    elapsed_seconds = background.seconds_since_update
    if is_switch or result.exposure.is_model_underexposed:
        stale_detail = _reset_colors(result, detection, image)
    else:
        stale_detail = _update_statistics(result, detection, image, absorb_seconds)
    if background.update_count >= parameters.passes.initial_update_count:
        running_timers = threshold_above(background.cells.stationary_seconds, 0.0)
        background.tile_gate = TileGate(image, detection.foreground, running_timers)
    if count_set_bits(stale_detail):
        update_detail(background.detail, frame.pixel_image, stale_detail, background.grid, result.pose)
    background.color_mode = result.color_mode
    if background.max_stationary_seconds + elapsed_seconds >= absorb_seconds:
        background.references.clear()  # they would restore what is being absorbed
    recover_slow_objects(result, detection.protected, elapsed_seconds)


def _update_statistics(
    result: SegmentationResult, detection: Detection, image: Image, absorb_seconds: float
) -> BitMask:
    """Update the cells, and the model's illumination if that is due. Return the cells whose detail is stale."""
    background, parameters = result.background, result.background.parameters
    background.update_count += 1
    rates = UpdateRates.from_interval(background.seconds_since_update, background.update_count, parameters.update)
    # The longer interval of a stable scene adds no weight, or two passing objects could replace the mode.
    max_seconds = parameters.passes.update_interval_seconds + result.frame.elapsed_seconds
    rates = rates._replace(frame_weight=min(rates.frame_weight, max_seconds / parameters.update.seconds_per_weight))
    if result.exposure.is_frame_black:
        rates = rates._replace(scale_rate=0.0)  # its residuals say nothing about the scene's noise
    stale_detail = update_cells(background.cells, image, detection, rates, absorb_seconds, parameters)
    background.max_stationary_seconds = float(background.cells.stationary_seconds.max())
    background.seconds_since_adaptation += background.seconds_since_update
    background.seconds_since_update = 0.0
    if background.seconds_since_adaptation >= parameters.illumination.adaptation_interval_seconds:
        background.illumination = adapt_model_illumination(
            background.cells, background.illumination, result.frame.cell_image, background.grid, parameters.illumination
        )
        background.seconds_since_adaptation = 0.0
        rows = np.s_[background.update_count % _DETAIL_ROW_STRIDE :: _DETAIL_ROW_STRIDE]
        stale_detail[rows] |= detection.background[rows]
    return stale_detail


def _reset_colors(result: SegmentationResult, detection: Detection, image: Image) -> BitMask:
    """Take the frame as the mode outside objects, and return those cells. Weights, scales and timers are retained."""
    background = result.background
    previous_mode = background.cells.render_mode()
    if result.color_mode is ColorMode.COLOR and background.daytime_image is not None:
        previous_mode, background.daytime_image = background.daytime_image, None
    unoccluded = detection.visible & ~detection.protected
    mask = unpack_bits(unoccluded)
    mode = cv2.copyTo(image, mask, fit_illumination(previous_mode, image, mask).apply(previous_mode))
    background.cells = background.cells.replace_colors(mode, candidate_mode=image)
    background.illumination = IlluminationModel.identity()
    background.references.clear()
    background.pose_tracker = PoseTracker(background.grid, background.parameters.pose, result.pose)
    return unoccluded
