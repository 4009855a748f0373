"""Encodes footage with a camera's typical parameters."""

import av

from tests.server.connectors.rtsp_camera import add_stream

_BIT_RATE_PER_PIXEL = 2


def get_frame_count(size, requested_count):
    """Reduces ``requested_count`` above 1080p, so that 4K does not dominate the run time."""
    return requested_count if size[1] <= 1080 else requested_count * 3 // 10


def write_clip(path, images, size, fps, codec="h264"):
    """Writes a keyframe every second. H.264 uses the High profile."""
    with av.open(path, "w") as container:
        stream = add_stream(container, codec, size, fps, fps)
        if codec == "h264":
            stream.codec_context.options = {"preset": "superfast", "tune": "zerolatency", "g": str(fps), "threads": "1"}
            stream.codec_context.bit_rate = _BIT_RATE_PER_PIXEL * size[0] * size[1]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
