"""Optimistic concurrency control for the configuration of cameras and presets."""

from tourwatch_server.errors import ConflictError
from tourwatch_server.presets.config import CameraConfig, PresetConfig


def check_version(subject: str, version: int, expected_version: int | None) -> None:
    """Raise ConflictError unless ``expected_version`` is None or ``version``, which is 0 if ``subject`` is absent."""
    if expected_version not in (None, version):
        state = f"has version {version}" if version else "does not exist"
        raise ConflictError(f"expected_version is {expected_version}, but {subject} {state}; read it again")


def increment_version[Config: (CameraConfig, PresetConfig)](old: Config, new: Config) -> Config:
    """Return ``new`` with the version after that of ``old``, or unchanged if the two are equal."""
    return new if new == old else new.model_copy(update={"version": old.version + 1})
