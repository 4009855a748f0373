"""Writes TOML with one line per polygon, so that a change shows as a short diff. Keys must be bare keys."""

import json
from collections.abc import Iterator, Mapping
from typing import Any


def format_toml(values: Mapping[str, Any]) -> str:
    """``values`` holds dicts, lists, finite numbers, booleans, and strings without control characters."""
    return "\n".join(_format_table(values, ())).strip() + "\n"


def _format_table(values: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    tables = {key: value for key, value in values.items() if isinstance(value, dict) or _is_table_array(value)}
    for key, value in values.items():
        if key not in tables:
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"  # such JSON values are TOML values too
    for key, value in tables.items():
        name = ".".join((*path, key))
        for table in [value] if isinstance(value, dict) else value:
            yield f"\n[{name}]" if isinstance(value, dict) else f"\n[[{name}]]"
            yield from _format_table(table, (*path, key))


def _is_table_array(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
