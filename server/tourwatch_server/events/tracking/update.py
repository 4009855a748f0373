"""Advances the tracks by one frame: prediction, merges, splits, creation and expiry."""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.types import BoolArray, Int64Array
from tourwatch_server.events.tracking.association import (
    MIN_ESTABLISHED_HITS,
    RECENT_SECONDS,
    assign_detections,
    is_entering,
    is_same_box,
)
from tourwatch_server.events.tracking.identity import (
    MIN_RELIABLE_COLOR_COUNT,
    adopt_stale_identity,
    has_left_group,
    is_other_object,
    is_replaced_at_border,
    join_adjacent_group,
    matches_extrapolation,
)
from tourwatch_server.events.tracking.records import (
    COLOR_VALUE_COUNT,
    TRACK_DTYPE,
    Record,
    Records,
    compute_area,
    compute_gap,
    compute_intersection,
    compute_iou,
    is_upright,
)

_MAX_MISSED_TRACKS = 48  # bounds the time per frame; the oldest tracks are kept
_MAX_MISSED_SECONDS = 3.0  # observed time. Longer bridges longer occlusions, and confuses more objects
_MAX_MISSED_SECONDS_AT_REST = 10.0
_MISSED_VISIT_SECONDS = 1.0  # added for each visit without the object, since a single frame has no duration
_MIN_REST_SECONDS = 2.0
_MIN_REST_IOU = 0.6  # with the box at which the object stopped
_MAX_DISPLACED_SECONDS = 1.0  # a shorter change of the box is taken for a segmentation error
_SMOOTHING_RATE = 0.3  # per frame, for velocity and height
_COLOR_SMOOTHING_RATE = 0.1
_FULL_WIDTH_DECAY_RATE = 0.02  # per frame
_MAX_COLOR_HEIGHT_ERROR = 0.15  # relative to the mean height; beyond it, the blob is incomplete or merged
_MIN_CONTAINMENT = 0.85  # the fraction of a box that is inside a blob which contains it
_MIN_EXIT_SPEED = 0.2  # in heights per second
_MIN_MERGED_GROWTH = 1.25  # a blob whose box exceeds its track's by less is still a good measurement of it


@jit(hold_gil=True)
def update_tracks(
    previous: Records,
    detections: Records,
    blob_count: int,
    time: float,
    elapsed_seconds: float,
    is_new_visit: bool,
    is_early: bool,
    view_height: float,
    last_id: int,
) -> tuple[Records, Int64Array, Int64Array, int]:
    """Return the tracks, each blob's track id, each blob's group id, and the last id that is now in use.

    Args:
        previous: The tracks after the previous frame. They are modified.
        detections: The first of the frame's ``blob_count`` blobs. Each further blob gets a new id and no track.
        time: The frame's camera time, in seconds.
        elapsed_seconds: Since the previous frame; 0 if ``is_new_visit``.
        is_early: Whether the visit has just started, so that objects which arrived merged may still separate.
        view_height: In units of the view's width.
    """
    tracks, count = np.zeros(len(previous) + len(detections), TRACK_DTYPE), 0
    for index in range(len(previous)):
        if _predict_track(previous[index], elapsed_seconds, is_new_visit, view_height, count):
            tracks[count] = previous[index]
            count += 1
    assign_detections(tracks[:count], detections, elapsed_seconds)
    for index in range(len(detections)):
        detection = detections[index]
        if detection.track_index >= 0 and not detection.is_fragment:
            track = tracks[detection.track_index]
            if is_replaced_at_border(track, detection, elapsed_seconds):
                last_id += 1
                _reset_identity(track, detection, last_id, time)
    is_shared = _correct_tracks(tracks[:count], detections, time, elapsed_seconds)

    track_ids, group_ids = np.empty(blob_count, np.int64), np.empty(blob_count, np.int64)
    for index in range(blob_count):
        if index >= len(detections):
            last_id += 1
            track_ids[index] = group_ids[index] = last_id
            continue
        if detections[index].track_index < 0:
            last_id += 1
            track, detections[index].track_index = tracks[count], count
            _reset_identity(track, detections[index], last_id, time)
            track.blob_index, track.is_early = index, is_early and (is_new_visit or not detections[index].border_normal)
            _measure_track(track, detections[index], 0.0, is_shared[index])
            join_adjacent_group(track, tracks[:count])
            count += 1
        track = tracks[detections[index].track_index]
        if track.is_early and 0 < track.color_count <= MIN_ESTABLISHED_HITS:
            adopt_stale_identity(track, tracks[:count])
        if track.is_tentative and track.color_count >= MIN_RELIABLE_COLOR_COUNT:
            track.is_tentative = False
            if is_other_object(track):
                last_id += 1
                track.id, track.group_id, track.revisit_count = last_id, last_id, 0
        if track.group_id != track.id and has_left_group(track, tracks[:count]):
            track.group_id = track.id
        track_ids[index], group_ids[index] = track.id, track.group_id
    return tracks[:count], track_ids, group_ids, last_id


