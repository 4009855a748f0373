import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from tourwatch_models import Algorithm, create_subtractor
from tourwatch_server.simulator import Street, VirtualCamera, create_street_presets
from tourwatch_server.storage.snapshots import Snapshot, UnusableSnapshotError, decode_snapshot, encode_snapshot

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def arrays(draw):
    """Random bits, in shapes on both sides of the minimum image size, and not always contiguous."""
    dtype = draw(numpy_strategies.integer_dtypes() | numpy_strategies.floating_dtypes() | st.just(np.dtype(np.uint8)))
    shape = draw(st.lists(st.sampled_from([0, 1, 3, 48, 50]), max_size=3))
    data = np.random.default_rng(draw(st.integers(0, 9))).bytes(int(np.prod(shape)) * dtype.itemsize)
    array = np.frombuffer(data, dtype).reshape(shape)
    return array.T if draw(st.booleans()) else array


snapshots = st.builds(Snapshot, st.dictionaries(st.text(), arrays(), max_size=3), st.dictionaries(st.text(), st.text()))


@seeded
@given(snapshots)
def test_the_round_trip_is_lossless(snapshot):
    decoded = decode_snapshot(encode_snapshot(snapshot))
    assert decoded.metadata == snapshot.metadata
    assert list(decoded.arrays) == list(snapshot.arrays)
    for original, copy in zip(snapshot.arrays.values(), decoded.arrays.values(), strict=True):
        assert (copy.shape, copy.dtype) == (original.shape, original.dtype.newbyteorder("<"))
        assert copy.tobytes() == original.astype(copy.dtype).tobytes()
        assert copy.flags.writeable and copy.flags.c_contiguous


@seeded
@given(snapshots, st.data())
def test_any_changed_or_missing_byte_is_detected(snapshot, data):
    encoded = encode_snapshot(snapshot)
    index, bit_mask = data.draw(st.integers(0, len(encoded) - 1)), data.draw(st.integers(1, 255))
    for corrupt in (
        encoded[:index],
        encoded[:index] + bytes([encoded[index] ^ bit_mask]) + encoded[index + 1 :],
        encoded + b"\0",
    ):
        with pytest.raises(UnusableSnapshotError):
            decode_snapshot(corrupt)


def test_object_arrays_are_neither_encoded_nor_decoded():
    with pytest.raises(TypeError):
        encode_snapshot(Snapshot({"a": np.array([object()])}, {}))
    body = encode_snapshot(Snapshot({"a": np.zeros(1)}, {}))[10:].replace(b"<f8", b"|O8")
    with pytest.raises(UnusableSnapshotError, match="does not hold numbers"):
        decode_snapshot(struct.pack("<4sHI", b"TWSN", 1, zlib.crc32(body)) + body)


@pytest.mark.parametrize("algorithm", Algorithm)
def test_a_model_of_640x480_is_under_2_mb(algorithm):
    camera, (pose,) = VirtualCamera(Street(seed=1), size=(640, 480)), create_street_presets(1).values()
    scene, subtractor = camera.render_frame(pose, time=0).image, create_subtractor(algorithm)
    noise = np.random.default_rng(0).normal(0, 3, (560, 640, 3)).astype(np.int16)
    for step in range(80):
        subtractor.apply(cv2.add(scene, noise[step : step + 480], dtype=cv2.CV_8U), 30 * step)
    assert len(encode_snapshot(Snapshot(subtractor.get_state(), {}))) < 2_000_000
