from dataclasses import replace

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.codec.frame_request import parse_frame_request
from tourwatch_server.domain.frames import FrameRequest, RawImage
from tourwatch_server.errors import InvalidInputError

seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)
RAW = pb.RawImage(format=pb.PIXEL_FORMAT_NV12, width=16, height=16, data=bytes(384), strides=[16, 16])
IMAGE_FIELD = pb.SubmitFrameRequest(image=pb.Image(raw=RAW)).SerializeToString()
OTHER_FIELDS = pb.SubmitFrameRequest(
    camera_id="gate", pose=pb.Pose(pan=0.5), capture_time_seconds=3, learn=False
).SerializeToString()


def parse_and_copy(data):
    """Parse with the zero-copy parser, and replace its views by bytes and lists. None if ``data`` is malformed."""
    try:
        request = parse_frame_request(data)
    except InvalidInputError:
        return None
    if isinstance(raw := request.image, RawImage):
        return replace(request, image=RawImage(*raw[:3], bytes(raw.data), list(raw.strides), list(raw.offsets)))
    return request


def parse_with_protobuf(data):
    try:
        message = pb.SubmitFrameRequest.FromString(data)
    except DecodeError:
        return None
    image, raw = message.image.encoded, message.image.raw
    if message.image.HasField("raw"):
        image = RawImage(raw.format, raw.width, raw.height, raw.data, list(raw.strides), list(raw.offsets))
    return FrameRequest(
        camera_id=message.camera_id,
        image=image,
        preset_id=message.preset_id,
        pose={axis.name: value for axis, value in message.pose.ListFields()} if message.HasField("pose") else None,
        capture_time_seconds=message.capture_time_seconds if message.HasField("capture_time_seconds") else None,
        frame_id=message.frame_id,
        learn=message.learn if message.HasField("learn") else True,
        mask_encoding=message.mask_encoding,
        size_bytes=len(data),
    )


def assert_parsers_agree(data):
    assert repr(parse_and_copy(data)) == repr(parse_with_protobuf(data))  # repr, since NaN != NaN


@pytest.mark.parametrize("data", [OTHER_FIELDS + IMAGE_FIELD, IMAGE_FIELD + OTHER_FIELDS], ids=["last", "first"])
def test_raw_pixels_are_not_copied_in_either_field_order(data):
    assert parse_frame_request(data).image.data.obj is data
    assert_parsers_agree(data)


@pytest.mark.parametrize("image", [{"encoded": b"jpeg"}, {"raw": {"width": 32}}, {"raw": {"data": b"short"}}])
def test_repeated_image_field_is_merged_as_by_protobuf(image):
    second_field = pb.SubmitFrameRequest(image=image).SerializeToString()
    assert_parsers_agree(IMAGE_FIELD + second_field)
    assert_parsers_agree(second_field + IMAGE_FIELD)


@seeded
@given(st.integers(0, 60), st.binary(min_size=1, max_size=2), st.none() | st.integers(0, 450))
def test_corrupt_message_is_parsed_as_by_protobuf(offset, garbage, length):
    data = OTHER_FIELDS + IMAGE_FIELD
    assert_parsers_agree((data[:offset] + garbage + data[offset + len(garbage) :])[:length])


@seeded
@given(st.binary(max_size=40))
def test_arbitrary_bytes_are_parsed_as_by_protobuf(data):
    assert_parsers_agree(data)
    assert_parsers_agree(data + IMAGE_FIELD)
