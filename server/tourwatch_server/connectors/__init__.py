"""``tourwatch watch``: a client that sends RTSP cameras to a server, and forwards the server's events to sinks.

The entry point is ``site.watch_site``. Frames: ``stream_reader`` -> ``frame_sender`` -> the server.
Events: ``event_forwarder`` -> ``durable_feed`` -> ``sinks`` and ``triggers``.
States: ``status_poller`` -> ``status_tracker`` -> ``sinks``.
"""
