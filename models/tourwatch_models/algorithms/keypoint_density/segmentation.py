"""Segments one registered frame (sections 3.2 and 3.3 of Guillot et al.)."""

import numpy as np

from tourwatch_models.algorithms.base import ModelInput
from tourwatch_models.algorithms.keypoint_density.change_detection import Changes
from tourwatch_models.algorithms.keypoint_density.density import compute_density
from tourwatch_models.algorithms.keypoint_density.descriptors import DESCRIPTOR_RADIUS_PIXELS
from tourwatch_models.algorithms.keypoint_density.matching import Features, KeypointMatches
from tourwatch_models.algorithms.keypoint_density.postprocessing import (
    fill_changed_holes,
    find_ghosts,
    postprocess_mask,
    render_scores,
)
from tourwatch_models.algorithms.keypoint_density.warped_frame import WarpedFrame
from tourwatch_models.geometry import is_identity
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, threshold_above
from tourwatch_models.registration import warp_to_frame
from tourwatch_models.types import Float32Array, Image, Size


class Segmentation:
    """The comparison of a frame with the background. All arrays are in model coordinates.

    Args:
        model_input: Gives the settings and the threshold's scale.
        frame: The registered frame.
        expected: The background, in the illumination of ``frame``.
        median_distances: See ``matching``.
        changes: Limits matching to the changed cells. The result then cannot update the background.

    Attributes:
        density_ratio: the density of unmatched keypoints divided by its threshold, as height x whole tiles.
        foreground: the visible pixels with a ratio above 1, with changed holes filled. It includes ``ghosts``.
    """

    def __init__(
        self,
        model_input: ModelInput,
        frame: WarpedFrame,
        expected: Features,
        median_distances: Float32Array,
        changes: Changes | None,
    ) -> None:
        self._size, self._model_input, self._median_distances = (
            Size(*frame.grey.shape[::-1]),
            model_input,
            median_distances,
        )
        self.frame, settings, width = frame, model_input.settings, self._size.width
        self._features = Features(frame.grey, frame.padded, changes.tiles if changes else None)
        mask = frame.view.matchable & changes.pixels if changes else frame.view.matchable
        self.matches = KeypointMatches(self._features, expected, mask, settings.search_radius_pixels, not changes)
        self.density_ratio = self._compute_density_ratio(self.matches)
        self.foreground = threshold_above(self.density_ratio, 1.0) & frame.view.visible
        self._is_empty, self.ghosts = not count_set_bits(self.foreground), np.zeros_like(self.foreground)
        if not self._is_empty:
            fill_changed_holes(self.foreground, frame.padded, expected.padded, width)
            if not settings.paper_update:
                self.ghosts = find_ghosts(self.foreground, frame.padded, expected.padded, width)

    def render_score_map(self) -> Image:
        """Return uint8 in frame coordinates, which is nonzero on objects alone."""
        if self._is_empty:
            return np.zeros(self._size[::-1], np.uint8)
        objects = postprocess_mask(self.foreground & ~self.ghosts, self._size.width) & self.frame.view.visible
        scores = np.ascontiguousarray(render_scores(objects, self.density_ratio)[:, : self._size.width])
        registration = self.frame.view.registration
        return scores if is_identity(registration) else warp_to_frame(scores, registration)

    def find_stationary_foreground(self, previous_grey: Image) -> BitMask:
        """Return the foreground that matches an earlier frame, given in model coordinates."""
        if self._is_empty:
            return self.foreground
        expected = Features(self.frame.match_illumination(previous_grey))
        mask = self.frame.view.matchable & dilate_mask(self.foreground, DESCRIPTOR_RADIUS_PIXELS)
        matches = KeypointMatches(self._features, expected, mask, self._model_input.settings.search_radius_pixels)
        moving = threshold_above(self._compute_density_ratio(matches), 1.0)
        fill_changed_holes(moving, self.frame.padded, expected.padded, self._size.width)
        return self.foreground & ~dilate_mask(moving, DESCRIPTOR_RADIUS_PIXELS)

    def _compute_density_ratio(self, matches: KeypointMatches) -> Float32Array:
        settings, points = self._model_input.settings, matches.find_unmatched_keypoints(self._median_distances)
        bandwidth, threshold_scale = settings.density_bandwidth_pixels, self._model_input.threshold_scale
        if not isinstance(threshold_scale, np.ndarray):
            return compute_density(points, self._size, bandwidth, 1 / (settings.density_threshold * threshold_scale))
        density = compute_density(points, self._size, bandwidth, 1 / settings.density_threshold)
        density[:, : self._size.width] /= threshold_scale
        return density
