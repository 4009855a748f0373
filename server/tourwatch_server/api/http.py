"""The HTTP applications: metrics, the console and probes."""

import asyncio
import ssl
from collections.abc import Callable

from aiohttp import web
from prometheus_client import generate_latest

from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.api.console.routes import Console
from tourwatch_server.api.console.security import check_host, security_middleware
from tourwatch_server.config import split_address
from tourwatch_server.errors import RequestError
from tourwatch_server.service import Service

_METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def create_probe_app(is_ready: Callable[[], bool]) -> web.Application:
    """Return an application with only /healthz and /readyz, which need no token."""

    async def get_liveness(request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def get_readiness(request: web.Request) -> web.Response:
        return web.Response(text="ready\n") if is_ready() else web.Response(text="not ready\n", status=503)

    app = web.Application()
    app.add_routes([web.get("/healthz", get_liveness), web.get("/readyz", get_readiness)])
    return app


def create_main_app(
    service: Service, authorizer: TokenAuthorizer, grpc_address: str, is_ready: Callable[[], bool]
) -> web.Application:
    """Return an application with the probes, /metrics, event images, and the console for ``grpc_address``."""

    def authorize_read(request: web.Request) -> None:
        try:
            authorizer.authorize(request.headers.get("Authorization"), write=False)
        except RequestError as error:
            raise web.HTTPUnauthorized(text=str(error), headers={"WWW-Authenticate": "Bearer"}) from None

    async def get_event_image(request: web.Request) -> web.Response:
        # For any program, so without the console's header. The resource policy keeps other sites from embedding it.
        check_host(request, authorizer)
        authorize_read(request)
        image = await service.get_event_image(request.match_info["event_id"])
        return web.Response(body=image.jpeg, content_type="image/jpeg")

    async def get_metrics(request: web.Request) -> web.Response:
        authorize_read(request)
        body = await asyncio.to_thread(generate_latest, service.context.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": _METRICS_CONTENT_TYPE})

    app = create_probe_app(is_ready)
    app.middlewares.append(security_middleware)
    app.add_routes([web.get("/metrics", get_metrics), web.get("/api/events/{event_id}/image", get_event_image)])
    app.add_routes(Console(service, authorizer, grpc_address).create_routes())
    return app


async def start_listening(runner: web.AppRunner, address: str, ssl_context: ssl.SSLContext | None = None) -> str:
    """Serve on ``address`` (HOST:PORT), and return it with the port that was bound."""
    await runner.setup()
    try:
        await web.TCPSite(runner, *split_address(address), ssl_context=ssl_context).start()
    except OSError as error:
        raise OSError(f"cannot listen on {address}: the port is in use, or the address is not local") from error
    return f"{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
