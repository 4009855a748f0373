"""An application, run by GStreamer's own Python: ``application.py SCENARIO PIPELINE``."""

import sys
import time

import gi

gi.require_versions({"Gst": "1.0", "GstVideo": "1.0"})

from gi.repository import Gst, GstVideo  # noqa: E402

FRAME_DURATION = Gst.SECOND // 10


def wait_for_eos(pipeline):
    message = pipeline.get_bus().timed_pop_filtered(60 * Gst.SECOND, Gst.MessageType.EOS | Gst.MessageType.ERROR)
    assert message.type == Gst.MessageType.EOS, message.parse_error()


def set_state_and_wait(pipeline, state):
    pipeline.set_state(state)
    assert pipeline.get_state(60 * Gst.SECOND)[0] == Gst.StateChangeReturn.SUCCESS


def run_seek(pipeline):
    """Seeks with frames in flight, plays to the end, then stops and plays the same pipeline again."""
    set_state_and_wait(pipeline, Gst.State.PAUSED)
    for seconds in (3, 1, 2, 3):
        assert pipeline.seek_simple(Gst.Format.TIME, Gst.SeekFlags.FLUSH, seconds * Gst.SECOND)
        set_state_and_wait(pipeline, Gst.State.PAUSED)
    pipeline.set_state(Gst.State.PLAYING)
    wait_for_eos(pipeline)
    set_state_and_wait(pipeline, Gst.State.READY)
    pipeline.set_state(Gst.State.PLAYING)
    wait_for_eos(pipeline)


def run_hint_changes(pipeline):
    """Changes the hint and the caps between buffers, whose rows and planes are padded."""
    element = pipeline.get_by_name("element")
    source = Gst.Pad.new("source", Gst.PadDirection.SRC)
    source.link(element.get_static_pad("sink"))
    source.set_active(True)
    pipeline.set_state(Gst.State.PLAYING)
    source.push_event(Gst.Event.new_stream_start("test"))
    segment = Gst.Segment()
    segment.init(Gst.Format.TIME)
    frame_index = 0

    def push_caps(width, height):
        source.push_event(
            Gst.Event.new_caps(Gst.Caps.from_string(f"video/x-raw,format=NV12,width={width},height={height}"))
        )

    def push_hint(text):
        source.push_event(Gst.Event.new_custom(Gst.EventType.CUSTOM_DOWNSTREAM, Gst.Structure.new_from_string(text)))

    def push_frames(frame_count, scale=1, with_object=False):
        nonlocal frame_index
        for _ in range(frame_count):
            buffer = create_padded_buffer(scale, with_object)
            buffer.pts, frame_index = frame_index * FRAME_DURATION, frame_index + 1
            assert source.push(buffer) == Gst.FlowReturn.OK

    push_caps(160, 120)
    source.push_event(Gst.Event.new_segment(segment))
    push_hint("tourwatch-hint, preset=7")
    push_frames(30)
    push_frames(1, with_object=True)
    push_caps(320, 240)
    push_frames(1, scale=2, with_object=True)
    element.set_property("preset", "by-property")
    push_frames(1, scale=2)
    push_hint("tourwatch-hint, pan=0.5, tilt=0")
    push_frames(1, scale=2)
    element.set_property("pose", "-0.5,0")
    push_frames(1, scale=2)
    source.push_event(Gst.Event.new_eos())
    wait_for_eos(pipeline)


def create_padded_buffer(scale, with_object):
    width, height, stride = 160 * scale, 120 * scale, 160 * scale + 48
    rows = [bytearray(60 + (x // scale // 8 * 37 + y * 53) % 70 for x in range(width)) for y in range(15)]
    rows = [row.copy() for row in rows for _ in range(8 * scale)]
    for row in rows[40 * scale : 76 * scale] if with_object else ():
        row[50 * scale : 74 * scale] = b"\xeb" * 24 * scale
    luma = b"".join(row.ljust(stride, b"\xff") for row in rows)
    buffer = Gst.Buffer.new_wrapped(bytes(64) + luma + bytes(100) + (b"\x80" * width + bytes(48)) * (height // 2))
    offsets = [64, 164 + len(luma), 0, 0]
    GstVideo.buffer_add_video_meta_full(
        buffer, 0, GstVideo.VideoFormat.NV12, width, height, 2, offsets, [stride, stride, 0, 0]
    )
    return buffer


def run_stop(pipeline):
    """Stops a pipeline that is waiting for a server."""
    pipeline.set_state(Gst.State.PLAYING)
    time.sleep(0.5)


def run_latency_query(pipeline):
    set_state_and_wait(pipeline, Gst.State.PLAYING)
    query = Gst.Query.new_latency()
    assert pipeline.query(query)
    print(query.parse_latency()[1] // Gst.MSECOND)


if __name__ == "__main__":
    Gst.init(None)
    pipeline = Gst.parse_launch(sys.argv[2])
    try:
        globals()[sys.argv[1]](pipeline)
    finally:
        pipeline.set_state(Gst.State.NULL)
