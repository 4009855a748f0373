"""A simulated live camera that encodes images in real time and publishes them to an RTSP server."""

import contextlib
import threading
import time
from fractions import Fraction

import av

_LOW_LATENCY_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency"}
CODECS = {
    "h264": {"codec": "libx264", "crf": "18", **_LOW_LATENCY_OPTIONS},
    "h265": {"codec": "libx265", "x265-params": "log-level=none", **_LOW_LATENCY_OPTIONS},
    # RTP can carry only the standard Huffman tables.
    "mjpeg": {
        "codec": "mjpeg",
        "pix_fmt": "yuvj420p",
        "huffman": "default",
        "force_duplicated_matrix": "1",
        "qmax": "4",
    },
}


def add_encoder(container, size, fps, codec="libx264", pix_fmt="yuv420p", **options):
    stream = container.add_stream(codec, fps, {**options, "threads": "1"})
    (stream.codec_context.width, stream.codec_context.height), stream.codec_context.pix_fmt = size, pix_fmt
    return stream


def add_stream(container, codec, size, fps, keyframe_interval):
    return add_encoder(container, size, fps, g=str(keyframe_interval), **CODECS[codec])


class RtspCamera:
    """``render_image`` maps a ``time.monotonic`` value to a BGR image. It reconnects if the server restarts.

    Timestamps are evenly spaced regardless of CPU load. Setting ``stop_event`` ends the stream permanently.
    """

    def __init__(self, url, render_image, fps=10, **encoder_options):
        self._url, self._render_image, self._fps, self._encoder_options = url, render_image, fps, encoder_options
        self.started_event, self.stop_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish_until_stopped)
        self._thread.start()

    def stop(self):
        self.stop_event.set()
        self._thread.join()

    def _publish_until_stopped(self):
        while not self.stop_event.wait(0.1):
            with (
                contextlib.suppress(av.FFmpegError),
                av.open(self._url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as container,
            ):
                self._publish_frames(container)

    def _publish_frames(self, container):
        start, index = time.monotonic(), 0
        stream = add_encoder(
            container, self._render_image(start).shape[1::-1], self._fps, g="5", **self._encoder_options
        )
        while not self.stop_event.wait(start + index / self._fps - time.monotonic()):
            frame = av.VideoFrame.from_ndarray(self._render_image(time.monotonic()), "bgr24")
            frame.pts, frame.time_base, index = index, Fraction(1, self._fps), index + 1
            if packets := stream.encode(frame):
                container.mux(packets)
                self.started_event.set()
