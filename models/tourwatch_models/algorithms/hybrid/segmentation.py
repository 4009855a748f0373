"""The stages from a frame with a pose to its object mask, in order. None of them changes what was learnt."""

import math
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.background_model import BackgroundModel
from tourwatch_models.algorithms.hybrid.cells import CellStatistics
from tourwatch_models.algorithms.hybrid.changed_cells import Changes, find_changed_cells
from tourwatch_models.algorithms.hybrid.classifier.component_features import FrameFeatures
from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClassifier
from tourwatch_models.algorithms.hybrid.color_mode import ColorMode, is_day_night_switch, mix_to_grey
from tourwatch_models.algorithms.hybrid.detection import Detection, detect_objects
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache
from tourwatch_models.algorithms.hybrid.illumination import (
    NORMAL_EXPOSURE,
    Exposure,
    estimate_illumination,
    find_comparable_cells,
    measure_exposure,
)
from tourwatch_models.algorithms.hybrid.pass_selection import Pass, is_discontinuity
from tourwatch_models.algorithms.hybrid.residuals import ResidualBuffers
from tourwatch_models.algorithms.hybrid.tolerances import ToleranceFactors, measure_contrast, measure_noise
from tourwatch_models.geometry import Registration
from tourwatch_models.illumination import IlluminationModel, make_thumbnail
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, unpack_bits
from tourwatch_models.types import Image, Plane

_OBJECT_MARGIN_CELLS = 3  # for the motion since the last frame
_NO_EVIDENCE = np.zeros((0, 0), np.uint8)


class SegmentationResult(NamedTuple):
    """Valid until the next ``segment_frame`` on the same model, which overwrites the residual buffers."""

    background: BackgroundModel
    frame: FrameCache
    pose: Registration
    frame_pass: Pass
    color_mode: ColorMode
    cells: CellStatistics  # the reference: the model's, or a copy that is adapted to the frame
    illumination: IlluminationModel  # from the frame to the model
    tolerance_factors: ToleranceFactors
    threshold_scale: Plane
    foreground_fraction: float = 0.0
    exposure: Exposure = NORMAL_EXPOSURE  # measured only in a full pass
    detection: Detection | None = None  # None if an incremental pass excluded any object early


def segment_frame(
    background: BackgroundModel, frame: FrameCache, pose: Registration, threshold_scale: Plane, frame_pass: Pass
) -> SegmentationResult | None:
    """Segment a frame. Return None if it reused a pose or an illumination, and shows a discontinuity.

    ``pose`` is in cells. ``threshold_scale`` is in the coordinates of ``background``.
    """
    if frame_pass is Pass.INCREMENTAL:
        return _segment_incremental(background, frame, pose, threshold_scale)
    return _segment_full(background, frame, pose, threshold_scale)


def _segment_incremental(
    background: BackgroundModel, frame: FrameCache, pose: Registration, threshold_scale: Plane
) -> SegmentationResult | None:
    cells, illumination, factors = background.cells, background.illumination, background.tolerance_factors
    assert background.tile_gate is not None and factors is not None
    fields = background, frame, pose, Pass.INCREMENTAL, background.color_mode, cells, illumination, factors
    image, visible = frame.align_to_model(pose)
    min_scale, gating = frame.regions.min_threshold_scale, background.parameters.gating
    if (tile_states := background.tile_gate.select_tiles(image, background.tracked_cells, min_scale, gating)) is None:
        return SegmentationResult(*fields, threshold_scale)
    residuals, fraction = background.compute_residuals(
        image, visible, illumination, factors, cells, threshold_scale, tile_states
    )
    return _add_detection(SegmentationResult(*fields, threshold_scale, fraction), residuals, visible)


