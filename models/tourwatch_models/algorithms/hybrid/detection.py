"""From residuals to objects: cell scores, belief propagation, and classification of the connected components."""

from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.belief_propagation import propagate_beliefs
from tourwatch_models.algorithms.hybrid.changed_cells import Changes
from tourwatch_models.algorithms.hybrid.classifier.components import (
    ComponentClassifier,
    Components,
)
from tourwatch_models.algorithms.hybrid.classifier.object_selection import ObjectSelector
from tourwatch_models.algorithms.hybrid.classifier.proposals import (
    compute_region_costs,
    score_cells,
    threshold_log_odds,
)
from tourwatch_models.algorithms.hybrid.flash_history import FlashHistory
from tourwatch_models.algorithms.hybrid.interiors import fill_interiors
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_models.algorithms.hybrid.residuals import ResidualBuffers
from tourwatch_models.algorithms.hybrid.shadow_edges import suppress_shadow_edges
from tourwatch_models.jit.decorators import jit
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, erode_mask, intersect_masks
from tourwatch_models.types import Plane

_FRINGE_CELLS = 3
_MIN_REFINED_OVERLAP = 0.5  # of an accepted core with its refined mask; with less, the core itself is kept


class Detection(NamedTuple):
    """The labels of one frame, in model coordinates."""

    classifier: ComponentClassifier
    visible: BitMask
    known: BitMask  # visible, and with a mode
    changed: BitMask  # at a distance that noise seldom reaches
    strongly_changed: BitMask
    foreground: BitMask  # the proposals, of any class
    background: BitMask  # known, and not foreground
    log_odds: Plane  # of each cell being covered by an object; see proposals.py
    components: Components  # of ``foreground``
    cores: Components | None  # the strong parts of large components that are not objects
    objects: BitMask
    has_objects: bool
    evidence: Plane  # see ``ObjectSelector``
    score_map: Plane  # uint8: 255 x the probability of each object
    protected: BitMask  # possible objects, dilated by one cell; these cells are not averaged into the mode

    @property
    def residuals(self) -> ResidualBuffers:
        return self.classifier.residuals


def detect_objects(
    classifier: ComponentClassifier,
    visible: BitMask,
    changes: Changes,
    flash_history: FlashHistory,
    previous_evidence: Plane,
    threshold_scale: Plane,
    parameters: HybridParameters,
) -> Detection:
    """Label the frame in ``classifier.residuals``. ``ObjectSelector`` describes the evidence and the scale."""
    residuals = classifier.residuals
    changed, moderate, strong = changes
    network, is_dwelling = parameters.weights.cell_network, not classifier.frame_features.is_new_visit
    log_odds, positive = score_cells(residuals, changed, network, parameters.proposals)
    costs = residuals.unary_cost, residuals.right_pairwise_cost, residuals.down_pairwise_cost
    known, foreground, background = _propose_foreground(
        *costs, positive, moderate, residuals.known, visible, residuals.features
    )
    evidence, score_map = np.zeros(log_odds.shape, np.uint8), np.zeros(log_odds.shape, np.uint8)
    selector = ObjectSelector(
        known,
        classifier.previous_objects,
        classifier.is_incremental,
        threshold_scale,
        is_dwelling,
        previous_evidence,
        evidence,
        score_map,
        parameters.classifier,
    )

    def classify_mask(mask: BitMask, surroundings: BitMask, *, is_part: bool) -> Components:
        components = classifier.classify_mask(mask, surroundings, is_part=is_part)
        flash_history.suppress_flashes(components, residuals.features)
        if not is_dwelling:
            suppress_shadow_edges(components, changed)
        return components

    components, cores = classify_mask(foreground, background, is_part=False), None
    objects, protected, large_rejects, has_objects, has_large_rejects = selector.select_objects(components)
    if has_large_rejects:  # an object must not be lost with the weak region that it touches
        core_mask, core_area = _find_cores(log_odds, large_rejects, parameters.classifier.min_core_log_odds)
        cores = classify_mask(core_mask, known & ~core_mask, is_part=True) if core_area else None
    if cores:
        selection = selector.select_objects(cores)
        protected |= selection.protected
        if selection.has_objects:  # the threshold of a core neither keeps its weak parts nor follows its edges
            region = dilate_mask(selection.objects, _FRINGE_CELLS) & large_rejects
            unary_cost, positive = compute_region_costs(log_odds, region, parameters.classifier.min_fringe_log_odds)
            refined = propagate_beliefs(unary_cost, *costs[1:], positive) & region
            erased = cores.draw_mask(cores.compute_overlap(refined) < _MIN_REFINED_OVERLAP) & selection.objects
            objects |= refined | erased
            protected |= dilate_mask(objects)
            has_objects = True
    return Detection(
        classifier,
        visible,
        known,
        changed,
        strong,
        foreground,
        background,
        log_odds,
        components,
        cores,
        objects,
        has_objects,
        evidence,
        score_map,
        protected,
    )


@jit
def _propose_foreground(
    unary_cost: Plane,
    right_cost: Plane,
    down_cost: Plane,
    positive: BitMask,
    moderate: BitMask,
    with_mode: BitMask,
    visible: BitMask,
    planes: Plane,
) -> tuple[BitMask, BitMask, BitMask]:
    """Return the fields ``known``, ``foreground`` and ``background`` of a ``Detection``."""
    known, proposals = (
        intersect_masks(with_mode, visible),
        propagate_beliefs(unary_cost, right_cost, down_cost, positive),
    )
    foreground, background = fill_interiors(planes, moderate, proposals, known)
    return known, foreground, background


@jit(hold_gil=True)
def _find_cores(log_odds: Plane, mask: BitMask, min_log_odds: float) -> tuple[BitMask, int]:
    """Return the closing of the certain cells of ``mask``, and its area."""
    certain = intersect_masks(threshold_log_odds(log_odds, min_log_odds), mask)
    cores = intersect_masks(erode_mask(dilate_mask(certain)), mask)
    return cores, count_set_bits(cores)
