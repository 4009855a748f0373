"""The live preview: a preset's latest frame, which is buffered only while a console polls for it."""

import asyncio
import base64
from functools import partial
from typing import Any

import cv2
from google.protobuf.json_format import MessageToDict

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.types import Image, Size
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.codec.png import encode_alpha_overlay
from tourwatch_server.domain.frames import MaskEncoding
from tourwatch_server.presets.preset import PreviewBuffer
from tourwatch_server.service import Service

_IDLE_TIMEOUT_SECONDS = 10.0  # since the last poll
# Higher values cost more encoding time, for each frame of each open console.
_MAX_PREVIEW_PIXELS = 1280 * 720
_JPEG_QUALITY = 80


class PreviewSubscriptions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._expiry_timers: dict[tuple[str, str], asyncio.TimerHandle] = {}

    async def poll_frame(self, camera_id: str, preset_id: str, displayed_frame_id: str | None) -> dict[str, Any]:
        """Return the latest frame's response, JPEG and mask for JSON, or {} if none follows ``displayed_frame_id``.

        The preset's latest frame is buffered from now until the idle timeout expires.
        """
        if timer := self._expiry_timers.get((camera_id, preset_id)):
            timer.cancel()
        self._expiry_timers[camera_id, preset_id] = asyncio.get_running_loop().call_later(
            _IDLE_TIMEOUT_SECONDS, self._expire_subscription, camera_id, preset_id
        )
        await self._service.query_camera(camera_id, partial(_create_buffer, preset_id))
        encode_frame = partial(_encode_latest_frame, preset_id, displayed_frame_id)
        return await self._service.inspect_camera(camera_id, encode_frame) or {}

    def _expire_subscription(self, camera_id: str, preset_id: str) -> None:
        del self._expiry_timers[camera_id, preset_id]
        self._service.post_camera_task(
            camera_id, "stop a preview", partial(_delete_buffer, preset_id), deduplicate=False
        )


def _create_buffer(preset_id: str, camera: Camera) -> None:
    preset = camera.get_preset(preset_id)
    preset.preview_buffer = preset.preview_buffer or PreviewBuffer()


def _delete_buffer(preset_id: str, camera: Camera) -> None:
    if preset := camera.presets.get(preset_id):
        preset.preview_buffer = None


def _encode_latest_frame(preset_id: str, displayed_frame_id: str | None, camera: Camera) -> dict[str, Any]:
    preset = camera.get_preset(preset_id)
    buffer, arrival_time = preset.preview_buffer, preset.last_frame_time
    if buffer is None or buffer.latest_frame is None:
        return {}
    image, response = buffer.latest_frame
    if response.frame.frame_id == displayed_frame_id:
        return {}
    message = pb.SubmitFrameResponse.FromString(response.serialize(MaskEncoding.UNSPECIFIED))
    jpeg = encode_jpeg(image.to_bgr(compute_analysis_size(image.frame_size, _MAX_PREVIEW_PIXELS)))
    mask = response.draw_analysis_mask()
    return {
        "result": MessageToDict(message, preserving_proto_field_name=True),
        "image": base64.b64encode(jpeg).decode(),
        "mask": None if mask is None else base64.b64encode(encode_alpha_overlay(mask)).decode(),
        "arrival_time": arrival_time,
    }


def encode_jpeg(image: Image, max_pixels: int | None = None) -> bytes:
    """Encode a BGR or grayscale image, downscaled by an integer factor to at most ``max_pixels`` pixels."""
    size = compute_analysis_size(Size(*image.shape[1::-1]), max_pixels)
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
