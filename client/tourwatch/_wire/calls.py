"""Every unary call, declared once: its arguments, its request, and how to decode its response.

``Client`` and ``AsyncClient`` each make a method of every function here.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from google.protobuf import message_factory
from google.protobuf.message import Message

from tourwatch._wire import decode, encode
from tourwatch._wire.enums import EVENT_KIND, EVENT_PHASE
from tourwatch.enums import EventKind, EventPhase
from tourwatch.inputs import Frame, Image, Polygon, Pose, Schedule, Settings, Tripwire, Zone
from tourwatch.results import Background, Camera, EventFrame, EventPage, Limits, MaskVerdict, Preset, Verdict
from tourwatch.v1 import background_subtraction_pb2 as pb

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_SERVICE = pb.DESCRIPTOR.services_by_name["BackgroundSubtraction"]


def get_method_path(method: str) -> str:
    return f"/{_SERVICE.full_name}/{method}"


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    camera: str
    request: bytes = field(repr=False)
    decode_message: Callable[[Any], T]
    timeout: float | None

    def decode_response(self, response: bytes) -> T:
        response_type = message_factory.GetMessageClass(_SERVICE.methods_by_name[self.method].output_type)
        return self.decode_message(response_type.FromString(response))


def copy_signature(method: F, declaration: Callable[..., Call[Any]]) -> F:
    """Gives a client's method the name, the docstring and the signature of its declaration."""
    functools.update_wrapper(method, declaration)
    declared = inspect.signature(declaration)
    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    result = declared.return_annotation.removeprefix("Call[").removesuffix("]")
    vars(method)["__signature__"] = inspect.Signature([self, *declared.parameters.values()], return_annotation=result)
    return method


def _build_call(method: str, decode_message: Callable[[Any], T], timeout: float | None, **fields: Any) -> Call[T]:
    request = encode.build_message(
        message_factory.GetMessageClass(_SERVICE.methods_by_name[method].input_type), **fields
    )
    return Call(method, fields.get("camera_id", ""), request.SerializeToString(), decode_message, timeout)


def _ignore_response(response: Message) -> None:
    return None


def _decode_camera_response(response: Any) -> Camera:
    return decode.decode_camera(response.camera)


def register_pose(
    camera: str,
    preset: str,
    pan: float | None = None,
    tilt: float | None = None,
    zoom: float | None = None,
    *,
    name: str | None = None,
    reference: Image | None = None,
    zones: Iterable[Zone] | None = None,
    tripwires: Iterable[Tripwire] | None = None,
    expected_version: int | None = None,
    timeout: float | None = None,
    **settings: Unpack[Settings],
) -> Call[Preset]:
    """Creates or updates a preset. What was learnt stays, and omitted arguments keep their values.

    ``reference`` is learnt as the first frame. ``zones`` and ``tripwires`` replace all of their kind. A setting given
    as None is cleared. With ``expected_version``, ConflictError is raised unless that is the preset's ``version``.
    """
    pose = Pose(pan, tilt, zoom)
    to_set, to_clear = encode.encode_settings(settings)
    request = encode.build_message(
        pb.RegisterPoseRequest,
        camera_id=camera,
        preset_id=preset,
        pose=None if pose == Pose() else encode.encode_pose(pose),
        settings=to_set,
        clear_settings=to_clear,
        name=name,
        zones=None if zones is None else {"zones": encode.encode_list("zones", zones, encode.encode_zone)},
        tripwires=None
        if tripwires is None
        else {"tripwires": encode.encode_list("tripwires", tripwires, encode.encode_tripwire)},
        expected_version=expected_version,
    )
    if reference is None:
        data = request.SerializeToString()
    else:
        data = encode.serialize_with_image(
            request, pb.RegisterPoseRequest.REFERENCE_FIELD_NUMBER, reference, "reference"
        )
    return Call("RegisterPose", camera, data, lambda response: decode.decode_preset(response.preset), timeout)


