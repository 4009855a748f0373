"""Input frames for the benchmarks: labelled scenes, real footage at any size, and synthetic crowds."""

from itertools import islice
from typing import NamedTuple

import av
import cv2
import numpy as np

from tourwatch_server.evaluation import LabeledScene

TOUR_STEP_SECONDS = 30
STREAM_STEP_SECONDS = 0.04
SLOW_STREAM_STEP_SECONDS = {"pets2001": 1}  # the CDnet layout does not record a frame rate
POSE_ERROR = 0.02  # in pan and tilt, as a fraction of the frame


class LabeledFrame(NamedTuple):
    image: np.ndarray
    timestamp: float
    frame_to_model: np.ndarray | None
    labels: np.ndarray | None


class Footage(NamedTuple):
    name: str
    frames: list
    step_seconds: float

    def play_frames(self, size, frame_count):
        """Yields (image, timestamp), forwards and backwards in turn, so that a short clip has no discontinuity."""
        order = [*range(len(self.frames)), *range(len(self.frames) - 2, 0, -1)]
        for index in range(frame_count):
            yield cv2.resize(self.frames[order[index % len(order)]], size), index * self.step_seconds


def read_frames(scene):
    """Yields the frames of a ``LabeledScene``. It is a tour if it has poses.csv, and otherwise a stream."""
    poses_path = scene.directory / "poses.csv"
    if poses_path.exists():
        transforms, step_seconds = np.loadtxt(poses_path, delimiter=",").reshape(-1, 3, 3), TOUR_STEP_SECONDS
    else:
        transforms = [None] * len(scene.input_paths)
        step_seconds = SLOW_STREAM_STEP_SECONDS.get(scene.directory.name, STREAM_STEP_SECONDS)
    times = scene.read_times(step_seconds)
    for (number, path), transform in zip(scene.input_paths.items(), transforms, strict=True):
        yield LabeledFrame(cv2.imread(str(path)), times[number], transform, scene.read_labels(number))


def read_footage(path, max_frames):
    """Reads a video file, or a scene in CDnet layout."""
    if path.is_dir():
        frames = list(islice(read_frames(LabeledScene.from_directory(path)), max_frames))
        return Footage(path.name, [frame.image for frame in frames], frames[1].timestamp)
    with av.open(path) as video:
        frames = [frame.to_ndarray(format="bgr24") for frame in islice(video.decode(video=0), max_frames)]
        return Footage(path.stem, frames, float(1 / video.streams.video[0].average_rate))


def add_pose_error(image, rng):
    """Applies a random shift, roll and zoom. The zoom is large enough to keep the border out of the frame."""
    size = image.shape[1::-1]
    transform = cv2.getRotationMatrix2D(np.divide(size, 2), rng.uniform(-0.4, 0.4), rng.uniform(1.06, 1.08))
    transform[:, 2] += rng.uniform(-POSE_ERROR, POSE_ERROR, 2) * size
    return cv2.warpAffine(image, transform, size)


def render_crowd(background, object_count, frame_count, step_seconds=1 / 25):
    """Yields (image, timestamp): 50 empty frames, then checkered squares that move along the rows of a 25x20 grid.

    The rows have different velocities, since a uniform motion would be detected as a pan.
    """
    height, width = background.shape[:2]
    side = height // 60
    square = np.where((np.indices((side, side)) * 2 // side).sum(0)[..., None] % 2, (255, 0, 255), (0, 255, 0))
    for index in range(frame_count):
        image = background.copy()
        for cell_index in range(0, 500, 500 // object_count) if index >= 50 else ():
            row, column = divmod(cell_index, 25)
            x, y = (column * width // 25 + (3, -3, 2, -2)[row % 4] * index) % (width - side), row * height // 20
            image[y : y + side, x : x + side] = square
        yield image, index * step_seconds
