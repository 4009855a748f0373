"""Detects a camera whose reported positions are well-formed but useless, from the server's verdicts on its video."""

from tourwatch import Pose, Status
from tourwatch_server.connectors.ptz_presets import OnvifPreset, is_same_pose

PRESET_TOLERANCE = 0.02
"""The distance per axis, in generic units, within which a camera is at a listed preset."""
_MIN_MOVE_COUNT = 3  # moves in the video without a new position; fewer could be large objects that cross the view


class PositionCheck:
    """``timeout_seconds`` is how long views may be unknown before ``fault`` is set. Times are monotonic seconds."""

    def __init__(self, timeout_seconds: float) -> None:
        self.fault = ""
        """Why the positions cannot be used. It is cleared when the camera reports a move to a listed preset."""
        self.video_move_count = 0
        """How often the video has shown the camera leaving a preset."""
        self._timeout_seconds = timeout_seconds
        self._pose: Pose | None = None
        self._has_pose_changed = self._has_processed_frame = self._is_at_preset = False
        self._move_count_at_pose_change = 0
        self._unknown_view_start_time: float | None = None

    def record_pose(self, stationary_pose: Pose, presets: list[OnvifPreset]) -> None:
        if self._pose is None:
            self._pose = stationary_pose
        elif not is_same_pose(stationary_pose, self._pose):
            self._pose, self._has_pose_changed = stationary_pose, True
            self._move_count_at_pose_change = self.video_move_count
            if any(is_same_pose(stationary_pose, preset.pose, PRESET_TOLERANCE) for preset in presets):
                self.fault, self._unknown_view_start_time = "", None

    def record_status(self, status: Status, now: float) -> None:
        if status in (Status.OK, Status.LEARNING):
            self._has_processed_frame = self._is_at_preset = True
        elif status is Status.MOVING:
            self.video_move_count += self._is_at_preset
            self._is_at_preset = False
        elif status is Status.UNKNOWN_VIEW and self._pose is not None and not self.fault:
            if self._unknown_view_start_time is None:
                self._unknown_view_start_time = now
            if now - self._unknown_view_start_time >= self._timeout_seconds:
                self.fault = self._find_fault()

    def _find_fault(self) -> str:
        """Return "" if an operator can explain the unknown views."""
        if not self._has_pose_changed or self.video_move_count - self._move_count_at_pose_change >= _MIN_MOVE_COUNT:
            return "the reported position does not change, and the video shows other views"
        return "" if self._has_processed_frame else "the camera stops at none of the listed positions"
