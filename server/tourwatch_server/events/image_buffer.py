"""The images of events until they are stored, or for good on a server without a store. Encodes them on its thread."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tourwatch_server.codec.image_encoder import convert_to_jpeg
from tourwatch_server.domain.events import Event
from tourwatch_server.domain.frames import ImageData
from tourwatch_server.domain.responses import EventImage

MAX_BUFFERED_BYTES = 128 * 2**20  # of JPEGs; more outlasts a longer outage of the store, outside the models' budget
_MAX_QUEUED_IMAGES = 32  # beyond this, the caller encodes, so that raw frames cannot fill the memory


class LazyJpeg:
    """A frame that is encoded once, on first use, for all of its events. Thread-safe."""

    def __init__(self, data: ImageData) -> None:
        self._data: ImageData | None = data
        self._jpeg = b""
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyJpeg, (self._data or self._jpeg,)

    def encode(self) -> bytes:
        with self._lock:
            if self._data is not None:
                self._jpeg, self._data = convert_to_jpeg(self._data), None
            return self._jpeg


@dataclass(eq=False, slots=True)
class BufferedImage:
    event: Event  # the event's first phase, with the frame and the blobs of this image
    jpeg: LazyJpeg
    size_bytes: int = 0  # as counted by the buffer, once it is encoded


def create_event_image(event: Event, jpeg: bytes) -> EventImage:
    assert event.frame
    return EventImage(jpeg, event.frame, event.blobs)


class ImageBuffer:
    """Holds one image per event, and drops the oldest above ``max_bytes``. Thread-safe."""

    def __init__(self) -> None:
        self.max_bytes = MAX_BUFFERED_BYTES
        self._images: dict[str, BufferedImage] = {}  # by event id, oldest event first
        self._total_bytes = self._queued_count = 0
        self._lock = threading.Lock()
        self._encoder = ThreadPoolExecutor(1, "image encoder")

    def __len__(self) -> int:
        return len(self._images)

    def get_image(self, event_id: str) -> BufferedImage | None:
        return self._images.get(event_id)

    def get_oldest_images(self, max_count: int) -> list[BufferedImage]:
        with self._lock:
            return list(islice(self._images.values(), max_count))

    def put_image(self, image: BufferedImage) -> None:
        """Add the image of an event, or replace it."""
        with self._lock:
            if previous := self._images.get(image.event.event_id):
                self._total_bytes -= previous.size_bytes
            self._images[image.event.event_id] = image
            self._queued_count += 1
        if self._queued_count > _MAX_QUEUED_IMAGES:
            self._encode_image(image)
        else:
            self._encoder.submit(self._encode_image, image)

    def remove_images(self, images: list[BufferedImage]) -> None:
        """Remove ``images``, but not the ones that have replaced them."""
        with self._lock:
            for image in images:
                self._remove_image(image)

    def remove_camera_images(self, camera_id: str) -> None:
        with self._lock:
            for image in [image for image in self._images.values() if image.event.camera_id == camera_id]:
                self._remove_image(image)

    def _encode_image(self, image: BufferedImage) -> None:
        try:
            size_bytes = len(image.jpeg.encode())
        finally:
            with self._lock:
                self._queued_count -= 1
        with self._lock:
            if self._images.get(image.event.event_id) is image:
                image.size_bytes = size_bytes
                self._total_bytes += size_bytes
            while self._total_bytes > self.max_bytes:
                self._remove_image(next(iter(self._images.values())))

    def _remove_image(self, image: BufferedImage) -> None:
        if self._images.get(image.event.event_id) is image:
            del self._images[image.event.event_id]
            self._total_bytes -= image.size_bytes
