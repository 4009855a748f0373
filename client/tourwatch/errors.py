"""Everything that the SDK raises derives from ``TourwatchError``."""


class TourwatchError(Exception):
    """The message gives the cause and, where there is one, the remedy."""


class InvalidArgumentError(TourwatchError, ValueError):
    """A bad value, or one past a stated limit. Nothing was changed."""


class NotFoundError(TourwatchError):
    """No such camera, preset, frame or event image."""


class ConflictError(TourwatchError):
    """``expected_version`` is not the current version: another caller has changed the configuration."""


class FailedPreconditionError(TourwatchError):
    """The preset has not learnt enough to answer."""


class LimitExceededError(TourwatchError):
    """A limit on cameras, presets, streams or message size. Trying again does not help."""


class OverloadedError(TourwatchError):
    """The server shed the frame, and asks for a retry delay of ``retry_after`` seconds."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnavailableError(TourwatchError):
    """The server cannot be reached, or cannot serve this camera at present."""


class DeadlineExceededError(TourwatchError):
    """The call timed out. The call may still have taken effect."""


class UnauthenticatedError(TourwatchError):
    """The token is missing or wrong."""


class PermissionDeniedError(TourwatchError):
    """The token may only read."""


class ServerError(TourwatchError):
    """An internal server error, or a server that is not tourwatch."""


class ClosedError(TourwatchError):
    """The client or the stream was used after it was closed."""
