"""Runs the hybrid over a labelled sequence, and collects its features with their labels."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models import ModelSettings, Subtractor
from tourwatch_models.algorithms.hybrid.classifier.cell_features import CELL_FEATURE_COUNT, compute_cell_features
from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_COUNT, MIN_AREA_CELLS
from tourwatch_models.algorithms.hybrid.classifier.components import CLASS_COUNT, ComponentClass, Components
from tourwatch_models.algorithms.hybrid.classifier.patches import PATCH_SHAPE
from tourwatch_models.algorithms.hybrid.detection import Detection
from tourwatch_models.algorithms.hybrid.model import Hybrid
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult
from tourwatch_models.geometry import IDENTITY, Registration
from tourwatch_models.jit.vector import LANES
from tourwatch_models.masks.bit_mask import dilate_mask, pack_bits, unpack_bits
from tourwatch_models.registration import warp_to_model
from tourwatch_models.types import BoolArray, Float32Array, Mask, Plane
from tourwatch_server.evaluation import FOREGROUND_LABEL, SHADOW_LABEL
from tourwatch_server.simulator.conditions.canvas import Cause
from tourwatch_server.simulator.conditions.sequences import LabeledFrame

PATCH_ONE = 30
_TILES_PER_FRAME = 48
_CELL_SAMPLING_RATE = 0.3
_GHOST_WEIGHT = 3  # a recognized ghost gives one sample, whereas a missed one is reported for minutes
_MIN_OBJECT_FRACTION = 0.2  # a component that covers less of its object is a fragment, or only happens to overlap it
_FRAGMENT_WEIGHT, _MIN_FRAGMENT_OVERLAP = 0.25, 0.7
_CAUSE_CLASSES = {
    Cause.ILLUMINATION: ComponentClass.ILLUMINATION,
    Cause.DYNAMIC_BACKGROUND: ComponentClass.DYNAMIC_BACKGROUND,
    Cause.WEATHER: ComponentClass.WEATHER,
}


class Table(NamedTuple):
    features: Plane  # samples x features
    targets: Plane  # cells: samples x 1, the covered fraction. Components: samples x classes, 1 for each possible class
    weights: Float32Array
    patches: Plane  # int8, in which ``PATCH_ONE`` is 1. Cells: samples x 0


class Samples(NamedTuple):
    cells: Table
    components: Table


def collect_samples(frames: Iterable[LabeledFrame], parameters: HybridParameters, seed: int) -> Samples:
    """Every frame is learnt from. Only those with labels give samples."""
    collector = _Collector(np.random.default_rng(seed))
    subtractor = Subtractor(
        ModelSettings(), model_factory=partial(Hybrid, parameters=parameters, observer=collector.add_result)
    )
    for frame in frames:
        collector.frame, collector.first_frame = frame, collector.first_frame or frame
        subtractor.apply(frame.image, frame.time)
    return Samples(concatenate_tables(collector.cell_tables), concatenate_tables(collector.component_tables))


def concatenate_tables(tables: Iterable[Table]) -> Table:
    return Table(*map(np.concatenate, zip(*tables, strict=True)))


class _Collector:
    frame: LabeledFrame

    def __init__(self, random: np.random.Generator) -> None:
        self.first_frame: LabeledFrame | None = None
        self.cell_tables = [_create_empty_table(CELL_FEATURE_COUNT, 1, (0,))]
        self.component_tables = [_create_empty_table(FEATURE_COUNT, CLASS_COUNT, PATCH_SHAPE)]
        self._random = random
        self._ghosts: Mask | None = None  # the objects of the first frame, until their cells match the mode

    def add_result(self, result: SegmentationResult) -> None:
        labels, detection = self.frame.labels, result.detection
        if labels is None or detection is None:
            return
        objects = _convert_to_cells(labels == FOREGROUND_LABEL, result, result.pose)
        background = _convert_to_cells(labels <= SHADOW_LABEL, result, result.pose)
        ghosts = self._update_ghosts(result, detection, objects)
        self._add_cells(detection, objects, background & ~ghosts)
        for components in filter(None, (detection.components, detection.cores)):
            targets = self._label_components(components, result, objects, background, ghosts)
            is_fragment = targets[:, ComponentClass.OBJECT] & (
                _sum_object_fractions(components, objects) < _MIN_OBJECT_FRACTION
            )
            is_used = targets.any(axis=1) & (components.areas >= MIN_AREA_CELLS)
            is_used &= ~is_fragment | (components.compute_overlap(pack_bits(objects & 128)) > _MIN_FRAGMENT_OVERLAP)
            relative_area = components.areas[is_used] / 15  # smaller components do not count as false alarms
            weights = relative_area.clip(0.4, 1) * relative_area.clip(1, 200) ** 0.33
            is_ghost = (targets[is_used] == (np.arange(CLASS_COUNT) == ComponentClass.GHOST)).all(axis=1)
            weights[is_ghost] *= _GHOST_WEIGHT
            weights[is_fragment[is_used]] *= _FRAGMENT_WEIGHT
            patches = components.sample_patches(np.flatnonzero(is_used), detection.residuals.features)
            quantized = np.rint(patches * PATCH_ONE).clip(-127, 127).astype(np.int8)
            self.component_tables.append(Table(components.features[is_used], targets[is_used], weights, quantized))

    def _update_ghosts(self, result: SegmentationResult, detection: Detection, objects: Mask) -> Mask:
        if self._ghosts is None:
            self._ghosts = np.zeros_like(objects)
            if self.first_frame and self.first_frame.labels is not None:
                initial = _convert_to_cells(self.first_frame.labels == FOREGROUND_LABEL, result, IDENTITY)
                self._ghosts = unpack_bits(dilate_mask(pack_bits(initial)))
        unmatched = unpack_bits(dilate_mask(detection.changed) | detection.foreground | ~detection.known)
        self._ghosts[(unmatched | objects) == 0] = 0
        return self._ghosts

    def _add_cells(self, detection: Detection, objects: Mask, background: Mask) -> None:
        scored = dilate_mask(detection.changed) & detection.known
        all_tiles = np.argwhere(scored)
        tiles = self._random.permutation(all_tiles)[:_TILES_PER_FRAME].copy()

        def select_tiles(plane: Plane) -> Plane:
            return np.asarray(plane.reshape(len(plane), -1, LANES)[tiles[:, 0], tiles[:, 1]], np.float32) / 255

        covered, uncovered = select_tiles(objects), select_tiles(background)
        is_used = select_tiles(unpack_bits(scored)) * (covered + uncovered) > 0.4
        is_used &= self._random.random(is_used.shape) < _CELL_SAMPLING_RATE
        # Small objects count for more than their area, since each is an alarm.
        size_weights = np.minimum((2.5 * select_tiles(cv2.blur(objects, (33, 33))) + 0.01) ** -0.8, 6)
        weights = np.where(covered > 0.5, size_weights, 1) * np.float32(len(all_tiles) / max(len(tiles), 1)) ** 0.5
        features = compute_cell_features(detection.residuals.features, tiles).transpose(0, 2, 1)[is_used]
        targets = covered[is_used] / (covered + uncovered)[is_used]
        no_patches = np.zeros((len(targets), 0), np.int8)
        self.cell_tables.append(Table(features.astype(np.float16), targets[:, None], weights[is_used], no_patches))

    def _label_components(
        self, components: Components, result: SegmentationResult, objects: Mask, background: Mask, ghosts: Mask
    ) -> BoolArray:
        """Return components x classes. Footage does not say what disturbs it, so several classes may be possible."""

        def compute_overlap(mask: Mask) -> Float32Array:
            return components.compute_overlap(pack_bits(mask & 128))

        on_objects, on_background = compute_overlap(objects), compute_overlap(background)
        is_near_object = components.compute_overlap(dilate_mask(pack_bits(objects), 2)) > 0.35
        is_false = (on_background > 0.5) & (on_objects < 0.05) & ~is_near_object
        targets = np.zeros((len(is_false), CLASS_COUNT), bool)
        targets[is_false, ComponentClass.ILLUMINATION :] = True
        targets[is_false, ComponentClass.GHOST] = self.frame.causes is None
        regions = {ComponentClass.GHOST: ghosts}
        if (causes := self.frame.causes) is not None and is_false.any():
            regions = {
                name: _convert_to_cells(causes == cause, result, result.pose) for cause, name in _CAUSE_CLASSES.items()
            } | regions
        for component_class, region in regions.items():
            targets[is_false & (compute_overlap(region) > 0.55)] = np.arange(CLASS_COUNT) == component_class
        targets[(on_objects > 0.15) & (on_objects > 0.3 * on_background), ComponentClass.OBJECT] = True
        return targets


def _sum_object_fractions(components: Components, objects: Mask) -> Float32Array:
    """Return how many objects each component covers, where half of one counts as 0.5."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(objects & 128)
    shares = np.pad(1 / statistics[1:, cv2.CC_STAT_AREA], (1, 0)).take(np.asarray(labels, np.intp))
    cumulative = np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0)))
    rows, starts, ends = components.runs.T
    run_sums = cumulative[rows, ends] - cumulative[rows, starts]
    return np.bincount(components.labels, run_sums, len(components.areas)).astype(np.float32)


def _convert_to_cells(mask: BoolArray, result: SegmentationResult, pose: Registration) -> Mask:
    """Return 255 x the fraction of each model cell that a mask of the frame covers, with padding."""
    grid = result.background.grid
    cells = cv2.resize(mask.view(np.uint8) * np.uint8(255), grid.size, interpolation=cv2.INTER_AREA)
    return grid.add_padding(warp_to_model(cells, pose))


def _create_empty_table(feature_count: int, target_count: int, patch_shape: tuple[int, ...]) -> Table:
    features, targets = np.zeros((0, feature_count), np.float16), np.zeros((0, target_count), bool)
    return Table(features, targets, np.zeros(0, np.float32), np.zeros((0, *patch_shape), np.int8))
