"""The observed order of a tour. It is not stored, because one round restores it."""

from tourwatch_server.presets.preset import Preset


class TourHistory:
    def __init__(self) -> None:
        self.last_preset: Preset | None = None  # where the camera last dwelt, or was expected to
        self.is_tour = False  # the camera has been seen to move from one preset to another
        self._has_moved = False  # since the last dwell
        self._successors: dict[Preset, Preset] = {}
        self._jitters: dict[Preset, float] = {}  # per preset, because jitter grows with focal length

    def predict_next_preset(self) -> Preset | None:
        """Return the preset that followed ``last_preset`` in the previous round."""
        return self._successors.get(self.last_preset) if self.last_preset else None

    def get_jitter(self, preset: Preset) -> float:
        """Return the jitter of the last dwell at ``preset``, in thumbnail pixels per frame."""
        return self._jitters.get(preset, 0.0)

    @property
    def has_moved(self) -> bool:
        """Whether the camera has moved since its last dwell."""
        return self._has_moved

    def has_visited_other_preset(self, preset: Preset) -> bool:
        return bool(self._successors) or self.last_preset not in (None, preset)

    def record_motion(self) -> None:
        self._has_moved = True

    def record_dwell(self, preset: Preset, jitter: float) -> None:
        if self.last_preset and self.last_preset is not preset:
            self._successors[self.last_preset] = preset
            self.is_tour |= self._has_moved
        self.last_preset, self._has_moved, self._jitters[preset] = preset, False, jitter

    def record_mismatch(self, preset: Preset) -> bool:
        """Record that a frame expected at ``preset`` shows another view. Return whether the camera has just arrived."""
        previous, self.last_preset = self.last_preset, preset
        return previous is not preset

    def forget_preset(self, preset: Preset, merge_target: Preset | None) -> None:
        self._jitters.pop(preset, None)
        self._successors = {
            first: second for first, second in self._successors.items() if preset not in (first, second)
        }
        if self.last_preset is preset:
            self.last_preset = merge_target
