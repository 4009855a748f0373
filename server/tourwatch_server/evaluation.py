"""Labelled scenes in the layout of the CDnet benchmark, and the pixel-level and object-level metrics.

A scene is a directory with ``input/inNNNNNN.jpg``, ``groundtruth/gtNNNNNN.png`` and, if only some frames are scored,
``temporalROI.txt`` with the first and the last scored frame number. An optional ``times.txt`` has the frame times.
"""

from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from tourwatch_server.video.image_directory import is_image_file, parse_frame_number, read_frame_times
lazy from tourwatch_models.masks.runs import find_runs, label_runs, sum_components
lazy from tourwatch_models.types import Image, Int64Array, Mask

FOREGROUND_LABEL = 255
SHADOW_LABEL = 50
"""The highest label that is scored as background. Labels between it and foreground are not scored."""
IGNORE_LABEL = 85
"""In labels, a pixel outside the region of interest. In a mask, a frame without a result; scored as background."""
_MIN_FOREGROUND_VALUE = 213
"""Midway between label 170 and 255, since JPEG compression leaves foreground slightly below 255."""
_NON_FOREGROUND_VALUES = {0, SHADOW_LABEL, IGNORE_LABEL, 127, 170}  # 127 is OpenCV's shadow label
_MIN_COMPONENT_PIXELS = 60
_MAX_PIXELS_PER_COVERED_PIXEL = 4  # an object is detected if the mask covers a quarter of it
_MIN_BACKGROUND_RATIO = 20  # a false component has more than this many pixels on background for each on foreground


@dataclass(frozen=True)
class PixelCounts:
    """Confusion counts, summed over frames with ``+``. A metric whose denominator is 0 is 0."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def recall(self) -> float:
        return _compute_fraction(self.true_positives, self.false_negatives)

    @property
    def precision(self) -> float:
        return _compute_fraction(self.true_positives, self.false_positives)

    @property
    def f_measure(self) -> float:
        return _compute_fraction(2 * self.true_positives, self.false_positives + self.false_negatives)


@dataclass(frozen=True)
class Counts(PixelCounts):
    """The pixel counts, and counts of 8-connected components of 60 pixels or more."""

    detected_objects: int = 0
    missed_objects: int = 0
    false_alarm_frames: int = 0
    frame_count: int = 0

    @property
    def object_recall(self) -> float:
        """The fraction of labelled components of which the mask covers a quarter or more."""
        return _compute_fraction(self.detected_objects, self.missed_objects)

    @property
    def false_alarm_rate(self) -> float:
        """The fraction of frames with a component of 60 pixels on background, and under 1/20 as many on foreground."""
        return _compute_fraction(self.false_alarm_frames, self.frame_count - self.false_alarm_frames)


def count_frame(mask: Mask | None, labels: Image) -> Counts:
    """Returns all counts of one frame. The arguments are those of ``count_pixels``."""
    pixel_counts = count_pixels(mask, labels)
    foreground = (labels >= _MIN_FOREGROUND_VALUE).view(np.uint8)
    predicted = np.zeros_like(foreground) if mask is None else (mask >= _MIN_FOREGROUND_VALUE).view(np.uint8)
    areas, covered_areas = _sum_over_components(foreground, predicted)
    is_object = areas >= _MIN_COMPONENT_PIXELS
    detected_count = int(np.count_nonzero(is_object & (covered_areas * _MAX_PIXELS_PER_COVERED_PIXEL >= areas)))
    has_false_alarm = pixel_counts.false_positives >= _MIN_COMPONENT_PIXELS and _has_false_component(
        predicted, foreground, (labels <= SHADOW_LABEL).view(np.uint8)
    )
    return Counts(
        **vars(pixel_counts),
        detected_objects=detected_count,
        missed_objects=int(np.count_nonzero(is_object)) - detected_count,
        false_alarm_frames=int(has_false_alarm),
        frame_count=1,
    )


def _has_false_component(predicted: Mask, foreground: Mask, background: Mask) -> bool:
    _, true_areas = _sum_over_components(predicted, foreground)
    _, false_areas = _sum_over_components(predicted, background)
    return bool(np.any((false_areas >= _MIN_COMPONENT_PIXELS) & (true_areas * _MIN_BACKGROUND_RATIO < false_areas)))


def _sum_over_components(mask: Mask, plane: Image) -> Int64Array:
    """Returns 2 x components of ``mask``: the area of each, and the sum of ``plane`` over it."""
    runs = find_runs(np.ascontiguousarray(mask))
    return sum_components(runs, *label_runs(runs), np.ascontiguousarray(plane), False)


def count_pixels(mask: Mask | None, labels: Image) -> PixelCounts:
    """Compares one frame's mask with its labels.

    Args:
        mask: uint8, height x width. None, for a frame without a result, is scored as an empty mask.
        labels: uint8 CDnet labels, of the same shape.
    """
    if mask is not None and mask.shape != labels.shape:
        raise ValueError(f"a mask of shape {mask.shape} cannot be compared with labels of shape {labels.shape}")
    predicted = np.False_ if mask is None else mask >= _MIN_FOREGROUND_VALUE
    foreground, background = labels >= _MIN_FOREGROUND_VALUE, labels <= SHADOW_LABEL
    true_positives = int(np.count_nonzero(predicted & foreground))
    false_positives = int(np.count_nonzero(predicted & background))
    return PixelCounts(true_positives, false_positives, int(np.count_nonzero(foreground)) - true_positives)


@dataclass(frozen=True)
class LabeledScene:
    """A scene's files by frame number, in ascending order. ``label_paths`` has only the scored frames."""

    directory: Path
    label_paths: dict[int, Path]

    @classmethod
    def from_directory(cls, directory: Path) -> LabeledScene:
        """Lists the labels in ``directory``. Raises ValueError if it has no scored frame."""
        label_paths = list_numbered_images(directory / "groundtruth")
        if (range_path := directory / "temporalROI.txt").exists():
            fields = range_path.read_text(encoding="utf-8-sig").split()
            if len(fields) != 2 or not all(field.isdecimal() for field in fields):
                raise ValueError(f"{range_path} must hold two numbers: the first and the last scored frame")
            first, last = map(int, fields)
            label_paths = {number: path for number, path in label_paths.items() if first <= number <= last}
        if not label_paths:
            raise ValueError(f"{directory} has no labels to score against, such as groundtruth/gt000001.png")
        return cls(directory, label_paths)

    @cached_property
    def input_paths(self) -> dict[int, Path]:
        return list_numbered_images(self.directory / "input")

    def read_times(self, default_interval: float) -> dict[int, float]:
        """Returns each input frame's time in seconds from the first, by frame number.

        Without ``times.txt``, the frames are ``default_interval`` seconds apart.
        """
        times = read_frame_times(self.directory, len(self.input_paths), default_interval)
        return dict(zip(self.input_paths, times, strict=True))

    def read_labels(self, frame_number: int) -> Image | None:
        """Returns the labels of frame ``frame_number``, or None if it is not scored."""
        return read_grayscale_image(self.label_paths[frame_number]) if frame_number in self.label_paths else None


