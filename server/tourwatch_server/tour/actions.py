"""Changes to a camera that the tour tracker requests and the pipeline applies, in order."""

from dataclasses import dataclass

from tourwatch_server.presets.config import PresetConfig
from tourwatch_server.presets.preset import Preset


@dataclass(frozen=True, slots=True)
class CreatePreset:
    """Add a discovered preset. ``view_number`` is the new value of ``CameraConfig.views_discovered``."""

    config: PresetConfig
    view_number: int


@dataclass(frozen=True, slots=True)
class UpdatePreset:
    """Replace the config of a preset whose zones were transferred or suspended."""

    config: PresetConfig


@dataclass(frozen=True, slots=True)
class RemovePreset:
    preset: Preset


@dataclass(frozen=True, slots=True)
class MergePresets:
    """Remove ``duplicate``, and make its view an alias of the view of ``target``."""

    target: Preset
    duplicate: Preset


@dataclass(frozen=True, slots=True)
class ResetModel:
    """Discard the preset's model, and emit ``scene_changed`` with ``reason``."""

    preset: Preset
    reason: str


type Action = CreatePreset | UpdatePreset | RemovePreset | MergePresets | ResetModel
