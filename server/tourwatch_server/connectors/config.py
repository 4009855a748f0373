"""The config file of ``tourwatch watch``. Field names are its keys, which docs/onvif-and-vms.md documents."""

import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from tourwatch import EventKind
from tourwatch_server.connectors.config_types import Endpoint, InputFile, OutputFile, Secret, create_url_validator
from tourwatch_server.connectors.triggers.profiles import apply_profile
from tourwatch_server.connectors.triggers.templates import CREDENTIAL_VARIABLES, EVENT_VARIABLES, RequestTemplate
from tourwatch_server.errors import InvalidInputError, check_id
from tourwatch_server.presets.config import Polygon
from tourwatch_server.settings import Settings
from tourwatch_server.validation import format_validation_errors, read_toml
from tourwatch_server.video.tls import CameraTls

_MAX_RTSP_USERINFO_LENGTH = 127  # FFmpeg truncates a longer username:password


def _check_camera_id(camera_id: str) -> str:
    try:
        return check_id("the camera id", camera_id)
    except InvalidInputError as error:
        raise ValueError(str(error)) from None


def is_valid_camera_id(camera_id: str) -> bool:
    try:
        return bool(_check_camera_id(camera_id))
    except ValueError:
        return False


def _format_integer(value: Any) -> Any:
    """The id of a VMS's camera or of a preset may be a number, which Helm writes as a float."""
    return str(int(value)) if type(value) in (int, float) and value.is_integer() else value


def _check_topic_prefix(prefix: str) -> str:
    if not prefix.isprintable() or prefix.startswith("$") or {"+", "#"} & set(prefix) or not all(prefix.split("/")):
        raise ValueError("give a topic like site-4/tourwatch, without + or #")
    return prefix


class _ConfigTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class TlsConfig(_ConfigTable):
    ca: InputFile | None = None
    certificate: InputFile | None = None
    key: InputFile | None = None

    def create_ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key, password="")  # None would make OpenSSL prompt
        return context

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("mutual TLS needs both certificate and key")
        try:
            self.create_ssl_context()
        except OSError as error:
            raise ValueError(f"give PEM files, and the certificate's own key without a passphrase ({error})") from None
        return self


class ServerTlsConfig(TlsConfig):
    server_name: str | None = None


class CameraTlsConfig(_ConfigTable):
    ca: InputFile | None = None
    verify: bool = True

    def to_camera_tls(self) -> CameraTls:
        return CameraTls(self.ca, self.verify)

    @model_validator(mode="after")
    def _check_ca(self) -> Self:
        try:
            if self.ca:
                self.to_camera_tls().create_ssl_context()
        except OSError as error:
            raise ValueError(f"ca must be a PEM file of certificates ({error})") from None
        return self


class ServerConnectionConfig(_ConfigTable):
    target: str = Field("127.0.0.1:50051", min_length=1)
    token: Secret | None = None
    tls: ServerTlsConfig | None = None


class _Credentials(_ConfigTable):
    username: Secret | None = None
    password: Secret | None = None


class _RemoteConfig(_Credentials):
    url: Secret

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.username, self.password)


class TourStopConfig(_ConfigTable):
    preset: Annotated[str, Field(min_length=1), BeforeValidator(_format_integer)]
    dwell_seconds: float = Field(5, ge=1)


class TourConfig(_ConfigTable):
    stops: list[TourStopConfig] = Field(min_length=1)
    hold_seconds: float = Field(60, ge=0)
    operator_idle_seconds: float = Field(60, ge=1)


class OnvifConfig(_RemoteConfig):
    url: Annotated[Secret, create_url_validator("http", "https")]
    profile: str | None = None
    tour: TourConfig | None = None


class CameraDefaults(_Credentials):
    fps: float = Field(5, ge=0.1, le=120)
    settings: Settings = Settings()
    tls: CameraTlsConfig = CameraTlsConfig()


