"""gRPC statuses to the SDK's errors."""

import re

import grpc
from grpc import StatusCode

from tourwatch import errors
from tourwatch.v1 import background_subtraction_pb2 as pb

_ERROR_BY_CODE: dict[StatusCode, type[errors.TourwatchError]] = {
    StatusCode.INVALID_ARGUMENT: errors.InvalidArgumentError,
    StatusCode.NOT_FOUND: errors.NotFoundError,
    StatusCode.ABORTED: errors.ConflictError,
    StatusCode.FAILED_PRECONDITION: errors.FailedPreconditionError,
    StatusCode.RESOURCE_EXHAUSTED: errors.LimitExceededError,
    StatusCode.UNAVAILABLE: errors.UnavailableError,
    StatusCode.DEADLINE_EXCEEDED: errors.DeadlineExceededError,
    StatusCode.UNAUTHENTICATED: errors.UnauthenticatedError,
    StatusCode.PERMISSION_DENIED: errors.PermissionDeniedError,
}
_CODE_BY_NUMBER = {code.value[0]: code for code in StatusCode}


def convert_rpc_error(rpc_error: grpc.RpcError, target: str) -> errors.TourwatchError:
    code, message = rpc_error.code(), rpc_error.details() or ""
    trailers: dict[str, str] = dict(tuple(rpc_error.trailing_metadata() or ()))  # type: ignore[arg-type]
    if code == StatusCode.RESOURCE_EXHAUSTED and "retry-after-ms" in trailers:
        return errors.OverloadedError(message, float(trailers["retry-after-ms"]) / 1000)
    # A server that stops cancels its calls, and a proxy that loses its server resets them.
    was_reset = code not in _ERROR_BY_CODE and "RST_STREAM" in message  # an error message may quote any id
    if was_reset or code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED):
        return errors.UnavailableError(f"{target} is unavailable: {message}")
    if code == StatusCode.DEADLINE_EXCEEDED:
        return errors.DeadlineExceededError(f"{target} did not answer in time")
    return _create_error(code, message)


def convert_frame_error(message: pb.FrameError) -> errors.TourwatchError:
    if message.HasField("retry_after_seconds"):
        return errors.OverloadedError(message.message, message.retry_after_seconds)
    return _create_error(_CODE_BY_NUMBER.get(message.code, StatusCode.UNKNOWN), message.message)


def _create_error(code: StatusCode, message: str) -> errors.TourwatchError:
    if code in _ERROR_BY_CODE:
        return _ERROR_BY_CODE[code](message)
    return errors.ServerError(f"{code.name}: {message}")


def parse_message_limit(error: errors.TourwatchError) -> int | None:
    """The server's limit in bytes, if the error is gRPC's own rejection of a larger message."""
    sizes = re.search(r"larger than max \(\d+ vs\. (\d+)\)", str(error))
    return int(sizes[1]) if sizes and isinstance(error, errors.LimitExceededError) else None


def create_stream_ended_error(target: str) -> errors.UnavailableError:
    return errors.UnavailableError(f"{target} ended the stream")
