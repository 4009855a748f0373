"""SOAP 1.2 calls to one camera, with HTTP Digest and WS-UsernameToken authentication."""

import base64
import hashlib
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import aiohttp

from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.video.tls import CameraTls

_REQUEST_TIMEOUT_SECONDS = 10.0
_MAX_RESPONSE_BYTES = 4 << 20
_WSS_PREFIX = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
_AUTHENTICATION_FAULT_CODES = {"NotAuthorized", "FailedAuthentication", "InvalidSecurity", "InvalidSecurityToken"}
_UNSUPPORTED_FAULT_CODES = {"ActionNotSupported", "NoStatus", "PTZNotSupported"}


class OnvifError(Exception):
    """The message omits the camera's own text, which may echo the credentials."""


class OnvifResponseError(OnvifError):
    """The camera responded, but not with the result."""


class OnvifAuthenticationError(OnvifResponseError):
    pass


class OnvifUnsupportedError(OnvifResponseError):
    pass


class SoapClient:
    """Sends every request to the host and port of ``endpoint``. Call ``aclose`` when done."""

    def __init__(self, endpoint: Endpoint, tls: CameraTls) -> None:
        self.clock_offset = timedelta()
        """The camera's clock minus ours. It rejects a token whose timestamp disagrees with its clock."""
        self.http_clock_offset = timedelta()
        """The same, from the Date header of the latest response that had one."""
        self._endpoint, self._tls = endpoint, tls
        self._sends_token = bool(endpoint.username)
        digest = [aiohttp.DigestAuthMiddleware(endpoint.username, endpoint.password)] if endpoint.username else []
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls.create_ssl_context() if endpoint.url.scheme == "https" else True),
            timeout=aiohttp.ClientTimeout(total=_REQUEST_TIMEOUT_SECONDS),
            middlewares=digest,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def call_operation(self, path: str, namespace: str, operation: str, **arguments: str) -> Element:
        """Return the response element of ``operation``, at the service with the URL ``path``. Raises OnvifError."""
        try:
            return await self.send_request(path, namespace, operation, arguments, with_token=self._sends_token)
        except OnvifAuthenticationError:
            if not self._endpoint.username:
                raise
        # A camera that uses HTTP Digest may reject any token, and others need one.
        response = await self.send_request(path, namespace, operation, arguments, with_token=not self._sends_token)
        self._sends_token = not self._sends_token
        return response

    async def send_request(
        self, path: str, namespace: str, operation: str, arguments: dict[str, str], *, with_token: bool
    ) -> Element:
        """One attempt of ``call_operation``. An HTTP Digest challenge is answered regardless of ``with_token``."""
        fields = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in arguments.items())
        envelope = (
            '<?xml version="1.0" encoding="utf-8"?><s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope">'
            f"{self._format_security_header() if with_token else ''}"
            f'<s:Body><{operation} xmlns="{namespace}">{fields}</{operation}></s:Body></s:Envelope>'
        )
        try:
            status, body = await self._post_envelope(path, envelope, f"{namespace}/{operation}")
        except TimeoutError:
            raise OnvifError("timed out") from None
        except aiohttp.ClientSSLError:
            raise OnvifError(self._tls.describe_failure()) from None
        except aiohttp.ClientConnectorError as error:
            raise OnvifError(f"cannot connect ({error.strerror})") from None
        except aiohttp.ClientError as error:
            raise OnvifError(f"{operation} failed ({type(error).__name__})") from None
        return _parse_response(operation, status, body)

    async def _post_envelope(self, path: str, envelope: str, action: str) -> tuple[int, bytes]:
        url, body = f"{self._endpoint}/{path.lstrip('/')}", bytearray()
        headers = {"Content-Type": f'application/soap+xml; charset=utf-8; action="{action}"'}
        try:
            response = await self._session.post(url, data=envelope.encode(), headers=headers, allow_redirects=False)
        except aiohttp.ServerDisconnectedError, aiohttp.ClientConnectionResetError:  # it closed an idle connection
            response = await self._session.post(url, data=envelope.encode(), headers=headers, allow_redirects=False)
        async with response:
            with suppress(ValueError, TypeError):
                self.http_clock_offset = parsedate_to_datetime(response.headers.get("Date", "")) - datetime.now(UTC)
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_RESPONSE_BYTES:
                    raise OnvifResponseError(f"the response exceeds {_MAX_RESPONSE_BYTES} bytes")
        return response.status, bytes(body)

    def _format_security_header(self) -> str:
        nonce, created = secrets.token_bytes(16), f"{datetime.now(UTC) + self.clock_offset:%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha1(nonce + (created + self._endpoint.password).encode()).digest()
        return (
            f'<s:Header><Security xmlns="{_WSS_PREFIX}-wssecurity-secext-1.0.xsd"><UsernameToken>'
            f"<Username>{escape(self._endpoint.username)}</Username>"
            f'<Password Type="{_WSS_PREFIX}-username-token-profile-1.0#PasswordDigest">'
            f"{base64.b64encode(digest).decode()}</Password>"
            f'<Nonce EncodingType="{_WSS_PREFIX}-soap-message-security-1.0#Base64Binary">'
            f"{base64.b64encode(nonce).decode()}</Nonce>"
            f'<Created xmlns="{_WSS_PREFIX}-wssecurity-utility-1.0.xsd">{created}</Created>'
            "</UsernameToken></Security></s:Header>"
        )


def _parse_response(operation: str, status: int, body: bytes) -> Element:
    content = None
    with suppress(ElementTree.ParseError):
        # Some cameras put names in a legacy encoding, which must not invalidate the whole document.
        content = ElementTree.fromstring(body.decode("utf-8-sig", "replace").strip()).find("{*}Body/*")
    values = [] if content is None else content.findall("{*}Code//{*}Subcode/{*}Value")
    codes = {code for value in values if (code := (value.text or "").strip().rpartition(":")[2]).isalnum()}
    if status == HTTPStatus.UNAUTHORIZED or codes & _AUTHENTICATION_FAULT_CODES:
        raise OnvifAuthenticationError("the username or the password is wrong")
    if content is not None and content.tag.endswith("}Fault"):
        error_type = OnvifUnsupportedError if codes & _UNSUPPORTED_FAULT_CODES else OnvifResponseError
        raise error_type(f"{operation} gave a SOAP fault ({', '.join(sorted(codes)) or 'no code'})")
    if status != HTTPStatus.OK or content is None:
        raise OnvifResponseError(f"{operation} gave HTTP status {status} without a result; check the port")
    return content