class WatchedCameraConfig(CameraDefaults, _RemoteConfig):
    url: Annotated[Secret, create_url_validator("rtsp", "rtsps")]
    onvif: OnvifConfig | None = None
    screen_masks: list[Polygon] | None = None
    source_stream_id: str | None = None

    def get_setting_overrides(self) -> dict[str, Any]:
        """Return the settings that the file sets, as SDK keywords. ``analysis_pixels=None`` becomes 0."""
        explicit_settings = self.settings.model_dump(exclude_unset=True)
        return {name: 0 if value is None else value for name, value in explicit_settings.items()}

    @property
    def onvif_endpoint(self) -> Endpoint | None:
        """The ONVIF endpoint. Its credentials default to those of the stream."""
        if self.onvif is None:
            return None
        endpoint, stream_endpoint = self.onvif.endpoint, self.endpoint
        endpoint.username = endpoint.username or stream_endpoint.username
        endpoint.password = endpoint.password or stream_endpoint.password
        return endpoint

    def merge_defaults(self, defaults: CameraDefaults) -> Self:
        """Return a copy that inherits from ``defaults`` whatever neither this table nor its URL sets."""
        inherited_names = defaults.model_fields_set - self.model_fields_set
        url_endpoint = Endpoint(self.url, None, None)
        inherited_names -= {name for name in _Credentials.model_fields if getattr(url_endpoint, name)}
        settings = {**defaults.settings.model_dump(exclude_unset=True), **self.settings.model_dump(exclude_unset=True)}
        inherited_values = {name: getattr(defaults, name) for name in inherited_names}
        return self.model_copy(update={**inherited_values, "settings": Settings(**settings)})


class SinkConfig(_ConfigTable):
    queue: int = Field(10_000, ge=1)


class JsonLinesConfig(SinkConfig):
    path: OutputFile = Path("-")

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise ValueError(f"path is {self.path}; name a file in a directory that exists")
        return self


class _RemoteSinkConfig(_RemoteConfig):
    tls: TlsConfig | None = None

    @model_validator(mode="after")
    def _check_tls_and_credentials(self) -> Self:
        endpoint = self.endpoint
        if self.tls and not endpoint.url.scheme.endswith("s"):
            raise ValueError(f"tls is set, so the URL must start with {endpoint.url.scheme}s://")
        if endpoint.password and not endpoint.username:
            raise ValueError("a password needs a username")
        return self


class MqttConfig(SinkConfig, _RemoteSinkConfig):
    url: Annotated[Secret, create_url_validator("mqtt", "mqtts")]
    prefix: Annotated[str, AfterValidator(_check_topic_prefix)] = "tourwatch"
    home_assistant: bool = False
    discovery_prefix: Annotated[str, AfterValidator(_check_topic_prefix)] = "homeassistant"
    images: bool = False
    commands: bool = False
    override_seconds: float = Field(3600, gt=0, le=31 * 86_400)

    @model_validator(mode="before")
    @classmethod
    def _apply_home_assistant_defaults(cls, table: Any) -> Any:
        if isinstance(table, dict) and table.get("home_assistant") is True:
            return {"images": True, "commands": True} | table
        return table


class WebhookConfig(SinkConfig, _RemoteSinkConfig):
    url: Annotated[Secret, create_url_validator("http", "https")]
    token: Secret | None = None
    format: Literal["json", "onvif"] = "json"
    frames_only: bool = False
    images: bool = False

    @model_validator(mode="after")
    def _check_token_and_format(self) -> Self:
        if self.token and self.endpoint.username:
            raise ValueError("give a token or a username, not both")
        if self.token and not self.token.get_secret_value().isprintable():
            raise ValueError("the token must be one line")
        if self.frames_only and self.format != "onvif":
            raise ValueError('frames_only needs format = "onvif"')
        if self.images and self.format != "json":
            raise ValueError('images needs format = "json"')
        return self


_TriggerTarget = Annotated[Secret, BeforeValidator(_format_integer)]


