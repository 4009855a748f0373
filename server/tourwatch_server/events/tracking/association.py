"""Assigns a frame's blobs to tracks, by predicted position, size and color."""

import math

import numpy as np
from numba.extending import register_jitable

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_server.events.tracking.colors import compute_color_distance
from tourwatch_server.events.tracking.records import (
    Record,
    Records,
    compute_area,
    compute_area_ratio,
    compute_gap,
    compute_intersection,
    compute_iou,
    compute_union,
    get_long_side,
)

RECENT_SECONDS = 0.5  # a track that has been missed for longer must be recognized by its size and color
MIN_ESTABLISHED_HITS = 3  # with fewer, a track's velocity is unreliable and it may be clutter
MAX_WALKING_SPEED = 2.0  # in heights per second. A faster object is passing through, as a vehicle on a road is

_NO_MATCH = 1e9
_MAX_SPEED = 10  # in lengths of the object's shorter side per second: a sprinter, or a fast car
_MAX_VELOCITY_ERROR = 2  # in the same unit
_MAX_AREA_RATIO = 3.0  # between boxes of one object that are not in consecutive frames, or do not overlap
_MAX_COLOR_DISTANCE = 0.2  # after an occlusion. Higher confuses objects; lower splits one object's track
_MAX_REVISIT_COLOR_DISTANCE = 0.08  # higher hides a new intruder in the event of a similar one
_MAX_RESIDENT_COLOR_DISTANCE = 0.11  # for an object that has stayed between visits before, so is likely to again
_SINGLE_FRAME_TOLERANCE = 1.2  # scales these two for one frame's color; the mean of several frames is compared later
_MAX_REVISIT_AREA_RATIO = 4.0  # gait and shadow change the width of a person
_MAX_REVISIT_HEIGHT_RATIO = 1.6
_MAX_STANDING_SPEED = 0.3  # in heights per second
_MAX_FRONT_ASPECT_RATIO = 2.5  # height over width; an entering person has more
_MIN_SAME_BOX_IOU = 0.6
_COLOR_WEIGHT, _AREA_WEIGHT = 3.0, 0.5  # in the cost, whose unit is a distance of one object size
_MISSED_COST, _ENTERED_COST, _COVERED_COST, _REVISIT_COST = 0.3, 1.6, 2.0, 5.0
_MAX_SHRINK_RATIO = 12.0  # of a box's area; a smaller blob is a remnant of the object, such as the tip of its shadow
_MAX_FRAGMENT_GAP = 0.25  # in long sides of the object's largest blob
_MAX_OCCLUDED_GROWTH = 1.2  # of each side of the box that an object had before a partial occlusion
_MAX_FRAGMENT_GROWTH = 1.4  # of the predicted box's area, when a fragment is added


@jit
def assign_detections(tracks: Records, detections: Records, elapsed_seconds: float) -> None:
    """Match pairs in order of cost, and set the ``blob_index`` of tracks and the ``track_index`` of detections.

    The box of a matched detection is extended by its fragments. ``tracks`` must have their predicted centers.
    """
    costs = np.empty(len(tracks) * len(detections))
    pairs, pair_count = np.empty((len(costs), 2), np.int64), 0
    for track_index in range(len(tracks)):
        for blob_index in range(len(detections)):
            cost = _compute_cost(tracks[track_index], detections[blob_index], elapsed_seconds)
            if cost < _NO_MATCH:
                costs[pair_count], pairs[pair_count, 0], pairs[pair_count, 1] = cost, track_index, blob_index
                pair_count += 1
    while pair_count:
        best = 0
        for pair in range(pair_count):
            best = pair if costs[pair] < costs[best] else best
        track_index, blob_index, remaining_count = pairs[best, 0], pairs[best, 1], 0
        tracks[track_index].blob_index, detections[blob_index].track_index = blob_index, track_index
        for pair in range(pair_count):
            if pairs[pair, 0] != track_index and pairs[pair, 1] != blob_index:
                costs[remaining_count] = costs[pair]
                pairs[remaining_count, 0], pairs[remaining_count, 1] = pairs[pair, 0], pairs[pair, 1]
                remaining_count += 1
        pair_count = remaining_count
    for blob_index in range(len(detections)):
        if detections[blob_index].track_index < 0:
            _assign_fragment(tracks, detections, detections[blob_index])


@register_jitable
def get_max_revisit_distance(revisit_count: int) -> float:
    """Return the color threshold for an object that has been found on ``revisit_count`` later visits before this."""
    return _MAX_RESIDENT_COLOR_DISTANCE if revisit_count else _MAX_REVISIT_COLOR_DISTANCE


@jit
def is_revisit_match(track: Record, detection: Record) -> bool:
    """Whether ``detection`` may be the object of a stale ``track``. ``is_other_object`` makes the final decision."""
    max_distance = _SINGLE_FRAME_TOLERANCE * get_max_revisit_distance(track.revisit_count)
    return bool(
        track.final_speed <= MAX_WALKING_SPEED
        and 1 / _MAX_REVISIT_HEIGHT_RATIO <= detection.size.imag / track.mean_height <= _MAX_REVISIT_HEIGHT_RATIO
        and compute_area_ratio(track.size, detection.size) <= _MAX_REVISIT_AREA_RATIO
        and compute_color_distance(track.color, detection.color) <= max_distance
    )


