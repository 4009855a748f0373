"""A 25 kB template of a preset's view, which recognises the preset while its model is not in memory."""

import copy
import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.types import Float32Array, Homography, Size, State
from tourwatch_models.views.alignment import (
    Alignment,
    SimilarityTransform,
    align_textures,
    compute_peak_correlation,
    estimate_shift,
    search_alignment,
)
from tourwatch_models.views.thumbnail import LOW_CONTRAST_LEVELS, Spectrum, Thumbnail, compute_spectrum
from tourwatch_models.views.thumbnail_kernels import TEXTURE_LIMIT, WIDTH

MAX_SHIFT_PIXELS = 0.1 * WIDTH  # a frame with a larger shift shows another view
_MAX_LOG_ZOOM = 0.07  # and so does a frame with a larger zoom
_SEARCH_RADIUS_PIXELS = round(MAX_SHIFT_PIXELS)

# A score is the fraction of a view's texture that a frame shows.
_CHANCE_SCORE = 0.12  # unrelated scenes stay below it
_CONFIDENT_SCORE = 0.28  # other parts of the same street reach 0.25; an occlusion of half the frame leaves 0.45
_CONFIDENT_SEARCH_SCORE = 0.4  # a search over all shifts and zooms has more chance matches
_STRONG_SCORE = 0.6  # below it, the frame may align better at another zoom or at a large shift
_MIN_SCORE_RATIO = 0.45  # of the view's typical score, which is low for dynamic scenes such as water or dense traffic
_MIN_EXPECTED_SCORE_RATIO = 0.3  # the same for an expected frame with a small shift, which chance matches seldom have
_MIN_TOTAL_WEIGHT = 8  # in cells; a view with less texture may be a blank wall with a clock overlay

# In a faint view, noise can keep every cell near the chance level, while most cells together are far above it.
_MIN_FAINT_CORRELATION = 0.18  # the mean over the cells; noise that is aligned with a view reaches 0.15
_MAX_FAINT_CELL_CORRELATION = 0.45  # higher values are clipped, so that a few cells beside a cover do not suffice
_MIN_FAINT_TOTAL_WEIGHT = 12  # in cells
_MIN_NOISY_SHARPNESS = 0.78  # white noise has 1, and scenes about 0.55

_LEARNING_RATE = 0.1  # per update; higher follows illumination sooner, and blends in more of the moving objects
_SCORE_DECAY_RATE = 0.3  # for a falling typical score: frames agree better within one visit than across visits
_INVERSION_GREY_DIFFERENCE = 0.3  # between two grey fractions; above it, infrared may have inverted contrasts
_MIN_ESTABLISHED_FRAME_COUNT = 3  # the texture of fewer frames may be an object in front of a blank wall
_MAX_ALIAS_COUNT = 4
_MAX_CANDIDATE_COUNT = 3  # views that are aligned with a frame; each costs one refinement
_QUANTIZATION_SCALE = 127 / TEXTURE_LIMIT
_BASELINE_KEY_PREFIX = "baseline_"


class _ReferenceTexture:
    """A texture quantised to int8, with its spectrum and the fraction of it that was learnt from grey frames."""

    def __init__(self, quantized: NDArray[np.int8], grey_fraction: float) -> None:
        self.quantized, self.grey_fraction = quantized, grey_fraction
        self.spectrum = compute_spectrum(self.texture)

    @classmethod
    def from_texture(cls, texture: Float32Array, grey_fraction: float) -> Self:
        return cls(np.rint(texture * _QUANTIZATION_SCALE).astype(np.int8), float(grey_fraction))

    @property
    def texture(self) -> Float32Array:
        return self.quantized * np.float32(1 / _QUANTIZATION_SCALE)

    def align_locally(self, texture: Float32Array, spectrum: Spectrum, grey_fraction: float) -> Alignment:
        initial_transform = estimate_shift(self.spectrum, spectrum, _SEARCH_RADIUS_PIXELS)
        allow_inversion = abs(grey_fraction - self.grey_fraction) > _INVERSION_GREY_DIFFERENCE
        return align_textures(self.texture, texture, initial_transform, allow_inversion=allow_inversion)

    def align_globally(self, thumbnail: Thumbnail) -> Alignment:
        return search_alignment(self.texture, self.spectrum, thumbnail)


