"""What the element attaches to buffers, and what it posts on the bus."""

import json

import numpy as np
from numpy.typing import NDArray

from tourwatch import Blob, Event, EventsMissed, Status, Verdict
from tourwatch.gstreamer.bindings import GLib, GObject, Gst, GstAnalytics, GstVideo, create_structure
from tourwatch.gstreamer.pixels import map_buffer

LABEL = "motion"  # as DL Streamer's gvamotiondetect has it
HAS_MASKS = hasattr(GstAnalytics, "SegmentationMtd")  # from GStreamer 1.26
_EVENT_FIELDS = (
    "kind",
    "phase",
    "id",
    "camera",
    "preset",
    "preset_name",
    "zone",
    "tripwire",
    "direction",
    "frame_id",
    "has_image",
    "end_reason",
    "detail",
)


def attach_status(buffer: Gst.Buffer, verdict: Verdict | None, no_verdict_reason: str) -> None:
    """Marks every buffer, so that "not processed" never looks like "no motion".

    A reference timestamp carries it, since the bindings can fill in no custom meta and both C and Python can read this.
    """
    if verdict is None:
        fields: dict[str, object] = {"judged": False, "status": "no_verdict", "reason": no_verdict_reason, "blobs": 0}
    else:
        fields = {
            "judged": verdict.status == Status.OK,
            "status": verdict.status.value,
            "reason": verdict.reason,
            "blobs": len(verdict.blobs),
            "preset": verdict.preset,
            "frame-id": verdict.frame_id,
        }
    reference = Gst.Caps.new_empty()
    reference.append_structure(create_structure("timestamp/x-tourwatch", fields))
    capture_time = round(verdict.timestamp * Gst.SECOND) if verdict else 0
    buffer.add_reference_timestamp_meta(reference, capture_time, Gst.CLOCK_TIME_NONE)


def attach_detections(buffer: Gst.Buffer, verdict: Verdict, with_mask: bool) -> None:
    mask = verdict.mask if with_mask else None
    if not verdict.blobs and mask is None:
        return
    analytics = _ensure_analytics_meta(buffer)
    existing_region_count = buffer.get_n_meta(GstVideo.video_region_of_interest_meta_api_get_type())
    tracked_detections = []
    for region_id, blob in enumerate(verdict.blobs, existing_region_count):
        region = GstVideo.buffer_add_video_region_of_interest_meta(buffer, LABEL, *blob.box)
        region.add_param(_create_detection_param(blob, verdict))
        region.add_param(create_structure("tourwatch", _get_blob_fields(blob)))
        if blob.track_id:  # where DL Streamer's gvatrack puts it, as a 32-bit integer
            region.add_param(create_structure("object_id", {"id": blob.track_id % 2**31}))
        if analytics is None:
            region.id = region_id
        else:
            region.id = analytics.add_od_mtd(GLib.quark_from_string(LABEL), *blob.box, blob.score)[1].id
            if blob.track_id:
                tracked_detections.append((region.id, blob.track_id))
    for detection_id, track_id in tracked_detections:  # afterwards, so that the regions' ids are consecutive
        _attach_track(analytics, detection_id, track_id)
    if analytics is not None and mask is not None:
        _attach_mask(analytics, mask)


def _ensure_analytics_meta(buffer: Gst.Buffer) -> "GstAnalytics.RelationMeta | None":
    if GstAnalytics is None:
        return None
    existing = GstAnalytics.buffer_get_analytics_relation_meta(buffer)
    return GstAnalytics.buffer_add_analytics_relation_meta(buffer) if existing is None else existing


def _create_detection_param(blob: Blob, verdict: Verdict) -> Gst.Structure:
    x, y, width, height = blob.box
    return create_structure(
        "detection",
        {
            "x_min": x / verdict.width,
            "x_max": (x + width) / verdict.width,
            "y_min": y / verdict.height,
            "y_max": (y + height) / verdict.height,
            "confidence": blob.score,
        },
    )


def _get_blob_fields(blob: Blob) -> dict[str, object]:
    return {
        "area": blob.area,
        "stationary": blob.stationary,
        "zones": json.dumps(blob.zones, ensure_ascii=False),
        "track-id": GObject.Value(GObject.TYPE_UINT64, blob.track_id),
    }


def _attach_track(analytics: "GstAnalytics.RelationMeta", detection_id: int, track_id: int) -> None:
    _, track = analytics.add_tracking_mtd(track_id, Gst.CLOCK_TIME_NONE)
    analytics.set_relation(GstAnalytics.RelTypes.RELATE_TO, detection_id, track.id)


def _attach_mask(analytics: "GstAnalytics.RelationMeta", mask: NDArray[np.uint8]) -> None:
    height, width = mask.shape
    mask_buffer = Gst.Buffer.new_allocate(None, mask.size, None)
    with map_buffer(mask_buffer, Gst.MapFlags.WRITE) as data:  # wrapping bytes instead would copy them twice more
        np.bitwise_and(mask, 1, out=np.ndarray(mask.shape, np.uint8, data))
    grey, no_flags = GstVideo.VideoFormat.GRAY8, GstVideo.VideoFrameFlags.NONE
    GstVideo.buffer_add_video_meta_full(mask_buffer, no_flags, grey, width, height, 1, [0, 0, 0, 0], [width, 0, 0, 0])
    analytics.add_segmentation_mtd(mask_buffer, GstAnalytics.SegmentationType.SEMANTIC, [0, 1], 0, 0, width, height)


def create_event_structure(event: Event | EventsMissed) -> Gst.Structure:
    values = event.to_dict()
    fields = {name.replace("_", "-"): values.get(name) for name in _EVENT_FIELDS}
    return create_structure("tourwatch-event", fields | {"json": json.dumps(values, ensure_ascii=False)})
