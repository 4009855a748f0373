"""The sink that appends one JSON object per line to a file or to standard output."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from tourwatch_server.connectors.config import JsonLinesConfig
from tourwatch_server.connectors.messages import Message, serialize_json
from tourwatch_server.connectors.sinks.base import DeliveryError, QueuedSink

_STDOUT_DESCRIPTOR = 1


class JsonLinesSink(QueuedSink):
    def __init__(self, config: JsonLinesConfig) -> None:
        super().__init__("json_lines", config.queue)
        self._path = config.path
        self._executor = ThreadPoolExecutor(1, "tourwatch-lines")  # a write to a full pipe blocks

    async def deliver_message(self, message: Message) -> None:
        try:
            await asyncio.wrap_future(self._executor.submit(self._append_line, serialize_json(message) + b"\n"))
        except OSError as error:
            raise DeliveryError(f"cannot write to {self._path} ({error.strerror})") from None

    def _append_line(self, line: bytes) -> None:
        """The file is opened for each line, so that it can be rotated at any time."""
        is_file = str(self._path) != "-"
        with self._path.open("ab", 0) if is_file else open(_STDOUT_DESCRIPTOR, "wb", 0, closefd=False) as file:
            written_bytes = 0
            try:
                while written_bytes < len(line):
                    written_bytes += os.write(file.fileno(), line[written_bytes:])
            except OSError:
                if written_bytes and file.seekable():  # remove the partial line before the retry
                    file.truncate(file.seek(-written_bytes, os.SEEK_CUR))
                raise
