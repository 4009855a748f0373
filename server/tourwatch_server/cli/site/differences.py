"""Describes how a value in a file differs from the server's."""

import json
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

_MAX_VALUE_LENGTH = 100  # characters of a value that are printed


def describe_differences(path: str, old: Any, new: Any, tolerance: float = 0.0) -> Iterator[str]:
    """Yields one line for each part of the JSON value ``old`` that ``new`` adds (+), removes (-) or changes (~).

    Args:
        path: The name of the value.
        tolerance: The distance, in fractions of the image, up to which polygons and lines are equal.
    """
    if _is_named_list(old) or _is_named_list(new):
        old, new = ({item["name"]: item for item in items or ()} for items in (old, new))
        for name in old | new:
            yield from describe_differences(f"{path}[{_format_value(name)}]", old.get(name), new.get(name), tolerance)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if not (tolerance and key in ("polygon", "points") and _is_close(key, old[key], new[key], tolerance)):
                yield from describe_differences(f"{path}.{key}", old.get(key), new.get(key), tolerance)
    elif _is_empty(old) and not _is_empty(new):
        yield f"+ {path} = {_format_value(new)}"
    elif _is_empty(new) and not _is_empty(old):
        yield f"- {path} = {_format_value(old)}"
    elif old != new and not _is_empty(old):
        yield f"~ {path}: {_format_value(old)} -> {_format_value(new)}"


def _is_empty(value: object) -> bool:
    return value in (None, "", [], {})


def _is_named_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and "name" in value[0]


def _is_close(key: str, first: Any, second: Any, tolerance: float) -> bool:
    first, second = np.array(first, np.float32), np.array(second, np.float32)
    if key == "points":
        return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=tolerance)
    # Clipping at the image's border changes the number and the order of a polygon's vertices.
    return all(
        abs(cv2.pointPolygonTest(outline, vertex, measureDist=True)) <= tolerance
        for outline, vertices in ((first, second), (second, first))
        for vertex in vertices.tolist()
    )


def _format_value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…"
