"""Converts the requests and responses of the unary methods other than SubmitFrame."""

from typing import Any

from google.protobuf.message import DecodeError, Message

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.codec.events import encode_event, serialize_event_image
from tourwatch_server.codec.summaries import encode_camera_summary, encode_preset_summary
from tourwatch_server.codec.values import (
    decode_image_data,
    decode_optional_timestamp,
    decode_schedule,
    decode_screen_masks,
    decode_settings,
    decode_tripwires,
    decode_zones,
    encode_settings,
    get_present_fields,
)
from tourwatch_server.codec.wire_format import encode_message_field
from tourwatch_server.domain.events import EventKind, EventPhase
from tourwatch_server.domain.requests import (
    AcknowledgeEventsRequest,
    CameraRequest,
    ConfigureCameraRequest,
    GetEventImageRequest,
    GetMaskRequest,
    HoldTourRequest,
    ListEventsRequest,
    MergePresetsRequest,
    PresetRequest,
    RegisterPoseRequest,
    SetArmedRequest,
)
from tourwatch_server.domain.responses import (
    BackgroundResponse,
    CameraSummary,
    EventImage,
    EventPage,
    Limits,
    MaskResponse,
    PresetListing,
    PresetSummary,
)
from tourwatch_server.errors import InvalidInputError

type Response = (
    PresetSummary
    | CameraSummary
    | list[CameraSummary]
    | PresetListing
    | MaskResponse
    | BackgroundResponse
    | EventPage
    | EventImage
    | Limits
    | None
)


def get_request_type(method_name: str) -> type[Message]:
    request_type: type[Message] = getattr(pb, f"{method_name}Request")
    return request_type


def get_response_type(method_name: str) -> type[Message]:
    response_type: type[Message] = getattr(pb, f"{method_name}Response")
    return response_type


def create_malformed_request_error(method_name: str) -> InvalidInputError:
    return InvalidInputError(f"the message is not a valid {method_name}Request; check that its strings are UTF-8")


def parse_request_message(method_name: str, data: bytes) -> Any:
    """Return the protobuf request of a method such as "GetMask". Raises InvalidInputError if ``data`` is malformed."""
    try:
        return get_request_type(method_name).FromString(data)
    except DecodeError:
        raise create_malformed_request_error(method_name) from None


def decode_request(method_name: str, data: bytes) -> CameraRequest:
    """Return the domain request of a method. Raises InvalidInputError if ``data`` is malformed or exceeds a limit."""
    match message := parse_request_message(method_name, data):
        case pb.RegisterPoseRequest():
            return _decode_register_pose(message, data)
        case pb.ConfigureCameraRequest():
            return _decode_configure_camera(message, data)
        case pb.GetMaskRequest():
            return GetMaskRequest(
                message.camera_id, message.preset_id, message.frame_id, message.encoding, serialized=data
            )
        case pb.MergePresetsRequest():
            return MergePresetsRequest(message.camera_id, message.preset_id, message.duplicate_id, serialized=data)
        case pb.GetBackgroundRequest() | pb.ResetPresetRequest() | pb.DeletePresetRequest():
            return PresetRequest(message.camera_id, message.preset_id, serialized=data)
        case pb.ListCamerasRequest() | pb.GetLimitsRequest():
            return CameraRequest("", serialized=data)
        case pb.SetArmedRequest():
            return _decode_set_armed(message, data)
        case pb.HoldTourRequest():
            return HoldTourRequest(message.camera_id, message.duration_seconds, serialized=data)
        case pb.ListEventsRequest():
            return _decode_list_events(message, data)
        case pb.GetEventImageRequest():
            return GetEventImageRequest("", message.event_id, serialized=data)
        case pb.AcknowledgeEventsRequest():
            return AcknowledgeEventsRequest("", message.consumer, message.cursor, serialized=data)
        case _:
            return CameraRequest(message.camera_id, serialized=data)


def encode_response(method_name: str, response: Response | bytes) -> bytes:
    """Serialise a method's response. ``bytes``, as forwarded by another replica, are returned unchanged."""
    fields: dict[str, Any]
    match response:
        case bytes():
            return response
        case MaskResponse():
            return encode_message_field(pb.GetMaskResponse.VERDICT_FIELD_NUMBER, response.serialized_frame_response)
        case PresetSummary():
            fields = {"preset": encode_preset_summary(response)}
        case CameraSummary():
            fields = {"camera": encode_camera_summary(response)}
        case list():
            fields = {"cameras": map(encode_camera_summary, response)}
        case PresetListing(camera, presets):
            fields = {"camera": encode_camera_summary(camera), "presets": map(encode_preset_summary, presets)}
        case BackgroundResponse(png, width, height):
            fields = {"png": png, "width": width, "height": height}
        case EventPage(events, next_page_token):
            fields = {"events": map(encode_event, events), "next_page_token": next_page_token}
        case EventImage():
            return serialize_event_image(response)
        case Limits():
            fields = vars(response) | {"default_settings": encode_settings(response.default_settings)}
        case None:
            fields = {}
    return get_response_type(method_name)(**fields).SerializeToString()


def _decode_register_pose(message: pb.RegisterPoseRequest, data: bytes) -> RegisterPoseRequest:
    return RegisterPoseRequest(
        camera_id=message.camera_id,
        preset_id=message.preset_id,
        pose=get_present_fields(message.pose) if message.HasField("pose") else None,
        settings=decode_settings(message.settings),
        clear_settings=message.clear_settings,
        reference=decode_image_data(message.reference) if message.HasField("reference") else None,
        name=message.name if message.HasField("name") else None,
        zones=decode_zones(message.zones.zones) if message.HasField("zones") else None,
        tripwires=decode_tripwires(message.tripwires.tripwires) if message.HasField("tripwires") else None,
        expected_version=message.expected_version if message.HasField("expected_version") else None,
        serialized=data,
    )


def _decode_configure_camera(message: pb.ConfigureCameraRequest, data: bytes) -> ConfigureCameraRequest:
    return ConfigureCameraRequest(
        camera_id=message.camera_id,
        settings=decode_settings(message.settings),
        clear_settings=message.clear_settings,
        screen_masks=decode_screen_masks(message.screen_masks.polygons) if message.HasField("screen_masks") else None,
        schedule=decode_schedule(message.schedule) if message.HasField("schedule") else None,
        expected_version=message.expected_version if message.HasField("expected_version") else None,
        serialized=data,
    )


def _decode_set_armed(message: pb.SetArmedRequest, data: bytes) -> SetArmedRequest:
    if not message.HasField("armed") and not message.clear:
        raise InvalidInputError("the request changes nothing; set armed to true or false, or clear to true")
    return SetArmedRequest(
        camera_id=message.camera_id,
        armed=None if message.clear else message.armed,
        duration_seconds=message.duration_seconds if message.HasField("duration_seconds") else None,
        serialized=data,
    )


def _decode_list_events(message: pb.ListEventsRequest, data: bytes) -> ListEventsRequest:
    return ListEventsRequest(
        camera_id=message.camera_id,
        preset_id=message.preset_id,
        zone=message.zone,
        kinds=tuple(map(EventKind, set(message.kinds))),
        phases=tuple(map(EventPhase, set(message.phases))),
        since=decode_optional_timestamp(message, "since"),
        until=decode_optional_timestamp(message, "until"),
        page_size=message.page_size,
        page_token=message.page_token,
        serialized=data,
    )
