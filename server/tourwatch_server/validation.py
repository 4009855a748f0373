"""Reading TOML files, and formatting pydantic's validation errors."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tourwatch_server.errors import InvalidInputError, quote_value

_KEY_ERROR_MESSAGES = {"extra_forbidden": "there is no such key", "missing": "this key is required"}


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a UTF-8 file, with or without a byte order mark. Raises ValueError if it is malformed."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not in UTF-8; save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{path} is not TOML: {error}; quote strings, with single quotes if they contain a backslash"
        ) from None


def format_validation_errors(error: ValidationError) -> str:
    """List every invalid field on one line, without the values: a configuration can contain secrets."""
    return "; ".join(_format_error(details, include_value=False) for details in error.errors())


def validate_model[Model: BaseModel](
    model: type[Model], values: dict[str, Any], subject: str, hints: Mapping[str, str] = {}
) -> Model:
    """Build a ``model`` from ``values``, which must contain no secrets.

    Args:
        subject: What ``values`` describes; the prefix of the error message.
        hints: Advice to append to the error message, by the name of the invalid top-level field.

    Raises:
        InvalidInputError: Names the first invalid field and its value.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
        message = f"{subject}: {_format_error(details, include_value=True)}"
        hint = hints.get(str(details["loc"][0])) if details["loc"] else None
        raise InvalidInputError(f"{message}; {hint}" if hint else message) from None


def _format_error(details: ErrorDetails, *, include_value: bool) -> str:
    field_path = ".".join(map(str, details["loc"]))
    cause = _KEY_ERROR_MESSAGES.get(details["type"]) or details["msg"].removeprefix("Value error, ")
    if not field_path:
        return cause
    if include_value and details["type"] not in _KEY_ERROR_MESSAGES:
        return f"{field_path} is {quote_value(details['input'])}: {cause[0].lower()}{cause[1:]}"
    return f"{field_path}: {cause}"
