"""Coarse-to-fine registration of frames with one background."""

import math
from enum import Enum

import cv2
import numpy as np

from tourwatch_models.geometry import IDENTITY, Registration, compute_max_shift, invert_homography
from tourwatch_models.registration.coarse_search import search_transform
from tourwatch_models.registration.homography_fit import fit_homography
from tourwatch_models.registration.inliers import MIN_INLIERS, check_inliers
from tourwatch_models.registration.lucas_kanade import PatchTracks, track_patches
from tourwatch_models.registration.patches import Patches, select_patches
from tourwatch_models.types import Float64Array, Homography, Image, Mask, Size, allocate_like

_FINEST_SIDE_PIXELS = 512  # larger images are halved until they fit; more is slower and hardly more accurate
_COARSEST_SIDE_PIXELS = 128
_FINE_PATCH_COUNT = 160  # more is more robust where most of the image is water or traffic, and slower
_COARSE_PATCH_COUNT = 48
_PROBE_STEP = 3  # ``register_incremental`` first tracks one patch in this many
_CONFIDENT_QUALITY = 0.35  # below it, a second initial transform is tried; higher costs time on dynamic scenes
_MAX_SHIFT_FRACTION = 0.25  # of the longer side, at any corner; a larger shift means another view
_MIN_TEXTURED_FRACTION = 0.3  # of a thumbnail's cells; with less, a failure does not imply another view
_NOISE_SHIFT_PIXELS = 0.25  # at any corner; a smaller change between frames is ignored
_MIN_QUALITY_RATIO = 0.75  # to the previous quality; below it, ``register_incremental`` runs the full search

type _Pyramid = dict[int, Image]
"""Grey images by level. Level n is downscaled by 2 ** n."""


class RegistrationFailure(Enum):
    """Why a frame could not be registered. The value is the result's ``reason``."""

    MISMATCH = "the frame does not match the learnt view"
    FEATURELESS = "the frame or the learnt view is too blank or dark to register by"


