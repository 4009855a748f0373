"""Writes a run's masks, results, events, presets and overlay into its output directory."""

import json
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from tourwatch import Event, EventPhase, EventsMissed, FailedPreconditionError, Status, Verdict
from tourwatch_models.types import Image
from tourwatch_server.cli.run.event_images import EventImageWriter
from tourwatch_server.cli.run.output_directory import PRESETS_FILE, OutputDirectory
from tourwatch_server.cli.run.overlay import OverlayRenderer
from tourwatch_server.cli.run.session import CameraSession, FrameResult
from tourwatch_server.cli.run.setup import PresetSetup, Setup
from tourwatch_server.codec.png import encode_mask
from tourwatch_server.evaluation import IGNORE_LABEL
from tourwatch_server.video.frame import SourceFrame
from tourwatch_server.video.writer import VideoWriter

_EVENT_POLL_SECONDS = 1.0
_MIN_NAME_DIGITS = 6  # of the frame number in a mask's file name, as in CDnet
_UNBOUNDED_NAME_DIGITS = 9  # if the source's length is unknown


class ResultRecorder(ExitStack):
    """Opens the output directory only at the first readable frame, so a run that cannot start keeps the previous one.

    Args:
        output_directory: Not yet entered.
        session: The source of events and presets.
        setup: The zones, screen masks and names to draw and to list.
        max_frame_number: Sets the width of the numbers in file names. None if it is unknown.
        overlay: Whether to write ``overlay.mp4``.
    """

    def __init__(
        self,
        output_directory: OutputDirectory,
        session: CameraSession,
        setup: Setup,
        max_frame_number: int | None,
        overlay: bool = True,
    ) -> None:
        super().__init__()
        self._output_directory, self._session, self._setup = output_directory, session, setup
        self._name_digits = (
            max(len(str(max_frame_number)), _MIN_NAME_DIGITS) if max_frame_number else _UNBOUNDED_NAME_DIGITS
        )
        self._overlay_renderer = OverlayRenderer(setup) if overlay else None
        self._event_images = EventImageWriter(session.client, output_directory)
        self._overlay_video: VideoWriter | None = None
        self._latest_verdict: Verdict | None = None
        self._leading_unreadable_frames: list[SourceFrame] = []
        self._next_event_poll_time = 0.0
        self._jsonl_bytes = 0
        self._status_counts: Counter[str] = Counter()
        self._event_counts: Counter[str] = Counter()
        self._preset_names: list[str] = []

    @property
    def bytes_written(self) -> int:
        video_bytes = self._overlay_video.bytes_written if self._overlay_video else 0
        return self._output_directory.bytes_written + self._jsonl_bytes + video_bytes

    def record_result(self, result: FrameResult) -> None:
        """Writes one frame's mask, result line and overlay frame, and polls for events if that is due."""
        frame, verdict = result
        if verdict is not None:
            if self._latest_verdict is None:
                self._open_files()
                for unreadable in self._leading_unreadable_frames:
                    self._write_frame(unreadable, _create_bad_frame_verdict(unreadable, verdict))
            self._latest_verdict = verdict
        elif self._latest_verdict is not None:
            verdict = _create_bad_frame_verdict(frame, self._latest_verdict)
        else:
            # Its placeholder mask needs the frame size, which is unknown until a frame is readable.
            self._leading_unreadable_frames.append(frame)
            return
        self._write_frame(frame, verdict)
        if time.monotonic() >= self._next_event_poll_time:
            self._write_events(self._session.read_events())

    def finish_output(self) -> None:
        """Writes the presets and the final events. Raises ValueError if no frame was readable."""
        if self._latest_verdict is None:
            cause = f": {self._leading_unreadable_frames[0].error}" if self._leading_unreadable_frames else ""
            raise ValueError(f"no frame could be read{cause}")
        self._write_presets()
        self._write_events(self._session.read_events())
        self._event_images.write_pending_images()
        self._write_events(self._session.end_session())

    def format_summary(self) -> str:
        return (
            f"Frames:  {self._status_counts.total()} ({_format_counts(self._status_counts)})\n"
            f"Presets: {len(self._preset_names)} ({', '.join(self._preset_names) or 'none'})\n"
            f"Events:  {self._event_counts.total()} ({_format_counts(self._event_counts)})"
        )

    def _open_files(self) -> None:
        directory = self.enter_context(self._output_directory)
        self._results_file = self.enter_context(directory.register_file("results.jsonl").open("x", buffering=1))
        self._events_file = self.enter_context(directory.register_file("events.jsonl").open("x", buffering=1))
        if self._overlay_renderer:
            self._overlay_video = self.enter_context(VideoWriter(directory.register_file("overlay.mp4")))

    def _write_frame(self, frame: SourceFrame, verdict: Verdict) -> None:
        mask_name = f"masks/bin{frame.number:0{self._name_digits}}.png"
        mask = _create_placeholder(verdict) if verdict.mask is None else verdict.mask
        self._output_directory.write_file(mask_name, encode_mask(mask))
        fields = {"frame": frame.number, "file": frame.file_name, "mask": mask_name, **verdict.to_dict()}
        self._write_json_line(self._results_file, fields)
        self._status_counts[verdict.status.value] += 1
        if self._overlay_renderer and self._overlay_video:
            image = _create_placeholder(verdict) if frame.image is None else frame.image
            self._overlay_video.write_frame(self._overlay_renderer.draw_verdict(image, verdict), frame.time)

    def _write_events(self, events: list[Event | EventsMissed]) -> None:
        self._next_event_poll_time = time.monotonic() + _EVENT_POLL_SECONDS
        for event in events:
            frame_number = self._session.get_frame_number(event) if isinstance(event, Event) else None
            image_name = self._event_images.record_event(event) if isinstance(event, Event) else None
            self._write_json_line(self._events_file, {"frame": frame_number, "image": image_name, **event.to_dict()})
            if isinstance(event, Event) and event.phase is not EventPhase.ENDED:
                self._event_counts[event.kind.value] += 1

    def _write_json_line(self, file: TextIO, fields: dict[str, Any]) -> None:
        self._jsonl_bytes += file.write(json.dumps(fields) + "\n")

    def _write_presets(self) -> None:
        client, camera_id = self._session.client, self._session.camera_id
        preset_setups = []
        for number, preset in enumerate(client.list_presets(camera_id), start=1):
            entry = PresetSetup.from_preset(preset)
            image_name = f"presets/{number}.png"  # not the id, which may be any text
            with suppress(FailedPreconditionError):  # a preset that received no frame has no background
                self._output_directory.write_file(image_name, client.get_background(camera_id, preset.id).png)
                entry.reference = Path(image_name)
            preset_setups.append(entry)
            self._preset_names.append(preset.name or preset.id)
        setup = Setup(screen_masks=self._setup.screen_masks or [], presets=preset_setups)
        text = setup.model_dump_json(indent=2, exclude_none=True) + "\n"
        self._output_directory.write_file(PRESETS_FILE, text.encode())


def _create_placeholder(verdict: Verdict) -> Image:
    return np.full((verdict.height, verdict.width), IGNORE_LABEL, np.uint8)


def _create_bad_frame_verdict(frame: SourceFrame, nearest_verdict: Verdict) -> Verdict:
    """Returns a verdict for the unreadable ``frame``, with the camera and frame size of ``nearest_verdict``."""
    return Verdict(
        camera=nearest_verdict.camera,
        frame_id="",
        status=Status.BAD_FRAME,
        reason=frame.error,
        preset=None,
        timestamp=frame.time,
        width=nearest_verdict.width,
        height=nearest_verdict.height,
        blobs=[],
        foreground_share=0.0,
        registration=None,
        mask=None,
    )


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"
