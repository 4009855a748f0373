import numpy as np

from tourwatch_models.masks.blobs import find_blobs
from tourwatch_models.types import Size
from tourwatch_server.events.clutter import ClutterFilter

SIZE = Size(320, 240)


def count_moving_tracks(tracker, time, x, y, width, height):
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[y : y + height, x : x + width] = 255
    blobs = find_blobs(mask, mask, None, SIZE).columns
    return len(tracker.update_tracks(blobs, np.array([True]), (0.0, 1.0), time, SIZE.pixel_count).moving)


def test_random_clutter_is_never_confirmed_but_a_moving_object_is():
    tracker, positions = ClutterFilter(), np.random.default_rng(0).integers(0, SIZE, (1000, 2)).tolist()
    assert not any(count_moving_tracks(tracker, step / 10, *position, 5, 5) for step, position in enumerate(positions))
    assert count_moving_tracks(tracker, 100.0, 100, 100, 16, 40) == 0
    assert count_moving_tracks(tracker, 100.1, 103, 100, 16, 40) == 1
