"""Corrects identities: groups of tracks that may be one object, and tracks that continue as another object."""

from tourwatch_models.jit.decorators import jit
from tourwatch_server.events.tracking.association import (
    MAX_WALKING_SPEED,
    MIN_ESTABLISHED_HITS,
    get_max_revisit_distance,
    is_revisit_match,
)
from tourwatch_server.events.tracking.colors import compute_color_distance
from tourwatch_server.events.tracking.records import (
    COLOR_VALUE_COUNT,
    Record,
    Records,
    compute_area,
    compute_gap,
    get_long_side,
    is_upright,
)

MAX_EARLY_SECONDS = 2.0  # the start of a visit, in which objects that arrived merged may separate
MIN_RELIABLE_COLOR_COUNT = 5  # frames whose mean color identifies an object; more delays the event of a similar one

_MAX_SPLIT_GAP = 0.3  # in long sides of a track: a new blob within this distance may have split from it
_MIN_PEER_SIZE_RATIO = 0.4  # of long sides: a smaller track beside a moving one may be a part of it
_MIN_LASTING_HITS, _MIN_LASTING_SIZE_RATIO = 5, 0.25  # likewise, for a track that has lasted this many frames
_MIN_WHOLE_HEIGHT_RATIO = 0.8
_MIN_RELATIVE_DISPLACEMENT = 0.4  # in long sides of a track: parts of one object move less relative to each other
_MIN_EXTRAPOLATION_SECONDS, _MAX_EXTRAPOLATION_ERROR = 0.5, 0.5  # observed; and relative to the predicted displacement
_EXTRAPOLATED_COLOR_TOLERANCE = 2.0  # another object is seldom at the predicted position
_MAX_RETURN_COLOR_DISTANCE = 0.1  # for an object that turns back at the frame's border


@jit
def join_adjacent_group(track: Record, others: Records) -> None:
    """Put a new ``track`` in the group of one of ``others`` that it may be a part of, if there is one."""
    for index in range(len(others)):
        other = others[index]
        gap = compute_gap(track.center, track.size, other.center, other.size)
        is_adjacent = other.blob_index >= 0 and gap <= _MAX_SPLIT_GAP * get_long_side(other.size)
        if is_adjacent and compute_area(track.size) <= 2 * compute_area(other.size) and not _is_distinct(track, other):
            track.group_id, track.parent_id = other.group_id, other.id
            track.parent_offset = track.center - other.center
            return


@jit
def _is_distinct(track: Record, other: Record) -> bool:
    """Whether a new ``track`` enters the frame beside ``other``, or both are whole, side by side or stacked."""
    if track.border_normal and not other.border_normal:
        return True
    offset, height = track.center - other.center, max(track.size.imag, other.size.imag)
    if is_upright(track.size) and is_upright(other.size) and 2 * abs(offset.imag) < height:
        return bool(min(track.size.imag, other.size.imag) >= _MIN_WHOLE_HEIGHT_RATIO * height)
    return bool(
        other.hit_count >= MIN_ESTABLISHED_HITS
        and min(track.size.imag, other.size.imag) >= _MIN_WHOLE_HEIGHT_RATIO * other.mean_height
        and 2 * abs(offset.imag) >= other.mean_height
    )


@jit
def has_left_group(track: Record, tracks: Records) -> bool:
    """Whether ``track`` has separated from the track whose group it joined, so is an object of its own."""
    has_moved = abs(track.center - track.origin) > min(track.size.real, track.size.imag)
    for index in range(len(tracks)):
        parent = tracks[index]
        is_located = parent.blob_index >= 0 or parent.is_at_rest
        if parent.id == track.parent_id and is_located and parent.blob_index != track.blob_index:
            long_side, parent_long_side = get_long_side(track.size), get_long_side(parent.size)
            is_peer = long_side >= _MIN_PEER_SIZE_RATIO * parent_long_side
            is_lasting = (
                track.hit_count >= _MIN_LASTING_HITS and long_side >= _MIN_LASTING_SIZE_RATIO * parent_long_side
            )
            if not (has_moved or (track.is_early and (is_peer or is_lasting or is_upright(track.size)))):
                return False  # it is something that its parent has dropped or uncovered
            gap = compute_gap(track.center, track.size, parent.center, parent.size)
            displacement = abs(track.center - parent.center - track.parent_offset)
            if (is_peer or parent.is_at_rest) and displacement > _MIN_RELATIVE_DISPLACEMENT * long_side:
                return bool(is_peer or gap > 0)
            return bool(gap > max(long_side, parent_long_side))
    return False


@jit
def is_replaced_at_border(track: Record, detection: Record, elapsed_seconds: float) -> bool:
    """Whether the object of ``track`` has left the view, and ``detection`` is another that has entered there."""
    if not track.exit_speed or detection.border_normal or 2 * detection.size.imag < track.mean_height:
        return False
    step = detection.center - track.center + track.velocity * elapsed_seconds
    if track.is_merged or (step * track.border_normal.conjugate()).real >= 0:
        return False
    color_distance = compute_color_distance(track.color, detection.color)
    return bool(track.exit_speed > MAX_WALKING_SPEED or color_distance > _MAX_RETURN_COLOR_DISTANCE)


@jit
def is_other_object(track: Record) -> bool:
    """Whether the mean color of a tentative ``track`` differs from that of the previous visit's object."""
    tolerance = _EXTRAPOLATED_COLOR_TOLERANCE if track.is_extrapolated else 1.0
    max_distance = tolerance * get_max_revisit_distance(track.revisit_count - 1)
    return compute_color_distance(track.color, track.revisit_color) > max_distance


@jit
def matches_extrapolation(track: Record, detection: Record, time: float) -> bool:
    """Whether ``detection`` is where a stale ``track`` would be at its mean velocity of the previous visit."""
    observed_seconds = track.last_time - track.visit_time
    if observed_seconds < _MIN_EXTRAPOLATION_SECONDS:
        return False
    displacement = (track.center - track.visit_center) * ((time - track.last_time) / observed_seconds)
    return bool(abs(detection.center - track.center - displacement) <= _MAX_EXTRAPOLATION_ERROR * abs(displacement))


@jit
def adopt_stale_identity(track: Record, tracks: Records) -> None:
    """Give an early ``track`` the id of a stale one that it resembles, which its first blob may not have."""
    for index in range(len(tracks)):
        stale = tracks[index]
        is_candidate = stale.is_stale and stale.blob_index < 0 and stale.missed_seconds <= MAX_EARLY_SECONDS
        if is_candidate and stale.id and is_revisit_match(stale, track):
            for other_index in range(len(tracks)):
                if tracks[other_index].parent_id == track.id:
                    tracks[other_index].parent_id = stale.id
            track.id, track.group_id, track.parent_id, track.is_early = stale.id, stale.group_id, 0, False
            track.revisit_count, track.is_tentative = stale.revisit_count + 1, True
            for value_index in range(COLOR_VALUE_COUNT):
                track.revisit_color[value_index] = stale.color[value_index]
            stale.id = 0  # it expires on the next frame
            return
