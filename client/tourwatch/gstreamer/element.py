"""The element: a bin of a queue and an annotator.

A frame is sent as its buffer enters the queue, and its verdict is attached as the buffer leaves. So decoding,
processing and downstream work overlap, and GStreamer's queue keeps events in order and handles flushes and EOS.
"""

from typing import Any

from tourwatch import Status, TourwatchError
from tourwatch.gstreamer import metadata, overlay
from tourwatch.gstreamer.bindings import GObject, Gst, GstBase
from tourwatch.gstreamer.pixels import FrameLayout, create_pad_templates
from tourwatch.gstreamer.properties import Properties
from tourwatch.gstreamer.session import Session, post_error
from tourwatch.gstreamer.submitter import MAX_IN_FLIGHT

HINT_EVENT = "tourwatch-hint"
# Frames per second. The queue holds ``latency`` of video at this rate, so that it never blocks a live source.
MAX_LIVE_FRAME_RATE = 120

_DESCRIPTION = (
    "tourwatch background subtraction",
    "Filter/Analyzer/Video",
    "Finds motion in the video of touring and fixed cameras, with a tourwatch server",
    "tourwatch",
)


class _Annotator(GstBase.BaseTransform):  # type: ignore[misc]
    __gtype_name__ = "TourwatchAnnotator"
    __gstmetadata__ = _DESCRIPTION
    __gsttemplates__ = create_pad_templates()

    def __init__(self, properties: Properties) -> None:
        super().__init__()
        self._properties = properties
        self.session: Session | None = None

    def do_set_caps(self, input_caps: Gst.Caps, output_caps: Gst.Caps) -> bool:
        self._layout = FrameLayout(input_caps)
        return True

    def do_transform_ip(self, buffer: Gst.Buffer) -> Gst.FlowReturn:
        if (session := self.session) is None:
            return Gst.FlowReturn.FLUSHING
        verdict, no_verdict_reason = session.wait_for_verdict(buffer)
        if verdict is None and session.submitter.interrupted:
            return Gst.FlowReturn.ERROR if session.submitter.failed else Gst.FlowReturn.FLUSHING
        if self._properties.drop_quiet and verdict and verdict.status == Status.OK and not verdict.blobs:
            if buffer.pts != Gst.CLOCK_TIME_NONE:  # a gap lets sinks preroll and muxers move on
                self.srcpad.push_event(Gst.Event.new_gap(buffer.pts, buffer.duration))
            return Gst.FlowReturn.CUSTOM_SUCCESS  # GST_BASE_TRANSFORM_FLOW_DROPPED
        metadata.attach_status(buffer, verdict, no_verdict_reason)
        if verdict is not None:
            metadata.attach_detections(buffer, verdict, session.attaches_mask)
        if self._properties.overlay:
            with self._layout.map_frame(buffer, Gst.MapFlags.READ | Gst.MapFlags.WRITE) as pixels:
                overlay.draw_overlay(pixels, verdict)
        return Gst.FlowReturn.OK

    def do_sink_event(self, event: Gst.Event) -> bool:
        if event.type == Gst.EventType.EOS and self.session is not None:
            self.session.events.drain()
        return bool(GstBase.BaseTransform.do_sink_event(self, event))

    def do_gst_base_transform_query(self, direction: Gst.PadDirection, query: Gst.Query) -> bool:
        """``do_query`` under its long name, since Gst.Element has one too."""
        is_handled = bool(GstBase.BaseTransform.do_query(self, direction, query))
        if is_handled and query.type == Gst.QueryType.LATENCY:
            live, min_latency, max_latency = query.parse_latency()
            if live:
                added_latency = self._properties.latency * Gst.MSECOND
                query.set_latency(
                    live,
                    min_latency + added_latency,
                    max_latency if max_latency == Gst.CLOCK_TIME_NONE else max_latency + added_latency,
                )
        return is_handled


