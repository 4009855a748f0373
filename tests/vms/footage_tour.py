"""A camera that tours scenes of real footage, whose objects can be switched on and off."""

import cv2
import numpy as np

SIZE = (480, 360)
DWELL_SECONDS, MOVE_SECONDS = 4.0, 0.5
FOOTAGE_FPS = 25
MAX_FRAME_COUNT = 300


class FootageTour:
    """A scene in ``playing`` plays its labelled frames. The others show ``backgrounds``, their median frames.

    Args:
        scene_directories: In CDnet layout. Each is a preset, with the directory's name.
    """

    def __init__(self, scene_directories):
        self._frames = {directory.name: read_frames(directory) for directory in scene_directories}
        self.backgrounds = {name: np.median(frames[::5], 0).astype(np.uint8) for name, frames in self._frames.items()}
        self.playing, self.is_covered = set(), False
        self._rng = np.random.default_rng(0)

    def render_image(self, time):
        names = list(self._frames)
        visit, elapsed_seconds = divmod(time, DWELL_SECONDS + MOVE_SECONDS)
        name, next_name = names[int(visit) % len(names)], names[int(visit + 1) % len(names)]
        image = self._get_scene_image(name, time)
        if elapsed_seconds > DWELL_SECONDS:
            offset = int(SIZE[0] * (elapsed_seconds - DWELL_SECONDS) / MOVE_SECONDS)
            image = np.hstack([image, self._get_scene_image(next_name, time)])[:, offset : offset + SIZE[0]]
        if self.is_covered:
            image = np.full_like(image, 8)
        # Without sensor noise, a still image would be reported as a frozen stream.
        return cv2.add(image, self._rng.integers(0, 4, image.shape, np.uint8))

    def _get_scene_image(self, name, time):
        frames = self._frames[name]
        return frames[int(time * FOOTAGE_FPS) % len(frames)] if name in self.playing else self.backgrounds[name]


def read_frames(directory):
    first, last = map(int, (directory / "temporalROI.txt").read_text().split())
    paths = [directory / "input" / f"in{number:06}.jpg" for number in range(first, last + 1)[:MAX_FRAME_COUNT]]
    return [cv2.resize(cv2.imread(path), SIZE) for path in paths]
