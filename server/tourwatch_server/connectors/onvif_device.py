"""The ONVIF operations that ``watch`` uses."""

from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from tourwatch import Pose
from tourwatch_server.connectors.onvif_soap import (
    OnvifAuthenticationError,
    OnvifResponseError,
    OnvifUnsupportedError,
    SoapClient,
)
from tourwatch_server.connectors.ptz_presets import PresetEntry, parse_pose, parse_preset_entry

_DEVICE_PATH = "/onvif/device_service"
_DEVICE = "http://www.onvif.org/ver10/device/wsdl"
_MEDIA = "http://www.onvif.org/ver10/media/wsdl"
_MEDIA2 = "http://www.onvif.org/ver20/media/wsdl"
_PTZ = "http://www.onvif.org/ver20/ptz/wsdl"
_DATE_FIELDS = ("Year", "Month", "Day", "Hour", "Minute", "Second")
_MAX_YEAR = 9000  # leaves room for date arithmetic


class PtzService:
    """The PTZ service at the URL ``path``, for one media profile. Its methods raise OnvifError."""

    def __init__(self, client: SoapClient, path: str, profile_token: str) -> None:
        self._client, self._path, self._profile_token = client, path, profile_token

    async def list_presets(self) -> list[PresetEntry]:
        with suppress(OnvifUnsupportedError):
            return list(map(parse_preset_entry, (await self._call_operation("GetPresets")).iterfind("{*}Preset")))
        return []

    async def get_pose(self) -> Pose | None:
        with suppress(OnvifUnsupportedError):
            return parse_pose((await self._call_operation("GetStatus")).find("{*}PTZStatus/{*}Position"))
        return None

    async def move_to_preset(self, token: str) -> None:
        await self._call_operation("GotoPreset", PresetToken=token)

    async def _call_operation(self, operation: str, **arguments: str) -> Element:
        return await self._client.call_operation(
            self._path, _PTZ, operation, ProfileToken=self._profile_token, **arguments
        )


async def connect_ptz_service(client: SoapClient, profile_token: str | None) -> PtzService | None:
    """Return None if the camera has no PTZ. Without ``profile_token``, the first profile with PTZ is used."""
    await _synchronize_clock(client)
    paths = await _find_service_paths(client)
    if _PTZ not in paths:
        return None
    profile_token = profile_token or await _find_profile_token(client, paths)
    return PtzService(client, paths[_PTZ], profile_token) if profile_token else None


async def _synchronize_clock(client: SoapClient) -> None:
    """The query should need no credentials. If it gives no valid date, the HTTP Date header is used."""
    for with_token in (False, True):
        with suppress(OnvifResponseError, ValueError, OverflowError):
            response = await client.send_request(
                _DEVICE_PATH, _DEVICE, "GetSystemDateAndTime", {}, with_token=with_token
            )
            year, month, day, hour, minute, second = (
                int(response.findtext(f".//{{*}}UTCDateTime//{{*}}{name}", "")) for name in _DATE_FIELDS
            )
            if 1 < year < _MAX_YEAR:
                client.clock_offset = datetime(year, month, day, hour, minute, second, tzinfo=UTC) - datetime.now(UTC)
                return
        client.clock_offset = client.http_clock_offset


async def _find_service_paths(client: SoapClient) -> dict[str, str]:
    """Return URL paths by namespace. An advertised host may be behind NAT, or not meant to get the credentials."""
    addresses = {}
    try:
        response = await client.call_operation(_DEVICE_PATH, _DEVICE, "GetServices", IncludeCapability="false")
        for service in response.iterfind("{*}Service"):
            addresses[service.findtext("{*}Namespace", "").strip()] = service.findtext("{*}XAddr")
    except OnvifAuthenticationError:
        raise
    except OnvifResponseError:
        pass  # old firmware
    if not addresses:
        response = await client.call_operation(_DEVICE_PATH, _DEVICE, "GetCapabilities", Category="All")
        for namespace, name in ((_MEDIA, "Media"), (_PTZ, "PTZ")):
            addresses[namespace] = response.findtext(f"{{*}}Capabilities/{{*}}{name}/{{*}}XAddr")
    urls = {namespace: urlsplit(address.strip()) for namespace, address in addresses.items() if address}
    return {namespace: url._replace(scheme="", netloc="").geturl() for namespace, url in urls.items()}


async def _find_profile_token(client: SoapClient, paths: dict[str, str]) -> str | None:
    last_error = None
    for namespace, arguments, ptz_path in (
        (_MEDIA, {}, "{*}PTZConfiguration"),
        (_MEDIA2, {"Type": "PTZ"}, "{*}Configurations/{*}PTZ"),
    ):
        if namespace not in paths:
            continue
        try:
            response = await client.call_operation(paths[namespace], namespace, "GetProfiles", **arguments)
        except OnvifResponseError as error:
            last_error = error
            continue
        for profile in response.iterfind("{*}Profiles"):
            if profile.find(ptz_path) is not None:
                return profile.get("token")
    if last_error:
        raise last_error
    return None
