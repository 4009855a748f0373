"""Fixed and touring RTSP cameras with an intruder every few seconds, and a switchable fault."""

import itertools
import threading

import cv2
import numpy as np

from tests.server.connectors.rtsp_camera import CODECS, RtspCamera
from tests.server.scenes import render_image

FPS = 4
CAMERA_FAULTS = ("covered", "partly_covered", "defocused", "turned", "panning", "frozen", "hung", "disconnected")
_SIZE = (160, 120)
_CYCLE_FRAMES, _INTRUDER_FRAMES = 13, 5
EMPTY_FRAME_INDEX = _INTRUDER_FRAMES
FIXED_VIEWS, TOUR_VIEWS = {"view": 0}, {"view": 0, "second": 1}  # the view of each preset
TOUR_FAULTS = (*CAMERA_FAULTS, "stuck")
_DWELL_FRAMES, _MOVE_FRAMES = 5, 2
ROUND_SECONDS = len(TOUR_VIEWS) * (_DWELL_FRAMES + _MOVE_FRAMES) / FPS


def render_tour_frame(index, fault=None):
    """Like ``render_frame``, for a camera that alternates between ``TOUR_VIEWS``. A stuck one stays at the first."""
    if fault in ("stuck", "frozen", "turned", "panning"):
        return render_frame(index, fault)
    visit_index, step = divmod(index, _DWELL_FRAMES + _MOVE_FRAMES)
    move_step = max(step + 1 - _DWELL_FRAMES, 0)
    return render_frame(index, fault, visit_index % len(TOUR_VIEWS), right=0.3 * move_step)


def render_frame(index, fault=None, view=0, right=0.0):
    """Return frame number ``index`` as a BGR image. ``right`` is a move away from ``view``, in frame widths."""
    step, is_blurred = index % _CYCLE_FRAMES, right > 0
    boxes = [(40 + 16 * step, 90, 28, 70)] if step < _INTRUDER_FRAMES and not fault else []
    right = 0.08 * abs(index % 10 - 5) if fault == "panning" else right
    view = 2 if fault in ("turned", "panning") else view
    image = render_image(*boxes, view=view, right=right, noise=0 if fault == "frozen" else index)
    image = cv2.resize(image, _SIZE, interpolation=cv2.INTER_AREA)
    if is_blurred:
        image = cv2.blur(image, (11, 1))
    if fault == "defocused":
        image = cv2.GaussianBlur(image, (0, 0), 5)
    if fault in ("covered", "partly_covered"):
        image[:, : _SIZE[0] if fault == "covered" else _SIZE[0] * 3 // 5] = 10
    if fault == "frozen":
        return image
    return cv2.add(image, np.random.default_rng(index).integers(0, 6, image.shape, np.uint8))


class FaultyCamera:
    def __init__(self, url, *, is_touring=False):
        self.fault, self.is_touring = None, is_touring
        self.views, self.faults = (TOUR_VIEWS, TOUR_FAULTS) if is_touring else (FIXED_VIEWS, CAMERA_FAULTS)
        self._url, self._frame_indices, self._is_responsive = url, itertools.count(), threading.Event()
        self._stream = None
        self.set_fault(None)

    def set_fault(self, fault):
        """``fault`` is one of ``faults``, or None. A hung camera keeps its connection, and sends nothing."""
        self.fault = fault
        if fault == "hung":
            self._is_responsive.clear()
            return
        self._is_responsive.set()
        if fault == "disconnected" and self._stream:
            self._stream.stop()
            self._stream = None
        elif fault is None and not self._stream:
            self._stream = RtspCamera(self._url, self._render_next_frame, FPS, **CODECS["mjpeg"])
            self._stream.started_event.wait(60)

    def stop(self):
        self.set_fault("disconnected")

    def _render_next_frame(self, _):
        self._is_responsive.wait()
        return (render_tour_frame if self.is_touring else render_frame)(next(self._frame_indices), self.fault)
