"""Settings that a server, a camera and a preset can each set. The most specific level takes precedence."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from tourwatch_models import ModelSettings
from tourwatch_server.validation import validate_model

Overrides = dict[str, Any]
"""The settings that one level sets, by name."""

CAMERA_ONLY_SETTINGS = frozenset(
    {
        "pose_tolerance",
        "discover_presets",
        "max_discovered_presets",
        "discovery_expiry_seconds",
        "silence_seconds",
        "check_time_unit",
    }
)


def check_area_range(min_area: float, max_area: float) -> None:
    """Raise ValueError unless ``min_area`` is less than ``max_area``, both as fractions of the image's area."""
    if min_area >= max_area:
        raise ValueError(
            f"min_object_area is {min_area} and max_object_area {max_area}, so nothing could raise an event"
        )


class Settings(ModelSettings):
    learn: bool = Field(True, description="False freezes the model: frames are segmented without updating it.")
    min_object_area: float = Field(
        0, ge=0, le=1, description="The smallest blob that raises an event, as a fraction of the image's area."
    )
    max_object_area: float = Field(
        1, gt=0, le=1, description="The largest blob that raises an event, as a fraction of the image's area."
    )
    min_duration_seconds: float = Field(
        0.15, ge=0, description="How long motion must last to raise an event. Longer misses fast objects."
    )
    clear_seconds: float = Field(
        3, ge=0, description="How long a zone must be observed empty for its event to end. An empty visit also ends it."
    )
    left_object_seconds: float = Field(
        60,
        gt=0,
        description="`hybrid`: how long a new object must be motionless and unattended to raise `object_left`.",
    )
    relearn_seconds: float = Field(
        600, gt=0, description="How long a preset may fail to match its background before it is relearnt."
    )
    pose_tolerance: float = Field(
        0.01, ge=0, le=1, description="The largest difference on any axis at which two poses are equal."
    )
    discover_presets: bool = Field(False, description="Whether a view where the camera stops becomes a preset.")
    max_discovered_presets: int = Field(
        256, ge=1, description="The maximum number of discovered presets without a name, a registration or zones."
    )
    discovery_expiry_seconds: float = Field(
        3600, gt=0, description="How long a discovered preset that is never revisited is retained."
    )
    silence_seconds: float = Field(
        30,
        gt=0,
        description="The shortest silence, frozen stream or absence of a preset that raises an event. For a camera "
        "with longer gaps between frames, the timeout is three times its longest recent gap.",
    )
    check_time_unit: bool = Field(
        True,
        description="Whether to refuse capture times that rise like a video's milliseconds. Turn it off to replay a "
        "time-lapse recording without Unix times, as `tourwatch run` does.",
    )

    @field_validator("analysis_pixels", mode="before")
    @classmethod
    def _convert_zero_to_none(cls, value: object) -> object:
        return None if value in (0, "0") else value

    @model_validator(mode="after")
    def _check_area_range(self) -> Self:
        check_area_range(self.min_object_area, self.max_object_area)
        return self

    def apply_overrides(self, overrides: Overrides, *, is_stored: bool = False) -> Settings:
        """Return a copy with ``overrides`` applied. Raises InvalidInputError if the result is invalid.

        ``is_stored`` marks overrides that were accepted earlier. They must stay valid when the server's defaults
        change, so an inherited area limit that conflicts with them is dropped.
        """
        if not overrides:
            return self
        values = {**self.__dict__, **overrides}
        if is_stored and values["min_object_area"] >= values["max_object_area"]:
            values |= {"min_object_area": 0, "max_object_area": 1} | overrides
        return validate_model(Settings, values, "settings")
