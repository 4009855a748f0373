"""The sink that sends one HTTP POST per message."""

import contextlib
from collections.abc import Mapping
from http import HTTPStatus

import aiohttp

from tourwatch import AsyncClient, Event
from tourwatch_server.connectors.config import WebhookConfig
from tourwatch_server.connectors.event_images import fetch_event_image
from tourwatch_server.connectors.messages import Message, serialize_json
from tourwatch_server.connectors.sinks.base import DeliveryError, MessageRejectedError, QueuedSink
from tourwatch_server.connectors.sinks.http import (
    create_http_session,
    encode_url,
    format_basic_authorization,
    translate_http_errors,
)
from tourwatch_server.connectors.sinks.metadata_stream import MetadataSerializer

# These mean that the message is invalid. Any other failure, a wrong token or path included, is retried.
_REJECTION_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class WebhookSink(QueuedSink):
    """``stream_ids`` maps camera ids to SourceStreamID values, for the ONVIF format. ``client`` fetches images."""

    def __init__(self, name: str, config: WebhookConfig, stream_ids: Mapping[str, str], client: AsyncClient) -> None:
        super().__init__(f"webhook {name!r} at {config.endpoint}", config.queue)
        self._config, self._client = config, client
        self._url, self._headers = encode_url(config.endpoint.url), _build_headers(config)
        self._serialize = (
            MetadataSerializer(stream_ids, config.frames_only).serialize_message
            if config.format == "onvif"
            else serialize_json
        )
        self._session: aiohttp.ClientSession

    async def run(self) -> None:
        async with create_http_session(self._config.tls) as self._session:
            await super().run()

    async def deliver_message(self, message: Message) -> None:
        if (
            self._config.images
            and isinstance(message, Event)
            and (image := await fetch_event_image(self._client, message))
        ):
            with contextlib.suppress(MessageRejectedError):  # it may be too large only with its image
                return await self._post_body(serialize_json(message, image))
        if (body := self._serialize(message)) is not None:
            await self._post_body(body)
        return None

    async def _post_body(self, body: bytes) -> None:
        with translate_http_errors():
            # A redirect would turn the POST into a GET, and the message would count as delivered.
            async with self._session.post(
                self._url, data=body, headers=self._headers, allow_redirects=False
            ) as response:
                status = response.status
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            raise (MessageRejectedError if status in _REJECTION_STATUSES else DeliveryError)(f"HTTP status {status}")


def _build_headers(config: WebhookConfig) -> dict[str, str]:
    headers = {"Content-Type": "text/xml" if config.format == "onvif" else "application/json"}
    if config.token:
        headers["Authorization"] = f"Bearer {config.token.get_secret_value().strip()}"
    elif config.endpoint.username:
        headers["Authorization"] = format_basic_authorization(config.endpoint)
    return headers