class TriggerConfig(_RemoteSinkConfig):
    url: Annotated[Secret, create_url_validator("http", "https")]
    profile: str | None = None
    cameras: dict[str, _TriggerTarget] | None = Field(None, min_length=1)
    kinds: frozenset[EventKind] = Field(frozenset((EventKind.MOTION, EventKind.LINE_CROSSED)), min_length=1)
    max_age_seconds: float = Field(30, gt=0)
    off_delay_seconds: float = Field(2, ge=0)
    repeat_seconds: float | None = Field(None, ge=1)
    login: RequestTemplate | None = None
    start: RequestTemplate
    end: RequestTemplate | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_profile(cls, table: Any) -> Any:
        return apply_profile(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        if self.login and not self.endpoint.username and self.profile in (None, "nx_witness"):
            raise ValueError("the login needs a username")
        start_names = CREDENTIAL_VARIABLES | EVENT_VARIABLES | set(self.login.keep if self.login else ())
        for key, request, names in (
            ("login", self.login, CREDENTIAL_VARIABLES),
            ("start", self.start, start_names),
            ("end", self.end, start_names | set(self.start.keep)),
        ):
            if request and (unknown_names := request.variable_names - names):
                raise ValueError(f"{key} has no variable {min(unknown_names)}; it has {', '.join(sorted(names))}")
        return self


class WatchConfig(_ConfigTable):
    server: ServerConnectionConfig = ServerConnectionConfig()
    defaults: CameraDefaults = CameraDefaults()
    cameras: dict[Annotated[str, AfterValidator(_check_camera_id)], WatchedCameraConfig] = Field(min_length=1)
    json_lines: JsonLinesConfig = JsonLinesConfig()
    mqtt: MqttConfig | None = None
    webhooks: dict[str, WebhookConfig] = {}
    triggers: dict[str, TriggerConfig] = {}

    @model_validator(mode="after")
    def _apply_defaults(self) -> Self:
        for camera_id, table in self.cameras.items():
            camera = self.cameras[camera_id] = table.merge_defaults(self.defaults)
            if camera.endpoint.password and not camera.endpoint.username:
                raise ValueError(f"cameras.{camera_id}: a password needs a username")
            if len(camera.endpoint.userinfo) > _MAX_RTSP_USERINFO_LENGTH:
                raise ValueError(
                    f"cameras.{camera_id}: the username and password are too long; the limit is "
                    f"{_MAX_RTSP_USERINFO_LENGTH} characters in total, where a percent-encoded byte counts as three"
                )
        return self


class LoadedConfig(NamedTuple):
    config: WatchConfig
    camera_errors: dict[str, str]
    """The error of each camera that ``config`` omits because its table is invalid."""
    target_errors: dict[tuple[str, str], str]
    """The same for the entries of the triggers' ``cameras``, by the trigger's name and the camera's id."""

    def find_unknown_trigger_cameras(self) -> list[str]:
        """Return an error for each camera that a trigger lists and the file does not define."""
        return [
            f"triggers.{name}.cameras.{camera_id}: there is no such camera"
            for name, trigger in self.config.triggers.items()
            for camera_id in trigger.cameras or ()
            if camera_id not in self.config.cameras and camera_id not in self.camera_errors
        ]


def load_config(path: Path) -> WatchConfig:
    """Parse the TOML file at ``path`` and resolve its secrets. A ``ValueError`` names invalid keys, never values."""
    config = _validate_config(read_toml(path), path)
    if errors := LoadedConfig(config, {}, {}).find_unknown_trigger_cameras():
        raise ValueError(f"{path}: {'; '.join(errors)}")
    return config


def load_valid_cameras(path: Path) -> LoadedConfig:
    """Like ``load_config``, but an invalid camera is omitted, as long as another one is valid."""
    document = read_toml(path)
    tables, camera_errors = document.get("cameras"), {}
    if isinstance(tables, dict):
        for camera_id, table in tables.items():
            try:
                _validate_config({"defaults": document.get("defaults", {}), "cameras": {camera_id: table}}, path)
            except ValueError as error:
                camera_errors[camera_id] = str(error)
        if valid_tables := {key: table for key, table in tables.items() if key not in camera_errors}:
            document["cameras"] = valid_tables
    target_errors = _remove_invalid_targets(document, path)
    return LoadedConfig(_validate_config(document, path), camera_errors, target_errors)


def _remove_invalid_targets(document: dict[str, Any], path: Path) -> dict[tuple[str, str], str]:
    """Remove each invalid entry of a trigger's ``cameras``, as long as another one is valid, and return its error."""
    triggers, errors, adapter = document.get("triggers"), {}, TypeAdapter(_TriggerTarget)
    for name, table in triggers.items() if isinstance(triggers, dict) else ():
        if not isinstance(table, dict) or not isinstance(targets := table.get("cameras"), dict):
            continue
        for camera_id, target in targets.items():
            try:
                adapter.validate_python(target, context=path.parent)
            except ValidationError as error:
                errors[name, camera_id] = f"triggers.{name}.cameras.{camera_id}: {format_validation_errors(error)}"
        table["cameras"] = {key: target for key, target in targets.items() if (name, key) not in errors} or targets
    return errors


def _validate_config(document: dict[str, Any], path: Path) -> WatchConfig:
    try:
        return WatchConfig.model_validate(document, context=path.parent)
    except ValidationError as error:
        raise ValueError(f"{path}: {format_validation_errors(error)}") from None
