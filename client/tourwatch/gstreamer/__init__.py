"""The GStreamer element ``tourwatch``. ``python -m tourwatch.gstreamer`` prints the directory for GST_PLUGIN_PATH."""
