"""Decides when the pose that a camera reports may be attached to a frame.

A new preset learns any image that is submitted with its pose, and the video can lag the pose by seconds. So a pose is
withheld until the video has shown the move too. Meanwhile the server recognises known views from the image alone.
"""

import math

from tourwatch import Pose, Status, Verdict

# A pose is used after this long even if the video showed no move. Longer tolerates more lag, and delays learning.
_MAX_VIDEO_LAG_SECONDS = 5.0
_MAX_VIDEO_LEAD_SECONDS = 0.5  # the video can be ahead by this much, since the pose is polled
_MIN_STABLE_FRAMES = 2  # more confirm the end of a move more reliably, and leave less of a short dwell


class PoseSynchronizer:
    """For each frame, call ``select_hint`` and then ``record_verdict``. Times are monotonic, in seconds."""

    def __init__(self) -> None:
        self._pose: Pose | None = None
        self._departure_time = math.inf  # when the camera reported leaving its previous pose
        self._arrival_time = 0.0
        self._visible_preset_id: str | None = None
        self._view_change_time = -math.inf  # when the video last showed a move or a different view
        self._stable_frame_count = 0
        self._is_confirmed = False  # the video has caught up with the pose
        self._is_rejected = False  # the server found that the image does not match the pose

    def select_hint(self, stationary_pose: Pose | None, now: float) -> Pose | None:
        """Return the pose to send with the next frame, if any. ``stationary_pose`` is None while the camera moves."""
        if stationary_pose != self._pose:
            if self._pose:
                self._departure_time = now
            self._pose, self._arrival_time = stationary_pose, now
            self._is_confirmed = self._is_rejected = False
        has_video_moved = self._view_change_time >= self._departure_time - _MAX_VIDEO_LEAD_SECONDS
        has_timed_out = now - self._arrival_time >= _MAX_VIDEO_LAG_SECONDS
        if self._stable_frame_count >= _MIN_STABLE_FRAMES and (has_video_moved or has_timed_out):
            self._is_confirmed = True
        return self._pose if self._is_confirmed and not self._is_rejected else None

    def record_verdict(self, hint: Pose | None, verdict: Verdict, now: float) -> None:
        """Record the server's ``verdict`` on the frame that was sent with ``hint``."""
        if verdict.status is Status.BAD_FRAME:
            return
        is_known_view = verdict.status in (Status.OK, Status.LEARNING)
        preset_id = verdict.preset if is_known_view else None
        if verdict.status is Status.MOVING or (hint is None and preset_id != self._visible_preset_id):
            self._view_change_time, self._stable_frame_count = now, 0
        else:
            self._stable_frame_count += 1
        self._visible_preset_id = preset_id
        # A camera may report a pose that it did not reach. The hint stays off while another known view is visible.
        if hint:
            self._is_rejected = verdict.status is Status.UNKNOWN_VIEW
        elif self._is_rejected and not is_known_view:
            self._is_confirmed = self._is_rejected = False
