"""Confirms over time that a lens is partly covered. Times are on the capture clock, in seconds."""

from weakref import WeakKeyDictionary

from tourwatch_models.types import BoolArray, Float32Array
from tourwatch_models.views.baseline import ViewBaseline
from tourwatch_models.views.blocks import find_region, has_corner
from tourwatch_models.views.obstruction import (
    MIN_COVER_FRACTION,
    find_cover,
    find_smooth_blocks,
    find_static_pattern,
    has_outline_moved,
    has_region_changed,
    has_sharp_outline,
    is_pattern_static,
)
from tourwatch_models.views.template import ViewMatch, ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.presets.preset import Preset

CONFIRMATION_SECONDS = 3.0  # longer than autofocus takes, and than a person holds perfectly still
_MOVING_COVER_SECONDS = 20.0  # for a cover whose outline moves, which until then is a person or a lorry
_MAX_PERSON_FRACTION = 0.25  # of the frame; a smaller region that keeps moving is never a cover, except in a corner
_MAX_CLOSE_PERSON_SECONDS = 120.0  # a larger one that is in focus and keeps moving obstructs the view after this time
_MIN_REMAINING_FRACTION = 0.6  # of a cover's blocks that are still smooth while it lasts
_MIN_PATTERN_FRACTION = 0.62  # of the frame; a smaller pattern that is seen at one preset only may be a lorry
_MAX_PATTERN_SCORE_RATIO = 0.6  # of the view's typical score; a higher score rules out a pattern of that size


