"""Sends a trigger's requests, and logs in again whenever the VMS rejects its session."""

import asyncio
import json
from collections.abc import Mapping
from http import HTTPStatus

import aiohttp

from tourwatch_server.connectors.config import TriggerConfig
from tourwatch_server.connectors.sinks.base import DeliveryError
from tourwatch_server.connectors.sinks.http import encode_url, format_basic_authorization, translate_http_errors
from tourwatch_server.connectors.triggers.templates import CREDENTIAL_VARIABLES, RequestTemplate

_MAX_RESPONSE_BYTES = 1 << 20


class ResponseError(DeliveryError):
    """The VMS responded, but not with success."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status


class TriggerSession:
    def __init__(self, config: TriggerConfig, http_session: aiohttp.ClientSession) -> None:
        self._http_session, self._endpoint = http_session, config.endpoint
        self._credentials = {"username": self._endpoint.username, "password": self._endpoint.password}
        self._login = config.login if self._endpoint.username else None
        self._login_variables: dict[str, str] | None = None  # None while logged out
        self._login_lock = asyncio.Lock()

    async def send_request(self, template: RequestTemplate, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the values that ``template`` keeps from the response. Raises ``DeliveryError``."""
        login_variables = await self._ensure_login()
        try:
            return await self._send_once(template, {**variables, **login_variables})
        except ResponseError as error:
            if not self._login or error.status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise
        if self._login_variables is login_variables:  # otherwise another camera has renewed it
            self._login_variables = None
        return await self._send_once(template, {**variables, **await self._ensure_login()})

    async def _ensure_login(self) -> dict[str, str]:
        async with self._login_lock:
            if self._login and self._login_variables is None:
                self._http_session.cookie_jar.clear()
                try:
                    self._login_variables = await self._send_once(self._login, {})
                except DeliveryError as error:
                    raise DeliveryError(f"login failed: {error}") from None
            return {} if self._login_variables is None else self._login_variables

    async def _send_once(self, template: RequestTemplate, variables: Mapping[str, str]) -> dict[str, str]:
        path, query, headers, body = template.render_request({**self._credentials, **variables})
        if self._endpoint.username and not self._login and not template.variable_names & CREDENTIAL_VARIABLES:
            headers.setdefault("Authorization", format_basic_authorization(self._endpoint))
        base = self._endpoint.url
        url = base._replace(
            path=base.path.rstrip("/") + path if path else base.path, query="&".join(filter(None, (base.query, query)))
        )
        with translate_http_errors():
            async with self._http_session.request(
                template.method, encode_url(url), headers=headers, data=body, allow_redirects=False
            ) as response:
                return _parse_response(template, response.status, await _read_body(response))


async def _read_body(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while chunk := await response.content.read(_MAX_RESPONSE_BYTES - len(body)):
        body += chunk
    return body.decode(errors="replace")


def _parse_response(template: RequestTemplate, status: int, body: str) -> dict[str, str]:
    if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        raise ResponseError(f"HTTP status {status}", status)
    if template.failure_pattern and template.failure_pattern.search(body):
        raise ResponseError(f"the response matches failure_pattern {template.failure_pattern.pattern!r}", status)
    values = {}
    for name, path in template.keep.items():
        try:
            value = json.loads(body)
            for key in path.split("."):
                value = value[int(key) if isinstance(value, list) else key]
        except ValueError, LookupError, TypeError:
            value = None
        if not isinstance(value, str | int | float):
            raise ResponseError(f"the response is not JSON with a value at {path!r}", status)
        values[name] = str(value)
    return values
