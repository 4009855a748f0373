"""The options of a server, each declared once. They come from the command line, the environment and a file."""

import ipaddress
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from tourwatch_server.settings import Settings
from tourwatch_server.validation import format_validation_errors, read_toml

DEFAULT_STATE = "tourwatch-state"
STATE_HELP = "Where state is stored: a directory, or a postgresql:// URL that replicas can share."
_MIB = 2**20


def split_address(address: str) -> tuple[str, int]:
    """Split HOST:PORT, removing the brackets of an IPv6 host. Raises ValueError if ``address`` is malformed."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _validate_address(address: str) -> str:
    split_address(address)
    return address


Address = Annotated[str, AfterValidator(_validate_address)]


class ServerConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    listen: Address = Field("127.0.0.1:50051", description="HOST:PORT for gRPC. Port 0 selects a free port.")
    http: Address | None = Field(None, description="HOST:PORT for /metrics and the console.")
    probes: Address | None = Field(
        None, description="HOST:PORT for /healthz and /readyz alone, without TLS or tokens, for a kubelet's probes."
    )
    workers: int = Field(
        min(max(os.process_cpu_count() or 1, 2), 32), ge=1, description="Frames processed at once: about one per core."
    )
    processes: int | None = Field(
        None,
        ge=1,
        description="Processes that share the cameras. By default one per worker, up to the available cores.",
    )

    state: str | Path | None = Field(None, repr=False, description=f"{STATE_HELP} None keeps it in memory.")
    state_file: Path | None = Field(None, description="A file that contains the value of state, such as a secret URL.")
    snapshot_seconds: float = Field(
        300, gt=0, description="How often a changed model is stored: the most learning that a crash can lose."
    )
    history_days: float = Field(30, gt=0, le=36_500, description="How long events and their images are retained.")
    history_bytes: ByteSize = Field(
        ByteSize(2 * 10**9),
        gt=0,
        description="The size limit of retained events and images, such as 2GB. The oldest images are deleted first.",
    )
    memory_budget: ByteSize | None = Field(
        None,
        gt=0,
        description="The memory limit, such as 8GB; above it, models are evicted to the store. By default three "
        "quarters of the container's limit, or half of the machine's memory.",
    )
    replica_id: str | None = Field(
        None,
        description="A unique name for this replica; by default the hostname and the port. A server that starts with "
        "the name of a failed replica acquires its cameras without waiting for their leases to expire.",
    )
    lease_seconds: float = Field(
        6, ge=0.5, description="How long after a replica fails another one can acquire its cameras."
    )
    require_camera_header: bool = Field(
        False, description="Reject calls for a camera that lack x-camera-id, which a proxy needs to route them."
    )

    write_token: SecretStr | None = Field(None, min_length=1, description="A bearer token that may call everything.")
    read_token: SecretStr | None = Field(None, min_length=1, description="A bearer token that may only read.")
    write_token_file: Path | None = Field(None, description="Write tokens, one per line. Reloaded when it changes.")
    read_token_file: Path | None = Field(None, description="Read tokens, one per line. Reloaded when it changes.")
    tls_cert: Path | None = Field(None, description="The PEM certificate chain. Reloaded when it changes.")
    tls_key: Path | None = Field(None, description="The certificate's PEM private key.")
    tls_client_ca: Path | None = Field(None, description="Mutual TLS: callers need a certificate from this PEM CA.")
    allow_unauthenticated: bool = Field(
        False, description="Listen beyond loopback without a token or mutual TLS, exposing the images to that network."
    )

    max_message_bytes: int = Field(64 * _MIB, ge=1024, lt=2**31, description="The largest request. Raw 4K is 33 MB.")
    max_pixels: int = Field(8192 * 4320, ge=256, description="The largest frame, checked before it is decoded.")
    max_cameras: int = Field(2000, ge=1, description="The maximum number of cameras.")
    max_presets: int = Field(512, ge=1, description="The maximum number of presets per camera.")
    max_streams: int = Field(2000, ge=1, description="The maximum number of open frame and event streams.")
    max_queued_bytes: int = Field(512 * _MIB, ge=1024, description="The maximum total size of queued frames.")

    defaults: Settings = Field(Settings(), description="Settings for cameras and presets that do not set their own.")

    @property
    def has_tokens(self) -> bool:
        return any((self.write_token, self.read_token, self.write_token_file, self.read_token_file))

    @model_validator(mode="after")
    def _check_state(self) -> Self:
        if self.state_file and self.state not in (None, DEFAULT_STATE):
            raise ValueError("state and state_file are both set; choose one")
        return self

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both tls_cert and tls_key")
        if self.has_tokens or self.tls_client_ca or self.allow_unauthenticated:
            return self
        for address in (self.listen, self.http):
            if address and not is_loopback(split_address(address)[0]):
                raise ValueError(
                    f"{address} is beyond loopback, so anyone on that network could read the cameras' images: set "
                    "write_token_file, write_token or tls_client_ca, or pass --allow-unauthenticated"
                )
        return self


def load_config(arguments: Sequence[str]) -> ServerConfig:
    """Load the options from ``arguments``, TOURWATCH_* variables and the config file, in that order of precedence."""

    class ServeOptions(ServerConfig, BaseSettings):
        """Run the service. Each option is also a TOURWATCH_* variable, and a key in the file."""

        model_config = SettingsConfigDict(
            env_prefix="TOURWATCH_",
            env_nested_delimiter="__",
            env_ignore_empty=True,
            cli_prog_name="tourwatch serve",
            cli_parse_args=list(arguments),
            cli_kebab_case=True,
            cli_implicit_flags=True,
            cli_hide_none_type=True,
            cli_avoid_json=True,
        )
        state: str = Field(DEFAULT_STATE, min_length=1, repr=False, description=STATE_HELP)
        config: Path | None = Field(None, description="A TOML file of these options.")

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources["env_settings"], _TomlFileSource(settings_cls, {})

    try:
        return ServeOptions()
    except ValidationError as error:
        raise ValueError(format_validation_errors(error)) from None


class _TomlFileSource(InitSettingsSource):
    def __call__(self) -> dict[str, Any]:
        path = self.current_state.get("config")
        return read_toml(Path(path)) if path else {}
