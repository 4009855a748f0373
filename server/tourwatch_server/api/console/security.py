"""Protects the console against cross-site requests and DNS rebinding, and maps errors to HTTP statuses."""

import ipaddress

from aiohttp import web
from aiohttp.typedefs import Handler
from grpc import StatusCode

from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.errors import ForbiddenError, quote_value, to_request_error

# A cross-origin request with a custom header needs a CORS preflight, which this server never approves.
CSRF_HEADER = "X-Tourwatch-Console"

_HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.ABORTED: 412,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def authorize_request(request: web.Request, authorizer: TokenAuthorizer, *, write: bool) -> None:
    """Raise unless ``request`` comes from the console's page, with a token that permits a read or a ``write``."""
    if CSRF_HEADER not in request.headers:
        raise ForbiddenError("only the console's own page may make this call; programs use the gRPC API")
    check_host(request, authorizer)
    authorizer.authorize(request.headers.get("Authorization"), write=write)


def check_host(request: web.Request, authorizer: TokenAuthorizer) -> None:
    """Raise if ``request`` may come from another site that has pointed its own name at this server."""
    host = request.url.host or ""
    # With DNS rebinding another site becomes same-origin, but it has neither a token nor a valid certificate.
    if not authorizer.requires_token and not request.secure and not _is_localhost_or_ip_address(host):
        raise ForbiddenError(
            f"without tokens or TLS, open the console as localhost or by IP address, not {quote_value(host)}"
        )


@web.middleware
async def security_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Add security headers, and keep the text of unexpected exceptions out of responses."""
    try:
        response = await handler(request)
    except web.HTTPException, ConnectionResetError:  # a response from the router, or a disconnected client
        raise
    except Exception as error:
        request_error = to_request_error(f"{request.method} {quote_value(request.path)}", error)
        response = web.Response(text=str(request_error), status=_HTTP_STATUSES.get(request_error.code, 500))
    response.headers.update(_SECURITY_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if isinstance(response, web.FileResponse) else "no-store"
    return response


def _is_localhost_or_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return True
