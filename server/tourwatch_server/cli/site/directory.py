"""Reads and writes a site directory, which has one setup file per camera and the images that those refer to."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tourwatch_server.cli.run.setup import Setup
from tourwatch_server.cli.site.toml_writer import format_toml

_SETUP_SUFFIXES = (".toml", ".json")
_MISNAMED_SUFFIXES = (".toml.txt", ".json.txt", ".yaml", ".yml")  # ignoring one would let --prune delete its camera
_MAX_STEM_LENGTH = 48  # characters of up to 4 bytes each, in a file name of at most 255 bytes


class CameraFile(NamedTuple):
    path: Path
    setup: Setup


def read_site(directory: Path) -> dict[str, CameraFile]:
    """Returns the files of ``directory`` by camera id. Raises ValueError or OSError if one is invalid."""
    files: dict[str, CameraFile] = {}
    for path in sorted(directory.iterdir()):
        name = path.name.lower()
        if name.startswith(".") or path.is_dir():
            continue
        if name.endswith(_MISNAMED_SUFFIXES):
            raise ValueError(f"{path} would not be read; a camera's file must be TOML or JSON, named .toml or .json")
        if name.endswith(_SETUP_SUFFIXES):
            setup = Setup.from_file(path)
            _check_setup(path, setup)
            if (camera_id := setup.id or path.stem) in files:
                raise ValueError(f"{files[camera_id].path} and {path} are both camera {camera_id!r}; change one id")
            files[camera_id] = CameraFile(path, setup)
    return files


def write_camera(
    directory: Path, path: Path | None, setup: Setup, images: Mapping[str, bytes], site: Mapping[str, CameraFile]
) -> CameraFile:
    """Writes a camera's file and its reference images.

    Args:
        path: The camera's existing file; None creates one.
        images: PNG files by preset id. A preset with a ``reference`` keeps its image.
        site: Every file of ``directory``. An image that another camera refers to is not overwritten.
    """
    if path is None:
        path = _choose_path(
            directory, setup.id or "", ".toml", {file.path.with_suffix(".toml") for file in site.values()}
        )
    other_setups = [file.setup for file in site.values() if file.path != path]
    used_paths = {preset.reference for other in [setup, *other_setups] for preset in other.presets if preset.reference}
    for preset in setup.presets:
        if preset.reference is None and preset.id in images:
            preset.reference = _choose_path(path.with_suffix(""), preset.id, ".png", used_paths)
            used_paths.add(preset.reference)
            preset.reference.parent.mkdir(exist_ok=True)
            preset.reference.write_bytes(images[preset.id])
    values = _dump_setup(setup, directory)
    is_toml = path.suffix.lower() == ".toml"
    path.write_bytes((format_toml(values) if is_toml else json.dumps(values, indent=2) + "\n").encode())
    return CameraFile(path, setup)


def _check_setup(path: Path, setup: Setup) -> None:
    if not setup.model_fields_set:
        raise ValueError(f'{path} has no keys; for a camera without configuration, write id = "{path.stem}"')
    if setup.zones or setup.tripwires:
        raise ValueError(f"{path}: in a site, zones and tripwires belong to an entry of presets, not to the top level")
    for preset_id, preset_count in Counter(preset.id for preset in setup.presets).items():
        if preset_count > 1:
            raise ValueError(f"{path}: {preset_count} presets have the id {preset_id!r}; ids must be unique")


def _choose_path(directory: Path, item_id: str, suffix: str, used_paths: set[Path]) -> Path:
    """An id may be any text, and a file system may ignore case."""
    stem = re.sub(r"[^\w-]+", "_", item_id)[:_MAX_STEM_LENGTH]
    used_names = {path.name.casefold() for path in used_paths if path.parent == directory}
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return directory / next(name for name in names if name.casefold() not in used_names)


def _dump_setup(setup: Setup, directory: Path) -> dict[str, Any]:
    values = setup.model_dump(mode="json", exclude_none=True)
    for preset, preset_values in zip(setup.presets, values["presets"], strict=True):
        if preset.reference and preset.reference.is_relative_to(directory):
            preset_values["reference"] = preset.reference.relative_to(directory).as_posix()
        _remove_empty_lists(preset_values, "zones", "tripwires")
    _remove_empty_lists(values, "presets")
    return values


def _remove_empty_lists(values: dict[str, Any], *keys: str) -> None:
    """TOML would reject a ``[[table]]`` that a user adds after ``table = []``."""
    for key in keys:
        if not values[key]:
            del values[key]
