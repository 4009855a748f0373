"""The memory layout of video buffers."""

from collections.abc import Iterator
from contextlib import contextmanager

from tourwatch import InvalidArgumentError, PixelFormat, RawFrame
from tourwatch.gstreamer.bindings import Gst, GstVideo

FORMATS = {
    "NV12": PixelFormat.NV12,
    "I420": PixelFormat.I420,
    "BGR": PixelFormat.BGR,
    "BGRx": PixelFormat.BGRX,
    "GRAY8": PixelFormat.GREY,
}
_CAPS = Gst.Caps.from_string(
    f"video/x-raw, format={{{', '.join(FORMATS)}}}, width=[16, 2147483647], height=[16, 2147483647]"
)


def create_pad_templates() -> tuple[Gst.PadTemplate, Gst.PadTemplate]:
    return (
        Gst.PadTemplate.new("sink", Gst.PadDirection.SINK, Gst.PadPresence.ALWAYS, _CAPS),
        Gst.PadTemplate.new("src", Gst.PadDirection.SRC, Gst.PadPresence.ALWAYS, _CAPS),
    )


@contextmanager
def map_buffer(buffer: Gst.Buffer, flags: Gst.MapFlags) -> Iterator[memoryview]:
    """A view of the buffer's memory, which must not outlive the block."""
    is_mapped, memory = buffer.map(flags)
    if not is_mapped:
        raise InvalidArgumentError("a buffer cannot be mapped; put videoconvert before the element")
    try:
        yield memory.data
    finally:
        buffer.unmap(memory)


class FrameLayout:
    def __init__(self, caps: Gst.Caps) -> None:
        info = GstVideo.VideoInfo.new_from_caps(caps)
        self.width: int = info.width
        self.height: int = info.height
        self._format = FORMATS[info.finfo.name]
        self._plane_count = info.finfo.n_planes
        self._strides, self._offsets = info.stride, info.offset

    @contextmanager
    def map_frame(self, buffer: Gst.Buffer, flags: Gst.MapFlags) -> Iterator[RawFrame]:
        meta = GstVideo.buffer_get_video_meta(buffer)  # a decoder that pads its frames gives the strides here
        strides, offsets = (meta.stride, meta.offset) if meta else (self._strides, self._offsets)
        with map_buffer(buffer, flags) as data:
            yield RawFrame(
                self._format, self.width, self.height, data, strides[: self._plane_count], offsets[: self._plane_count]
            )
