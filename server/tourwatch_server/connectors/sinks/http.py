"""The HTTP client code that webhooks and triggers share."""

import base64
import contextlib
import string
from collections.abc import Iterator
from urllib.parse import SplitResult, quote

import aiohttp
from yarl import URL

from tourwatch_server.connectors.config import TlsConfig
from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.connectors.sinks.base import DeliveryError

_REQUEST_TIMEOUT_SECONDS = 10.0  # shorter retries a hung request sooner, and sends duplicates to a slow endpoint


def create_http_session(tls: TlsConfig | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls.create_ssl_context() if tls else True),
        cookie_jar=aiohttp.CookieJar(unsafe=True),  # the default ignores cookies from a host that is an IP address
        timeout=aiohttp.ClientTimeout(total=_REQUEST_TIMEOUT_SECONDS),
    )


@contextlib.contextmanager
def translate_http_errors() -> Iterator[None]:
    """Raise ``DeliveryError`` for a request that gets no complete response."""
    try:
        yield
    except TimeoutError:
        raise DeliveryError("timed out") from None
    except aiohttp.ClientError as error:  # its text may include the URL
        raise DeliveryError(f"request failed ({type(error).__name__})") from None


def encode_url(url: SplitResult) -> URL:
    """Escape only the characters that are invalid in a request line, so that a signed URL stays valid."""
    path, query = (quote(part, safe=string.punctuation) for part in (url.path, url.query))
    return URL(url._replace(path=path, query=query).geturl(), encoded=True)


def format_basic_authorization(endpoint: Endpoint) -> str:
    return f"Basic {base64.b64encode(f'{endpoint.username}:{endpoint.password}'.encode()).decode()}"
