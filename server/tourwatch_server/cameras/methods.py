"""The API's unary methods that concern one camera, other than SubmitFrame."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tourwatch_server.cameras import commands
from tourwatch_server.cameras.arming_commands import plan_hold_tour, plan_set_armed
from tourwatch_server.cameras.camera import RESPONSE_CACHE_SIZE, Camera
from tourwatch_server.cameras.commands import Changes
from tourwatch_server.cameras.summaries import summarize_camera, summarize_preset
from tourwatch_server.cameras.updates import update_camera_config, update_preset_config
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.codec.png import encode_png
from tourwatch_server.domain.frames import MaskEncoding, parse_mask_encoding
from tourwatch_server.domain.requests import (
    CameraRequest,
    ConfigureCameraRequest,
    GetMaskRequest,
    MergePresetsRequest,
    PresetRequest,
    RegisterPoseRequest,
)
from tourwatch_server.domain.responses import BackgroundResponse, MaskResponse, PresetSummary
from tourwatch_server.errors import NotFoundError, NotReadyError, check_id, quote_value
from tourwatch_server.presets.config import PresetConfig
from tourwatch_server.presets.preset import Preset
from tourwatch_server.presets.versions import check_version, increment_version


class CameraMethod(NamedTuple):
    """A registry calls ``plan``, commits and applies its changes, and then calls ``create_response``.

    Both take the camera and the request, and neither modifies the camera.
    """

    name: str
    plan: Callable[[Camera, Any], Changes] | None  # None for a query
    create_response: Callable[[Camera, Any], Any] = lambda camera, request: None
    creates_camera: bool = False  # a camera that does not exist is created if the call succeeds

    @property
    def writes(self) -> bool:
        return self.plan is not None


def check_camera_creation(request: CameraRequest) -> CameraRequest:
    """Check ``expected_version`` for a camera that does not exist, and return the request to run on the new camera."""
    if not isinstance(request, RegisterPoseRequest | ConfigureCameraRequest):
        return request
    check_version(f"camera {quote_value(request.camera_id)}", 0, request.expected_version)
    return replace(request, expected_version=None)


def _plan_register_pose(camera: Camera, request: RegisterPoseRequest) -> Changes:
    preset = camera.presets.get(check_id("preset_id", request.preset_id))
    version = preset.config.version if preset else 0
    check_version(f"preset {quote_value(request.preset_id)}", version, request.expected_version)
    config = update_preset_config(preset.config if preset else PresetConfig(preset_id=request.preset_id), request)
    if preset:
        config = increment_version(preset.config, config)
    reference = None if request.reference is None else decode_image(request.reference, camera.context.config.max_pixels)
    return commands.plan_register_preset(camera, config, reference)


def _plan_configure_camera(camera: Camera, request: ConfigureCameraRequest) -> Changes:
    check_version(f"camera {quote_value(camera.id)}", camera.config.version, request.expected_version)
    config = increment_version(camera.config, update_camera_config(camera.config, request))
    return commands.plan_configure_camera(camera, config)


def _plan_reset_preset(camera: Camera, request: PresetRequest) -> Changes:
    return commands.plan_reset_preset(camera, _get_preset(camera, request.preset_id))


def _plan_delete_preset(camera: Camera, request: PresetRequest) -> Changes:
    return commands.plan_delete_preset(_get_preset(camera, request.preset_id))


def _plan_merge_presets(camera: Camera, request: MergePresetsRequest) -> Changes:
    target = _get_preset(camera, request.preset_id)
    return commands.plan_merge_presets(target, camera.get_preset(check_id("duplicate_id", request.duplicate_id)))


def _get_preset_summary(camera: Camera, request: RegisterPoseRequest | MergePresetsRequest) -> PresetSummary:
    return summarize_preset(camera, camera.presets[request.preset_id])


def _get_mask(camera: Camera, request: GetMaskRequest) -> MaskResponse:
    encoding = parse_mask_encoding(request.encoding) or MaskEncoding.RUN_LENGTHS
    preset = _get_preset(camera, request.preset_id) if request.preset_id or not request.frame_id else None
    latest_response = preset.latest_response if preset else None
    response = camera.response_cache.get(request.frame_id) if request.frame_id else latest_response
    if response is None and not request.frame_id:
        raise NotReadyError(f"preset {quote_value(request.preset_id)} has had no frame yet; send one with SubmitFrame")
    if response is None:
        raise NotFoundError(
            f"frame {quote_value(request.frame_id)} is not among the {RESPONSE_CACHE_SIZE} most recent of camera "
            f"{quote_value(camera.id)}; ask sooner, or have SubmitFrame return the mask"
        )
    if preset and response.frame.preset_id != preset.id:
        raise NotFoundError(
            f"frame {quote_value(request.frame_id)} is not of preset {quote_value(preset.id)}; leave preset_id out"
        )
    return MaskResponse(response.serialize(encoding))


def _get_background(camera: Camera, request: PresetRequest) -> BackgroundResponse:
    image = _get_preset(camera, request.preset_id).model.get_background_image()
    if image is None:
        raise NotReadyError(f"preset {quote_value(request.preset_id)} has learnt nothing yet; send it a frame first")
    return BackgroundResponse(encode_png(image), width=image.shape[1], height=image.shape[0])


def _get_preset(camera: Camera, preset_id: str) -> Preset:
    return camera.get_preset(check_id("preset_id", preset_id))


CAMERA_METHODS = {
    method.name: method
    for method in (
        CameraMethod("RegisterPose", _plan_register_pose, _get_preset_summary, creates_camera=True),
        CameraMethod("GetMask", None, _get_mask),
        CameraMethod("GetBackground", None, _get_background),
        CameraMethod("ResetPreset", _plan_reset_preset),
        CameraMethod("DeletePreset", _plan_delete_preset),
        CameraMethod("MergePresets", _plan_merge_presets, _get_preset_summary),
        CameraMethod(
            "ConfigureCamera", _plan_configure_camera, lambda camera, _: summarize_camera(camera), creates_camera=True
        ),
        CameraMethod("SetArmed", plan_set_armed, lambda camera, _: summarize_camera(camera)),
        CameraMethod("HoldTour", plan_hold_tour, lambda camera, _: summarize_camera(camera)),
        CameraMethod("DeleteCamera", lambda camera, request: commands.plan_delete_camera()),
    )
}
