"""The settings of a subtractor. The descriptions are published in docs/settings.md."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field


class Algorithm(StrEnum):
    KEYPOINT_DENSITY = "keypoint_density"
    MODE_TRACKING = "mode_tracking"
    HYBRID = "hybrid"


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    algorithm: Algorithm = Field(Algorithm.HYBRID, description="The background subtraction algorithm. Relearns.")
    analysis_pixels: int | None = Field(
        960 * 540,
        ge=64 * 48,
        description="The maximum pixel count of a model: a larger frame is downscaled by the smallest integer factor "
        "that fits. Higher detects smaller objects, and costs time and memory in proportion. None (0 in the API and on "
        "the command line) uses the frame's own size. A model grows to a larger size by itself, and shrinks "
        "only when it is reset.",
    )
    sensitivity: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Higher detects fainter objects and more noise: 1 halves the thresholds, 0 doubles them.",
    )
    stationary_seconds: float = Field(
        10, gt=0, description="`hybrid`: how long an object must be motionless to be marked stationary."
    )
    absorb_seconds: float = Field(
        600,
        gt=0,
        description="How long an object must be motionless to become background. `mode_tracking` uses "
        "`buffer_seconds` instead.",
    )

    density_bandwidth_pixels: float = Field(
        3,
        ge=1,
        le=64,
        description="`keypoint_density`: the kernel bandwidth h. Larger fills and dilates objects.",
    )
    density_threshold: float = Field(
        0.16, gt=0, description="`keypoint_density`: the threshold s. Higher requires denser unmatched keypoints."
    )
    search_radius_pixels: int = Field(
        1,
        ge=0,
        le=8,
        description="`keypoint_density`: the maximum offset at which a keypoint matches. Larger tolerates swaying "
        "trees and misses small objects.",
    )
    paper_update: bool = Field(
        False, description="`keypoint_density`: update the background by the paper's equations 3 and 4 alone."
    )

    buffer_samples: int = Field(
        16, ge=4, le=128, description="`mode_tracking`: samples stored per pixel (N). More costs memory. Relearns."
    )
    buffer_seconds: float = Field(
        60,
        gt=0,
        description="`mode_tracking`: the time that the samples span. A stopped object is absorbed after half of it.",
    )
    colour: bool = Field(True, description="`mode_tracking`: false uses greyscale, which is faster. Relearns.")
    register_frames: bool = Field(
        False, description="`mode_tracking`: register each frame to the background first, for a camera that moves."
    )

    def is_model_compatible(self, other: ModelSettings) -> bool:
        """Return whether a model that was learnt with ``other`` is valid with these settings."""
        if self.algorithm is not other.algorithm:
            return False
        has_same_buffer = (self.buffer_samples, self.colour) == (other.buffer_samples, other.colour)
        return has_same_buffer or self.algorithm is not Algorithm.MODE_TRACKING
