"""The ready-made trigger settings for each VMS, which profiles.toml lists."""

import tomllib
from importlib.resources import files
from typing import Any

PROFILES: dict[str, dict[str, Any]] = tomllib.loads((files(__package__) / "profiles.toml").read_text("utf-8"))
# These identify a camera by a number, address or token, so its tourwatch id is no usable default.
_PROFILES_WITH_OWN_IDS = ("nx_witness", "milestone", "synology", "zoneminder")


def apply_profile(table: dict[str, Any]) -> dict[str, Any]:
    """Return ``table`` over the defaults of its ``profile``. A request's keys are overridden one by one."""
    if (name := table.get("profile")) is None:
        return table
    if not isinstance(name, str) or name not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}")
    if name in _PROFILES_WITH_OWN_IDS and not table.get("cameras"):
        raise ValueError(f'the profile {name} needs cameras = {{ CAMERA = "ITS ID IN THE VMS" }}')
    merged = PROFILES[name] | table
    for key, default in PROFILES[name].items():
        if isinstance(default, dict) and isinstance(table.get(key), dict):
            merged[key] = default | table[key]
    return merged
