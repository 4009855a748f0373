"""Writes the image of each event of a run, with its blobs."""

import json
from contextlib import suppress

from tourwatch import Client, Event, EventPhase, NotFoundError
from tourwatch_server.cli.run.output_directory import OutputDirectory


class EventImageWriter:
    """An open event's image is written at its end, since the server replaces it with better frames until then."""

    def __init__(self, client: Client, output_directory: OutputDirectory) -> None:
        self._client, self._output_directory = client, output_directory
        self._stems: dict[str, str] = {}  # of the files, by event id
        self._pending_ids: set[str] = set()

    def record_event(self, event: Event) -> str | None:
        """Returns the relative path of the event's image, or None if it has none."""
        if event.has_image and event.id not in self._stems:
            self._stems[event.id] = f"events/{len(self._stems) + 1}"
            self._pending_ids.add(event.id)
        if event.phase is not EventPhase.STARTED and event.id in self._pending_ids:
            self._write_image(event.id)
        return f"{self._stems[event.id]}.jpg" if event.id in self._stems else None

    def write_pending_images(self) -> None:
        """Call it before the camera is deleted, which deletes its images."""
        for event_id in list(self._pending_ids):
            self._write_image(event_id)

    def _write_image(self, event_id: str) -> None:
        self._pending_ids.remove(event_id)
        with suppress(NotFoundError):  # the server's retention limit has removed it
            frame, stem = self._client.get_event_frame(event_id), self._stems[event_id]
            fields = {"id": event_id, "timestamp": frame.timestamp, "blobs": [blob.to_dict() for blob in frame.blobs]}
            self._output_directory.write_file(f"{stem}.jpg", frame.jpeg)
            self._output_directory.write_file(f"{stem}.json", json.dumps(fields).encode() + b"\n")
