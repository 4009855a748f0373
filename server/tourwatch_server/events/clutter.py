"""Associates blobs across consecutive frames, to distinguish objects from clutter such as rain, snow and insects."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.masks.blobs import BlobColumns

_MAX_TRACKS = 48  # bounds the time per frame in heavy snow; blobs are sorted largest first
_MAX_SPEED = 10  # in lengths of the object's shorter side per second: a sprinter, or a fast car
_MAX_ELAPSED_SECONDS = 1.0  # the search radius stops growing at this frame interval
_MAX_AREA_RATIO = 4  # between an object's areas in consecutive frames
_CLUTTER_COUNT_FACTOR = 3  # the unmatched blobs underestimate the clutter, since some of it is matched by chance
_CLUTTER_HISTORY_FRAMES = 6  # more than one, since in a single frame all clutter can be matched by chance
_MAX_CLUTTER_AREA_FRACTION = 0.01  # of the frame; the clutter history does not affect larger blobs
_MAX_CLUTTER_PROBABILITY = 1e-5  # a track below this is confirmed as an object

_LEFT, _TOP, _WIDTH, _HEIGHT, _AREA, _START_TIME, _CLUTTER_PROBABILITY, _BLOB_INDEX = range(8)
_COLUMN_COUNT = 8

type Tracks = NDArray[np.float64]
"""Shape (track count, 8), with the columns above. Lengths are in frame pixels."""

type _Track = NDArray[np.float64]

_NO_TRACKS: Tracks = np.empty((0, _COLUMN_COUNT))


class TrackingResult(NamedTuple):
    moving: Tracks  # confirmed tracks only
    stationary: Tracks


_NO_RESULT = TrackingResult(_NO_TRACKS, _NO_TRACKS)


class ClutterFilter:
    """Confirms the blobs of one zone that persist from frame to frame. Its tracks have no identity."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tracks = _NO_TRACKS
        self._time = 0.0
        self._max_clutter_areas = np.zeros(_CLUTTER_HISTORY_FRAMES)  # per recent frame, latest first
        self._empty_frame_count = _CLUTTER_HISTORY_FRAMES + 1  # consecutive frames without blobs

    def update_tracks(
        self,
        blobs: BlobColumns,
        is_in_zone: NDArray[np.bool_],
        area_range: tuple[float, float],
        time: float,
        frame_pixels: int,
        *,
        confirm_all: bool = False,
    ) -> TrackingResult:
        """Match each blob to a nearby track of similar area from the previous frame.

        In dense clutter such matches occur by chance. Each match therefore multiplies the track's clutter probability
        by the probability that an unmatched blob would have been within the search radius, which is 0 without clutter.

        Args:
            is_in_zone: Shape (blob count,). Other blobs are ignored.
            area_range: The minimum and maximum blob area, as fractions of ``frame_pixels``.
            time: The frame's camera time, in seconds.
            frame_pixels: The frame's width times its height.
            confirm_all: Confirm every track regardless of its clutter probability.
        """
        relative_radius = _MAX_SPEED * min(time - self._time, _MAX_ELAPSED_SECONDS)
        self._time = time
        self._empty_frame_count = 0 if len(is_in_zone) else self._empty_frame_count + 1
        if self._empty_frame_count > _CLUTTER_HISTORY_FRAMES + 1:  # no tracks and no history are left to update
            return _NO_RESULT
        self._tracks, moving, stationary = _update_tracks(
            blobs.boxes,
            blobs.areas,
            blobs.stationary,
            is_in_zone,
            float(area_range[0]),
            float(area_range[1]),
            self._tracks,
            self._max_clutter_areas,
            float(time),
            float(relative_radius),
            frame_pixels,
            confirm_all,
        )
        return TrackingResult(moving, stationary)


def get_blob_indices(tracks: Tracks) -> list[int]:
    """Return each track's index among the blobs of its frame."""
    return list(map(int, tracks[:, _BLOB_INDEX].tolist()))


def get_start_times(tracks: Tracks) -> dict[int, float]:
    """Return when each track appeared, in seconds, by its index among the blobs of its frame."""
    return dict(zip(get_blob_indices(tracks), tracks[:, _START_TIME].tolist(), strict=True))