class ImageRegistrar:
    """An immutable set of patches around a background's corners, at several pyramid levels. It keeps no image.

    Args:
        background: Grey or BGR. Frames may be either too. They and all masks must have the background's size.
        ignore_mask: Pixels of ``background`` that no patch may contain.
    """

    def __init__(self, background: Image, ignore_mask: Mask | None = None) -> None:
        self.size = Size(*background.shape[1::-1])
        self._finest_level, self._coarsest_level = (
            max(0, math.ceil(math.log2(max(self.size) / side))) for side in (_FINEST_SIDE_PIXELS, _COARSEST_SIDE_PIXELS)
        )
        masks = {} if ignore_mask is None else self._build_pyramid(ignore_mask)
        self._patches: dict[int, Patches] = {}
        for level, grey in self._build_pyramid(background).items():
            patch_count = _FINE_PATCH_COUNT if level == self._finest_level else _COARSE_PATCH_COUNT
            self._patches[level] = select_patches(grey, masks.get(level), patch_count)
        self._probe_patches = self._patches[self._finest_level].subsample(_PROBE_STEP)

    def register(
        self, frame: Image, initial: Registration | None = None, screen_mask: Mask | None = None
    ) -> Registration | RegistrationFailure:
        """Search for the frame's registration.

        Args:
            frame: Grey or BGR.
            initial: The centre of the search, whose radius is about a tenth of the image. None is the identity.
            screen_mask: Pixels of ``frame`` to ignore, such as a caption.
        """
        pyramid, level = self._build_pyramid(frame), self._coarsest_level
        initial = initial or IDENTITY
        model_to_frame = _invert_normalised(initial.frame_to_model)
        best = self._search_level(pyramid, level, model_to_frame, screen_mask)
        if best is None or best.quality < _CONFIDENT_QUALITY:
            # A large object or a moving shadow can win the vote, so also refine the initial transform directly.
            candidates = filter(None, (best, self._refine_coarse_to_fine(pyramid, level, model_to_frame, screen_mask)))
            best = max(candidates, key=lambda candidate: self._score_candidate(candidate, initial), default=None)
        if best is None and level > self._finest_level:  # in snow or fog, the thumbnail has little but shadows
            best = self._search_level(pyramid, level - 1, model_to_frame, screen_mask)
        return best or self._classify_failure(pyramid[level], screen_mask)

    def register_incremental(
        self, frame: Image, previous: Registration, screen_mask: Mask | None = None
    ) -> Registration | RegistrationFailure:
        """Like ``register``, but far cheaper if the camera has not moved. It then returns ``previous`` itself."""
        grey = self._to_finest_level(frame)
        current = previous
        for patches in (self._probe_patches, self._patches[self._finest_level]):
            refined = self._refine_and_check(patches, grey, _invert_normalised(current.frame_to_model), screen_mask)
            if refined is None or refined.quality < _MIN_QUALITY_RATIO * previous.quality:
                return self.register(frame, previous, screen_mask)
            if previous.quality and compute_max_shift(refined, previous, self.size) < _NOISE_SHIFT_PIXELS:
                return previous
            current = refined
        return current

    @property
    def memory_bytes(self) -> int:
        patch_sets = *self._patches.values(), self._probe_patches
        return sum(patches.centres.nbytes + patches.pixels.nbytes for patches in patch_sets)

    def _to_finest_level(self, image: Image) -> Image:
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY, allocate_like(image[..., 0]))
        for _ in range(self._finest_level):
            grey = cv2.pyrDown(grey)
        return grey if self._finest_level else cv2.GaussianBlur(grey, (3, 3), 0, allocate_like(grey))

    def _build_pyramid(self, image: Image) -> _Pyramid:
        pyramid = {self._finest_level: self._to_finest_level(image)}
        for level in range(self._finest_level, self._coarsest_level):
            pyramid[level + 1] = cv2.pyrDown(pyramid[level])
        return pyramid

    def _score_candidate(self, candidate: Registration, initial: Registration) -> float:
        """Along parallel lines, such as a road's, many transforms fit equally well: prefer the nearest."""
        shift = compute_max_shift(candidate, initial, self.size)
        return candidate.quality * (1 - shift / (_MAX_SHIFT_FRACTION * max(self.size)))

    def _classify_failure(self, thumbnail: Image, screen_mask: Mask | None) -> RegistrationFailure:
        ignore_mask = None if screen_mask is None else self._build_pyramid(screen_mask)[self._coarsest_level]
        patch_sets = self._patches[self._coarsest_level], select_patches(thumbnail, ignore_mask, _COARSE_PATCH_COUNT)
        are_textured = all(
            len(patches.centres) >= max(MIN_INLIERS, _MIN_TEXTURED_FRACTION * patches.cell_count)
            for patches in patch_sets
        )
        return RegistrationFailure.MISMATCH if are_textured else RegistrationFailure.FEATURELESS

    def _search_level(
        self, pyramid: _Pyramid, level: int, model_to_frame: Homography, screen_mask: Mask | None
    ) -> Registration | None:
        coarse = search_transform(self._patches[level], pyramid[level], _scale_homography(model_to_frame, -level))
        return self._refine_coarse_to_fine(pyramid, level, _scale_homography(coarse, level), screen_mask)

    def _refine_coarse_to_fine(
        self, pyramid: _Pyramid, first_level: int, model_to_frame: Homography, screen_mask: Mask | None
    ) -> Registration | None:
        finest = self._finest_level
        for level in range(first_level, finest, -1):
            model_to_frame, _, _ = self._refine(
                self._patches[level], pyramid[level], level, model_to_frame, screen_mask
            )
        return self._refine_and_check(self._patches[finest], pyramid[finest], model_to_frame, screen_mask)

    def _refine(
        self, patches: Patches, grey: Image, level: int, model_to_frame: Homography, screen_mask: Mask | None
    ) -> tuple[Homography, PatchTracks, Float64Array]:
        """Track and fit once at ``level``. ``model_to_frame`` and the returned homography are for level 0."""
        initial = _scale_homography(model_to_frame, -level)
        tracks = track_patches(patches, grey, initial)
        if screen_mask is not None and len(patches.centres):
            x, y = cv2.perspectiveTransform(patches.centres[None] * 2**level, model_to_frame)[0].T.astype(np.intp)
            is_masked = screen_mask[y.clip(0, self.size.height - 1), x.clip(0, self.size.width - 1)] > 0
            tracks.abs_correlation[is_masked] = -1
        refined, errors = fit_homography(tracks, initial, *grey.shape[::-1])
        return _scale_homography(refined, level), tracks, errors

    def _refine_and_check(
        self, patches: Patches, grey: Image, model_to_frame: Homography, screen_mask: Mask | None
    ) -> Registration | None:
        """Refine at the finest level. Return None if the inliers are insufficient or the shift is too large."""
        model_to_frame, tracks, errors = self._refine(patches, grey, self._finest_level, model_to_frame, screen_mask)
        quality, is_accepted = check_inliers(tracks, errors, _scale_homography(model_to_frame, -self._finest_level))
        registration = Registration(_invert_normalised(model_to_frame), quality)
        shift = compute_max_shift(registration, IDENTITY, self.size)
        return registration if is_accepted and shift < _MAX_SHIFT_FRACTION * max(self.size) else None


def _scale_homography(homography: Homography, exponent: int) -> Homography:
    """Return the same transform for images that are larger by a factor of 2 ** ``exponent``."""
    if not exponent:
        return homography
    factor = 2.0**exponent
    return np.asarray(homography * np.array([[1, 1, factor], [1, 1, factor], [1 / factor, 1 / factor, 1]]))


def _invert_normalised(homography: Homography) -> Homography:
    inverse = invert_homography(homography)
    return np.asarray(inverse / inverse[2, 2])