class ViewMatch(NamedTuple):
    """The best alignment of a frame with a view. ``ViewTemplate.is_match`` decides whether it is accepted."""

    alignment: Alignment
    texture_index: int  # 0 for the view's own texture, and from 1 for its aliases
    is_cropped: bool = False  # the frame has another aspect ratio, and shows more or less than the view
    is_faint: bool = False  # only the mean of all cells is above chance; the score is then the lowest confident one

    @property
    def score(self) -> float:
        return self.alignment.score

    @property
    def transform(self) -> SimilarityTransform:
        return self.alignment.transform

    @property
    def is_in_range(self) -> bool:
        """Whether the shift and the zoom are within the limits for one view."""
        shift, scale = self.transform
        return max(abs(shift.real), abs(shift.imag)) <= MAX_SHIFT_PIXELS and abs(math.log(abs(scale))) <= _MAX_LOG_ZOOM

    @property
    def is_plausible(self) -> bool:
        """Whether the score is above chance, unless it confidently puts the frame out of range."""
        return self.score >= _CHANCE_SCORE and (self.is_in_range or self.score < _CONFIDENT_SCORE)

    @property
    def is_confident(self) -> bool:
        return self.score >= _CONFIDENT_SCORE

    def is_centered(self, jitter_pixels: float = 0.0) -> bool:
        """Return whether the shift is within a preset's positioning error plus ``jitter_pixels`` (thumbnail pixels)."""
        return abs(self.transform.shift) <= MAX_SHIFT_PIXELS / 2 + jitter_pixels

    def get_initial_transform(self, frame_size: Size) -> Homography | None:
        """Return ``initial_transform`` for ``Subtractor.apply``: frame to model, in pixels of ``frame_size``.

        The view and the model must have the same first frame. The result is None if the match is weak or out of range,
        or if it is with an alias or a crop, which have other coordinates than the model.
        """
        if self.texture_index or self.is_cropped or self.score < _CONFIDENT_SCORE or not self.is_in_range:
            return None
        return self.transform.to_homography(frame_size)