@jit
def is_same_box(track: Record, detection: Record) -> bool:
    """Whether ``detection`` is where ``track`` has been standing, which identifies it in any lighting."""
    was_standing = track.missed_seconds <= RECENT_SECONDS and track.final_speed <= _MAX_STANDING_SPEED
    iou = compute_iou(track.center, track.size, detection.center, detection.size)
    return bool(iou >= _MIN_SAME_BOX_IOU and (was_standing if track.is_stale else track.is_at_rest))


@jit_inline
def is_entering(track: Record) -> bool:
    """Whether only the front of a long object, such as a vehicle, has been seen at the frame's border."""
    is_new = track.hit_count < MIN_ESTABLISHED_HITS and not track.revisit_count
    return bool(is_new and track.border_normal != 0 and track.size.imag < _MAX_FRONT_ASPECT_RATIO * track.size.real)


@jit_inline
def _compute_cost(track: Record, detection: Record, elapsed_seconds: float) -> float:
    """Return ``_NO_MATCH`` if ``detection`` cannot be the object of ``track``."""
    gap = compute_gap(track.center, track.size, detection.center, detection.size)
    speed = _MAX_SPEED if track.hit_count == 1 else _MAX_VELOCITY_ERROR
    search_seconds = 0.0 if track.is_at_rest and track.missed_seconds else track.missed_seconds + elapsed_seconds
    is_near = gap <= speed * min(search_seconds, 1.0) * min(track.size.real, track.size.imag)
    has_split = (
        track.is_merged
        and not track.is_at_rest
        and compute_gap(track.cover_center, track.cover_size, detection.center, detection.size) < 0
    )
    if not (is_near or has_split or track.is_stale):
        return _NO_MATCH
    if has_split and is_entering(track) and compute_area(detection.size) > _MAX_AREA_RATIO * compute_area(track.size):
        return _ENTERED_COST  # its box and color are those of a small part of it
    area_ratio, color_distance = (
        compute_area_ratio(track.size, detection.size),
        compute_color_distance(track.color, detection.color),
    )
    cost = _AREA_WEIGHT * math.log(area_ratio) + _COLOR_WEIGHT * color_distance
    is_recent = track.missed_seconds <= RECENT_SECONDS
    iou = compute_iou(track.center, track.size, detection.center, detection.size)
    has_same_box = is_same_box(track, detection)
    is_similar = area_ratio <= _MAX_AREA_RATIO and color_distance <= _MAX_COLOR_DISTANCE
    if track.is_stale and not has_same_box:
        is_match = (is_recent or (gap < 0 and track.is_at_rest)) and is_revisit_match(track, detection)
        return cost + _REVISIT_COST - iou if is_match else _NO_MATCH
    # A blob's size and color change abruptly when its object enters the view, or merges with another.
    is_continuous = (
        gap < 0 and (is_recent or track.is_merged) and (area_ratio <= _MAX_AREA_RATIO or not track.is_at_rest)
    )
    is_remnant = compute_area(track.size) > _MAX_SHRINK_RATIO * compute_area(detection.size)
    is_continuous |= has_split and area_ratio <= _MAX_AREA_RATIO
    if not (has_same_box or is_similar or is_continuous) or (is_remnant and not detection.border_normal):
        return _NO_MATCH
    is_still = (
        track.hit_count >= MIN_ESTABLISHED_HITS and abs(track.velocity) <= _MAX_STANDING_SPEED * track.mean_height
    )
    is_covered = not has_same_box if track.is_at_rest else is_still and iou < _MIN_SAME_BOX_IOU
    if is_covered and compute_area(detection.size) > compute_area(track.size):
        cost += _COVERED_COST  # so that the blob goes to the object that has moved in front of it
    distance = abs(track.center - detection.center) / math.sqrt(compute_area((track.size + detection.size) * 0.5))
    return float(cost + distance + _MISSED_COST * ((track.missed_seconds > 0) + (track.hit_count == 1)))


@jit_inline
def _is_split_by_occluder(track: Record, union_size: complex) -> bool:
    """Whether two blobs together have the size that a fast ``track`` had before it passed behind something."""
    return bool(
        track.hit_count >= MIN_ESTABLISHED_HITS
        and abs(track.velocity) > MAX_WALKING_SPEED * track.mean_height
        and union_size.real <= _MAX_OCCLUDED_GROWTH * track.full_width
        and union_size.imag <= _MAX_OCCLUDED_GROWTH * track.mean_height
    )


@jit_inline
def _assign_fragment(tracks: Records, detections: Records, fragment: Record) -> None:
    """Add an unmatched blob to a matched track whose predicted box it completes, if there is one."""
    for track_index in range(len(tracks)):
        track = tracks[track_index]
        if track.blob_index < 0 or (track.is_early and track.hit_count < MIN_ESTABLISHED_HITS):
            continue  # an early track's box may contain several objects
        main = detections[track.blob_index]
        center, size = compute_union(main.center, main.size, fragment.center, fragment.size)
        gap = compute_gap(main.center, main.size, fragment.center, fragment.size)
        shared_area = compute_intersection(track.center, track.size, fragment.center, fragment.size)
        if _is_split_by_occluder(track, size) or (
            gap <= _MAX_FRAGMENT_GAP * get_long_side(main.size)
            and 2 * shared_area >= compute_area(fragment.size)
            and compute_area(size) <= _MAX_FRAGMENT_GROWTH * compute_area(track.size)
        ):
            main.center, main.size = center, size
            fragment.track_index, fragment.is_fragment = track_index, True
            return
