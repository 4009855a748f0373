"""Small test videos, and an RTSP server that streams them."""

import contextlib
import itertools
from fractions import Fraction
from urllib.parse import quote

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from tests.server.connectors.programs import PASSWORD, USERNAME, Mediamtx
from tests.server.connectors.rtsp_camera import RtspCamera, add_encoder
from tourwatch_server.video.planes import split_planes

ESCAPED_PASSWORD = quote(PASSWORD, safe="")
_FPS = 25


def make_test_image(index=0, size=(96, 64)):
    """Mid grey, with a white top left corner, a black bottom right corner and a bar whose x offset encodes index."""
    width, height = size
    image = np.full((height, width, 3), 128, np.uint8)
    image[:16, :16], image[-16:, -16:] = 255, 0
    image[24:40, 2 * (index % 40) :][:, :8] = (40, 40, 220)
    return image


def add_video_stream(container, size, full_range=False, **encoder_options):
    stream = add_encoder(container, size, _FPS, **encoder_options)
    stream.codec_context.time_base = Fraction(1, 1000)
    if full_range:
        stream.codec_context.color_range = ColorRange.JPEG
    return stream


def encode_image(stream, image, seconds):
    frame = av.VideoFrame.from_ndarray(image, "bgr24")
    if stream.codec_context.color_range == ColorRange.JPEG:
        frame = frame.reformat(format=stream.codec_context.pix_fmt, dst_color_range=ColorRange.JPEG)
    frame.pts, frame.time_base = round(seconds * 1000), Fraction(1, 1000)
    return stream.encode(frame)


def write_clip(path, images, times=None, rotation=0, **encoder_options):
    with av.open(str(path), "w") as container:
        stream = add_video_stream(container, images[0].shape[1::-1], **encoder_options)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            container.mux(encode_image(stream, image, times[index] if times else index / _FPS))
        container.mux(stream.encode(None))
    return path


def get_luma(frame):
    return split_planes(frame.image)[0]


def write_images(directory, images_by_name):
    directory.mkdir(parents=True, exist_ok=True)
    for name, image in images_by_name.items():
        assert cv2.imwrite(directory / name, image)
    return directory


@contextlib.contextmanager
def serve_rtsp_camera(directory, **encoder_options):
    """Yield the URL of a password-protected live stream, and an event that ends the stream when set."""
    server = Mediamtx(directory).start()
    try:
        url = server.get_url("gate")
        with publish_stream(url, **encoder_options) as stop_event:
            yield url.replace("://", f"://{USERNAME}:{ESCAPED_PASSWORD}@"), stop_event
    finally:
        server.stop()


@contextlib.contextmanager
def publish_stream(url, **encoder_options):
    indices = itertools.count()
    camera = RtspCamera(url, lambda _: make_test_image(next(indices)), _FPS, **encoder_options)
    try:
        assert camera.started_event.wait(20)
        yield camera.stop_event
    finally:
        camera.stop()
