"""Decides which preset a frame shows, and whether that preset's model may process it."""

import math

from tourwatch_models import Result, Status
from tourwatch_models.geometry import has_same_aspect_ratio
from tourwatch_models.views.camera_motion import CameraMotionDetector, FrameTransition
from tourwatch_models.views.frame_quality import has_motion_blur, is_featureless, may_show_object
from tourwatch_models.views.template import MAX_SHIFT_PIXELS
from tourwatch_server.domain.frames import Repetition
from tourwatch_server.errors import quote_value
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.actions import Action, RemovePreset, ResetModel, UpdatePreset
from tourwatch_server.tour.discovery import PresetDiscovery, may_create_preset, plan_merge
from tourwatch_server.tour.duplicates import DuplicateDetector
from tourwatch_server.tour.frame_checks import CorruptionDetector, MotionBlurDetector, has_arrived, is_obscured
from tourwatch_server.tour.hints import create_context, get_hint
from tourwatch_server.tour.history import TourHistory
from tourwatch_server.tour.lens import LensMonitor
from tourwatch_server.tour.match import MatchContext, PresetMatch, TourFrame
from tourwatch_server.tour.occlusion import OcclusionTracker
from tourwatch_server.tour.relearning import RelearningPolicy
from tourwatch_server.tour.state import TourEvent, TourState, get_next_state
from tourwatch_server.tour.verification import VerificationSchedule
from tourwatch_server.tour.views import create_view

_MOVING_REASON = "the camera is moving"
_REJECTION_STATUSES = {
    TourEvent.NO_MATCH: Status.UNKNOWN_VIEW,
    TourEvent.CAMERA_MOVED: Status.MOVING,
    TourEvent.LENS_OBSCURED: Status.OBSCURED,
    TourEvent.FRAME_CORRUPTED: Status.BAD_FRAME,
}


class _FrameRejectedError(Exception):
    def __init__(self, event: TourEvent, reason: str, nearby_preset: Preset | None = None) -> None:
        self.event, self.reason, self.nearby_preset_id = event, reason, nearby_preset.id if nearby_preset else ""


