"""GStreamer's Python bindings. ``GstAnalytics`` is None before GStreamer 1.24."""

import gi

gi.require_versions({"Gst": "1.0", "GstBase": "1.0", "GstVideo": "1.0"})

from gi.repository import GLib, GObject, Gst, GstBase, GstVideo  # noqa: E402

try:
    gi.require_version("GstAnalytics", "1.0")
    from gi.repository import GstAnalytics
except ValueError:
    GstAnalytics = None

__all__ = ["GLib", "GObject", "Gst", "GstAnalytics", "GstBase", "GstVideo", "create_structure"]

Gst.init_check(None)


def create_structure(name: str, fields: dict[str, object]) -> Gst.Structure:
    """Fields that are None are left out."""
    result = Gst.Structure.new_empty(name)
    for key, value in fields.items():
        if value is not None:
            result.set_value(key, value)
    return result
