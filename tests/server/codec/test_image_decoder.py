import contextlib
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.scenes import render_image
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.codec.values import decode_image_data
from tourwatch_server.errors import InvalidInputError

MAX_PIXELS = 4000 * 3000
seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)
SCENE = render_image((100, 100, 30, 40))
JPEG = cv2.imencode(".jpg", SCENE)[1].tobytes()
PNG = cv2.imencode(".png", SCENE)[1].tobytes()


def decode_to_bgr(analysis_pixels=None, **content):
    decoded = decode_image(decode_image_data(pb.Image(**content)), MAX_PIXELS, analysis_pixels)
    return decoded.to_bgr(decoded.frame_size)


def split_planes(image, name):
    if name in ("NV12", "I420"):
        luma, u, v = image[..., 0], image[::2, ::2, 1], image[::2, ::2, 2]
        return [luma, np.dstack([u, v])] if name == "NV12" else [luma, u, v]
    codes = {"RGB": cv2.COLOR_BGR2RGB, "BGRX": cv2.COLOR_BGR2BGRA, "RGBA": cv2.COLOR_BGR2RGBA}
    return [image[..., 0] if name == "GREY" else cv2.cvtColor(image, codes[name]) if name in codes else image]


def create_raw_image(image, name, padding=0, gap=0):
    data, strides, offsets = b"", [], []
    for plane in split_planes(image, name):
        rows = np.pad(plane.reshape(len(plane), -1), ((0, 0), (0, padding)), constant_values=255)
        data += b"\xff" * gap
        strides.append(rows.shape[1])
        offsets.append(len(data))
        data += rows.tobytes()
    layout = {"strides": strides if padding else [], "offsets": offsets if gap else []}
    return pb.RawImage(format=f"PIXEL_FORMAT_{name}", width=image.shape[1], height=len(image), data=data, **layout)


@seeded
@given(
    st.sampled_from(["BGR", "RGB", "BGRX", "RGBA", "GREY", "NV12", "I420"]),
    st.integers(16, 70),
    st.integers(16, 70),
    st.integers(0, 9),
    st.integers(0, 9),
)
def test_padding_and_offsets_do_not_change_the_pixels(name, width, height, padding, gap):
    image = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    expected = {"GREY": image[..., [0, 0, 0]], "NV12": None, "I420": None}.get(name, image)
    if expected is None:
        expected = decode_to_bgr(raw=create_raw_image(image, "I420"))
    assert expected.shape == image.shape
    assert np.array_equal(decode_to_bgr(raw=create_raw_image(image, name, padding, gap)), expected)


def test_i420_converts_to_the_same_colors_as_opencv():
    data = cv2.cvtColor(SCENE, cv2.COLOR_BGR2YUV_I420)
    decoded = decode_to_bgr(raw=pb.RawImage(format=pb.PIXEL_FORMAT_I420, width=320, height=240, data=data.tobytes()))
    assert np.abs(decoded.astype(int) - cv2.cvtColor(data, cv2.COLOR_YUV2BGR_I420)).max() <= 2


@seeded
@given(
    st.integers(0, 8),
    st.tuples(st.integers(-1, 40), st.integers(-1, 40)),
    st.integers(0, 7000),
    st.lists(st.integers(-5, 200), max_size=3),
    st.lists(st.integers(-5, 3000) | st.just(2**31 - 1), max_size=3),
)
def test_any_raw_layout_is_decoded_or_rejected(pixel_format, size, length, strides, offsets):
    message = pb.RawImage(
        format=pixel_format, width=size[0], height=size[1], data=bytes(length), strides=strides, offsets=offsets
    )
    with contextlib.suppress(InvalidInputError):
        assert decode_to_bgr(raw=message).shape == (size[1], size[0], 3)


