import cv2
import numpy as np
import pytest

from tests.server.captions import Caption
from tests.server.scenes import EventCollector, render_image
from tourwatch_models import FrameImage
from tourwatch_server.captions.locator import CaptionLocator

FRAME_INTERVAL_SECONDS = 0.25
CLOCK = Caption(position=(0.05, 0.06), midnight_seconds=12)
NAME = Caption(position=(0.95, 0.95), text_format="Camera 01")
POSE_ERRORS = (0.0, 0.015, -0.02, 0.01, -0.01)


class CaptionedCamera:
    def __init__(self, client, captions, preset_count=1):
        self.client, self.captions, self.frame_count = client, captions, 0
        for view in range(preset_count):
            client.register_pose("gate", str(view))
        self.collector = EventCollector(client)

    def send_dwell(self, seconds, *boxes, view=0, right=0.0):
        """Send JPEG frames, and return the last verdict."""
        for _ in range(round(seconds / FRAME_INTERVAL_SECONDS)):
            time, self.frame_count = self.frame_count * FRAME_INTERVAL_SECONDS, self.frame_count + 1
            image = render_image(*boxes, view=view, right=right, noise=self.frame_count)
            for caption in self.captions:
                caption.draw_into(image, time)
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
            verdict = self.client.submit_frame("gate", jpeg, preset=str(view), timestamp=time)
        return verdict


@pytest.mark.parametrize(("font", "style"), [("sans", "boxed"), ("bitmap", "outlined"), ("italic", "adaptive")])
def test_clock_of_a_fixed_camera_raises_nothing_when_the_date_changes(client, font, style):
    camera = CaptionedCamera(client, [Caption(font, style, 0.05, midnight_seconds=12)])
    camera.send_dwell(16)
    assert camera.collector.read_summaries() == []


def test_captions_of_a_tour_raise_nothing_but_a_person_who_stands_behind_one_does(client):
    camera = CaptionedCamera(client, [CLOCK, NAME], preset_count=2)
    for right in POSE_ERRORS:
        for view in range(2):
            verdict = camera.send_dwell(2, view=view, right=right)
            assert not verdict.blobs
    assert camera.collector.read_summaries() == []
    verdict = camera.send_dwell(2, (60, 8, 14, 40), (150, 120, 16, 40), right=0.02)
    assert camera.collector.read_summaries() == ["motion started 0"]
    assert len(verdict.blobs) == 2


def test_small_object_near_the_border_raises_an_event_away_from_the_clock(client):
    camera = CaptionedCamera(client, [CLOCK])
    camera.send_dwell(6)
    camera.send_dwell(1, (280, 14, 10, 12))
    assert camera.collector.read_summaries() == ["motion started 0"]


def test_sparse_frames_end_the_start_with_the_second_one():
    locator, image = CaptionLocator(), FrameImage.from_array(render_image())
    locator.process_frame(image, "0", 0.0)
    assert locator.is_starting
    locator.process_frame(image, "0", 60.0)
    assert not locator.is_starting


def find_lines(images, presets, interval_seconds):
    locator = CaptionLocator()
    for index, (image, preset) in enumerate(zip(images, presets, strict=True)):
        locator.process_frame(FrameImage.from_array(image), preset, index * interval_seconds)
    assert not locator.is_starting
    return locator.lines


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080)])
def test_clock_is_located_in_large_frames(size):
    images = [cv2.resize(render_image(noise=index), size) for index in range(4)]
    for time, image in enumerate(images):
        _, y, _, height = CLOCK.draw_into(image, time)
    [line] = find_lines(images, "aaaa", 1.0)
    scale = 4 if size[0] > 640 else 2
    assert (line.y + line.height / 2) * scale == pytest.approx(y + height / 2, abs=height / 4)


def track_lines(seconds, get_clock_time):
    """Return the number of lines after each second, with the clock at ``get_clock_time(time)``."""
    locator, counts = CaptionLocator(), []
    for time in range(seconds):
        image = render_image(noise=time)
        Caption(midnight_seconds=-5).draw_into(image, get_clock_time(time))
        locator.process_frame(FrameImage.from_array(image), "a", float(time))
        counts.append(len(locator.lines))
    return counts


def test_false_clock_in_the_first_search_is_dropped_within_seconds():
    counts = track_lines(30, lambda time: min(time, 3))  # static text that changes for one search, as foliage can
    assert counts[3] == 1
    assert not any(counts[12:])


def test_false_clock_in_a_later_search_hides_nothing():
    assert not any(track_lines(120, lambda time: min(max(time - 54, 0), 3)))


def test_clock_that_starts_later_is_found_and_outlasts_failed_searches():
    counts = track_lines(400, lambda time: min(max(time - 54, 0), 10))
    assert all(counts[60:300])
    assert not counts[-1]


def test_alternating_frame_sizes_do_not_suppress_events_near_the_border():
    images = [cv2.resize(render_image(noise=index), ((320, 240), (400, 300))[index % 2]) for index in range(4)]
    assert find_lines(images, "abab", 1.0) == []


def test_sign_is_no_caption_in_two_presets_with_the_same_view():
    images = [render_image(noise=index) for index in range(8)]
    for image in images:
        NAME.draw_into(image, 0)
    assert find_lines(images, "abababab", 1.0) == []


def test_continuous_motion_beside_a_sign_is_no_clock():
    images, rng = [render_image(noise=index) for index in range(16)], np.random.default_rng(0)
    for image in images:
        x, y, width, height = Caption(text_format="GOODS ENTRANCE").draw_into(image, 0)
        image[y : y + height, x + width : x + width + 8] = 255 * rng.integers(0, 2, (height, 8, 1))
    assert find_lines(images, "a" * 16, 1 / 3) == []