class Tourwatch(Gst.Bin):  # type: ignore[misc]
    __gtype_name__ = "GstTourwatch"
    __gstmetadata__ = _DESCRIPTION
    __gsttemplates__ = create_pad_templates()
    __gproperties__ = Properties.get_param_specs()

    def __init__(self) -> None:
        super().__init__()
        self._properties = Properties()
        self._queue = Gst.ElementFactory.make("queue")
        self._queue.set_properties(max_size_bytes=0, max_size_time=0, silent=True)
        self._annotator = _Annotator(self._properties)
        self.add(self._queue)
        self.add(self._annotator)
        self._queue.link(self._annotator)
        for name, child in (("sink", self._queue), ("src", self._annotator)):
            self.add_pad(Gst.GhostPad.new_from_template(name, child.get_static_pad(name), self.get_pad_template(name)))
        self._probe_id = 0

    def do_get_property(self, spec: GObject.ParamSpec) -> Any:
        return getattr(self._properties, spec.name.replace("-", "_"))

    def do_set_property(self, spec: GObject.ParamSpec, value: Any) -> None:
        setattr(self._properties, spec.name.replace("-", "_"), "" if value is None else value)

    def do_change_state(self, transition: Gst.StateChange) -> Gst.StateChangeReturn:
        sink_pad = self._queue.get_static_pad("sink")
        if transition == Gst.StateChange.READY_TO_PAUSED:
            try:
                self._properties.validate()
            except TourwatchError as error:
                post_error(self, Gst.ResourceError.SETTINGS, str(error))
                return Gst.StateChangeReturn.FAILURE
            probe_types = Gst.PadProbeType.DATA_DOWNSTREAM | Gst.PadProbeType.EVENT_FLUSH
            self._probe_id = sink_pad.add_probe(probe_types, self._on_sink_data)
        if transition != Gst.StateChange.PAUSED_TO_READY:
            return Gst.Bin.do_change_state(self, transition)
        self._stop_session()  # first, to wake the streaming threads that the bin is about to wait for
        result = Gst.Bin.do_change_state(self, transition)
        sink_pad.remove_probe(self._probe_id)
        self._stop_session()  # the very first buffer may have started one meanwhile
        self._annotator.session = None
        return result

    def _stop_session(self) -> None:
        if self._annotator.session is not None:
            self._annotator.session.stop()

    def _on_sink_data(self, pad: Gst.Pad, info: Gst.PadProbeInfo) -> Gst.PadProbeReturn:
        try:
            if info.type & Gst.PadProbeType.BUFFER:
                self._ensure_session(pad).submit_frame(info.get_buffer(), self._layout)
            elif info.type & Gst.PadProbeType.BUFFER_LIST:
                buffers = info.get_buffer_list()
                for index in range(buffers.length()):
                    self._ensure_session(pad).submit_frame(buffers.get(index), self._layout)
            else:
                self._on_event(info.get_event())
        except TourwatchError as error:
            post_error(self, Gst.ResourceError.SETTINGS, str(error))
        return Gst.PadProbeReturn.OK

    def _ensure_session(self, pad: Gst.Pad) -> Session:
        if self._annotator.session is None:
            live = self._is_live(pad)
            latency_buffer_count = self._properties.latency * MAX_LIVE_FRAME_RATE // 1000 if live else 0
            self._queue.set_property("max-size-buffers", MAX_IN_FLIGHT + latency_buffer_count)
            self._annotator.session = Session(self, self._properties, live)
        return self._annotator.session

    def _is_live(self, pad: Gst.Pad) -> bool:
        if self._properties.source != "auto":
            return self._properties.source == "live"
        query = Gst.Query.new_latency()
        return bool(pad.peer_query(query) and query.parse_latency()[0])

    def _on_event(self, event: Gst.Event) -> None:
        session = self._annotator.session
        if event.type == Gst.EventType.CAPS:
            self._layout = FrameLayout(event.parse_caps())
        elif event.has_name(HINT_EVENT):
            self._apply_hint_event(event.get_structure())
        elif session is None:
            return
        elif event.type == Gst.EventType.SEGMENT:
            session.start_segment()
        elif event.type == Gst.EventType.FLUSH_START:
            session.submitter.set_flushing(True)
        elif event.type == Gst.EventType.FLUSH_STOP:
            session.end_flush()

    def _apply_hint_event(self, hint: Gst.Structure) -> None:
        def get_field(name: str) -> str:
            return str(hint.get_value(name)) if hint.has_field(name) else ""

        axes = [get_field("pan"), get_field("tilt"), get_field("zoom")]
        self._properties.preset = get_field("preset")
        self._properties.pose = ",".join(axes) if any(axes) else ""
