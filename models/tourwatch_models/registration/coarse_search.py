"""An initial transform from a thumbnail: each patch votes for every shift, zoom and roll at which it correlates."""

import itertools

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit
from tourwatch_models.registration.patches import PATCH_AREA, PATCH_SIZE, Patches
from tourwatch_models.types import Float32Array, Homography, Image

_MAX_SHIFT = 10  # thumbnail pixels each way, which is 8 to 15% of the longer side; time grows with its square
_SHIFT_COUNT = 2 * _MAX_SHIFT + 1
_WINDOW_SIZE = PATCH_SIZE + 2 * _MAX_SHIFT
_ZOOMS = (0, -0.03, 0.03, -0.06, 0.06, -0.09, 0.09)  # one step moves the thumbnail's border by the tracking range
_ROLLS = (0, -0.035, 0.035)  # radians
_HYPOTHESES = np.array(list(itertools.product(_ZOOMS, _ROLLS)), np.float32)
_DISTANCE_PENALTY = 0.2  # fraction of votes lost at the maximum shift: on a repeating pattern, the nearest match wins
_NORMALISED_SHIFTS = np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1) / _MAX_SHIFT
_DISTANCES = np.hypot(
    np.hypot(*np.meshgrid(_NORMALISED_SHIFTS, _NORMALISED_SHIFTS)),
    np.hypot(*_HYPOTHESES.T)[:, None, None] / max(_ZOOMS),
)
_PRIOR_WEIGHTS = (1 - _DISTANCE_PENALTY * _DISTANCES).astype(np.float32)


def search_transform(patches: Patches, grey: Image, model_to_frame: Homography) -> Homography:
    """Return a corrected ``model_to_frame``, accurate to about one thumbnail pixel.

    Args:
        patches: From the background's thumbnail.
        grey: The frame's thumbnail, height x width.
        model_to_frame: The centre of the search, in thumbnail pixels.
    """
    height, width = grey.shape
    padded_to_frame = model_to_frame @ np.array([[1, 0, -_MAX_SHIFT], [0, 1, -_MAX_SHIFT], [0, 0, 1]])
    padded = cv2.warpPerspective(
        grey,
        padded_to_frame,
        (width + 2 * _MAX_SHIFT, height + 2 * _MAX_SHIFT),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    ).astype(np.float32)
    padded -= 128  # limits the float32 rounding error of the sums of squares
    mean = cv2.blur(padded, (PATCH_SIZE, PATCH_SIZE), anchor=(0, 0))
    energy = (cv2.blur(padded * padded, (PATCH_SIZE, PATCH_SIZE), anchor=(0, 0)) - mean * mean + 1) * PATCH_AREA
    centre = np.array([width - 1, height - 1], np.float32) / 2
    scores = _compute_match_scores(patches.centres, patches.pixels, padded, energy)
    votes = _accumulate_votes(scores, np.asarray(patches.centres - centre, np.float32), _HYPOTHESES) * _PRIOR_WEIGHTS
    hypothesis, row, column = np.unravel_index(votes.argmax(), votes.shape)
    zoom, roll = _HYPOTHESES[hypothesis]
    correction = np.array([[1 + zoom, -roll, 0], [roll, 1 + zoom, 0], [0, 0, 1]], float)
    correction[:2, 2] = centre - correction[:2, :2] @ centre + (column - _MAX_SHIFT, row - _MAX_SHIFT)
    return np.asarray(model_to_frame @ correction)


@jit
def _compute_match_scores(
    centres: Float32Array, pixels: Image, padded: Float32Array, energy: Float32Array
) -> Float32Array:
    """Return patches x rows x columns of shifts: correlation ** 4, which drops the sign and weak matches."""
    scores = np.empty((len(centres), _SHIFT_COUNT, _SHIFT_COUNT), np.float32)
    # The window is flattened, so that one long loop covers all shifts.
    window = np.zeros(_WINDOW_SIZE * (_WINDOW_SIZE + 1), np.float32)
    sums = np.empty(_SHIFT_COUNT * _WINDOW_SIZE, np.float32)
    for i in range(len(centres)):
        left, top = int(centres[i, 0] - PATCH_SIZE / 2 + 1), int(centres[i, 1] - PATCH_SIZE / 2 + 1)
        for y in range(_WINDOW_SIZE):
            for x in range(_WINDOW_SIZE):
                window[y * _WINDOW_SIZE + x] = padded[top + y, left + x]
        template = pixels[i, 1:-1, 1:-1].astype(np.float32)
        template -= template.mean()
        template_energy = np.float32(template.var() * PATCH_AREA + 1)
        sums[:] = 0
        for y in range(PATCH_SIZE):
            weights, row = template[y], window[y * _WINDOW_SIZE :]
            for shift in range(_SHIFT_COUNT * _WINDOW_SIZE):
                total = sums[shift]
                for x in range(PATCH_SIZE):
                    total += weights[x] * row[shift + x]
                sums[shift] = total
        for y in range(_SHIFT_COUNT):
            for x in range(_SHIFT_COUNT):
                scores[i, y, x] = (sums[y * _WINDOW_SIZE + x] ** 2 / (template_energy * energy[top + y, left + x])) ** 2
    return scores


@jit
def _accumulate_votes(scores: Float32Array, offsets: Float32Array, hypotheses: Float32Array) -> Float32Array:
    """Return hypotheses x rows x columns of shifts. ``offsets`` are the patch centres minus the image centre."""
    votes = np.zeros((len(hypotheses), _SHIFT_COUNT, 3 * _SHIFT_COUNT), np.float32)  # padded, so rows need no clipping
    for hypothesis in range(len(hypotheses)):
        zoom, roll = hypotheses[hypothesis, 0], hypotheses[hypothesis, 1]
        for i in range(len(scores)):
            dx = round(zoom * offsets[i, 0] - roll * offsets[i, 1])
            dy = round(roll * offsets[i, 0] + zoom * offsets[i, 1])
            for y in range(max(0, -dy), min(_SHIFT_COUNT, _SHIFT_COUNT - dy)):
                for x in range(_SHIFT_COUNT):
                    votes[hypothesis, y, np.uint32(_SHIFT_COUNT - dx) + np.uint32(x)] += scores[i, np.uint32(y + dy), x]
    return votes[:, :, _SHIFT_COUNT : 2 * _SHIFT_COUNT]
