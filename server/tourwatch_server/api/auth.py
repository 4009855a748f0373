"""Authorisation by bearer token."""

import hmac
import logging
import re
from pathlib import Path

from pydantic import SecretStr

from tourwatch_server.api.reloading import ReloadingValue
from tourwatch_server.config import ServerConfig
from tourwatch_server.errors import ForbiddenError, UnauthenticatedError

_TOKEN_PATTERN = re.compile(r"(?!#)[!-~]+")  # a comment or a label in a token file must not become a valid token

_log = logging.getLogger(__name__)


class TokenAuthorizer:
    def __init__(self, config: ServerConfig) -> None:
        """Raises OSError or ValueError if a configured token or token file is invalid."""
        self.requires_token = config.has_tokens
        self._read_tokens = _TokenSource("read_token", config.read_token, config.read_token_file)
        self._write_tokens = _TokenSource("write_token", config.write_token, config.write_token_file)

    def authorize(self, authorization: str | None, *, write: bool) -> None:
        """Raise unless the value of the ``authorization`` header permits a read, or with ``write``, a write."""
        if not self.requires_token:
            return
        scheme, _, credentials = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError("this server needs a token; send the header 'authorization: Bearer TOKEN'")
        received_token = credentials.strip().encode(errors="replace")
        if self._write_tokens.contains_token(received_token):
            return
        if not self._read_tokens.contains_token(received_token):
            raise UnauthenticatedError("the token is not valid; ask the server's operator for the current one")
        if write:
            raise ForbiddenError("this token may only read; use the write token")


class _TokenSource:
    """The tokens of one permission. Its file reloads independently of the other permission's."""

    def __init__(self, option_name: str, secret: SecretStr | None, path: Path | None) -> None:
        self._fixed_tokens = _parse_tokens(secret.get_secret_value(), option_name) if secret else []
        if secret and not self._fixed_tokens:
            raise ValueError(f"{option_name} is blank; set a token, or omit the option")
        self._path, self._has_loaded, self._problem = path, False, ""
        self._loaded_tokens: list[bytes] = []
        self._file_tokens = ReloadingValue(self._load_file)

    def contains_token(self, received_token: bytes) -> bool:
        tokens = (*self._fixed_tokens, *self._file_tokens.get_value())
        return any(hmac.compare_digest(token, received_token) for token in tokens)

    def _load_file(self) -> list[bytes]:
        """After start-up, a token that is not a line of the file is revoked, whatever else is wrong with the file."""
        if self._path is None:
            return []
        text = problem = ""
        try:
            text = self._path.read_text(encoding="utf-8-sig", errors="replace")
            if not (tokens := _parse_tokens(text, self._path)):
                problem = f"{self._path} is empty, so it grants no access"
        except (FileNotFoundError, ValueError) as error:
            if not self._has_loaded:
                raise
            lines = {line.strip().encode() for line in text.splitlines()}
            tokens = [token for token in self._loaded_tokens if token in lines]
            problem = f"{error}; no token is added, and those that are no longer in the file are revoked"
        if problem and problem != self._problem:
            _log.warning("%s", problem)
        self._loaded_tokens, self._has_loaded, self._problem = tokens, True, problem
        return tokens


def _parse_tokens(text: str, source: str | Path) -> list[bytes]:
    tokens = [line.strip() for line in text.splitlines() if line.strip()]
    if not all(map(_TOKEN_PATTERN.fullmatch, tokens)):
        raise ValueError(f"{source} must contain tokens, one per line, in ASCII and without spaces or comments")
    return [token.encode() for token in tokens]
