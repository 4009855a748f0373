"""Fetches events' images for the sinks that carry them."""

import asyncio
import logging
from datetime import UTC, datetime

from tourwatch import AsyncClient, Event, EventPhase, NotFoundError, TourwatchError

# The server stores an image after it publishes the event. Longer loses fewer images, and delays the alarm.
_IMAGE_TIMEOUT_SECONDS = 2.0
_RETRY_DELAY_SECONDS = 0.1
_MAX_STORING_SECONDS = 30.0  # the missing image of an older event has expired, so it is not waited for

_logger = logging.getLogger(__name__)


async def fetch_event_image(client: AsyncClient, event: Event) -> bytes | None:
    """Return the JPEG of a start or an instant event. None if there is none in time: the alarm matters more."""
    if not event.has_image or event.phase is EventPhase.ENDED:
        return None
    try:
        async with asyncio.timeout(_IMAGE_TIMEOUT_SECONDS):
            while True:
                try:
                    return await client.get_event_image(event.id)
                except NotFoundError:
                    if (datetime.now(UTC) - event.time).total_seconds() > _MAX_STORING_SECONDS:
                        raise
                    await asyncio.sleep(_RETRY_DELAY_SECONDS)
    except (TourwatchError, TimeoutError) as error:
        _logger.warning("event %s is sent without its image: %s", event.id, str(error) or "timed out")
        return None