class _Cover:
    """A smooth region in frame coordinates, which therefore stays in position when the camera moves."""

    def __init__(self, blocks: BoolArray, preset: Preset, thumbnail: Thumbnail, time: float) -> None:
        self.blocks, self.view, self.preset_id, self.is_confirmed = blocks, preset.view, preset.id, False
        self.follows_camera = False  # it has hidden a second preset, so it is not part of the scene
        self.is_object = False  # it may be a vehicle, so only follows_camera confirms it
        self.is_hidden_from_view = False  # only the baseline reveals it
        self._vote_count = 0  # frames of its preset in which it was found again, minus those in which it was not
        self._start_thumbnail = self._static_thumbnail = thumbnail
        self._creation_time = self._start_time = self._static_start_time = time

    @property
    def is_refuted(self) -> bool:
        return self._vote_count < 0 and not self.is_confirmed

    def add_frame(self, blocks: BoolArray | None, preset: Preset | None, thumbnail: Thumbnail, time: float) -> None:
        """``blocks`` are those that the cover hides of ``preset``, or None if none were found."""
        if not self.is_confirmed:
            self._update_timers(thumbnail, time)
        # Other presets do not replace the blocks: a faint view adds its own, which are sharp at the next preset.
        if preset and preset.id == self.preset_id:
            self._vote_count += -1 if blocks is None else 1
            self.blocks = self.blocks if blocks is None else blocks
        self.follows_camera |= preset is not None and preset.id != self.preset_id
        self.is_confirmed |= self.follows_camera or (
            not self.is_refuted
            and (
                time - self._static_start_time >= CONFIRMATION_SECONDS
                or time - self._start_time >= _MOVING_COVER_SECONDS
            )
        )

    def _update_timers(self, thumbnail: Thumbnail, time: float) -> None:
        if self.is_object or has_outline_moved(self.blocks, self._static_thumbnail, thumbnail):
            self._static_thumbnail, self._static_start_time = thumbnail, time
        has_moved = has_region_changed(self.blocks, self._start_thumbnail, thumbnail)
        if self.is_object or (has_moved and self._may_be_person(thumbnail, time)):
            self._start_thumbnail, self._start_time = thumbnail, time

    def _may_be_person(self, thumbnail: Thumbnail, time: float) -> bool:
        blocks = self.blocks
        if not has_corner(blocks) and blocks.mean() < _MAX_PERSON_FRACTION:
            return True
        upper_blocks = blocks[: len(blocks) // 2]
        is_upright = upper_blocks.any() and blocks[-1].any() and not upper_blocks[:, [0, -1]].any()
        is_recent = time - self._creation_time < _MAX_CLOSE_PERSON_SECONDS
        return bool(is_upright and is_recent and has_sharp_outline(blocks, thumbnail))


class SmoothCoverTracker:
    """Tracks a cover that is plain or out of focus."""

    def __init__(self) -> None:
        self._cover: _Cover | None = None
        self._baselines = WeakKeyDictionary[ViewTemplate, ViewBaseline]()

    @property
    def is_confirmed(self) -> bool:
        return self._cover is not None and self._cover.is_confirmed

    def check_frame(
        self, thumbnail: Thumbnail, preset: Preset | None, match: ViewMatch | None, time: float, *, is_tour: bool
    ) -> bool:
        """Return whether a cover, confirmed or not, hides part of this frame."""
        view, cover = preset.view if preset else None, self._cover
        if not (view or cover):
            return False
        smooth_blocks = find_smooth_blocks(thumbnail, view or (cover.view if cover else None))
        if not (preset and view and match):
            return self._update_cover(None, smooth_blocks, None, thumbnail, time)
        if (baseline := self._baselines.get(view)) is None:
            state = view.baseline_state
            baseline = self._baselines[view] = ViewBaseline.from_state(state) if state else ViewBaseline()
        baseline.compare_frame(thumbnail, smooth_blocks, view, match, time, learn=not cover or cover.is_object)
        blocks, coverable_blocks = find_cover(thumbnail, smooth_blocks, view, match)
        if cover and cover.is_hidden_from_view and cover.preset_id == preset.id:
            coverable_blocks = baseline.opaque_blocks  # the sky is still smooth when its cover is removed
        is_hidden_from_view = blocks is None
        if baseline.cover_blocks is not None:
            blocks = baseline.cover_blocks if blocks is None else blocks | baseline.cover_blocks
        is_covered = self._update_cover(blocks, coverable_blocks | baseline.opaque_blocks, preset, thumbnail, time)
        if (cover := self._cover) and blocks is not None and cover.preset_id == preset.id:
            cover.is_hidden_from_view = is_hidden_from_view
            region = blocks | find_region(baseline.opaque_blocks, baseline.opaque_blocks & blocks)
            cover.is_object = (
                not cover.is_confirmed
                and not has_corner(region)
                and (is_tour or baseline.has_driven_in(region))
                and has_sharp_outline(region, thumbnail)
            )
        if cover is None:
            view.baseline_state = None
        elif cover.is_confirmed and baseline.cover_blocks is not None and view.baseline_state is None:
            view.baseline_state = baseline.get_state()  # after a restart, the view alone may not reveal this cover
        return is_covered and cover is not None and (cover.is_confirmed or not cover.is_object)

    def reset(self) -> None:
        self._cover = None

    def _update_cover(
        self, blocks: BoolArray | None, coverable: BoolArray, preset: Preset | None, thumbnail: Thumbnail, time: float
    ) -> bool:
        if self._cover and coverable[self._cover.blocks].mean() < _MIN_REMAINING_FRACTION:
            self._cover = None
        if self._cover is None:
            if preset and blocks is not None:
                self._cover = _Cover(blocks, preset, thumbnail, time)
            return self._cover is not None
        if preset and blocks is None and preset.id != self._cover.preset_id and not self._cover.follows_camera:
            return False  # this view has little to hide there, such as sky
        self._cover.add_frame(blocks, preset, thumbnail, time)
        if self._cover.is_refuted:
            self._cover = None
        return self._cover is not None and (preset is not None or self._cover.is_confirmed or not self._cover.is_object)


class PatternCoverTracker:
    """Tracks a cover with a sharp pattern. Unlike an object, it follows the camera or hides most of the view."""

    def __init__(self) -> None:
        self.is_confirmed = False
        self._blocks: BoolArray | None = None
        self._earlier: tuple[Float32Array, ViewTemplate] | None = None  # the latest uncovered frame's texture and view
        self._start_time = 0.0

    def check_frame(
        self, thumbnail: Thumbnail, view: ViewTemplate | None, match: ViewMatch | None, time: float
    ) -> bool:
        """Return whether a cover, confirmed or not, hides part of this frame."""
        if self._blocks is not None and self._earlier:
            if is_pattern_static(self._blocks, self._earlier[0], thumbnail):
                self.is_confirmed |= time - self._start_time >= _MOVING_COVER_SECONDS
                return True
            self._blocks, self.is_confirmed = None, False
        if not (view and match and view.is_established) or view.is_textureless:
            return False
        if self._earlier:
            earlier, earlier_view = self._earlier
            if earlier_view is not view:
                self._blocks = find_static_pattern(thumbnail, earlier, view, match, MIN_COVER_FRACTION)
                # Two presets may share a view, and any object in it.
                self.is_confirmed = self._blocks is not None and not is_pattern_static(
                    ~self._blocks, earlier, thumbnail
                )
                self._blocks = self._blocks if self.is_confirmed else None
            elif match.score < _MAX_PATTERN_SCORE_RATIO * view.typical_score:
                self._blocks = find_static_pattern(thumbnail, earlier, view, match, _MIN_PATTERN_FRACTION)
        self._earlier, self._start_time = (thumbnail.texture, view), time
        return self._blocks is not None