@jit_inline
def _predict_track(track: Record, elapsed_seconds: float, is_new_visit: bool, view_height: float, rank: int) -> bool:
    """Move ``track`` to its expected position, and return False if it has expired."""
    was_missed = track.blob_index < 0
    track.blob_index = -1
    if not track.id:
        return False
    if is_new_visit:
        is_lost = was_missed and (track.is_stale or track.missed_seconds > RECENT_SECONDS)
        if not track.is_at_rest and (is_lost or track.exit_speed):
            return False
        track.missed_seconds = track.missed_seconds + _MISSED_VISIT_SECONDS if track.is_stale else 0.0
        track.final_speed = 0.0 if track.is_at_rest else abs(track.velocity) / track.mean_height
        track.is_stale, track.is_merged, track.is_early, track.is_tentative = True, False, False, False
        track.velocity, track.exit_speed = 0j, 0.0
    if not track.is_at_rest or not track.missed_seconds:
        track.center += track.velocity * elapsed_seconds
    if not was_missed and not track.is_merged:
        return True
    if rank >= _MAX_MISSED_TRACKS or not (0 < track.center.real < 1 and 0 < track.center.imag < view_height):
        return not was_missed
    if track.is_at_rest:
        return bool(track.missed_seconds <= _MAX_MISSED_SECONDS_AT_REST)
    is_confirmed = track.hit_count > 1 or track.is_merged
    return bool(track.missed_seconds <= (_MAX_MISSED_SECONDS if is_confirmed else RECENT_SECONDS))


@jit
def _correct_tracks(tracks: Records, detections: Records, time: float, elapsed_seconds: float) -> BoolArray:
    """Update each track from its blob, and return which blobs are shared. Their tracks keep their size and velocity."""
    is_shared = np.zeros(len(detections), np.bool_)
    entry_normals = np.zeros(len(detections), np.complex128)  # of the border at which a covered track is entering
    for index in range(len(tracks)):
        track = tracks[index]
        if track.blob_index < 0:
            track.blob_index = _find_covering_blob(track, tracks, detections)
            track.is_merged = track.blob_index >= 0
            track.missed_seconds += elapsed_seconds
            if track.is_merged:
                is_shared[track.blob_index] = True
                entry_normals[track.blob_index] += track.border_normal * is_entering(track)
                _confine_track(track, detections[track.blob_index])
    for index in range(len(detections)):
        detection = detections[index]
        if detection.track_index >= 0 and not detection.is_fragment:
            track = tracks[detection.track_index]
            has_grown = compute_area(detection.size) > _MIN_MERGED_GROWTH * compute_area(track.size)
            has_grown |= (track.velocity * entry_normals[index].conjugate()).real > _MIN_EXIT_SPEED * track.mean_height
            is_measurable = track.is_stale or track.hit_count < MIN_ESTABLISHED_HITS
            track.is_merged = is_shared[index] and has_grown and not is_measurable
            if track.is_stale:
                track.is_extrapolated = matches_extrapolation(track, detection, time)
                track.visit_center, track.visit_time = detection.center, time
            track.last_time = time
            if _is_overlapped_at_rest(track, detection):
                track.center, track.size, track.is_merged = track.rest_center, track.rest_size, True
                track.overlapped_seconds += elapsed_seconds
            elif track.is_merged:
                _confine_track(track, detection)
            else:
                _measure_track(track, detection, elapsed_seconds, is_shared[index])
                _update_rest(track, time, elapsed_seconds)
            track.missed_seconds, track.is_stale = 0.0, False
    return is_shared


@jit_inline
def _is_overlapped_at_rest(track: Record, detection: Record) -> bool:
    """Whether the blob of a stationary track has recently grown around it, as when an untracked object passes."""
    rest_area = compute_area(track.rest_size)
    shared_area = compute_intersection(track.rest_center, track.rest_size, detection.center, detection.size)
    if compute_area(detection.size) <= _MIN_MERGED_GROWTH * rest_area or shared_area < _MIN_CONTAINMENT * rest_area:
        track.overlapped_seconds = 0.0
        return False
    return bool(track.is_at_rest and not track.is_stale and track.overlapped_seconds < _MAX_MISSED_SECONDS)


@jit_inline
def _find_covering_blob(track: Record, tracks: Records, detections: Records) -> int:
    """Return the index of another object's blob that covers half of an unmatched track, or -1."""
    was_visible = (track.is_merged or track.missed_seconds <= RECENT_SECONDS) and not track.is_stale
    is_new_object = (track.border_normal != 0 or track.is_early or track.is_tentative) and track.group_id == track.id
    if track.is_at_rest or (was_visible and (track.hit_count >= MIN_ESTABLISHED_HITS or is_new_object)):
        for index in range(len(detections)):
            detection = detections[index]
            shared_area = compute_intersection(track.center, track.size, detection.center, detection.size)
            if 2 * shared_area >= compute_area(track.size) and not detection.is_fragment:
                is_rejoined = detection.track_index >= 0 and tracks[detection.track_index].group_id == track.group_id
                return -1 if is_rejoined and not track.is_at_rest else index
    return -1


