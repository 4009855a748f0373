"""A minimal server to compare with: grpcio, OpenCV's decoder, MOG2 for each preset, and contours.

It implements enough of our API for the SDK, and works at our analysis size.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import cv2
import grpc
import numpy as np

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1 import background_subtraction_pb2_grpc as rpc
from tourwatch_models import ModelSettings
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.types import Size

ANALYSIS_PIXELS = ModelSettings().analysis_pixels
MIN_AREA_PIXELS = 20
SHADOW_LABEL = 127
BGR_CONVERSIONS = {
    pb.PIXEL_FORMAT_RGB: cv2.COLOR_RGB2BGR,
    pb.PIXEL_FORMAT_BGRX: cv2.COLOR_BGRA2BGR,
    pb.PIXEL_FORMAT_NV12: cv2.COLOR_YUV2BGR_NV12,
    pb.PIXEL_FORMAT_I420: cv2.COLOR_YUV2BGR_I420,
}


def decode_image(image):
    if not image.HasField("raw"):
        return cv2.imdecode(np.frombuffer(image.encoded, np.uint8), cv2.IMREAD_COLOR)
    raw = image.raw
    is_yuv = raw.format in (pb.PIXEL_FORMAT_NV12, pb.PIXEL_FORMAT_I420)
    pixels = np.frombuffer(raw.data, np.uint8).reshape((-1, raw.width) if is_yuv else (raw.height, raw.width, -1))
    return cv2.cvtColor(pixels, BGR_CONVERSIONS[raw.format]) if raw.format in BGR_CONVERSIONS else pixels


class BaselineServicer(rpc.BackgroundSubtractionServicer):
    def __init__(self):
        self.models = defaultdict(cv2.createBackgroundSubtractorMOG2)

    def SubmitFrame(self, request, context):
        frame = decode_image(request.image)
        height, width = frame.shape[:2]
        size = compute_analysis_size(Size(width, height), ANALYSIS_PIXELS)
        resized = frame if size.width == width else cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        labels = self.models[request.camera_id, request.preset_id].apply(resized)
        mask = cv2.medianBlur(cv2.threshold(labels, SHADOW_LABEL, 255, cv2.THRESH_BINARY)[1], 5)
        response = pb.SubmitFrameResponse(frame_id=request.frame_id, status=pb.STATUS_OK, width=width, height=height)
        scale = width // size.width
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if (area := cv2.contourArea(contour)) >= MIN_AREA_PIXELS:
                x, y, w, h = (scale * value for value in cv2.boundingRect(contour))
                response.blobs.add(box=pb.Box(x=x, y=y, width=w, height=h), area_pixels=int(area * scale**2))
        return response

    def StreamFrames(self, requests, context):
        for request in requests:
            yield pb.StreamFramesResponse(verdict=self.SubmitFrame(request, context))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)])
    rpc.add_BackgroundSubtractionServicer_to_server(BaselineServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"ready: gRPC on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
