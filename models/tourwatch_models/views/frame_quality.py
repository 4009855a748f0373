"""Detects frames that must not be learnt: decoder artefacts after packet loss, an obscured lens, and blur."""

from enum import StrEnum

import numpy as np

from tourwatch_models.jit.decorators import jit
from tourwatch_models.types import Float32Array, Image
from tourwatch_models.views.template import ViewMatch, ViewTemplate
from tourwatch_models.views.thumbnail import LOW_CONTRAST_LEVELS, Thumbnail
from tourwatch_models.views.thumbnail_kernels import HEIGHT


class Corruption(StrEnum):
    """How a decoder filled a band of rows whose packets were lost."""

    GREEN = "green"
    GREY = "grey"
    SMEARED = "smeared"


_INTACT, _GREEN, _GREY, _SMEARED = range(4)  # kernels cannot return the enum
_CORRUPTION_BY_CODE = (None, Corruption.GREEN, Corruption.GREY, Corruption.SMEARED)

_MIN_BAND_ROWS = HEIGHT // 10  # a thinner band may be a kerb or a caption
_MAX_FILL_GRADIENT = 0.4  # grey levels per pixel that remain in a filled band after recompression
_MIN_FILL_GREY, _MAX_FILL_GREY = 124, 134  # a decoder's grey, in full or video range
_MIN_FILL_GREEN = 70  # a decoder's green is YUV (0, 0, 0)
_MIN_SMEAR_GRADIENT = 0.5  # horizontal, in grey levels per pixel
_MAX_SMEAR_RATIO = 0.12  # of the vertical to the horizontal gradient; a fence has more
_LOST_CONTRAST_RATIO = 0.3  # of the view's contrast or gradient; below it, the texture counts as lost
_MAX_FADED_CONTRAST_RATIO = 0.065  # of the view's highest contrast; a person is detected at dusk with 0.1
_MAX_BLACK_LEVEL, _MIN_WHITE_LEVEL = 24, 230  # of a faded frame's mean
_MIN_INTACT_CORRELATION = 0.8
_MIN_INTACT_FRACTION = 0.25  # of the view's cell weights
_MAX_HAZY_FOCUS = 0.41  # the result of a blur of over 1% of the width
_MIN_OBJECT_FOCUS = 0.37  # a person in plain clothes who fills the frame has 0.4
_MIN_USABLE_FOCUS = 0.48  # focused images have over 0.5
MAX_MOTION_BLUR_SHARPNESS = 0.42  # along one axis; few static scenes are this low
_MAX_MOTION_BLUR_RATIO = 0.7  # of the sharpness along the other axis
_MAX_AXIS_BLUR_RATIO = 0.85  # of the view's sharpness along that axis, and of the same ratio along the other
_UNKNOWN_GRADIENTS = np.full(HEIGHT, np.inf, np.float32)


def detect_corruption(thumbnail: Thumbnail, view: ViewTemplate | None = None) -> Corruption | None:
    """Return the kind of the first corrupt band, or None. A grey or smeared band that ``view`` also has is ignored."""
    view_gradients = _UNKNOWN_GRADIENTS if view is None else view.vertical_gradients
    return _CORRUPTION_BY_CODE[_find_corrupt_band(thumbnail.row_gradients, thumbnail.color_samples, view_gradients)]


def has_lost_contrast(thumbnail: Thumbnail, view: ViewTemplate) -> bool:
    """Return whether the frame lacks most of the texture of ``view``."""
    if view.is_textureless:
        return False
    min_contrast = min(_LOST_CONTRAST_RATIO * view.contrast, LOW_CONTRAST_LEVELS)
    return thumbnail.is_textureless or thumbnail.contrast < min_contrast or is_hazy(thumbnail, view)


def has_faded(thumbnail: Thumbnail, view: ViewTemplate) -> bool:
    """Return whether the frame is too close to black or white to show an object, even if it still matches ``view``."""
    return bool(
        thumbnail.contrast < _MAX_FADED_CONTRAST_RATIO * view.max_contrast
        and thumbnail.cell_contrasts[1:-1].max() < LOW_CONTRAST_LEVELS  # no lit area, apart from the captions' rows
        and not _MAX_BLACK_LEVEL < thumbnail.grey.mean() < _MIN_WHITE_LEVEL
    )