def submit_frame(
    camera: str,
    image: Image,
    *,
    preset: str | None = None,
    pose: Pose | None = None,
    timestamp: float | datetime | None = None,
    frame_id: str | None = None,
    learn: bool = True,
    with_mask: bool = False,
    timeout: float | None = None,
) -> Call[Verdict]:
    """Processes one frame and learns from it. With neither ``preset`` nor ``pose``, the server recognises the view.

    ``image`` is a BGR or grey array, the bytes of a JPEG or PNG file, or a ``RawFrame``. ``timestamp`` is the capture
    time, by default now. A frame with the ``frame_id`` of a recent one is not learnt again; by default it is unique.
    """
    frame = Frame(image, preset=preset, pose=pose, timestamp=timestamp, learn=learn)
    request = encode.encode_frame(camera, frame, frame_id or encode.generate_frame_id(), with_mask)
    return Call(
        "SubmitFrame", camera, request, lambda response: decode.decode_verdict(Verdict, camera, response), timeout
    )


def get_mask(
    camera: str, preset: str | None = None, *, frame_id: str | None = None, timeout: float | None = None
) -> Call[MaskVerdict]:
    """The verdict on a preset's latest frame, or on a recent frame by its id. The mask is in ``.array``."""

    def decode_message(response: pb.GetMaskResponse) -> MaskVerdict:
        return decode.decode_verdict(MaskVerdict, camera, response.verdict)

    return _build_call("GetMask", decode_message, timeout, camera_id=camera, preset_id=preset, frame_id=frame_id)


def get_mask_png(
    camera: str, preset: str | None = None, *, frame_id: str | None = None, timeout: float | None = None
) -> Call[bytes | None]:
    """The mask of ``get_mask`` as a PNG file. None if the frame was not processed."""

    def decode_message(response: pb.GetMaskResponse) -> bytes | None:
        return response.verdict.mask.data or None

    png = pb.MASK_ENCODING_PNG
    return _build_call(
        "GetMask", decode_message, timeout, camera_id=camera, preset_id=preset, frame_id=frame_id, encoding=png
    )


def get_background(camera: str, preset: str, *, timeout: float | None = None) -> Call[Background]:
    """A preset's background image."""

    def decode_message(response: pb.GetBackgroundResponse) -> Background:
        return Background(response.png, response.width, response.height)

    return _build_call("GetBackground", decode_message, timeout, camera_id=camera, preset_id=preset)


def list_cameras(*, timeout: float | None = None) -> Call[list[Camera]]:
    """Every camera, ordered by id."""
    return _build_call(
        "ListCameras", lambda response: [decode.decode_camera(camera) for camera in response.cameras], timeout
    )


def list_presets(camera: str, *, timeout: float | None = None) -> Call[list[Preset]]:
    """A camera's presets, ordered by id."""
    return _build_call(
        "ListPresets",
        lambda response: [decode.decode_preset(preset) for preset in response.presets],
        timeout,
        camera_id=camera,
    )


def reset_preset(camera: str, preset: str, *, timeout: float | None = None) -> Call[None]:
    """Resets a preset's model. Its pose, settings and zones stay."""
    return _build_call("ResetPreset", _ignore_response, timeout, camera_id=camera, preset_id=preset)


def delete_preset(camera: str, preset: str, *, timeout: float | None = None) -> Call[None]:
    """Deletes a preset and ends its open events."""
    return _build_call("DeletePreset", _ignore_response, timeout, camera_id=camera, preset_id=preset)


def merge_presets(camera: str, preset: str, duplicate: str, *, timeout: float | None = None) -> Call[Preset]:
    """Deletes ``duplicate``, whose frames go to ``preset`` from now on.

    If ``preset`` has never learnt a frame, it takes the model of ``duplicate``.
    """

    def decode_message(response: pb.MergePresetsResponse) -> Preset:
        return decode.decode_preset(response.preset)

    return _build_call(
        "MergePresets", decode_message, timeout, camera_id=camera, preset_id=preset, duplicate_id=duplicate
    )


