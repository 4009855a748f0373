import cv2
import numpy as np
import pytest

from tourwatch_server.codec.png import encode_alpha_overlay, encode_mask


@pytest.mark.parametrize("shape", [(16, 16), (65, 97), (1080, 1920)])
def test_mask_decodes_to_the_same_pixels(shape):
    mask = np.random.default_rng(0).choice(np.array([0, 85, 255], np.uint8), shape, p=[0.9, 0.05, 0.05])
    assert np.array_equal(cv2.imdecode(np.frombuffer(encode_mask(mask), np.uint8), cv2.IMREAD_UNCHANGED), mask)


def test_alpha_overlay_is_black_with_the_given_opacity():
    opacity = np.arange(256, dtype=np.uint8).reshape(8, 32)
    decoded = cv2.imdecode(np.frombuffer(encode_alpha_overlay(opacity), np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(decoded[..., 3], opacity)
    assert not decoded[..., :3].any()
