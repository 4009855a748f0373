"""The console's HTTP routes. Those under /api/call are the unary gRPC methods, in protobuf's JSON mapping."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message

from tourwatch_models.types import Image
from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.api.console.preview import PreviewSubscriptions, encode_jpeg
from tourwatch_server.api.console.security import authorize_request
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.codec.events import encode_event
from tourwatch_server.codec.methods import (
    Response,
    decode_request,
    encode_response,
    get_request_type,
    get_response_type,
)
from tourwatch_server.codec.png import encode_alpha_overlay
from tourwatch_server.domain.events import Event
from tourwatch_server.errors import ForbiddenError, InvalidInputError, NotFoundError, NotReadyError, quote_value
from tourwatch_server.presets.model_handle import ModelHandle
from tourwatch_server.service import Service

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MAX_RECENT_EVENTS = 30
_MAX_THUMBNAIL_PIXELS = 480 * 360


class _ImageRoute(NamedTuple):
    get_image: Callable[[ModelHandle], Image | None]
    encode_image: Callable[[Image], bytes]
    content_type: str


_IMAGE_ROUTES = {
    "thumbnail": _ImageRoute(
        ModelHandle.get_background_image, partial(encode_jpeg, max_pixels=_MAX_THUMBNAIL_PIXELS), "image/jpeg"
    ),
    "background": _ImageRoute(ModelHandle.get_background_image, encode_jpeg, "image/jpeg"),
    "threshold-map": _ImageRoute(ModelHandle.get_threshold_map, encode_alpha_overlay, "image/png"),
}


class Console:
    def __init__(self, service: Service, authorizer: TokenAuthorizer, grpc_address: str) -> None:
        self._service, self._authorizer = service, authorizer
        self._grpc_port = grpc_address.rpartition(":")[2]
        self._previews = PreviewSubscriptions(service)

    def create_routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._get_index_page),
            web.static("/static", _STATIC_DIRECTORY),
            web.get("/api/session", self._get_session),
            web.post("/api/call/{method}", self._call_method),
            web.get("/api/frame", self._get_latest_frame),
            web.get(f"/api/{{image:{'|'.join(_IMAGE_ROUTES)}}}", self._get_model_image),
            web.get("/api/events", self._get_recent_events),
            web.get("/api/open-events", self._get_open_events),
        ]

    async def _get_index_page(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC_DIRECTORY / "index.html")

    async def _get_session(self, request: web.Request) -> web.Response:
        authorize_request(request, self._authorizer, write=False)
        try:
            authorize_request(request, self._authorizer, write=True)
            may_write = True
        except ForbiddenError:
            may_write = False
        session = {"may_write": may_write, "has_tokens": self._authorizer.requires_token, "grpc_port": self._grpc_port}
        return web.json_response(session)

    async def _call_method(self, request: web.Request) -> web.Response:
        name = request.match_info["method"]
        method = self._service.methods.get(name)
        authorize_request(request, self._authorizer, write=method is None or method.writes)
        if method is None:
            raise NotFoundError(f"there is no method {quote_value(name)}")
        try:
            message = json_format.Parse(await request.read(), get_request_type(name)())
        except (json_format.ParseError, UnicodeDecodeError) as error:
            raise InvalidInputError(f"the body is not a {name}Request in JSON: {quote_value(str(error))}") from None
        response = await method.call(decode_request(name, message.SerializeToString()))
        return self._create_json_response(await asyncio.to_thread(_format_response, name, response))

    async def _get_latest_frame(self, request: web.Request) -> web.Response:
        camera_id, preset_id = self._authorize_preset_query(request)
        displayed_frame_id = request.query.get("displayed_frame_id")
        return web.json_response(await self._previews.poll_frame(camera_id, preset_id, displayed_frame_id))

    async def _get_model_image(self, request: web.Request) -> web.Response:
        camera_id, preset_id = self._authorize_preset_query(request)
        get_image, encode_image, content_type = _IMAGE_ROUTES[request.match_info["image"]]
        image = await self._service.query_camera(camera_id, partial(_read_model_image, preset_id, get_image))
        if image is None:
            raise NotReadyError(f"preset {quote_value(preset_id)} has learnt nothing yet")
        return web.Response(body=await asyncio.to_thread(encode_image, image), content_type=content_type)

    async def _get_recent_events(self, request: web.Request) -> web.Response:
        camera_id, preset_id = self._authorize_preset_query(request)
        log = self._service.context.events
        events = await asyncio.to_thread(log.get_recent_events, camera_id, preset_id, _MAX_RECENT_EVENTS)
        return self._create_json_response(_format_events(events))

    async def _get_open_events(self, request: web.Request) -> web.Response:
        """Return the open events of all cameras, which a new watcher receives before its first heartbeat."""
        authorize_request(request, self._authorizer, write=False)
        events = []
        async with contextlib.aclosing(self._service.watch_events("", "")) as updates:
            async for update in updates:
                if not isinstance(update.content, Event):
                    break
                events.append(update.content)
        return self._create_json_response(await asyncio.to_thread(_format_events, events))

    def _authorize_preset_query(self, request: web.Request) -> tuple[str, str]:
        """Return the camera id and the preset id from the query string."""
        authorize_request(request, self._authorizer, write=False)
        return request.query.get("camera", ""), request.query.get("preset", "")

    def _create_json_response(self, text: str) -> web.Response:
        # The page computes ages from the server's time, since the browser's clock may be wrong.
        return web.json_response(text=text, headers={"X-Server-Time": str(self._service.context.clock.wall())})


def _read_model_image(preset_id: str, get_image: Callable[[ModelHandle], Image | None], camera: Camera) -> Image | None:
    return get_image(camera.get_preset(preset_id).model)


def _format_response(method_name: str, response: Response | bytes) -> str:
    return _format_message(get_response_type(method_name).FromString(encode_response(method_name, response)))


def _format_events(events: Iterable[Event]) -> str:
    return f"[{','.join(_format_message(encode_event(event)) for event in events)}]"


def _format_message(message: Message) -> str:
    return json_format.MessageToJson(message, preserving_proto_field_name=True, indent=None)
