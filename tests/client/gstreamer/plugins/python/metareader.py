"""A second element, which logs each buffer's metadata as one JSON line. It does not use the SDK."""

import json

import gi

gi.require_versions({"Gst": "1.0", "GstBase": "1.0", "GstVideo": "1.0"})

from gi.repository import GLib, GObject, Gst, GstBase, GstVideo  # noqa: E402

try:
    gi.require_version("GstAnalytics", "1.0")
    from gi.repository import GstAnalytics
except ValueError:
    GstAnalytics = None

Gst.init_check(None)


def read_fields(structure):
    names = [structure.nth_field_name(index) for index in range(structure.n_fields())]
    return {name: structure.get_value(name) for name in names}


def read_status(buffer):
    meta = buffer.get_reference_timestamp_meta(Gst.Caps.new_empty_simple("timestamp/x-tourwatch"))
    return read_fields(Gst.Structure.new_from_string(meta.reference.to_string())) | {
        "captured": meta.timestamp / Gst.SECOND
    }


def read_regions(buffer):
    for index in range(buffer.get_n_meta(GstVideo.video_region_of_interest_meta_api_get_type())):
        region = GstVideo.buffer_get_video_region_of_interest_meta_id(buffer, index)
        yield {
            "id": region.id,
            "type": GLib.quark_to_string(region.roi_type),
            "box": [region.x, region.y, region.w, region.h],
            "detection": read_fields(region.get_param("detection")),
            "tourwatch": read_fields(region.get_param("tourwatch")),
            "object_id": (param := region.get_param("object_id")) and param.get_value("id"),
        }


def read_analytics(buffer):
    metadata = {"detections": [], "masks": [], "tracks": []}
    for item in GstAnalytics.buffer_get_analytics_relation_meta(buffer) or ():
        if isinstance(item, GstAnalytics.ODMtd):
            kind = GLib.quark_to_string(item.get_obj_type())
            metadata["detections"].append({"id": item.id, "type": kind, "box": list(item.get_location()[1:5])})
        elif isinstance(item, GstAnalytics.TrackingMtd):
            metadata["tracks"].append(item.get_info()[1])
        else:
            mask_buffer, *location = item.get_mask()
            pixels = mask_buffer.extract_dup(0, mask_buffer.get_size())
            metadata["masks"].append({"location": location, "size": len(pixels), "area": pixels.count(1)})
    return metadata


class MetaReader(GstBase.BaseTransform):
    __gstmetadata__ = ("Metadata reader", "Filter", "Writes metadata as JSON lines", "tourwatch")
    __gsttemplates__ = (
        Gst.PadTemplate.new("sink", Gst.PadDirection.SINK, Gst.PadPresence.ALWAYS, Gst.Caps.new_any()),
        Gst.PadTemplate.new("src", Gst.PadDirection.SRC, Gst.PadPresence.ALWAYS, Gst.Caps.new_any()),
    )
    location = GObject.Property(type=str)

    def do_transform_ip(self, buffer):
        record = read_status(buffer) | {"pts": buffer.pts / Gst.SECOND, "regions": list(read_regions(buffer))}
        record |= read_analytics(buffer) if GstAnalytics else {}
        with open(self.location, "a") as output:  # noqa: PTH123
            print(json.dumps(record), file=output)
        return Gst.FlowReturn.OK


__gstelementfactory__ = ("metareader", Gst.Rank.NONE, MetaReader)
