"""A client of a server in this process. Its streams bypass gRPC, which would copy each frame several times."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from typing import override

import numpy as np

from tourwatch import Client, Frame, Image, InvalidArgumentError, RawFrame, RefusedFrame, Verdict
from tourwatch._transport.frames import DEFAULT_IN_FLIGHT, Outcome
from tourwatch._wire import decode, encode, status_codes
from tourwatch._wire.enums import PIXEL_FORMAT
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.codec.frame_request import parse_frame_request
from tourwatch_server.codec.response import serialize_stream_error
from tourwatch_server.domain.frames import FrameRequest, ImageData, MaskEncoding, RawImage
from tourwatch_server.errors import InvalidInputError, RequestError, to_request_error

# Up to this size, a frame's time is mostly Python, so a second thread would only contend for the GIL and the CPU cache.
_MAX_INLINE_PIXELS = 640 * 480


class EmbeddedClient(Client):
    """Every method but ``stream_frames`` calls ``server`` through gRPC, with ``token``."""

    def __init__(self, server: EmbeddedServer, token: str) -> None:
        super().__init__(server.address, token=token)
        self._server = server

    @override
    def stream_frames(
        self,
        camera: str,
        frames: Iterable[Frame | Image],
        *,
        with_mask: bool = False,
        max_in_flight: int = DEFAULT_IN_FLIGHT,
        timeout: float | None = None,
    ) -> Generator[Outcome]:
        """The array of a ``RawFrame`` is not copied, so it must not be modified afterwards. Nothing is retried."""
        pending, run_inline = deque[tuple[str, Future[bytes]]](), False
        for item in frames:
            frame = item if isinstance(item, Frame) else Frame(item)
            frame_id = frame.frame_id or encode.generate_frame_id()
            pending.append((frame_id, self._submit_frame(camera, frame, frame_id, with_mask, run_inline)))
            while pending and (run_inline or len(pending) >= max_in_flight or pending[0][1].done()):
                outcome = _read_outcome(camera, *pending.popleft(), timeout)
                if isinstance(outcome, Verdict):
                    run_inline = max_in_flight == 1 or outcome.width * outcome.height <= _MAX_INLINE_PIXELS
                yield outcome
        while pending:
            yield _read_outcome(camera, *pending.popleft(), timeout)

    def _submit_frame(
        self, camera: str, frame: Frame, frame_id: str, with_mask: bool, run_inline: bool
    ) -> Future[bytes]:
        try:
            request = _create_request(camera, frame, frame_id, with_mask)
            return self._server.service.submit_frame_threadsafe(request, run_inline=run_inline)
        except (InvalidArgumentError, RequestError) as error:
            failure = Future[bytes]()
            failure.set_exception(error if isinstance(error, RequestError) else InvalidInputError(str(error)))
            return failure


def _create_request(camera: str, frame: Frame, frame_id: str, with_mask: bool) -> FrameRequest:
    """Passes the frames of a ``FrameSource`` directly. Any other is encoded and parsed, as in a remote call."""
    image, timestamp = frame.image, frame.timestamp
    image_data: ImageData
    if frame.pose is None and isinstance(timestamp, float) and isinstance(image, bytes) and image:
        image_data, size_bytes = image, len(image)
    elif frame.pose is None and isinstance(timestamp, float) and isinstance(image, RawFrame) and _is_flat(image.data):
        pixels, pixel_format = (
            memoryview(image.data).toreadonly(),
            pb.PixelFormat.Value(PIXEL_FORMAT.encode(image.format)),
        )
        image_data = RawImage(pixel_format, image.width, image.height, pixels, image.strides, image.offsets)
        size_bytes = len(pixels)
    else:
        return parse_frame_request(encode.encode_frame(camera, frame, frame_id, with_mask))
    mask_encoding = MaskEncoding.RUN_LENGTHS if with_mask else MaskEncoding.UNSPECIFIED
    preset_id = frame.preset or ""
    return FrameRequest(
        camera, image_data, preset_id, None, timestamp, frame_id, frame.learn, mask_encoding, size_bytes
    )


def _is_flat(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.char == "B" and data.strides == (1,) and data.size > 0


def _read_outcome(camera: str, frame_id: str, response: Future[bytes], timeout: float | None) -> Outcome:
    if isinstance(error := response.exception(timeout), Exception):
        serialized = serialize_stream_error(frame_id, to_request_error("StreamFrames", error))
        return RefusedFrame(
            frame_id, status_codes.convert_frame_error(pb.StreamFramesResponse.FromString(serialized).error)
        )
    return decode.decode_verdict(Verdict, camera, pb.SubmitFrameResponse.FromString(response.result()))
