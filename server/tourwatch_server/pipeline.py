"""The path of every frame: decode, match a preset, subtract the background, emit events, encode the response."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from tourwatch_models import FrameImage, Result, Status
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.memory_limits import check_model_size
from tourwatch_server.cameras.updates import parse_pose
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.codec.response import CachedResponse
from tourwatch_server.domain.events import EndReason, EventKind
from tourwatch_server.domain.frames import FrameInfo, FrameRequest, ZonedBlobs, parse_mask_encoding
from tourwatch_server.errors import InvalidInputError, check_id
from tourwatch_server.metrics import Stopwatch
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.actions import Action, CreatePreset, MergePresets, RemovePreset, ResetModel, UpdatePreset
from tourwatch_server.tour.match import PresetMatch, TourFrame
from tourwatch_server.tour.views import create_thumbnail

_MAX_CAPTURE_SECONDS = 1e11  # beyond the year 5000, so a larger value is in milliseconds


class ArrivalTime(NamedTuple):
    """When a frame reached the server, in seconds on each of its clocks."""

    wall: float
    monotonic: float


def process_frame(camera: Camera, request: FrameRequest, arrival_time: ArrivalTime, stopwatch: Stopwatch) -> bytes:
    """Process one frame in the queue of ``camera``, and return the serialized ``SubmitFrameResponse``.

    An invalid ``request`` raises a RequestError and changes nothing. A repeated frame id gets the cached response.
    """
    mask_encoding = parse_mask_encoding(request.mask_encoding)
    if cached := camera.response_cache.get(request.frame_id):
        return cached.serialize(mask_encoding)
    frame_id = check_id("frame_id", request.frame_id) if request.frame_id else secrets.token_hex(16)
    capture_time = _get_capture_time(request, arrival_time)
    requested_preset = camera.get_preset(check_id("preset_id", request.preset_id)) if request.preset_id else None
    pose = None if request.pose is None else parse_pose(request.pose)
    image = decode_image(request.image, camera.context.config.max_pixels, camera.analysis_pixels, camera.level_mapper)
    stopwatch.record_stage("decode")

    time = camera.capture_clock.advance_time(capture_time, arrival_time.monotonic)
    config, size, previous_preset = camera.config, image.frame_size, camera.current_preset
    thumbnail = create_thumbnail(image, camera.analysis_pixels, config.screen_masks)
    is_held = camera.health.hold.advance_time(time)
    match = camera.tour_tracker.match_preset(
        TourFrame(
            thumbnail,
            size,
            time,
            request.learn,
            requested_preset,
            pose,
            camera.presets,
            config,
            camera.settings,
            is_held,
        )
    )
    _apply_actions(camera, match.actions)
    preset = camera.presets.get(match.preset_id)
    stopwatch.record_stage("locate")

    if preset and not match.rejection:
        check_model_size(preset.id, preset.settings, size, camera.context.config)
        result = _subtract_background(preset, previous_preset, image, match)
        _apply_actions(camera, camera.tour_tracker.commit_result(match, preset, result))
        stopwatch.record_stage("subtract")
    else:
        result = Result(match.rejection or Status.UNKNOWN_VIEW, size, match.reason)

    preset_id = preset.id if preset else match.nearby_preset_id
    frame = FrameInfo(frame_id, capture_time, size, preset_id, result.status, result.reason)
    camera.events.images.begin_frame(request.image)
    camera.events.latest_frame = frame
    blobs = _emit_preset_events(camera, preset, frame, image, result, time) if preset else None
    expected_id = preset.id if preset else camera.find_missed_preset_id(pose) if pose else ""
    camera.health.process_frame(frame, match.repetition, time, arrival_time.monotonic, expected_id)
    camera.events.images.end_frame(frame, blobs, time)
    stopwatch.record_stage("events")

    response = CachedResponse(frame, result, blobs)
    camera.record_response(response, arrival_time.wall)
    if preset:
        preset.record_response(response, image, arrival_time.wall)
    serialized = response.serialize(mask_encoding)
    stopwatch.record_stage("reply")
    return serialized


def _get_capture_time(request: FrameRequest, arrival_time: ArrivalTime) -> float:
    seconds = request.capture_time_seconds
    if seconds is None:
        return arrival_time.wall
    if not abs(seconds) < _MAX_CAPTURE_SECONDS:  # also true for NaN
        raise InvalidInputError(f"capture_time_seconds is {seconds}; give seconds (not milliseconds), or omit it")
    return seconds


def _apply_actions(camera: Camera, actions: Sequence[Action]) -> None:
    for action in actions:
        match action:
            case CreatePreset(config, view_number):
                camera.config = camera.config.model_copy(update={"views_discovered": view_number})
                camera.put_preset(config)
            case UpdatePreset(config):
                camera.put_preset(config)
            case RemovePreset(preset):
                camera.remove_preset(preset)
            case MergePresets(target, duplicate):
                camera.remove_preset(duplicate, merge_target=target)
            case ResetModel(preset, reason):
                preset.reset_model(EndReason.NO_LONGER_OBSERVED)
                camera.events.emit_instant_event(EventKind.SCENE_CHANGED, preset.id, detail=f"relearning: {reason}")
    if actions:
        camera.update_monitors()


def _subtract_background(preset: Preset, previous: Preset | None, image: FrameImage, match: PresetMatch) -> Result:
    """Run the model of ``preset``, and count the visit. ``previous`` received the last accepted frame."""
    frame = match.context.frame
    if previous and previous is not preset:
        previous.model.release_buffers()
        previous.motion_events.end_visit()
    result = preset.model.apply(
        image,
        frame.time,
        learn=frame.learn and preset.settings.learn,
        is_new_visit=match.is_new_visit,
        initial_transform=match.initial_transform,
        is_occluded=match.is_occluded,
    )
    is_processed = result.status is Status.OK or result.status is Status.LEARNING
    if is_processed and preset.visits.add_frame(frame.time, is_same_preset=previous is preset):
        preset.motion_events.end_visit()
    return result


def _emit_preset_events(
    camera: Camera, preset: Preset, frame: FrameInfo, image: FrameImage, result: Result, time: float
) -> ZonedBlobs | None:
    """Emit the scene change and motion events of ``result``. Return its blobs, or None unless its status is OK."""
    if result.scene_change:
        camera.events.emit_instant_event(EventKind.SCENE_CHANGED, preset.id, frame=frame, detail=result.scene_change)
    if result.status is not Status.OK:
        return None
    return preset.motion_events.process_frame(
        frame, image, result, time, is_single_frame_visit=preset.visits.is_single_frame_visit
    )
