"""One run of the element, from its first buffer until the pipeline stops."""

import time
from collections import deque

from tourwatch import Event, EventsMissed, Frame, Verdict
from tourwatch.gstreamer import metadata
from tourwatch.gstreamer.bindings import GLib, Gst
from tourwatch.gstreamer.events import EventPoster
from tourwatch.gstreamer.pixels import FrameLayout
from tourwatch.gstreamer.properties import Properties
from tourwatch.gstreamer.submitter import FrameSubmitter, PendingResult


def post_error(element: Gst.Element, code: int, text: str) -> None:
    element.post_message(Gst.Message.new_error(element, _create_resource_error(code, text), ""))


def _create_resource_error(code: int, text: str) -> GLib.Error:
    return GLib.Error.new_literal(Gst.ResourceError.quark(), text, code)


class Session:
    def __init__(self, element: Gst.Element, properties: Properties, live: bool) -> None:
        self._element = element
        self._properties = properties
        self._pending_results: deque[tuple[int, PendingResult]] = deque()
        self._origin: float | None = None  # the capture time of timestamp zero in this segment
        self._last_capture_time = 0.0
        self.attaches_mask = properties.attach_mask and metadata.HAS_MASKS
        client = properties.create_client(retry=not live)
        self.events = EventPoster(client, properties.camera, self._post_event)
        self.submitter = FrameSubmitter(
            client,
            properties.camera,
            self,
            latency=properties.latency / 1000 if live else None,
            discover=properties.discover,
            with_mask=self.attaches_mask or properties.overlay,
        )

    def submit_frame(self, buffer: Gst.Buffer, layout: FrameLayout) -> None:
        preset, pose = self._properties.parse_hint()
        with layout.map_frame(buffer, Gst.MapFlags.READ) as pixels:
            frame = Frame(pixels, preset=preset, pose=pose, timestamp=self._compute_capture_time(buffer.pts))
            self._pending_results.append((buffer.pts, self.submitter.submit_frame(frame)))

    def wait_for_verdict(self, buffer: Gst.Buffer) -> tuple[Verdict | None, str]:
        """The buffer's verdict, or why it has none."""
        while self._pending_results:
            pts, pending = self._pending_results.popleft()
            if pts == buffer.pts:  # else the queue has discarded that buffer
                return self.submitter.wait_for_verdict(pending), pending.no_verdict_reason
        return None, "the frame was not sent"

    def start_segment(self) -> None:
        self._origin = None

    def end_flush(self) -> None:
        self._pending_results.clear()
        self.submitter.set_flushing(False)

    def stop(self) -> None:
        self.events.stop()
        self.submitter.stop()

    def report_connected(self) -> None:
        self.events.start()

    def report_error(self, message: str, fatal: bool) -> None:
        if fatal:
            post_error(self._element, Gst.ResourceError.FAILED, f"A frame cannot be processed: {message}")
        else:
            warning = _create_resource_error(Gst.ResourceError.BUSY, f"Frames pass unprocessed: {message}")
            self._element.post_message(Gst.Message.new_warning(self._element, warning, ""))

    def report_recovered(self) -> None:
        text = "Frames are processed again"  # twice, since gst-launch prints only the second
        info = _create_resource_error(Gst.ResourceError.BUSY, text)
        self._element.post_message(Gst.Message.new_info(self._element, info, text))

    def _post_event(self, event: Event | EventsMissed) -> None:
        self._element.post_message(Gst.Message.new_element(self._element, metadata.create_event_structure(event)))

    def _compute_capture_time(self, pts: int) -> float | None:
        """The video's own time, so that a file gives the same verdicts at any speed. A seek does not set it back."""
        if pts == Gst.CLOCK_TIME_NONE:
            return None
        seconds: float = pts / Gst.SECOND
        if self._origin is None:
            self._origin = max(time.time(), self._last_capture_time) - seconds
        self._last_capture_time = self._origin + seconds
        return self._last_capture_time
