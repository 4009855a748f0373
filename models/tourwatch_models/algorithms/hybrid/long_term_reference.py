"""Recovery of objects that move so slowly that the mode follows them.

During a long dwell, a frame is now and then compared with an earlier copy of the model as well. Where two successive
checks show a certain object that has advanced, the copy is restored, and the object is detected from then on.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid.background_model import LongTermReference
from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClass
from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult, detect_against_reference
from tourwatch_models.illumination import CLIPPED_LEVEL, match_illumination
from tourwatch_models.jit.vector import LANES
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, unpack_bits


def recover_slow_objects(result: SegmentationResult, protected: BitMask, elapsed_seconds: float) -> None:
    """Call after a full update, ``elapsed_seconds`` after the last. Overwrites the model's residual buffers.

    ``protected`` are the cells of the objects that the frame already showed.
    """
    background, parameters = result.background, result.background.parameters.long_term
    if result.frame.is_new_visit or background.update_count in parameters.early_renewal_update_counts:
        background.references.clear()
    if result.frame.is_new_visit or background.update_count < background.parameters.passes.initial_update_count:
        return
    cells, references = background.cells, background.references
    now = background.pose_tracker.age_seconds
    if (
        references
        and now // parameters.check_interval_seconds > (now - elapsed_seconds) // parameters.check_interval_seconds
    ):
        _restore_reference(result, references[0], protected)
    if not references or now - references[-1].age_seconds > parameters.renewal_interval_seconds:
        references[:] = [*references[-1:], LongTermReference(cells.render_mode(), now)]


def _restore_reference(result: SegmentationResult, reference: LongTermReference, protected: BitMask) -> None:
    background, cells, parameters = result.background, result.background.cells, result.background.parameters.long_term
    mode = cells.render_mode()
    is_clipped = reference.mode >= CLIPPED_LEVEL  # a lower bound cannot be relit
    reference_cells = cells.replace_colors(np.where(is_clipped, mode, match_illumination(reference.mode, mode)))
    components = detect_against_reference(result, reference_cells).components
    is_upright = components.get_feature("log_aspect") > parameters.min_upright_log_aspect
    min_probabilities = np.where(is_upright, parameters.min_upright_probability, parameters.min_object_probability)
    is_missed = components.probabilities[ComponentClass.OBJECT] > min_probabilities
    is_missed &= components.areas >= parameters.min_area
    is_missed &= components.compute_overlap(protected) < parameters.max_detected_overlap
    previous, background.slow_objects = background.slow_objects, components.draw_mask(is_missed)
    if previous is None:
        return
    overlaps = components.compute_overlap(previous)
    has_advanced = is_missed & (overlaps > parameters.min_tracked_overlap) & (overlaps < parameters.max_moved_overlap)
    if has_advanced.any():
        mask = unpack_bits(dilate_mask(components.draw_mask(has_advanced)))
        np.copyto(cells.mode, reference_cells.mode, where=mask.reshape(len(mask), -1, 1, LANES) > 0)
        background.tile_gate = None
