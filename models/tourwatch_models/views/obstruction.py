"""Measures what hides part of a view: a cover on the lens, lost focus, or an object close to the camera."""

import cv2
import numpy as np

from tourwatch_models.types import BoolArray, Float32Array
from tourwatch_models.views.alignment import align_textures
from tourwatch_models.views.blocks import (
    BLOCK_GRID,
    BLOCK_PIXELS,
    MIN_VISIBLE_CORRELATION,
    TextureComparison,
    average_blocks,
    compute_fraction,
    dilate_blocks,
    find_region,
)
from tourwatch_models.views.template import ViewMatch, ViewTemplate
from tourwatch_models.views.thumbnail import CELL_COLUMNS, CELL_ROWS, SIZE, Thumbnail
from tourwatch_models.views.thumbnail_kernels import FINE_TAPS, blur_plane

# All BoolArray values here have one element per block, in frame coordinates.
_MAX_FLAT_LEVELS = 0.45  # band-pass amplitude in grey levels; bare asphalt has more
_MAX_FLAT_RATIO = 0.15  # of the view's contrast, if that is more: cloth next to the lens keeps some shading
_MAX_BLURRED_RATIO = 0.27  # of a block's finest detail to its band-pass amplitude; an edge in focus has over 0.3
_FINE_NOISE_LEVELS = 0.25  # the finest detail that sensor noise adds to a blurred block
MIN_COVER_FRACTION = 0.16  # of the frame; a cover of 20% measures this much, because the blocks on its edge are sharp
MAX_OPAQUE_CORRELATION = 0.15  # of a whole region with the view; an unrelated texture stays below it
_MIN_STATIC_CORRELATION = 0.7  # between two frames
_MIN_SHARP_EDGE_RATIO = 0.65  # of the range of levels over 3 pixels to that over 9
_MAX_OBJECT_FRACTION = 0.45  # a smaller smooth region may be the side of a lorry
_MAX_REPLACED_BORDER_FRACTION = 0.15  # of the blocks around a cover; a lorry's wheels and cab replace more
_MIN_HIDDEN_FRACTION = 0.08  # of the frame: blocks of the region in which the view has texture
_MIN_HIDDEN_DETAIL_FRACTION = 0.15  # or of all such blocks, in a view that is mostly sky, water or traffic
_MIN_INTACT_CORRELATION = 0.8
_MIN_UNCOVERED_CORRELATION = 0.45  # without a search, unrelated cells seldom reach it
_MIN_UNCOVERED_FRACTION = 0.3  # of the weights beside a cover, whose edge spoils many cells
_MAX_DEFOCUSED_FOCUS = 0.45  # a Gaussian blur of about 0.8% of the width; focused scenes have 0.48 or more
_MAX_DEFOCUSED_RATIO = 0.85  # of the view's best focus
_MIN_DEFOCUSED_VISIBLE_FRACTION = 0.7  # of the cell weights; with less, a smooth object has replaced the view
_MIN_EDGE_CHANGE_LEVELS = 20
_MAX_STATIC_EDGE_FRACTION = 0.01  # of the pixels of a static region or its outline that may change


def find_smooth_blocks(thumbnail: Thumbnail, view: ViewTemplate | None) -> BoolArray:
    """Return the blocks that are flat, or out of focus like anything next to the lens. ``view`` gives the contrast."""
    amplitudes = average_blocks(np.abs(thumbnail.smoothed_band_pass))
    fine_detail = np.abs(thumbnail.grey - blur_plane(thumbnail.grey, FINE_TAPS))
    is_blurred = average_blocks(fine_detail) < _FINE_NOISE_LEVELS + _MAX_BLURRED_RATIO * amplitudes
    return is_blurred | (amplitudes < max(_MAX_FLAT_LEVELS, _MAX_FLAT_RATIO * view.contrast if view else 0))


def find_cover(
    thumbnail: Thumbnail, smooth_blocks: BoolArray, view: ViewTemplate, match: ViewMatch
) -> tuple[BoolArray | None, BoolArray]:
    """Compare a frame with ``view`` block by block. ``smooth_blocks`` is the frame's ``find_smooth_blocks``.

    A smooth block is *blank* if it does not show the view, and *hidden* if the view also has texture there. Dusk and
    fog leave a faint texture that still correlates with the view, so they hide nothing.

    Returns:
        The hidden blocks of a smooth region that is large enough to be a cover, or None; and the smooth blocks, except
        those that show texture of the view.
    """
    if compute_fraction(smooth_blocks) < _MIN_HIDDEN_FRACTION / 2 or view.is_textureless:
        return None, smooth_blocks
    comparison = _compare_with_view(thumbnail, view, match)
    blank_blocks = comparison.find_uncorrelated_blocks(smooth_blocks)
    hidden_blocks = blank_blocks & comparison.has_detail
    coverable_blocks = blank_blocks | (smooth_blocks & ~comparison.has_detail)
    detail_fraction = _MIN_HIDDEN_DETAIL_FRACTION * compute_fraction(comparison.has_detail)
    min_hidden_fraction = min(max(detail_fraction, _MIN_HIDDEN_FRACTION / 2), _MIN_HIDDEN_FRACTION)
    if compute_fraction(hidden_blocks) < min_hidden_fraction:
        return None, coverable_blocks
    region = find_region(smooth_blocks, hidden_blocks)
    is_cover = (
        compute_fraction(region & blank_blocks) >= MIN_COVER_FRACTION
        and compute_fraction(region & hidden_blocks) >= min_hidden_fraction
        and not is_part_of_object(region, smooth_blocks, comparison)
    )
    return region & hidden_blocks if is_cover else None, coverable_blocks


