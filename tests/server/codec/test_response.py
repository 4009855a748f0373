import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Result, Status
from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_server.codec.blob_encoder import serialize_blobs
from tourwatch_server.codec.response import CachedResponse
from tourwatch_server.domain.frames import FrameInfo, MaskEncoding, ZonedBlobs


def parse_response(cached, mask_encoding):
    return pb.SubmitFrameResponse.FromString(cached.serialize(mask_encoding))


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(arrays(bool, st.tuples(st.integers(1, 20), st.integers(1, 20))), st.integers(1, 4))
def test_cached_mask_round_trips_in_every_encoding(cells, factor):
    analysis_mask = cells.astype(np.uint8) * 255
    expected = analysis_mask.repeat(factor, 0).repeat(factor, 1)
    size = Size(*expected.shape[::-1])
    result = Result(
        Status.OK, size, blobs=find_blobs(analysis_mask, analysis_mask, None, size), analysis_mask=analysis_mask
    )
    cached = CachedResponse(FrameInfo("frame", 0.0, size, "north", Status.OK, ""), result, None)

    runs = list(parse_response(cached, MaskEncoding.RUN_LENGTHS).mask.run_lengths)
    assert [255 * (index % 2) for index, run in enumerate(runs) for _ in range(run)] == expected.ravel().tolist()
    assert parse_response(cached, MaskEncoding.RAW).mask.data == expected.tobytes()
    png = np.frombuffer(parse_response(cached, MaskEncoding.PNG).mask.data, np.uint8)
    assert np.array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), expected)
    assert not parse_response(cached, MaskEncoding.UNSPECIFIED).HasField("mask")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 999), st.floats(0, 1), st.sampled_from([1, 7, 180]))
def test_blobs_parse_to_the_same_messages_as_protobuf_builds(seed, fraction, factor):
    rng, size = np.random.default_rng(seed), Size(90 * factor, 70 * factor)
    mask, stationary_mask = (rng.random((2, 70, 90)) < fraction) * np.uint8(255)
    blobs = find_blobs(mask, rng.integers(0, 256, mask.shape, np.uint8), stationary_mask, size)
    zone_names, membership = np.array(["gate", "Straße " * 30]), rng.random((2, len(blobs))) < 0.5
    zones = [zone_names[column].tolist() for column in membership.T]
    track_ids = rng.integers(0, 2**63, len(blobs)) >> rng.integers(0, 64, len(blobs))
    response = pb.SubmitFrameResponse.FromString(
        serialize_blobs(ZonedBlobs(blobs.columns, membership, tuple(zone_names.tolist()), track_ids))
    )
    assert list(response.blobs) == [
        pb.Blob(
            box=blob.box._asdict(),
            area_pixels=blob.area,
            centre=pb.Point(x=blob.centre[0], y=blob.centre[1]),
            outline_xy=blob.outline.ravel().tolist(),
            score=blob.score,
            stationary=blob.stationary,
            zones=names,
            track_id=track_id,
        )
        for blob, names, track_id in zip(blobs, zones, track_ids.tolist(), strict=True)
    ]
