"""Conversion of events and summaries, whose serialised forms are also stored."""

import pytest
from google.protobuf.wrappers_pb2 import BytesValue
from hypothesis import given, settings
from hypothesis import strategies as st

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Status
from tourwatch_models.masks.blobs import Box
from tourwatch_models.types import Size
from tourwatch_server.codec.events import parse_event, serialize_event
from tourwatch_server.codec.summaries import parse_camera_summary, serialize_camera_summary
from tourwatch_server.codec.wire_format import encode_message_field
from tourwatch_server.domain.events import (
    CrossingDirection,
    EndReason,
    Event,
    EventBlob,
    EventFrame,
    EventKind,
    EventPhase,
)
from tourwatch_server.domain.frames import MaskEncoding
from tourwatch_server.domain.responses import CameraSummary

IDS = st.text(max_size=5)
PIXELS = st.integers(0, 16384)
COORDINATES = st.floats(0, 16384)
BLOBS = st.builds(
    EventBlob,
    st.builds(Box, PIXELS, PIXELS, PIXELS, PIXELS),
    PIXELS,
    st.tuples(COORDINATES, COORDINATES),
    st.floats(0, 1, width=32),
    st.booleans(),
    st.lists(IDS, max_size=2).map(tuple),
    st.integers(0, 2**64 - 1),
)
EVENTS = st.builds(
    Event,
    event_id=IDS,
    kind=st.sampled_from(EventKind),
    phase=st.sampled_from(EventPhase),
    camera_id=IDS,
    preset_id=IDS,
    zone=IDS,
    time=st.integers(0, 2**34).map(lambda quarters: quarters / 4),
    frame=st.none() | st.builds(EventFrame, IDS, st.floats(-1e11, 1e11), st.builds(Size, PIXELS, PIXELS)),
    blobs=st.lists(BLOBS, max_size=2).map(tuple),
    end_reason=st.sampled_from(EndReason),
    detail=IDS,
    preset_name=IDS,
    tripwire=IDS,
    direction=st.sampled_from(CrossingDirection),
    has_image=st.booleans(),
)


@pytest.mark.parametrize(
    ("enum", "prefix"),
    [
        (EventKind, "EVENT_KIND_"),
        (EventPhase, "EVENT_PHASE_"),
        (EndReason, "END_REASON_"),
        (CrossingDirection, "CROSSING_DIRECTION_"),
        (MaskEncoding, "MASK_ENCODING_"),
    ],
)
def test_enum_values_match_the_proto(enum, prefix):
    actual = {f"{prefix}UNSPECIFIED": 0} | {prefix + member.name: member.value for member in enum}
    assert actual == dict(getattr(pb, enum.__name__).items())


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(EVENTS)
def test_event_round_trips(event):
    assert parse_event(serialize_event(event)) == event


def test_stored_event_keeps_its_microseconds_and_unknown_enum_values():
    message = pb.Event(
        event_id="a", kind=99, phase=1, end_reason=98, time={"seconds": 1_800_000_000, "nanos": 999_999_000}
    )
    assert pb.Event.FromString(serialize_event(parse_event(message.SerializeToString()))) == message


@pytest.mark.parametrize(("status", "last_frame_time"), [(None, None), (Status.OBSCURED, 1_800_000_000.25)])
def test_camera_summary_round_trips(status, last_frame_time):
    summary = CameraSummary(
        camera_id="gate",
        settings={"algorithm": "mode_tracking", "learn": False},
        effective_settings={"algorithm": "mode_tracking", "learn": False, "sensitivity": 0.3},
        screen_masks=[[(0, 0), (0.1, 0), (0, 0.1)]],
        preset_count=2,
        preset_in_view="north",
        status=status,
        reason="the lens is covered",
        last_frame_time=last_frame_time,
        frames_per_second=12.5,
    )
    assert parse_camera_summary(serialize_camera_summary(summary)) == summary


@pytest.mark.parametrize("length", [1, 127, 128, 16383, 16384, 2**21])
def test_message_field_is_encoded_as_by_protobuf(length):
    assert encode_message_field(1, bytes(length)) == BytesValue(value=bytes(length)).SerializeToString()