def is_part_of_object(region: BoolArray, smooth_blocks: BoolArray, comparison: TextureComparison) -> bool:
    """Next to a cover, the view is intact. Next to the side of a lorry are its wheels and its cab."""
    if compute_fraction(region) > _MAX_OBJECT_FRACTION:
        return False
    comparable = (comparison.has_detail | ~smooth_blocks) & ~dilate_blocks(region, 1)
    border = comparable & dilate_blocks(region, 2)
    border_fraction, other_fraction = (
        comparison.find_uncorrelated_blocks(blocks).sum() / max(int(blocks.sum()), 1)
        for blocks in (border, comparable & ~border)  # water and traffic are uncorrelated anywhere
    )
    return bool(border_fraction - other_fraction > _MAX_REPLACED_BORDER_FRACTION)


def find_static_pattern(
    thumbnail: Thumbnail, earlier: Float32Array, view: ViewTemplate, match: ViewMatch, min_fraction: float
) -> BoolArray | None:
    """Return a region of ``min_fraction`` or more with the texture ``earlier`` and not that of ``view``, or None."""
    all_blocks = np.ones(BLOCK_GRID[::-1], np.bool_)
    temporal = TextureComparison(earlier, thumbnail.texture)
    static_blocks = ~temporal.find_uncorrelated_blocks(all_blocks, _MIN_STATIC_CORRELATION)
    if compute_fraction(static_blocks) < min_fraction:
        return None
    comparison = _compare_with_view(thumbnail, view, match)
    foreign_blocks = comparison.find_uncorrelated_blocks(static_blocks)
    region = find_region(foreign_blocks, foreign_blocks)
    is_opaque = abs(comparison.compute_correlation(region)) < MAX_OPAQUE_CORRELATION
    return region if is_opaque and compute_fraction(region) >= min_fraction else None


def is_pattern_static(region: BoolArray, earlier: Float32Array, current: Thumbnail) -> bool:
    return TextureComparison(earlier, current.texture).compute_correlation(region) > _MIN_STATIC_CORRELATION


def has_sharp_outline(region: BoolArray, thumbnail: Thumbnail) -> bool:
    """Return whether the edge of a smooth ``region`` is in focus, which that of a cover on the lens cannot be."""
    narrow, wide = (
        cv2.morphologyEx(thumbnail.grey, cv2.MORPH_GRADIENT, np.ones((size, size), np.uint8))
        .reshape(BLOCK_GRID[1], BLOCK_PIXELS, BLOCK_GRID[0], BLOCK_PIXELS)
        .max(axis=(1, 3))[dilate_blocks(region, 1) & ~region]
        for size in (3, 9)
    )
    return bool(narrow.sum() > _MIN_SHARP_EDGE_RATIO * wide.sum())


def match_uncovered_cells(thumbnail: Thumbnail, view: ViewTemplate, previous: ViewMatch) -> ViewMatch | None:
    """Return the match at the transform of ``previous``, if the cells that are not smooth still show ``view`` there."""
    alignment = align_textures(view.get_texture(previous), thumbnail.texture, previous.transform, max_iterations=0)
    has_smooth_block = find_smooth_blocks(thumbnail, view).reshape(CELL_ROWS, 2, CELL_COLUMNS, 2).any(axis=(1, 3))
    weights = alignment.weights * ~has_smooth_block
    visible_weight = weights[alignment.correlations > _MIN_UNCOVERED_CORRELATION].sum()
    is_visible = visible_weight > max(_MIN_UNCOVERED_FRACTION * float(weights.sum()), 1.0)
    return previous._replace(alignment=alignment) if is_visible else None


def has_outline_moved(region: BoolArray, previous: Thumbnail, current: Thumbnail) -> bool:
    """Return whether the image changed next to ``region``, as it does around a person who stands still."""
    return has_region_changed(dilate_blocks(region, 2) & ~region, previous, current)


def has_region_changed(region: BoolArray, previous: Thumbnail, current: Thumbnail) -> bool:
    changed = average_blocks((np.abs(current.grey - previous.grey) > _MIN_EDGE_CHANGE_LEVELS).astype(np.float32))
    return bool(changed[region].sum() > _MAX_STATIC_EDGE_FRACTION * region.sum())


def is_defocused(thumbnail: Thumbnail, view: ViewTemplate, match: ViewMatch | None) -> bool:
    """Return whether the frame is blurred along both axes, and with a ``match``, whether it still shows ``view``."""
    if view.is_textureless or thumbnail.focus >= min(_MAX_DEFOCUSED_FOCUS, _MAX_DEFOCUSED_RATIO * view.max_focus):
        return False
    if match is None:
        return True
    _, correlations, weights, _ = match.alignment
    visible_weight = weights[correlations > MIN_VISIBLE_CORRELATION].sum()
    return bool(visible_weight > _MIN_DEFOCUSED_VISIBLE_FRACTION * view.typical_score * weights.sum())


def count_intact_cells(match: ViewMatch) -> int:
    """Count the cells that match closely, except in the top and bottom rows, where captions are burnt in."""
    return int(np.count_nonzero(match.alignment.correlations[1:-1] > _MIN_INTACT_CORRELATION))


def compute_inner_score(match: ViewMatch) -> float:
    """Return the weighted mean correlation of the same rows as ``count_intact_cells``."""
    correlations, weights = match.alignment.correlations[1:-1], match.alignment.weights[1:-1]
    return float((correlations * weights).sum() / max(weights.sum(), 1))


def _compare_with_view(thumbnail: Thumbnail, view: ViewTemplate, match: ViewMatch) -> TextureComparison:
    reference = cv2.warpAffine(view.get_texture(match), match.transform.reference_to_frame, SIZE)
    return TextureComparison(np.asarray(reference, np.float32), thumbnail.texture)
