"""The interface of a frame source."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from tourwatch import Image


class SourceError(OSError):
    """A source cannot be opened, or has disconnected. The message contains no password."""


@dataclass(frozen=True)
class SourceFrame:
    number: int
    """Strictly increasing: counted from 1, or parsed from the names of numbered image files."""
    time: float
    """Seconds since the first frame, on the source's clock."""
    image: Image | None
    """In a form that the SDK accepts. None if the frame cannot be decoded."""
    error: str = ""
    """Why ``image`` is None."""
    file_name: str | None = None
    """Set if the source is a directory of images, or several files."""


class FrameSource(Protocol):
    name: str
    """For messages. It contains no secret."""
    is_live: bool
    """The source may never end."""
    is_real_time: bool
    """The source sends each frame at capture time, with no backpressure from a slow consumer."""
    frame_count: int | None
    """Exact or estimated; None if unknown."""
    max_frame_number: int | None
    """An upper bound of ``SourceFrame.number``; None if unknown."""

    def read_frames(self) -> Generator[SourceFrame]:
        """Yield the frames. Call it only once: exhausting or closing the generator releases the source."""