def _segment_full(
    background: BackgroundModel, frame: FrameCache, pose: Registration, threshold_scale: Plane
) -> SegmentationResult | None:
    cells, grid = background.cells, background.grid
    image, visible = frame.align_to_model(pose)
    if is_day_night_switch(background.color_mode, frame.color_mode):
        image, cells = _match_color_modes(image, cells, visible, frame.color_mode)
    mode, comparable = cells.render_mode(), find_comparable_cells(visible, cells)
    mode_thumbnail = make_thumbnail(grid.remove_padding(mode))
    tolerances, previous = background.parameters.tolerances, background.tolerance_factors
    if previous and background.tile_gate and not frame.is_new_visit and background.seconds_since_adaptation:
        contrast = previous.contrast  # it changes mostly with the model's illumination
    else:
        contrast = measure_contrast(mode_thumbnail, grid, tolerances)
    factors = ToleranceFactors(measure_noise(image, mode, comparable, tolerances), contrast)
    illumination = background.illumination
    if not frame.is_occluded:  # an object that hides most of the view would be fitted as illumination
        if not frame.is_new_visit:  # and so would a faint one
            comparable &= ~dilate_mask(background.previous_objects, _OBJECT_MARGIN_CELLS)
        illumination = estimate_illumination(image, mode_thumbnail, comparable, grid)
    residuals, fraction = background.compute_residuals(image, visible, illumination, factors, cells, threshold_scale)
    color_mode = frame.color_mode or background.color_mode
    exposure = measure_exposure(illumination, frame.cell_image, background.parameters.illumination)
    result = SegmentationResult(
        background,
        frame,
        pose,
        Pass.FULL,
        color_mode,
        cells,
        illumination,
        factors,
        threshold_scale,
        fraction,
        exposure,
    )
    return _add_detection(result, residuals, visible)


def _add_detection(
    result: SegmentationResult, residuals: ResidualBuffers, visible: BitMask
) -> SegmentationResult | None:
    background, frame = result.background, result.frame
    is_incremental = result.frame_pass is Pass.INCREMENTAL
    if (is_incremental or not frame.is_registered) and is_discontinuity(background, result.foreground_fraction):
        return None
    changes, changed_count = _find_changes(background, residuals, is_incremental=is_incremental)
    if is_incremental and not changed_count:
        return result
    if result.exposure.is_model_underexposed:
        changes[0][:] = 0  # a black model has nothing to compare with, and the update replaces it
    return SegmentationResult(*result[:-1], _detect_objects(result, residuals, visible, changes))


def _find_changes(
    background: BackgroundModel, residuals: ResidualBuffers, *, is_incremental: bool
) -> tuple[Changes, int]:
    thresholds, tracked = background.parameters.change_distances, background.tracked_cells
    return find_changed_cells(residuals.distance, residuals.tile_states, thresholds, tracked, is_incremental)


def detect_against_reference(result: SegmentationResult, cells: CellStatistics) -> Detection:
    """Label the frame of ``result`` against other ``cells``, which are in the model's current illumination."""
    background, (image, visible) = result.background, result.frame.align_to_model(result.pose)
    illumination, factors = background.illumination, result.tolerance_factors
    residuals, _ = background.compute_residuals(image, visible, illumination, factors, cells, result.threshold_scale)
    changes, _ = _find_changes(background, residuals, is_incremental=False)
    return _detect_objects(result._replace(cells=cells), residuals, visible, changes)


def _detect_objects(
    result: SegmentationResult, residuals: ResidualBuffers, visible: BitMask, changes: Changes
) -> Detection:
    background, frame, parameters = result.background, result.frame, result.background.parameters
    frame_features = FrameFeatures(
        float(is_day_night_switch(background.color_mode, result.color_mode)),
        float(frame.is_new_visit),
        4 * math.sqrt(result.foreground_fraction),
        math.log(result.tolerance_factors.noise),
        4 / (background.update_count + 4),
    )
    history = background.previous_objects, result.frame_pass is Pass.INCREMENTAL
    classifier = ComponentClassifier(parameters.weights, residuals, result.cells, frame_features, *history)
    previous = _NO_EVIDENCE if frame.is_new_visit or background.evidence is None else background.evidence
    return detect_objects(
        classifier,
        visible,
        changes,
        background.flash_history,
        previous,
        result.threshold_scale,
        parameters,
    )


def _match_color_modes(
    image: Image, cells: CellStatistics, visible: BitMask, frame_color_mode: ColorMode
) -> tuple[Image, CellStatistics]:
    """Convert whichever of the frame and the mode has color to the grey of the other."""
    if frame_color_mode is ColorMode.GREY:
        return image, cells.replace_colors(mix_to_grey(cells.render_mode(), image, unpack_bits(visible)))
    return mix_to_grey(image, cells.render_mode(), unpack_bits(visible)), cells
