"""Synthetic scenes with a known transform and illumination, for the tests of the models."""

import cv2
import numpy as np

from tourwatch_models.types import Size

SIZE = Size(320, 240)


def make_texture(size, seed, grain=2.0):
    """Return noise of unit standard deviation, blurred with a sigma of ``grain`` pixels."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size[::-1]).astype(np.float32), (0, 0), grain)
    return noise / noise.std()


def make_scene(size=SIZE, seed=0):
    """Return a BGR image of random textured rectangles."""
    random = np.random.default_rng(seed)
    image = np.full((size.height, size.width, 3), 110, np.float32)
    for _ in range(120):
        start = random.uniform(-0.1, 1, 2) * size
        end = start + random.uniform(0.03, 0.15, 2) * max(size)
        cv2.rectangle(image, start.astype(int), end.astype(int), random.uniform(50, 170, 3).tolist(), cv2.FILLED)
    return to_uint8(cv2.GaussianBlur(image, (0, 0), 0.8) + 8 * make_texture(size, seed)[..., None])


def to_uint8(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)


def add_noise(image, seed, sigma=2):
    return to_uint8(image + np.random.default_rng(seed).normal(0, sigma, image.shape))


def make_transform(x=0.0, y=0.0, zoom=1.0, degrees=0.0, size=SIZE):
    """Return a model_to_frame homography: zoom and rotation about the centre, then a shift by (x, y) pixels."""
    rotation = cv2.getRotationMatrix2D((size.width / 2, size.height / 2), degrees, zoom)
    return np.vstack([rotation + np.array([[0, 0, x], [0, 0, y]]), [0, 0, 1]])


def warp_scene(image, model_to_frame):
    size = image.shape[1::-1]
    return cv2.warpPerspective(image, model_to_frame, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def change_illumination(image, gain=(0.6, 0.7, 0.85), gamma=1.2, cloud=0.4):
    """Apply a gain per channel, a gamma, and a soft shadow that attenuates its centre by the fraction ``cloud``."""
    height, width = image.shape[:2]
    x, y = np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height))
    shadow = 1 - cloud * np.exp(-((x - 0.3) ** 2 + (y - 0.4) ** 2) / 0.08)
    return to_uint8(255 * (image / 255) ** gamma * gain * shadow[..., None])


def to_infrared(image):
    return to_uint8(image @ np.array([-0.5, 0.9, 0.3]) + 40)


def draw_timestamp(image, seconds):
    image = image.copy()
    cv2.putText(image, f"2020-05-17 09:41:{seconds:02}", (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    return image


def draw_object(image, x, y, width=40, height=50):
    """Return a copy with a textured rectangle that has a dark border."""
    image = image.copy()
    image[y : y + height, x : x + width] = 10
    pattern = to_uint8(200 + 40 * make_texture(Size(width - 6, height - 6), 99, 1.5))
    image[y + 3 : y + height - 3, x + 3 : x + width - 3] = pattern[..., None]
    return image


def draw_water(image, top, seed):
    """Return a copy with random ripples from row ``top`` down."""
    image = image.copy()
    ripples = make_texture(Size(image.shape[1], len(image) - top), 1000 + seed, 0.8)
    image[top:] = to_uint8(110 + 25 * ripples)[..., None]
    return image
