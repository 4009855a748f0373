"""Errors that are reported to callers. Each message names the invalid value and how to correct it."""

import logging
from typing import Any, ClassVar

from grpc import StatusCode

MAX_ID_LENGTH = 128
_MAX_QUOTED_LENGTH = 80

_log = logging.getLogger(__name__)


class RequestError(Exception):
    """A request was rejected, and changed no state."""

    code: ClassVar[StatusCode] = StatusCode.INTERNAL
    retry_after_seconds: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle without ``__init__``, whose parameters differ among the subclasses."""
        return _restore_error, (type(self), self.args), vars(self)


def _restore_error(error_type: type[RequestError], args: tuple[Any, ...]) -> RequestError:
    return error_type.__new__(error_type, *args)


class InvalidInputError(RequestError):
    code = StatusCode.INVALID_ARGUMENT


class NotFoundError(RequestError):
    code = StatusCode.NOT_FOUND


class NotReadyError(RequestError):
    code = StatusCode.FAILED_PRECONDITION


class ConflictError(RequestError):
    """The request's ``expected_version`` is not the current version."""

    code = StatusCode.ABORTED


class LimitError(RequestError):
    code = StatusCode.RESOURCE_EXHAUSTED


class OverloadedError(LimitError):
    def __init__(self, message: str, retry_after_seconds: float) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class UnavailableError(RequestError):
    """A transient failure. It terminates a stream, so that the caller reconnects."""

    code = StatusCode.UNAVAILABLE


class UnauthenticatedError(RequestError):
    code = StatusCode.UNAUTHENTICATED


class ForbiddenError(RequestError):
    code = StatusCode.PERMISSION_DENIED


def to_request_error(method_name: str, error: Exception) -> RequestError:
    """Return the error to report to the caller. An unexpected one is logged instead: its text may contain secrets."""
    if isinstance(error, RequestError):
        return error
    _log.error("%s failed", method_name, exc_info=error)
    return RequestError("the server met an internal error; its log has the cause")


def quote_value(value: object) -> str:
    """Return the truncated, single-line ``repr`` of an untrusted value, for an error or log message."""
    text = repr(value)
    return text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "…"


def check_id(field_name: str, value: str) -> str:
    """Return ``value`` if it is a valid id. Otherwise raise an InvalidInputError that names ``field_name``."""
    if not value:
        raise InvalidInputError(f"{field_name} is empty; use 1 to {MAX_ID_LENGTH} characters")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidInputError(
            f"{field_name} {quote_value(value)} has {len(value)} characters; the limit is {MAX_ID_LENGTH}"
        )
    if not value.isprintable() and any(char < " " or "\x7f" <= char <= "\x9f" for char in value):
        raise InvalidInputError(f"{field_name} {quote_value(value)} contains a control character; remove it")
    return value