@seeded
@given(st.sampled_from([JPEG, PNG]), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_any_corrupt_header_is_decoded_or_rejected(data, offset, garbage):
    with contextlib.suppress(InvalidInputError):
        assert decode_to_bgr(encoded=data[:offset] + garbage + data[offset + len(garbage) :]).dtype == np.uint8


def test_wrong_length_error_names_both_lengths():
    message = create_raw_image(SCENE, "BGR")
    message.data += b"\0"
    with pytest.raises(InvalidInputError, match=r"230401 bytes.*320x240 BGR.*230400"):
        decode_to_bgr(raw=message)


@pytest.mark.parametrize(
    ("image", "extension", "options"),
    [
        (SCENE, ".jpg", []),
        (SCENE, ".jpg", [cv2.IMWRITE_JPEG_PROGRESSIVE, 1]),
        (SCENE, ".jpg", [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411]),
        (SCENE[..., 0], ".jpg", []),
        (SCENE[:239, :317], ".jpg", [cv2.IMWRITE_JPEG_RST_INTERVAL, 2]),
        (SCENE, ".png", []),
        (SCENE[..., 0], ".png", []),
        (SCENE.astype(np.uint16) * 257, ".png", []),
        (cv2.cvtColor(SCENE, cv2.COLOR_BGR2BGRA), ".png", []),
    ],
)
def test_ordinary_files_decode_as_in_opencv(image, extension, options):
    data = cv2.imencode(extension, image, options)[1]
    assert np.array_equal(decode_to_bgr(encoded=data.tobytes()), cv2.imdecode(data, cv2.IMREAD_COLOR))


@pytest.mark.parametrize(
    "padded",
    [JPEG[:-2] + bytes(300) + JPEG[-2:], JPEG + bytes(4096), JPEG.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)],
    ids=["before the end", "after the end", "in the header"],
)
def test_padded_jpeg_decodes(padded):
    assert np.array_equal(decode_to_bgr(encoded=padded), decode_to_bgr(encoded=JPEG))


@pytest.mark.parametrize("offset", range(2000, 9000, 1000))
def test_jpeg_with_missing_bytes_is_rejected(offset):
    for truncated in (JPEG[:offset] + JPEG[offset + 1400 :], JPEG[:offset] + JPEG[-2:], JPEG[:offset]):
        with pytest.raises(InvalidInputError, match="damaged"):
            decode_to_bgr(encoded=truncated)


def test_jpeg_decoded_at_reduced_scale_keeps_its_frame_size():
    decoded = decode_image(JPEG, MAX_PIXELS, 160 * 120)
    assert decoded.frame_size == (320, 240)
    expected = cv2.resize(decode_to_bgr(encoded=JPEG), (160, 120), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(decoded.to_bgr(type(decoded.frame_size)(160, 120)), expected).mean() < 2


def test_oversized_header_dimensions_are_rejected_before_decoding():
    offset = JPEG.index(b"\xff\xc0") + 5
    for data in (
        JPEG[:offset] + struct.pack(">HH", 12000, 12000) + JPEG[offset + 4 :],
        PNG[:16] + struct.pack(">II", 12000, 12000) + PNG[24:],
    ):
        with pytest.raises(InvalidInputError, match="12000x12000, which exceeds max_pixels"):
            decode_to_bgr(encoded=data)


@pytest.mark.parametrize("data", [b"", b"<html>", cv2.imencode(".bmp", SCENE)[1].tobytes()], ids=len)
def test_other_formats_are_rejected(data):
    with pytest.raises(InvalidInputError, match="neither JPEG nor PNG"):
        decode_to_bgr(encoded=data)


@pytest.mark.parametrize("sampling", ["410", "441"])
def test_unusual_chroma_sampling_is_decoded_and_validated(sampling):
    """The files were written by `cjpeg -quality 95 -sample 4x2` and `-sample 1x4`."""
    data = (Path(__file__).parent / f"data/gradient-{sampling}.jpg").read_bytes()
    y, x = np.mgrid[:64, :96]
    assert np.abs(decode_to_bgr(encoded=data) - np.dstack([2 * x, 3 * y, x + y])).mean() < 3
    with pytest.raises(InvalidInputError, match="damaged"):
        decode_to_bgr(encoded=data[:-300])
    with pytest.raises(InvalidInputError, match="96x64, which exceeds max_pixels"):
        decode_image(data, 1000)


@pytest.mark.parametrize("version", [b"\0\0", b"\2\1"])
def test_unusual_jfif_version_is_ignored(version):
    data = JPEG.replace(b"JFIF\0\1\1", b"JFIF\0" + version)
    assert data != JPEG
    assert np.array_equal(decode_to_bgr(encoded=data), decode_to_bgr(encoded=JPEG))
    with pytest.raises(InvalidInputError, match="damaged"):
        decode_to_bgr(encoded=data[:5000])