def is_partly_intact(thumbnail: Thumbnail, view: ViewTemplate, match: ViewMatch) -> bool:
    """Return whether a quarter of ``view`` matches with normal contrast, so that an object occludes the rest."""
    weights, intact_cells = match.alignment.weights, match.alignment.correlations > _MIN_INTACT_CORRELATION
    if weights[intact_cells].sum() <= _MIN_INTACT_FRACTION * weights.sum():
        return False
    return bool(thumbnail.cell_contrasts[intact_cells].max() > 2 * _LOST_CONTRAST_RATIO * view.contrast)


def is_hazy(thumbnail: Thumbnail, view: ViewTemplate) -> bool:
    """Return whether a frame of a sharp ``view`` is blurred along both axes, as by spray or defocus."""
    has_low_contrast = thumbnail.contrast < 2 * _LOST_CONTRAST_RATIO * view.contrast
    return bool(has_low_contrast and thumbnail.focus < _MAX_HAZY_FOCUS < view.sharpness.max())


def is_featureless(thumbnail: Thumbnail) -> bool:
    """Return whether the frame is too uniform or too blurred to be an intended view."""
    return thumbnail.is_textureless or thumbnail.focus < _MIN_USABLE_FOCUS


def may_show_object(thumbnail: Thumbnail) -> bool:
    """Return whether the frame has enough detail for an object close to the camera, unlike a sprayed lens."""
    return not thumbnail.is_textureless and thumbnail.focus > _MIN_OBJECT_FOCUS


def has_motion_blur(thumbnail: Thumbnail) -> bool:
    """Return whether the frame is blurred along one axis, as by a pan or a tilt."""
    min_sharpness, max_sharpness = sorted(thumbnail.sharpness.tolist())
    return bool(min_sharpness < min(MAX_MOTION_BLUR_SHARPNESS, _MAX_MOTION_BLUR_RATIO * max_sharpness))


def is_blurred_along_one_axis(thumbnail: Thumbnail, view: ViewTemplate) -> bool:
    """Return whether the frame has more motion blur than ``view``. This is more sensitive than ``has_motion_blur``."""
    min_ratio, max_ratio = sorted((thumbnail.sharpness / view.sharpness).tolist())
    return bool(min_ratio < _MAX_AXIS_BLUR_RATIO * min(max_ratio, 1))


@jit(hold_gil=True)
def _find_corrupt_band(row_gradients: Float32Array, color_samples: Image, view_gradients: Float32Array) -> int:
    run_length, previous_code = 0, _INTACT
    max_vertical = row_gradients[1].max()  # if it is low too, the lens is covered or the camera is moving
    for y in range(HEIGHT):
        horizontal, vertical, colors = row_gradients[0, y], row_gradients[1, y], color_samples[y]
        is_flat = max(horizontal, vertical) < _MAX_FILL_GRADIENT
        is_lost = vertical < _LOST_CONTRAST_RATIO * view_gradients[y] and vertical < _MAX_SMEAR_RATIO * max_vertical
        code = _INTACT
        if horizontal < 3 * _MAX_FILL_GRADIENT and _is_fill_green(colors):
            code = _GREEN
        elif is_lost and is_flat and colors.min() >= _MIN_FILL_GREY and colors.max() <= _MAX_FILL_GREY:
            code = _GREY
        elif is_lost and horizontal > _MIN_SMEAR_GRADIENT and vertical < _MAX_SMEAR_RATIO * horizontal:
            code = _SMEARED
        run_length, previous_code = run_length + 1 if code == previous_code else 1, code
        if code != _INTACT and run_length >= _MIN_BAND_ROWS:
            return code
    return _INTACT


@jit
def _is_fill_green(colors: Image) -> bool:
    """Test every BGR sample of a row: a decoder fills whole rows, unlike a green vehicle."""
    min_green = colors[:, 1].min()
    return bool(min_green > _MIN_FILL_GREEN and max(colors[:, 0].max(), colors[:, 2].max()) < min_green // 4)