class ViewTemplate:
    """The running mean texture of a preset's frames, in the coordinates of the first. Moving objects average out.

    ``contrast``, ``sharpness`` and ``vertical_gradients`` are running means of the thumbnails' measurements.
    ``baseline_state`` is the ``ViewBaseline.get_state`` that reveals a confirmed cover, and is otherwise None.
    """

    baseline_state: State | None = None

    def __init__(self, thumbnail: Thumbnail) -> None:
        self.frame_size = thumbnail.frame_size
        self.contrast, self.sharpness = thumbnail.contrast, thumbnail.sharpness
        self.vertical_gradients = thumbnail.row_gradients[1]
        self.max_focus = thumbnail.focus  # a mean would follow a gradual loss of focus
        self.max_contrast = self.contrast  # of the running mean, which follows a gradual fade
        self.frame_count = 1
        self.anchors_zones = True  # the preset's zones are in this view's coordinates
        self._typical_score = math.nan  # until the first update
        self._textureless_fraction = float(thumbnail.is_textureless)
        self._references = [_ReferenceTexture.from_texture(thumbnail.texture, thumbnail.is_grey)]

    @property
    def is_textureless(self) -> bool:
        """Whether the view has so little static texture that a failed match is no evidence of another view."""
        return self._textureless_fraction > 0.5 or self._typical_score < _CHANCE_SCORE

    @property
    def is_established(self) -> bool:
        """Whether enough frames have been learnt for the texture and ``typical_score`` to describe the background."""
        return self.frame_count >= _MIN_ESTABLISHED_FRAME_COUNT

    @property
    def typical_score(self) -> float:
        return 1.0 if math.isnan(self._typical_score) else self._typical_score

    def get_texture(self, match: ViewMatch) -> Float32Array:
        """Return the HEIGHT x WIDTH mean texture that ``match`` selected."""
        return self._references[match.texture_index].texture

    def compute_coarse_score(self, thumbnail: Thumbnail) -> float:
        """Return the peak cross-correlation, a cheap score that selects the views for ``match_frame``."""
        return max(
            compute_peak_correlation(reference.spectrum, spectrum, _SEARCH_RADIUS_PIXELS)
            for _, spectrum in thumbnail.get_aspect_variants(self.frame_size)
            for reference in self._references
        )

    def match_frame(self, thumbnail: Thumbnail) -> ViewMatch:
        """Return the best alignment near the identity, over the view's textures and the frame's aspect variants."""
        matches = (
            ViewMatch(reference.align_locally(*variant, thumbnail.is_grey), texture_index, is_cropped=variant_index > 0)
            for texture_index, reference in enumerate(self._references)
            for variant_index, variant in enumerate(thumbnail.get_aspect_variants(self.frame_size))
        )
        match = max(matches, key=lambda match: match.score)
        if not match.is_confident and self._is_faint_match(thumbnail, match):
            return match._replace(alignment=match.alignment._replace(score=_CONFIDENT_SCORE), is_faint=True)
        return match

    def is_match(self, thumbnail: Thumbnail, match: ViewMatch, *, is_expected: bool = False) -> bool:
        """Return whether the frame shows this view, given its ``match_frame`` result.

        ``is_expected`` lowers the required score when there is other evidence, such as a preset name.
        """
        if match.score < self._get_min_score(match, is_expected) or not match.is_in_range:
            return False
        if match.alignment.weights.sum() < _MIN_TOTAL_WEIGHT and not thumbnail.is_textureless:
            return False
        return match.score >= _STRONG_SCORE or not self._aligns_better_out_of_range(thumbnail, match)

    def is_strong_match(self, match: ViewMatch) -> bool:
        """Return whether the score is too high for a lens that is sprayed or mostly covered."""
        return match.score >= _STRONG_SCORE * self.typical_score

    def compute_similarity(self, other: ViewTemplate) -> float:
        """Return the score of the two views' own textures from 0 to 1, or 0 if they align out of range."""
        own, theirs = self._references[0], other._references[0]
        match = ViewMatch(own.align_locally(theirs.texture, theirs.spectrum, theirs.grey_fraction), 0)
        return match.score if match.is_in_range else 0.0

    def find_transform(self, thumbnail: Thumbnail) -> SimilarityTransform | None:
        """Return the view-to-frame transform from a search over all shifts and zooms, or None if it is uncertain."""
        match, local_match = ViewMatch(self._references[0].align_globally(thumbnail), 0), self.match_frame(thumbnail)
        if local_match.is_cropped and local_match.score > match.score:
            return None
        min_score = _CONFIDENT_SCORE if match.is_in_range else _CONFIDENT_SEARCH_SCORE
        return match.transform if match.score >= min_score else None

    def update_mean(self, thumbnail: Thumbnail, match: ViewMatch) -> None:
        """Blend the frame into the texture that ``match`` selected, and into the running means."""
        if match.is_faint:
            return  # otherwise the noise would erase the texture
        is_blank = thumbnail.is_textureless
        if is_blank and not self.is_textureless and self.is_established:
            if not match.is_confident:
                return  # otherwise a slow fade to black or white would become the view
            is_blank = False
        self.frame_count += 1
        rate = max(1 / self.frame_count, _LEARNING_RATE)
        transform = match.transform if match.score >= _CHANCE_SCORE else SimilarityTransform()
        reference = self._references[match.texture_index]
        texture, grey_fraction = reference.texture, reference.grey_fraction
        texture += rate * (transform.warp_to_reference(thumbnail.texture) - texture)
        grey_fraction += rate * (thumbnail.is_grey - grey_fraction)
        self._references[match.texture_index] = _ReferenceTexture.from_texture(texture, grey_fraction)
        self._textureless_fraction += rate * (is_blank - self._textureless_fraction)
        self.contrast += rate * (thumbnail.contrast - self.contrast)
        self.max_focus, self.max_contrast = max(self.max_focus, thumbnail.focus), max(self.max_contrast, self.contrast)
        # Not in place: a thumbnail or a copy of this view may refer to the same arrays.
        self.sharpness = self.sharpness + rate * (thumbnail.sharpness - self.sharpness)
        gradients = self.vertical_gradients
        self.vertical_gradients = gradients + np.float32(rate) * (thumbnail.row_gradients[1] - gradients)
        typical = match.score if math.isnan(self._typical_score) else self._typical_score
        score_rate = _LEARNING_RATE if match.score > typical else _SCORE_DECAY_RATE
        self._typical_score = typical + (match.score - typical) * score_rate

    def with_alias(self, duplicate: ViewTemplate) -> ViewTemplate:
        """Return a copy that also matches ``duplicate``. Excess aliases are dropped, oldest first."""
        merged = copy.copy(self)
        aliases = [*duplicate._references, *self._references[1:]]
        merged._references = [self._references[0], *aliases[:_MAX_ALIAS_COUNT]]
        return merged

    def create_replacement(self, thumbnail: Thumbnail) -> ViewTemplate:
        """Return a new view from the frame. If the frame matches one of this view's textures, the others are kept."""
        view, match = ViewTemplate(thumbnail), self.match_frame(thumbnail)
        if not match.is_cropped and self.is_match(thumbnail, match, is_expected=True):
            view._references += self._references[: match.texture_index] + self._references[match.texture_index + 1 :]
        return view

    def get_state(self) -> State:
        """Return new arrays for ``from_state``. The keys and the order of "numbers" are the stored format."""
        scalars = [
            *self.frame_size,
            self.frame_count,
            self.anchors_zones,
            self.contrast,
            self._typical_score,
            self._textureless_fraction,
        ]
        return {
            "looks": np.stack([reference.quantized for reference in self._references]),
            "greyness": np.array([reference.grey_fraction for reference in self._references]),
            "numbers": np.array(scalars, np.float64),
            "sharpness": self.sharpness.copy(),
            "max_focus": np.array([self.max_focus]),
            "max_contrast": np.array([self.max_contrast]),
            "row_detail": self.vertical_gradients.copy(),
        } | {_BASELINE_KEY_PREFIX + key: array.copy() for key, array in (self.baseline_state or {}).items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Create a view from the output of ``get_state``, without retaining its arrays."""
        view = cls.__new__(cls)
        width, height, frame_count, anchors_zones, *means = state["numbers"].tolist()
        view.frame_size = Size(int(width), int(height))
        view.frame_count, view.anchors_zones = int(frame_count), bool(anchors_zones)
        view.contrast, view._typical_score, view._textureless_fraction = means
        view.sharpness, view.vertical_gradients = state["sharpness"].copy(), state["row_detail"].copy()
        view.max_focus = float(state.get("max_focus", view.sharpness).max())  # format version 1 has no max_focus
        view.max_contrast = float(state["max_contrast"][0]) if "max_contrast" in state else view.contrast
        view._references = list(map(_ReferenceTexture, state["looks"].copy(), state["greyness"].tolist(), strict=True))
        baseline_keys = [key for key in state if key.startswith(_BASELINE_KEY_PREFIX)]
        view.baseline_state = {
            key.removeprefix(_BASELINE_KEY_PREFIX): state[key].copy() for key in baseline_keys
        } or None
        return view

    def _is_faint_match(self, thumbnail: Thumbnail, match: ViewMatch) -> bool:
        """Return whether a frame that is mostly noise correlates with most cells, except the rows of the captions."""
        if max(self.contrast, thumbnail.contrast) >= LOW_CONTRAST_LEVELS or not match.is_in_range:
            return False
        if not thumbnail.is_textureless and thumbnail.sharpness.min() < _MIN_NOISY_SHARPNESS:
            return False
        correlations, weights = match.alignment.correlations[1:-1], match.alignment.weights[1:-1]
        return bool(
            weights.sum() >= _MIN_FAINT_TOTAL_WEIGHT
            and np.average(correlations.clip(max=_MAX_FAINT_CELL_CORRELATION), weights=weights) > _MIN_FAINT_CORRELATION
        )

    def _get_min_score(self, match: ViewMatch, is_expected: bool) -> float:
        if math.isnan(self._typical_score):
            return _CHANCE_SCORE if is_expected else _CONFIDENT_SCORE
        ratio = _MIN_EXPECTED_SCORE_RATIO if is_expected and match.is_centered() else _MIN_SCORE_RATIO
        return min(max(ratio * self._typical_score, _CHANCE_SCORE), _CONFIDENT_SCORE)

    def _aligns_better_out_of_range(self, thumbnail: Thumbnail, match: ViewMatch) -> bool:
        """Roads and rows of windows partly match themselves when zoomed or shifted."""
        global_match = ViewMatch(self._references[match.texture_index].align_globally(thumbnail), match.texture_index)
        return not global_match.is_in_range and global_match.score > match.score


class Candidate[Key](NamedTuple):
    key: Key
    view: ViewTemplate
    match: ViewMatch


def rank_views[Key](views: Mapping[Key, ViewTemplate], thumbnail: Thumbnail) -> list[Candidate[Key]]:
    """Return the up to three ``views`` that are most similar to the frame, by descending score."""
    keys = list(views)
    if len(keys) > _MAX_CANDIDATE_COUNT:
        keys = sorted(keys, key=lambda key: -views[key].compute_coarse_score(thumbnail))[:_MAX_CANDIDATE_COUNT]
    candidates = [Candidate(key, views[key], views[key].match_frame(thumbnail)) for key in keys]
    return sorted(candidates, key=lambda candidate: -candidate.match.score)
