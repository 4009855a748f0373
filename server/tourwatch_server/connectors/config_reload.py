"""Detects changes of the config file."""

import asyncio
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from tourwatch_server.connectors.config import LoadedConfig, load_valid_cameras

# Polling also follows a renamed file and Kubernetes' symbolic links. Shorter applies a change sooner.
_POLL_INTERVAL_SECONDS = 1.0

_logger = logging.getLogger(__name__)


async def watch_config_file(path: Path, loaded_content: bytes) -> AsyncIterator[LoadedConfig]:
    """Yield the config whenever the file's content has changed from ``loaded_content``. Errors are logged."""
    previous_content: bytes | None = loaded_content
    while True:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        try:
            content = await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            if previous_content is not None:
                _logger.warning("cannot read %s (%s); the cameras are unchanged", path, error.strerror)
            previous_content = None
            continue
        is_stable, previous_content = content == previous_content, content  # otherwise it may be half written
        if is_stable and content != loaded_content:
            loaded_content = content
            try:
                yield await asyncio.to_thread(load_valid_cameras, path)
            except (ValueError, OSError) as error:
                _logger.error("%s; the cameras are unchanged", error)