def find_scenes(root: Path) -> list[LabeledScene]:
    """Returns every scene at or below the directory ``root``, sorted by path. Follows symbolic links."""
    directories = sorted(path for path, children, _ in root.walk(follow_symlinks=True) if "groundtruth" in children)
    # An archive created on macOS repeats every directory, without its images, under __MACOSX.
    return [LabeledScene.from_directory(path) for path in directories if "__MACOSX" not in path.relative_to(root).parts]


def list_numbered_images(directory: Path) -> dict[int, Path]:
    """Returns the image files in ``directory`` by the last number in their names, in ascending order."""
    paths: dict[int, Path] = {}
    for path in sorted(filter(is_image_file, directory.glob("*"))):
        if (number := parse_frame_number(path)) is not None and paths.setdefault(number, path) != path:
            raise ValueError(f"{paths[number]} and {path.name} both end in the number {number}; rename one")
    return dict(sorted(paths.items()))


def check_foreground_value(directory: Path, max_value: int) -> None:
    """Rejects images that mark foreground with 1 or with a color, since they would be scored as empty.

    Args:
        directory: The images' directory, for the error message.
        max_value: The maximum gray level over all of them.
    """
    if max_value < _MIN_FOREGROUND_VALUE and max_value not in _NON_FOREGROUND_VALUES:
        raise ValueError(f"the maximum pixel value in {directory} is {max_value}; save foreground as 255 (white)")


def read_grayscale_image(path: Path) -> Image:
    """Returns the image at ``path`` as uint8, height x width. Raises ValueError if it cannot be decoded."""
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path} is not a readable image")
    return image


def _compute_fraction(part: int, remainder: int) -> float:
    return part / (part + remainder) if part else 0.0