@jit_inline
def _confine_track(track: Record, detection: Record) -> None:
    """Shift a moving track's predicted box into the box of ``detection``, except that it may leave the frame."""
    track.cover_center, track.cover_size = detection.center, detection.size
    if not track.is_at_rest:
        offset, slack = track.center - detection.center, (detection.size - track.size) * 0.5
        slack_x, slack_y = max(slack.real, 0.0), max(slack.imag, 0.0)
        is_leaving = offset.real * detection.border_normal.real > 0 and track.velocity.real * offset.real > 0
        offset_x = offset.real if is_leaving else min(max(offset.real, -slack_x), slack_x)
        track.center = detection.center + complex(offset_x, min(max(offset.imag, -slack_y), slack_y))


@jit
def _measure_track(track: Record, detection: Record, elapsed_seconds: float, is_shared: bool) -> None:
    if track.is_stale:
        if compute_gap(track.center, track.size, detection.center, detection.size) > 0:
            track.origin, track.walking_area = detection.center, 0.0
        track.is_tentative = not is_same_box(track, detection)
        for index in range(COLOR_VALUE_COUNT):
            track.revisit_color[index] = track.color[index]
        track.hit_count, track.color_count, track.mean_height = 0, 0, detection.size.imag
        track.revisit_count += 1
    elif elapsed_seconds > 0:
        rate = max(1 / track.hit_count, _SMOOTHING_RATE)
        track.velocity += (detection.center - track.center) * (rate / (track.missed_seconds + elapsed_seconds))
    if not detection.border_normal or track.is_at_rest:
        track.exit_speed = 0.0
    elif not track.exit_speed and track.hit_count >= MIN_ESTABLISHED_HITS:
        speed = (track.velocity * detection.border_normal.conjugate()).real / track.mean_height
        track.exit_speed = speed if speed > max(_MIN_EXIT_SPEED, abs(track.velocity) / track.mean_height / 2) else 0.0
    track.center, track.size, track.border_normal = detection.center, detection.size, detection.border_normal
    track.hit_count += 1
    if not is_shared:
        if not track.color_count:  # its earlier blobs included another object
            track.mean_height = detection.size.imag
        _update_color(track, detection)
        track.full_width = max(detection.size.real, track.full_width * (1 - _FULL_WIDTH_DECAY_RATE))
    track.mean_height += (detection.size.imag - track.mean_height) * max(1 / track.hit_count, _SMOOTHING_RATE)


@jit_inline
def _update_color(track: Record, detection: Record) -> None:
    """Average the colors of the frames that show the whole object alone."""
    has_other_height = abs(detection.size.imag - track.mean_height) > _MAX_COLOR_HEIGHT_ERROR * track.mean_height
    is_incomplete = has_other_height or detection.border_normal != 0
    if track.exit_speed or (is_incomplete and track.color_count >= MIN_ESTABLISHED_HITS):
        return
    track.color_count = 1 if is_incomplete else track.color_count + 1
    rate = max(1 / track.color_count, _COLOR_SMOOTHING_RATE)
    for index in range(COLOR_VALUE_COUNT):
        track.color[index] += (detection.color[index] - track.color[index]) * rate


@jit_inline
def _update_rest(track: Record, time: float, elapsed_seconds: float) -> None:
    iou = compute_iou(track.center, track.size, track.rest_center, track.rest_size)
    if iou >= _MIN_REST_IOU:
        track.displaced_seconds, track.is_at_rest = 0.0, time - track.rest_time >= _MIN_REST_SECONDS
        return
    track.displaced_seconds += _MAX_DISPLACED_SECONDS / 2 if track.is_stale else elapsed_seconds
    if not track.is_at_rest or not iou or track.displaced_seconds > _MAX_DISPLACED_SECONDS:
        track.rest_center, track.rest_size, track.rest_time = track.center, track.size, time
        track.displaced_seconds, track.is_at_rest = 0.0, False
        if is_upright(track.size) and abs(track.center - track.origin) > track.size.imag:
            track.walking_area = compute_area(track.size)


@jit
def _reset_identity(track: Record, detection: Record, track_id: int, time: float) -> None:
    """Make ``track`` that of a new object, which is first seen as ``detection``."""
    track.id = track.group_id = track_id
    track.center = track.origin = track.rest_center = track.visit_center = detection.center
    track.size = track.rest_size = detection.size
    track.start_time = track.rest_time = track.visit_time = track.last_time = time
    track.mean_height, track.full_width, track.walking_area = detection.size.imag, 0.0, 0.0
    track.color_count, track.revisit_count, track.exit_speed, track.is_early = 0, 0, 0.0, False
    track.is_tentative = False