def configure_camera(
    camera: str,
    *,
    screen_masks: Iterable[Polygon] | None = None,
    schedule: Schedule | None = None,
    expected_version: int | None = None,
    timeout: float | None = None,
    **settings: Unpack[Settings],
) -> Call[Camera]:
    """Creates or updates a camera. Omitted arguments keep their values.

    ``screen_masks`` replaces all screen masks, which are in fractions of the frame. A setting given as None is cleared.
    ``Schedule()`` removes the schedule. ``expected_version`` is as in ``register_pose``.
    """
    to_set, to_clear = encode.encode_settings(settings)
    masks = (
        None
        if screen_masks is None
        else {"polygons": encode.encode_list("screen_masks", screen_masks, encode.encode_polygon)}
    )
    return _build_call(
        "ConfigureCamera",
        _decode_camera_response,
        timeout,
        camera_id=camera,
        settings=to_set,
        clear_settings=to_clear,
        screen_masks=masks,
        schedule=encode.encode_schedule(schedule),
        expected_version=expected_version,
    )


def delete_camera(camera: str, *, timeout: float | None = None) -> Call[None]:
    """Deletes a camera with its presets and ends its open events."""
    return _build_call("DeleteCamera", _ignore_response, timeout, camera_id=camera)


def set_armed(
    camera: str, armed: bool | None, *, duration_seconds: float | None = None, timeout: float | None = None
) -> Call[Camera]:
    """Arms or disarms a camera regardless of its schedule, for ``duration_seconds`` or until the next call.

    ``armed=None`` returns the camera to its schedule.
    """
    change = {"clear": True} if armed is None else {"armed": armed}
    return _build_call(
        "SetArmed", _decode_camera_response, timeout, camera_id=camera, duration_seconds=duration_seconds, **change
    )


def hold_tour(camera: str, duration_seconds: float, *, timeout: float | None = None) -> Call[Camera]:
    """Announces that the tour is paused for ``duration_seconds``, so that no preset is overdue. 0 ends the hold."""
    return _build_call(
        "HoldTour", _decode_camera_response, timeout, camera_id=camera, duration_seconds=duration_seconds
    )


def list_events(
    camera: str | None = None,
    *,
    preset: str | None = None,
    zone: str | None = None,
    kinds: Iterable[EventKind | str] = (),
    phases: Iterable[EventPhase | str] = (),
    since: float | datetime | None = None,
    until: float | datetime | None = None,
    limit: int = 100,
    page_token: str | None = None,
    timeout: float | None = None,
) -> Call[EventPage]:
    """A list of at most ``limit`` stored events, newest first. A start and its end are separate items.

    ``since`` (inclusive) and ``until`` (exclusive) apply to ``Event.time``. For the next page, repeat the call with
    the result's ``next_page_token`` as ``page_token``.
    """
    return _build_call(
        "ListEvents",
        decode.decode_event_page,
        timeout,
        camera_id=camera,
        preset_id=preset,
        zone=zone,
        kinds=encode.encode_list("kinds", kinds, EVENT_KIND.encode),
        phases=encode.encode_list("phases", phases, EVENT_PHASE.encode),
        since=encode.encode_time("since", since),
        until=encode.encode_time("until", until),
        page_size=limit,
        page_token=page_token,
    )


def get_event_image(event_id: str, *, timeout: float | None = None) -> Call[bytes]:
    """The best frame of an event whose ``has_image`` is true, as a JPEG file."""
    return _build_call("GetEventImage", lambda response: bytes(response.jpeg), timeout, event_id=event_id)


def get_event_frame(event_id: str, *, timeout: float | None = None) -> Call[EventFrame]:
    """The JPEG of ``get_event_image``, with the event's blobs in that frame."""
    return _build_call("GetEventImage", decode.decode_event_frame, timeout, event_id=event_id)


def acknowledge_events(consumer: str, cursor: str, *, timeout: float | None = None) -> Call[None]:
    """Stores a watch's non-empty ``cursor``, from which ``watch_events(consumer=consumer)`` then resumes."""
    return _build_call("AcknowledgeEvents", _ignore_response, timeout, consumer=consumer, cursor=cursor)


def get_limits(*, timeout: float | None = None) -> Call[Limits]:
    """The server's limits and default settings."""
    return _build_call("GetLimits", decode.decode_limits, timeout)