class TourTracker:
    """Updates only its own state and the presets' view templates. It returns every other change as an action."""

    def __init__(self, max_presets: int) -> None:
        self.state = TourState.UNKNOWN
        self.current_preset_id = ""  # of the latest accepted frame, even if the camera has left since
        self._motion, self._corruption, self._history = CameraMotionDetector(), CorruptionDetector(), TourHistory()
        self._discovery, self._relearning = PresetDiscovery(max_presets), RelearningPolicy()
        self._schedule = VerificationSchedule(self._motion)
        self._lens, self._blur, self._occlusion = LensMonitor(), MotionBlurDetector(), OcclusionTracker(self._motion)
        self._duplicates = DuplicateDetector()
        self._last_learnt_time = -math.inf  # by the current preset's model, since the camera was at another preset
        self._rejected_cut_count = 0  # consecutive rejected frames that were unrelated to their predecessor

    def match_preset(self, frame: TourFrame) -> PresetMatch:
        """Match one frame. Unless it is rejected, pass the model's result for it to ``commit_result``."""
        repetition = self._duplicates.check_frame(frame.thumbnail)
        context = create_context(frame, self._history.predict_next_preset())
        try:
            preset_id = self._find_preset_id(context)
        except _FrameRejectedError as error:
            return self._reject_frame(context, error, repetition)
        if preset_id != self.current_preset_id:
            self.current_preset_id, self._last_learnt_time = preset_id, -math.inf
        self._rejected_cut_count = 0
        self.state = get_next_state(self.state, TourEvent.PRESET_MATCHED, frame.time - self._last_learnt_time)
        if self.state is TourState.DWELLING:
            is_occluded = self._occlusion.is_mostly_occluded(context.matcher)
            return PresetMatch(context, context.actions, preset_id, repetition, is_occluded=is_occluded)
        transform = context.get_initial_transform(preset_id)
        return PresetMatch(
            context, context.actions, preset_id, repetition, is_new_visit=True, initial_transform=transform
        )

    def commit_result(self, match: PresetMatch, preset: Preset, result: Result) -> list[Action]:
        """Update the view of ``preset`` and the tour's history from its model's ``result``. Return further actions."""
        context = match.context
        context.actions = []
        if result.status is Status.UNKNOWN_VIEW:
            if context.matcher.verify_preset(preset):  # registration failed, but the view is the right one
                self._relearning.end_probation(preset)
            self._record_mismatch(context, preset)
        elif result.status is Status.OK or result.status is Status.LEARNING:
            if context.frame.learn and preset.settings.learn:
                self._learn_frame(context, preset, result)
            elif self._lens.is_suspect or self._occlusion.is_hidden:  # the dwell continues without learning
                self._last_learnt_time = context.frame.time
            self._history.record_dwell(preset, self._motion.jitter_pixels)
        return context.actions

    def invalidate_preset(self, preset: Preset) -> None:
        """Call when the model of ``preset`` is reset. Its view remains, for recognition and for zone transfer."""
        self._lens.reset()
        self._occlusion.reset()
        self._relearning.forget_preset(preset)
        self.state = get_next_state(self.state, TourEvent.PRESET_INVALIDATED)

    def forget_preset(self, preset: Preset, merge_target: Preset | None = None) -> None:
        """Call when ``preset`` is removed, or merged into ``merge_target``. Idempotent."""
        self._relearning.forget_preset(preset)
        self._history.forget_preset(preset, merge_target)
        if preset.id == self.current_preset_id:
            self.current_preset_id = ""
            self._lens.reset()
            self._occlusion.reset()
            self.state = get_next_state(self.state, TourEvent.PRESET_INVALIDATED)

    def _reject_frame(self, context: MatchContext, error: _FrameRejectedError, repetition: Repetition) -> PresetMatch:
        event, reason = error.event, error.reason
        self._rejected_cut_count = self._rejected_cut_count + 1 if self._motion.transition is FrameTransition.CUT else 0
        # In a fast pan, consecutive frames overlap neither each other nor any view.
        if event is TourEvent.NO_MATCH and self._rejected_cut_count > 1 and not context.matcher.accepted_candidates:
            self._history.record_motion()
            event, reason = TourEvent.CAMERA_MOVED, _MOVING_REASON
        self.state = get_next_state(self.state, event)
        preset_id = context.requested_preset.id if context.requested_preset else ""
        status = _REJECTION_STATUSES[event]
        return PresetMatch(context, context.actions, preset_id, repetition, status, reason, error.nearby_preset_id)

    def _find_preset_id(self, context: MatchContext) -> str:
        """Run the checks in order. Each raises ``_FrameRejectedError`` if the frame fails it."""
        frame, motion, hint = context.frame, self._motion, get_hint(context)
        if frame.pose and not hint and not frame.settings.discover_presets:
            raise _FrameRejectedError(TourEvent.NO_MATCH, "no preset is registered within pose_tolerance of this pose")
        if kind := self._corruption.check_frame(context.matcher, hint, frame.time):
            raise _FrameRejectedError(TourEvent.FRAME_CORRUPTED, f"part of the image is {kind}, as after packet loss")

        current = context.presets.get(self.current_preset_id) if self.state.is_at_preset else None
        view = current.view if current else None
        strict = self._history.is_tour and not context.requested_preset
        motion.update_state(frame.thumbnail, frame.time, strict=strict, view=view)
        if frame.learn and (
            provisional := self._discovery.review_provisional_preset(context.presets, motion, frame.time)
        ):
            self._plan_removal(context, provisional)
            if provisional is hint:
                raise _FrameRejectedError(TourEvent.CAMERA_MOVED, _MOVING_REASON)
        current = current if hint in (None, current) else None
        self._schedule.start_frame()
        is_steady = motion.transition is FrameTransition.STATIC and not self._lens.is_suspect
        if current and is_steady and not self._occlusion.is_hidden and not self._schedule.is_due(context, current):
            return current.id
        return self._verify_frame(context, hint, current)

    def _verify_frame(self, context: MatchContext, hint: Preset | None, current: Preset | None) -> str:
        """Compare the frame with the views. ``current`` is the previous frame's preset, if ``hint`` allows it."""
        frame, motion = context.frame, self._motion
        context.is_verified = True
        self._schedule.record_verification(frame)
        is_static = self._occlusion.check_frame(context.matcher, current, frame.time, is_tour=self._history.is_tour)
        if is_static and motion.transition is not FrameTransition.STATIC:
            motion.mark_static()
        if motion.is_moving:
            if reason := self._lens.check_moving_frame(frame.thumbnail, frame.time):
                raise _FrameRejectedError(TourEvent.LENS_OBSCURED, reason)
            self._check_arrival(context, hint)
        # The preset that the frame shows by continuity with the previous frame.
        tracked = current if motion.transition is FrameTransition.STATIC else None
        if tracked and tracked.view and not tracked.view.is_textureless:
            match = context.matcher.match_view(tracked)
            tracked = tracked if self._occlusion.is_occluded or (match and match.is_plausible) else None
        if self._occlusion.is_hidden:
            context.frame = frame._replace(learn=False)
        self._check_visibility(context, hint)
        self._check_image_quality(context, hint, tracked)
        return self._verify_hint(context, hint, tracked) if hint else self._recognise_view(context, tracked)

    def _check_arrival(self, context: MatchContext, hint: Preset | None) -> None:
        matcher, motion, history = context.matcher, self._motion, self._history
        target = matcher.accepted_candidates[0].key if matcher.accepted_candidates else None
        history.record_motion()
        is_complete = False
        if target and (target is not history.last_preset or motion.has_left_view):  # otherwise it is just leaving
            motion.jitter_pixels = history.get_jitter(target)
            is_complete = has_arrived(matcher, motion, target, is_requested=target is context.requested_preset)
        elif not target and hint and hint is not history.last_preset and not hint.is_initialized:
            # A new preset has no view to arrive at, so a large step to a sharp frame is accepted as a cut.
            is_complete = motion.step_pixels > MAX_SHIFT_PIXELS and not has_motion_blur(matcher.thumbnail)
        if not is_complete:
            raise _FrameRejectedError(TourEvent.CAMERA_MOVED, _MOVING_REASON, target)
        motion.mark_stopped()

    def _check_visibility(self, context: MatchContext, hint: Preset | None) -> None:
        presets, was_obscured = context.presets, self.state is TourState.OBSCURED
        if self._occlusion.is_hidden and may_show_object(context.frame.thumbnail):
            return
        if hint and not hint.is_initialized:
            obscured = hint.view is None and was_obscured and is_featureless(context.frame.thumbnail)
        else:
            reference = hint or presets.get(self.current_preset_id) or next(iter(presets.values()), None)
            motion = self._motion
            has_moved = self._history.has_moved and not self.state.is_at_preset
            may_have_moved = (
                self._history.is_tour or len(presets) > 1 or motion.transition is FrameTransition.GAP or has_moved
            )
            may_be_new_view = may_have_moved and not hint and not was_obscured
            obscured = bool(
                reference
                and is_obscured(context.matcher, reference, may_be_new_view=may_be_new_view, was_obscured=was_obscured)
            )
        if obscured:
            reason = "the image has lost its detail: the lens is covered or blinded"
            raise _FrameRejectedError(TourEvent.LENS_OBSCURED, reason)

    def _check_image_quality(self, context: MatchContext, hint: Preset | None, tracked: Preset | None) -> None:
        matcher = context.matcher
        preset = tracked or (hint if hint and matcher.verify_preset(hint) else None)
        preset = preset or next((candidate.key for candidate in matcher.accepted_candidates), None)
        preset = preset if preset and preset.is_initialized else None
        if reason := self._lens.check_frame(matcher, preset, context.frame.time, is_tour=len(context.presets) > 1):
            raise _FrameRejectedError(TourEvent.LENS_OBSCURED, reason)
        may_be_moving = self._history.is_tour and self._motion.transition is not FrameTransition.GAP
        if preset and may_be_moving and self._blur.check_frame(matcher, preset):
            raise _FrameRejectedError(TourEvent.CAMERA_MOVED, _MOVING_REASON, preset)
        if self._lens.is_suspect:
            context.frame = context.frame._replace(learn=False)

    def _verify_hint(self, context: MatchContext, hint: Preset, tracked: Preset | None) -> str:
        frame, matcher, view = context.frame, context.matcher, hint.view
        self._schedule.may_have_similar_view = context.requested_preset is not None
        if other := matcher.find_override(hint, frame.settings.pose_tolerance):
            has_returned = self._history.record_mismatch(hint)
            if hint.is_initialized or self._relearning.record_conflict(
                hint, other, frame.time, has_returned=has_returned
            ):
                raise _FrameRejectedError(TourEvent.NO_MATCH, f"the image shows preset {quote_value(other.key.id)}")
        if view is None or not hint.is_initialized:
            return hint.id
        if hint.model.frames_learnt == 1 and not has_same_aspect_ratio(view.frame_size, frame.thumbnail.frame_size):
            return hint.id  # the first frame may have been the odd one; the model decides
        if tracked or view.is_textureless or matcher.verify_preset(hint) or self._record_mismatch(context, hint):
            return hint.id
        raise _FrameRejectedError(TourEvent.NO_MATCH, f"the image does not match preset {quote_value(hint.id)}")

    def _recognise_view(self, context: MatchContext, tracked: Preset | None) -> str:
        frame, candidates = context.frame, context.matcher.accepted_candidates
        self._schedule.may_have_similar_view = len(candidates) > 1
        if frame.learn and frame.settings.learn and (merge := plan_merge(candidates, context.presets.values())):
            context.actions.append(merge)
            self.forget_preset(merge.duplicate, merge.target)
            return merge.target.id
        best = context.matcher.get_best_presets()
        if tracked and (tracked in best or not best):
            return tracked.id
        if len(best) > 1:
            preset_ids = " and ".join(quote_value(preset.id) for preset in best)
            raise _FrameRejectedError(TourEvent.NO_MATCH, f"the image matches presets {preset_ids} equally well")
        if preset := (best[0] if best else self._find_textureless_preset(context)):
            return preset.id
        if preset_id := (self._discover_preset if may_create_preset(frame) else self._relearn_next)(context):
            return preset_id
        raise _FrameRejectedError(TourEvent.NO_MATCH, "the image matches no preset")

    def _find_textureless_preset(self, context: MatchContext) -> Preset | None:
        """A textureless view cannot be recognised, so it is assumed when it is the only possibility."""
        textureless = [preset for preset in context.matcher.presets if preset.view and preset.view.is_textureless]
        is_fixed = len(context.presets) == 1 and not self._history.is_tour
        return (
            textureless[0] if len(textureless) == 1 and (is_fixed or context.frame.thumbnail.is_textureless) else None
        )

    def _discover_preset(self, context: MatchContext) -> str:
        """Return the id of a new preset for an unknown view, or ""."""
        frame = context.frame
        if frame.is_held or self._occlusion.blocks_discovery:
            return ""
        if not (frame.learn and frame.settings.learn and (plan := self._discovery.plan_preset(context, self._motion))):
            return ""
        creation, evicted = plan
        for preset in evicted:
            self._plan_removal(context, preset)
        context.actions.append(creation)
        return creation.config.preset_id

    def _relearn_next(self, context: MatchContext) -> str:
        """Count an unknown view against the tour's next preset, once per stop. Return its id if it is reset, or ""."""
        is_arrival = self._motion.static_frame_count == (
            1 if self._motion.arrival_transition is FrameTransition.GAP else 2
        )
        preset = self._history.predict_next_preset()
        return preset.id if is_arrival and preset and self._record_mismatch(context, preset) else ""

    def _record_mismatch(self, context: MatchContext, preset: Preset) -> bool:
        """Record that the frame does not show the expected ``preset``. Return whether its model is to be reset."""
        frame, has_returned = context.frame, self._history.record_mismatch(preset)
        if frame.is_held or not (frame.learn and preset.settings.learn):
            return False
        reason = self._relearning.record_mismatch(
            preset,
            context.presets.values(),
            frame.thumbnail,
            frame.time,
            has_returned=has_returned,
            is_after_gap=self._motion.transition is FrameTransition.GAP,
        )
        if reason:
            context.actions.append(ResetModel(preset, reason))
            self.invalidate_preset(preset)
        return bool(reason)

    def _learn_frame(self, context: MatchContext, preset: Preset, result: Result) -> None:
        frame = context.frame
        is_clear = not (self._schedule.is_disturbed or self._occlusion.blocks_view_update)
        has_restarted = result.status is Status.LEARNING and result.scene_change
        if has_restarted or preset.view is None or preset.model.frames_learnt == 1:
            config, preset.view = create_view(preset.config, preset.view, frame.thumbnail)
            if config is not preset.config:
                context.actions.append(UpdatePreset(config))
            if context.requested_preset:
                may_be_delayed = self._history.has_visited_other_preset(preset)
                self._relearning.start_probation(preset, frame.time, may_be_delayed=may_be_delayed)
        elif context.is_verified and is_clear and (match := context.matcher.match_view(preset)):
            preset.view.update_mean(frame.thumbnail, match)
        if context.is_verified:
            expiry_seconds = frame.settings.discovery_expiry_seconds
            for expired in self._discovery.find_expired_presets(frame.presets.values(), frame.time, expiry_seconds):
                self._plan_removal(context, expired)
        self._relearning.record_match(preset, frame.time)
        self._last_learnt_time = frame.time

    def _plan_removal(self, context: MatchContext, preset: Preset) -> None:
        context.actions.append(RemovePreset(preset))
        context.exclude_preset(preset)
        self.forget_preset(preset)
