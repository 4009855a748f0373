"""The size of the memory budget, and the check that one preset's model fits in it."""

from functools import cache
from pathlib import Path

import psutil

from tourwatch_models import Algorithm, ModelSettings
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.types import Size
from tourwatch_server.cgroups import CGROUP_FILE, CGROUP_ROOT, read_memory_limit
from tourwatch_server.config import ServerConfig
from tourwatch_server.errors import InvalidInputError, quote_value

_CGROUP_LIMIT_FRACTION = 0.75  # the rest is for the page cache and for bursts
_MACHINE_FRACTION = 0.5  # the machine has other work, such as the VMS
_MAX_MODEL_FRACTION = 0.5  # of the budget; the rest is for the process itself, and for queued frames
_MIN_MODEL_LIMIT_BYTES = 128 * 2**20  # so that no budget rejects a model with the default settings
# The measured peak while a frame is processed and a snapshot is taken, rounded up, without mode_tracking's samples.
_PEAK_BYTES_PER_PIXEL = {Algorithm.HYBRID: 40, Algorithm.KEYPOINT_DENSITY: 60, Algorithm.MODE_TRACKING: 40}


def get_memory_budget(config: ServerConfig) -> int:
    """In bytes."""
    return config.memory_budget or get_default_budget()


def check_model_size(preset_id: str, settings: ModelSettings, frame_size: Size, config: ServerConfig) -> None:
    """Raise InvalidInputError if a model for frames of ``frame_size`` would not fit. Eviction could not help it."""
    bytes_per_pixel, setting_names = _PEAK_BYTES_PER_PIXEL[settings.algorithm], "analysis_pixels"
    if settings.algorithm is Algorithm.MODE_TRACKING:
        bytes_per_pixel += settings.buffer_samples * (3 if settings.colour else 1)
        setting_names += " or buffer_samples"
    width, height = compute_analysis_size(frame_size, settings.analysis_pixels)
    model_bytes, budget_bytes = bytes_per_pixel * width * height, get_memory_budget(config)
    if model_bytes > max(_MAX_MODEL_FRACTION * budget_bytes, _MIN_MODEL_LIMIT_BYTES):
        raise InvalidInputError(
            f"preset {quote_value(preset_id)} would need about {model_bytes / 1e6:.0f} MB to analyse {width}x{height} "
            f"pixels, over half of memory_budget ({budget_bytes / 1e6:.0f} MB); "
            f"lower {setting_names}, or raise the budget"
        )


@cache
def get_default_budget(cgroup_file: Path = CGROUP_FILE, cgroup_root: Path = CGROUP_ROOT) -> int:
    """In bytes: a fraction of the cgroup's limit if there is one, and otherwise of the machine's memory."""
    machine_bytes = psutil.virtual_memory().total
    limit_bytes = read_memory_limit(cgroup_file, cgroup_root)
    if limit_bytes < machine_bytes:
        return int(limit_bytes * _CGROUP_LIMIT_FRACTION)
    return int(machine_bytes * _MACHINE_FRACTION)
