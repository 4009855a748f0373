"""Serialises messages as ONVIF ``tt:MetadataStream`` documents."""

import itertools
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, tostring

from tourwatch import Blob, Event, EventKind, Point
from tourwatch_server.connectors.messages import Message

_NAMESPACES = {
    "xmlns:tt": "http://www.onvif.org/ver10/schema",
    "xmlns:wsnt": "http://docs.oasis-open.org/wsn/b-2",
    "xmlns:tw": "urn:tourwatch:topics",
}
_XML_DECLARATION = "<?xml version='1.0' encoding='UTF-8'?>\n"
# XML 1.0 cannot represent these, and ElementTree writes them unchanged.
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TOPIC_DIALECT = "http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet"
_FIRST_UNTRACKED_OBJECT_ID = 1 << 30  # above the track ids
_SOURCE_KEYS = ("camera", "preset", "preset_name", "zone", "tripwire")
_DATA_KEYS = ("id", "phase", "end_reason", "detail", "direction", "has_image", "state", "reason", "armed", "count")
_KINDS_WITH_FRAME = (
    EventKind.MOTION,
    EventKind.STATIONARY,
    EventKind.LINE_CROSSED,
    EventKind.OBJECT_LEFT,
    EventKind.OBJECT_REMOVED,
)


class MetadataSerializer:
    """Serialises the messages of one sink.

    Args:
        stream_ids: Maps each camera id to the SourceStreamID by which Milestone's AI Bridge identifies the camera.
        frames_only: Omit the ``tt:Event`` elements.
    """

    def __init__(self, stream_ids: Mapping[str, str], frames_only: bool) -> None:
        self._stream_ids, self._frames_only = stream_ids, frames_only
        self._object_ids = itertools.count(_FIRST_UNTRACKED_OBJECT_ID)

    def serialize_message(self, message: Message) -> bytes | None:
        """Return a UTF-8 XML document, or None if it would be empty."""
        root = Element("tt:MetadataStream", _NAMESPACES)
        if isinstance(message, Event) and message.kind in _KINDS_WITH_FRAME:
            SubElement(root, "tt:VideoAnalytics").append(self._build_frame(message))
        if not self._frames_only:
            SubElement(root, "tt:Event").append(_build_notification(message))
        if not len(root):
            return None
        return (_XML_DECLARATION + _INVALID_XML_CHARACTERS.sub(" ", tostring(root, "unicode"))).encode()

    def _build_frame(self, event: Event) -> Element:
        """An end event has no blobs, and its empty frame clears the boxes in the VMS."""
        capture_time = event.time if event.timestamp is None else datetime.fromtimestamp(event.timestamp, UTC)
        stream_id = self._stream_ids.get(event.camera, event.camera)
        frame = Element("tt:Frame", UtcTime=_format_utc(capture_time), SourceStreamID=stream_id)
        blobs_by_object: dict[int, list[Blob]] = {}  # the fragments of an object share its track id
        for blob in event.blobs:
            blobs_by_object.setdefault(blob.track_id or next(self._object_ids), []).append(blob)
        for object_id, blobs in blobs_by_object.items():
            SubElement(frame, "tt:Object", ObjectId=str(object_id)).append(_build_appearance(blobs, event))
        return frame


def _build_appearance(blobs: list[Blob], event: Event) -> Element:
    def normalize_point(point: Point) -> tuple[str, str]:
        """Convert pixels to ONVIF coordinates: -1 to 1, with y up."""
        return f"{2 * point.x / event.width - 1:.4f}", f"{1 - 2 * point.y / event.height:.4f}"

    boxes, areas = [blob.box for blob in blobs], [blob.area for blob in blobs]
    left, top = normalize_point(Point(min(box.x for box in boxes), min(box.y for box in boxes)))
    right, bottom = normalize_point(
        Point(max(box.x + box.width for box in boxes), max(box.y + box.height for box in boxes))
    )
    x, y = normalize_point(
        Point(fmean([blob.centre.x for blob in blobs], areas), fmean([blob.centre.y for blob in blobs], areas))
    )
    appearance = Element("tt:Appearance")
    shape = SubElement(appearance, "tt:Shape")
    SubElement(shape, "tt:BoundingBox", left=left, top=top, right=right, bottom=bottom)
    SubElement(shape, "tt:CenterOfGravity", x=x, y=y)
    candidate = SubElement(SubElement(appearance, "tt:Class"), "tt:ClassCandidate")
    SubElement(candidate, "tt:Type").text = "Other"
    SubElement(candidate, "tt:Likelihood").text = f"{max(blob.score for blob in blobs):.2f}"
    return appearance


def _build_notification(message: Message) -> Element:
    fields = message.to_dict()
    notification = Element("wsnt:NotificationMessage")
    SubElement(
        notification, "wsnt:Topic", Dialect=_TOPIC_DIALECT
    ).text = f"tw:Tourwatch/{_to_pascal_case(fields['kind'])}"
    content = SubElement(SubElement(notification, "wsnt:Message"), "tt:Message", UtcTime=_format_utc(message.time))
    for tag, names in (("tt:Source", _SOURCE_KEYS), ("tt:Data", _DATA_KEYS)):
        items = SubElement(content, tag)
        for name in names:
            if (value := fields.get(name)) not in (None, ""):
                text = str(value).lower() if isinstance(value, bool) else str(value)
                SubElement(items, "tt:SimpleItem", Name=_to_pascal_case(name), Value=text)
    return notification


def _to_pascal_case(name: str) -> str:
    return name.title().replace("_", "")


def _format_utc(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
