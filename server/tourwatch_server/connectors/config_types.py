"""The validated value types of the config file: secrets, paths and URLs."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, ValidationInfo

_UNESCAPED_USERINFO_CHARACTERS = "!$&'()*,;="  # FFmpeg limits the length of the userinfo


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """The validation context is the directory of the config file."""
    return path if info.context is None else info.context / path.expanduser()


def _check_file_exists(path: Path) -> Path:
    if "-----BEGIN" in str(path):
        raise ValueError("give the path of a PEM file, not its content")
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _resolve_secret(value: Any, info: ValidationInfo) -> str:
    match value:
        case str():
            return value
        case {"env": str(name)} if len(value) == 1:
            if not os.environ.get(name):
                raise ValueError(f"the environment variable {name} is not set, or is empty")
            return os.environ[name].rstrip("\r\n")
        case {"file": str(name)} if len(value) == 1:
            return _read_secret_file(_resolve_path(Path(name), info))
    raise ValueError('give "text" in quotes, { file = "PATH" } or { env = "NAME" }')


def _read_secret_file(path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8") from None
    if not secret or "\n" in secret:
        raise ValueError(f"{path} must contain exactly one line")
    return secret


Secret = Annotated[SecretStr, BeforeValidator(_resolve_secret)]
InputFile = Annotated[Path, AfterValidator(_resolve_path), AfterValidator(_check_file_exists)]
OutputFile = Annotated[Path, AfterValidator(lambda path, info: path if str(path) == "-" else _resolve_path(path, info))]


def create_url_validator(*schemes: str) -> AfterValidator:
    """Return a validator that requires a URL with one of ``schemes``. Its error never includes the URL."""

    def check_url(secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value().strip()
        try:
            url = urlsplit(text)
            # A / or # in a password ends the host early, and part of the password would be parsed as the host.
            is_valid = url.hostname and url.port != 0 and text.count("@") == url.netloc.count("@")
        except ValueError:
            is_valid = False
        if not is_valid or url.scheme not in schemes:
            raise ValueError(
                f"give a URL like {' or '.join(f'{scheme}://HOST:PORT' for scheme in schemes)}; a password with "
                "special characters belongs in `password`, and an at sign after the host is written %40"
            )
        return SecretStr(text)

    return AfterValidator(check_url)


class Endpoint:
    """A URL and its credentials. ``username`` and ``password`` each take precedence over the one in ``url``."""

    def __init__(self, url: SecretStr, username: SecretStr | None, password: SecretStr | None) -> None:
        full_url = urlsplit(url.get_secret_value())
        self.url: SplitResult = full_url._replace(netloc=full_url.netloc.rpartition("@")[2])
        self.username = username.get_secret_value() if username else unquote(full_url.username or "")
        self.password = password.get_secret_value() if password else unquote(full_url.password or "")

    def __str__(self) -> str:
        """The scheme, host and port only, since even the path can contain a secret."""
        return f"{self.url.scheme}://{self.url.netloc}"

    @property
    def userinfo(self) -> str:
        """The percent-encoded ``username:password``."""
        return ":".join(quote(part, safe=_UNESCAPED_USERINFO_CHARACTERS) for part in (self.username, self.password))

    def format_url_with_credentials(self) -> str:
        prefix = f"{self.userinfo}@" if self.username else ""
        return self.url._replace(netloc=prefix + self.url.netloc).geturl()