@jit(hold_gil=True)
def _update_tracks(
    boxes: NDArray[np.int64],
    areas: NDArray[np.int64],
    is_stationary: NDArray[np.bool_],
    is_in_zone: NDArray[np.bool_],
    min_area_fraction: float,
    max_area_fraction: float,
    previous: Tracks,
    max_clutter_areas: NDArray[np.float64],
    time: float,
    relative_radius: float,
    frame_pixels: int,
    confirm_all: bool,
) -> tuple[Tracks, Tracks, Tracks]:
    """Return all tracks, the confirmed moving ones, and the stationary ones."""
    buffers = np.empty((3, _MAX_TRACKS, _COLUMN_COUNT))  # one allocation for the three results
    blob_count = 0
    for index in range(len(areas)):
        if is_in_zone[index] and min_area_fraction * frame_pixels <= areas[index] <= max_area_fraction * frame_pixels:
            if blob_count < _MAX_TRACKS:
                track = buffers[0, blob_count]
                for column in range(4):
                    track[_LEFT + column] = boxes[index, column]
                track[_AREA], track[_START_TIME] = areas[index], time
                track[_CLUTTER_PROBABILITY], track[_BLOB_INDEX] = 1, index
            blob_count += 1
    tracks, blobs_per_track = buffers[0, :blob_count], max(blob_count / _MAX_TRACKS, 1.0)
    _associate_tracks(tracks, previous, max_clutter_areas, relative_radius, blobs_per_track, frame_pixels)

    moving_count = stationary_count = 0
    for track in tracks:
        if is_stationary[int(track[_BLOB_INDEX])]:
            stationary_count = _append_track(buffers[2], stationary_count, track)
        elif confirm_all or track[_CLUTTER_PROBABILITY] < _MAX_CLUTTER_PROBABILITY:
            moving_count = _append_track(buffers[1], moving_count, track)
    return tracks.copy(), buffers[1, :moving_count], buffers[2, :stationary_count].copy()


@jit_inline
def _append_track(tracks: Tracks, track_count: int, track: _Track) -> int:
    for column in range(len(track)):
        tracks[track_count, column] = track[column]
    return track_count + 1


@jit
def _associate_tracks(
    tracks: Tracks,
    previous: Tracks,
    max_clutter_areas: NDArray[np.float64],
    relative_radius: float,
    blobs_per_track: float,
    frame_pixels: int,
) -> None:
    """Set the start time and clutter probability of matched ``tracks``, and advance ``max_clutter_areas`` by a frame.

    ``blobs_per_track`` exceeds 1 if there were more than ``_MAX_TRACKS`` blobs.
    """
    parents, is_clutter = np.full(len(tracks), -1), np.empty(len(previous), np.bool_)
    for old in range(len(previous)):
        probability = previous[old, _CLUTTER_PROBABILITY]
        is_clutter[old] = probability >= _MAX_CLUTTER_PROBABILITY
        for new in range(len(tracks)):
            is_similar = _compute_area_similarity(tracks[new], previous[old]) > 1
            if is_similar and _is_within_radius(tracks[new], previous[old], relative_radius):
                is_clutter[old] = False
                if parents[new] < 0 or probability < previous[parents[new], _CLUTTER_PROBABILITY]:
                    parents[new] = old

    # P(chance match) = expected clutter blobs of similar area * search area / frame area
    for track, parent in zip(tracks, parents):  # noqa: B905
        if parent < 0:
            continue
        similar_count = cluttered_frame_count = 0.0
        for old in range(len(previous)):
            # Dissimilar blobs get a low weight: snowflakes merge, but rarely to the size of a person.
            weight = min(_compute_area_similarity(track, previous[old]), 1) ** 4
            similar_count += weight * is_clutter[old] * blobs_per_track
        for area in max_clutter_areas:
            max_area = min(_MAX_AREA_RATIO * area, _MAX_CLUTTER_AREA_FRACTION * frame_pixels)
            cluttered_frame_count += track[_AREA] < max_area
        clutter_count = _CLUTTER_COUNT_FACTOR * max(similar_count, cluttered_frame_count / _CLUTTER_HISTORY_FRAMES)
        radius = relative_radius * min(track[_WIDTH], track[_HEIGHT])
        search_area = 4 * (track[_WIDTH] + radius) * (track[_HEIGHT] + radius)
        match_probability = min(clutter_count * search_area / frame_pixels, 1)
        track[_START_TIME] = previous[parent, _START_TIME]
        track[_CLUTTER_PROBABILITY] = previous[parent, _CLUTTER_PROBABILITY] * match_probability

    for age in range(_CLUTTER_HISTORY_FRAMES - 1, 0, -1):
        max_clutter_areas[age] = max_clutter_areas[age - 1]
    max_clutter_areas[0] = 0
    for old in range(len(previous)):
        max_clutter_areas[0] = max(max_clutter_areas[0], previous[old, _AREA] * is_clutter[old])


@jit_inline
def _compute_area_similarity(first: _Track, second: _Track) -> float:
    """Greater than 1 if the ratio of the areas is within ``_MAX_AREA_RATIO``."""
    return float(_MAX_AREA_RATIO * min(first[_AREA], second[_AREA]) / max(first[_AREA], second[_AREA]))


@jit_inline
def _is_within_radius(new: _Track, old: _Track, relative_radius: float) -> bool:
    """Whether the gap between the boxes is less than ``relative_radius`` times the shorter side of ``new``."""
    radius = relative_radius * min(new[_WIDTH], new[_HEIGHT])
    dx, dy = old[_LEFT] - new[_LEFT], old[_TOP] - new[_TOP]
    return bool(
        -old[_WIDTH] - radius < dx < new[_WIDTH] + radius and -old[_HEIGHT] - radius < dy < new[_HEIGHT] + radius
    )
