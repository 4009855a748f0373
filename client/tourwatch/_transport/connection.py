"""The server's address, channel options, credentials and per-call headers."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

import grpc

from tourwatch._transport.retries import RetryPolicy
from tourwatch._wire.encode import check_type, translate_errors
from tourwatch.errors import InvalidArgumentError

DEFAULT_TARGET = "127.0.0.1:50051"
# Seconds for a call, retries included. It exceeds a failover; a higher value delays detecting a dead server.
DEFAULT_TIMEOUT = 15.0
_MAX_ID_LENGTH = 128

Headers: TypeAlias = tuple[tuple[str, str], ...]

_CHANNEL_OPTIONS: dict[str, int | str] = {
    # gRPC's default of 4 MB is less than one large mask or background. The server limits request size.
    "grpc.max_receive_message_length": -1,
    # By default a channel waits up to two minutes to reconnect, and shares that wait with every other channel.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
    # Despite its name, the time that one attempt to connect may take.
    "grpc.min_reconnect_backoff_ms": 5000,
    # Pings are rare enough for any server. They are enabled for the timeout, which gRPC also applies to unacknowledged
    # TCP data: an unreachable host is detected in seconds.
    "grpc.keepalive_time_ms": 360_000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.enable_retries": 0,
}


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without ``ca``, public authorities are trusted. Mutual TLS needs ``certificate`` and ``key``.

    ``server_name`` is the name to expect in the server's certificate, where that is not the target's host.
    """

    ca: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None


class Connection:
    def __init__(self, target: str, token: str | None, tls: Tls | bool, timeout: float, retry: bool) -> None:
        check_type("target", target, str)
        if not isinstance(token, str | None):
            raise InvalidArgumentError(f"token must be text, not {type(token).__name__}")
        if tls and tls is not True:
            check_type("tls", tls, Tls)
        if target.startswith(("http://", "https://", "grpc://")):
            raise InvalidArgumentError("the target is HOST:PORT, not a URL; for TLS, use the tls option")
        self.target = target
        self._authorization = _build_authorization_headers(token)
        self._timeout = timeout
        self._retry = retry
        tls = Tls() if tls is True else tls
        self.credentials = _load_credentials(tls) if tls else None
        self.options = list(_CHANNEL_OPTIONS.items())
        if tls and tls.server_name:
            self.options.append(("grpc.ssl_target_name_override", tls.server_name))

    def build_headers(self, camera: str) -> Headers:
        if not camera:
            return self._authorization
        check_type("camera", camera, str)
        with translate_errors("camera"):
            if len(camera) > _MAX_ID_LENGTH:  # gRPC would reject the oversized header without naming the cause
                raise InvalidArgumentError(f"the camera id has {len(camera)} characters; the limit is {_MAX_ID_LENGTH}")
            return (("x-camera-id", quote(camera, safe="")), *self._authorization)

    def create_retry_policy(self, timeout: float | None) -> RetryPolicy:
        return RetryPolicy(self._timeout if timeout is None else timeout, self._retry)


def _build_authorization_headers(token: str | None) -> Headers:
    if not token:
        return ()
    # gRPC's own error for an invalid header would include the token.
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise InvalidArgumentError("the token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token.strip()}"),)


def _load_credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.certificate is None) != (tls.key is None):
        raise InvalidArgumentError("mutual TLS needs both a certificate and its key")
    return grpc.ssl_channel_credentials(
        _read_pem_file("ca", tls.ca), _read_pem_file("key", tls.key), _read_pem_file("certificate", tls.certificate)
    )


def _read_pem_file(option_name: str, path: str | os.PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    if not isinstance(path, str | os.PathLike) or "-----BEGIN" in str(path):
        raise InvalidArgumentError(f"the TLS {option_name} is the path of a PEM file, not its content")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the TLS {option_name} file {path}: {error.strerror}") from None
