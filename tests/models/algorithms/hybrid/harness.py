"""Submits generated frames to a subtractor, by default a hybrid with default settings."""

import cv2
import numpy as np

from tests.models.scenes import change_illumination, make_scene, make_transform, to_uint8, warp_scene
from tourwatch_models import Status, create_subtractor

SCENE = make_scene()
VISIT_INTERVAL_SECONDS = 30
FRAME_INTERVAL_SECONDS = 0.1
PERSON_BOX = (150, 100, 16, 44)  # x, y, width, height
CAR_BOX = (60, 150, 80, 40)


class SubtractorHarness:
    def __init__(self, **settings):
        self.subtractor = create_subtractor(**settings)
        self.timestamp = 0.0
        self.model_to_frame = np.eye(3)
        self._rng = np.random.default_rng(7)

    def submit_frame(self, image, interval_seconds=FRAME_INTERVAL_SECONDS, **options):
        """Submit the next frame of a stream, with independent noise."""
        self.timestamp += interval_seconds
        noise = self._rng.normal(0, 2, image.shape[:2]).astype(np.float32)
        frame = to_uint8(image + (noise if image.ndim == 2 else noise[..., None]))
        return self.subtractor.apply(frame, self.timestamp, **options)

    def submit_frames(self, image, frame_count):
        return [self.submit_frame(image) for _ in range(frame_count)]

    def submit_visit(self, image, **options):
        """Submit a one-frame visit with random illumination and, except for the first, a random pose error."""
        uniform = self._rng.uniform
        if self.timestamp:
            self.model_to_frame = make_transform(
                uniform(-6, 6), uniform(-5, 5), uniform(0.985, 1.015), uniform(-0.4, 0.4)
            )
        gain = uniform(0.7, 1.3) * uniform(0.92, 1.08, 3)
        image = change_illumination(image, gain, uniform(0.85, 1.2), uniform(0, 0.4))
        return self.submit_frame(warp_scene(image, self.model_to_frame), VISIT_INTERVAL_SECONDS, **options)

    def submit_visits(self, image, visit_count):
        return [self.submit_visit(image) for _ in range(visit_count)]

    def compute_iou(self, result, *boxes):
        """Return the intersection over union of the mask with boxes in scene coordinates."""
        assert result.status is Status.OK, result.reason
        expected = np.zeros_like(result.mask)
        for x, y, width, height in boxes:
            expected[y : y + height, x : x + width] = 255
        expected = cv2.warpPerspective(expected, self.model_to_frame, expected.shape[::-1], flags=cv2.INTER_NEAREST)
        return np.count_nonzero(expected & result.mask) / np.count_nonzero(expected | result.mask)


def train_on_tour(image=SCENE, visit_count=6, **settings):
    harness = SubtractorHarness(**settings)
    harness.submit_visits(image, visit_count)
    return harness


def train_on_stream(image=SCENE, frame_count=20, **settings):
    harness = SubtractorHarness(**settings)
    harness.submit_frames(image, frame_count)
    return harness


def draw_box(image, box, upper=(40, 40, 210), lower=(35, 25, 20)):
    """Return a copy with a box whose ``upper`` and ``lower`` halves have uniform colors."""
    x, y, width, height = box
    image = image.copy()
    image[y : y + height, x : x + width] = lower
    image[y : y + height // 2, x : x + width] = upper
    return image


def draw_light_patch(image, gain, center, radius, edge_pixels):
    """Return a copy multiplied by ``gain`` in a disc, with a linear transition of ``edge_pixels``."""
    y, x = np.indices(image.shape[:2])
    coverage = (0.5 + (radius - np.hypot(x - center[0], y - center[1])) / edge_pixels).clip(0, 1)
    return to_uint8(image * (1 + (np.array(gain) - 1) * coverage[..., None]))


def are_ok_and_empty(*results):
    return all(result.status is Status.OK and not result.blobs for result in results)


def are_states_equal(first, second):
    return first.keys() == second.keys() and all(first[key].tobytes() == second[key].tobytes() for key in first)
