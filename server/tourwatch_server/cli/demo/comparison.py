"""Segments the demo's tour with a server and with OpenCV's MOG2, and scores both against the ground truth."""

import json
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import repeat, tee
from pathlib import Path

import cv2
import numpy as np
import typer

from tourwatch import Verdict
from tourwatch_models.types import Image, Mask
from tourwatch_server.cli.demo.depot import record_depot_tour
from tourwatch_server.cli.demo.scenario import PRESET_COUNT, create_demo_tour, render_frames_with_traffic
from tourwatch_server.cli.run.output_directory import OutputDirectory
from tourwatch_server.cli.run.overlay import FOREGROUND_COLOR, OverlayRenderer
from tourwatch_server.cli.run.recorder import ResultRecorder
from tourwatch_server.cli.run.session import CameraSession, start_private_server
from tourwatch_server.cli.run.setup import Setup
from tourwatch_server.cli.score import Scores, compute_scores, format_score_table
from tourwatch_server.cli.terminal import show_progress
from tourwatch_server.codec.png import encode_mask
from tourwatch_server.evaluation import IGNORE_LABEL, Counts, count_frame
from tourwatch_server.simulator import SimulatedFrame, Tour
from tourwatch_server.video.canvas import Canvas
from tourwatch_server.video.frame import SourceFrame
from tourwatch_server.video.writer import VideoWriter

_BUFFER_FRAMES = 8  # by which each thread may run ahead of the next
_DIVIDER_GRAY_LEVEL = 24
_ANIMATION_WIDTH = 800
_ANIMATION_QUALITY = 45
"""WebP quality, 0 to 100. This value keeps one round near 1 MB."""


def run_comparison(output_path: Path, rounds: int, seed: int, write_animation: bool) -> None:
    """Writes the demo's files, and prints the scores.

    Args:
        output_path: The output directory.
        rounds: The number of tour rounds. The first is not scored.
        seed: The seed of the tour.
        write_animation: Whether to write the last round as ``comparison.webp``.
    """
    output_directory, tour = OutputDirectory(output_path), create_demo_tour(seed)
    setup = Setup(settings={"discover_presets": True})
    frame_count = rounds * PRESET_COUNT * (tour.dwell_frames + tour.move_frames)
    with ExitStack() as stack:
        # Entered first, so that after an error the closed client has ended their work before they are joined.
        render_thread, mog2_thread, depot_thread = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(3))
        frames = render_thread.map(
            next, repeat(render_frames_with_traffic(tour), frame_count), buffersize=_BUFFER_FRAMES
        )
        frames_to_send, frames_to_score, frames_for_mog2 = tee(frames, 3)
        mog2_models = defaultdict[str, cv2.BackgroundSubtractorMOG2](cv2.createBackgroundSubtractorMOG2)
        mog2_masks = mog2_thread.map(
            partial(_compute_mog2_mask, mog2_models), frames_for_mog2, buffersize=_BUFFER_FRAMES
        )
        client = stack.enter_context(start_private_server(algorithms=setup.list_algorithms()))
        session = stack.enter_context(CameraSession(client))
        setup.configure_camera(session.client, session.camera_id)
        recorder = stack.enter_context(ResultRecorder(output_directory, session, setup, frame_count, overlay=False))
        results = stack.enter_context(
            show_progress(session.process_frames(_to_source_frames(frames_to_send)), frame_count)
        )
        comparison = None
        for result, frame, mog2_mask in zip(results, frames_to_score, mog2_masks, strict=True):
            recorder.record_result(result)
            assert result.verdict is not None
            if comparison is None:  # the recorder opens the output directory at its first result
                animated_round = rounds if write_animation else None
                comparison = stack.enter_context(_BaselineComparison(output_directory, tour, animated_round))
                depot_future = depot_thread.submit(record_depot_tour, client, output_directory, seed)
            comparison.add_frame(result.frame.number, frame, result.verdict, mog2_mask)
        assert comparison is not None
        recorder.finish_output()
        scores = comparison.finish_output()
        depot_summary = depot_future.result()
    typer.echo(
        f"A simulated tour of {PRESET_COUNT} presets. tourwatch received only the images. MOG2 had a model for each\n"
        "preset and was told which to use. Both are scored on the dwell frames after the first round.\n\n"
        f"{format_score_table(list(scores.items()))}\n\n{recorder.format_summary()}\n\n"
        f"See {output_path / 'comparison.mp4'} and {output_path / 'pictures'}\n\n"
        f"A second camera, at a depot, raised these events:\n\n{depot_summary}\n\n"
        f"See {output_path / 'demo-depot.mp4'} and {output_path / 'alarms'}"
    )


def _to_source_frames(frames: Iterator[SimulatedFrame]) -> Iterator[SourceFrame]:
    return (SourceFrame(number, round(frame.time, 6), frame.image) for number, frame in enumerate(frames, start=1))


def _compute_mog2_mask(models: dict[str, cv2.BackgroundSubtractorMOG2], frame: SimulatedFrame) -> Mask | None:
    """MOG2 as it is usually run: default parameters, shadows as background, and a median filter."""
    if frame.preset is None:
        return None
    _, mask = cv2.threshold(models[frame.preset].apply(frame.image), 254, 255, cv2.THRESH_BINARY)
    return cv2.medianBlur(mask, 5)


class _BaselineComparison(ExitStack):
    """Accumulates the counts of both methods, and renders their masks side by side."""

    def __init__(self, output_directory: OutputDirectory, tour: Tour, animated_round: int | None) -> None:
        super().__init__()
        self._output_directory, self._tour, self._animated_round = output_directory, tour, animated_round
        self._input_video = self.enter_context(VideoWriter(output_directory.register_file("tour.mp4"), crf=20))
        self._comparison_video = self.enter_context(VideoWriter(output_directory.register_file("comparison.mp4")))
        self._overlay_renderer = OverlayRenderer(Setup())
        self._counts = {"tourwatch": Counts(), "MOG2": Counts()}
        self._animation_frames: list[Image] = []

    def add_frame(self, frame_number: int, frame: SimulatedFrame, verdict: Verdict, mog2_mask: Mask | None) -> None:
        masks = {"tourwatch": verdict.mask, "MOG2": mog2_mask}
        side_by_side = self._render_side_by_side(frame, verdict, mog2_mask)
        self._input_video.write_frame(frame.image, frame.time)
        self._comparison_video.write_frame(side_by_side, frame.time)
        round_number = frame.visit_index // PRESET_COUNT + 1
        if round_number == self._animated_round:
            scale = _ANIMATION_WIDTH / side_by_side.shape[1]
            resized = cv2.resize(side_by_side, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            self._animation_frames.append(resized)
        if frame.preset is None or round_number == 1:
            return
        self._output_directory.write_file(f"groundtruth/gt{frame_number:06}.png", encode_mask(frame.labels))
        for method, mask in masks.items():
            self._counts[method] += count_frame(mask, frame.labels)
        index_in_visit = (frame_number - 1) % (self._tour.dwell_frames + self._tour.move_frames)
        if index_in_visit == self._tour.dwell_frames // 3:
            self._write_visit_image(frame_number, side_by_side, list(masks.values()))

    def finish_output(self) -> dict[str, Scores]:
        """Writes the scores and the animation. Returns the scores by method."""
        scores = {method: compute_scores(counts) for method, counts in self._counts.items()}
        self._output_directory.write_file("scores.json", json.dumps(scores, indent=2).encode() + b"\n")
        if self._animation_frames:
            animation = cv2.Animation()
            animation.frames = self._animation_frames
            animation.durations = [round(1000 / self._tour.fps)] * len(self._animation_frames)
            _, webp = cv2.imencodeanimation(".webp", animation, [cv2.IMWRITE_WEBP_QUALITY, _ANIMATION_QUALITY])
            self._output_directory.write_file("comparison.webp", webp.tobytes())
        return scores

    def _render_side_by_side(self, frame: SimulatedFrame, verdict: Verdict, mog2_mask: Mask | None) -> Image:
        tourwatch_canvas = self._overlay_renderer.draw_verdict(frame.image, verdict, caption_prefix="tourwatch  |  ")
        mog2_canvas = Canvas.from_bgr(frame.image)
        if mog2_mask is not None:
            mog2_canvas.draw_mask(mog2_mask, FOREGROUND_COLOR)
        mog2_canvas.draw_caption("MOG2  |  " + ("one model for each preset" if frame.preset else "paused"))
        left, right = tourwatch_canvas.to_bgr(), mog2_canvas.to_bgr()
        left[:, -2:] = right[:, :2] = _DIVIDER_GRAY_LEVEL
        return cv2.hconcat([left, right])

    def _write_visit_image(self, frame_number: int, side_by_side: Image, masks: list[Mask | None]) -> None:
        placeholder = np.full((side_by_side.shape[0], side_by_side.shape[1] // 2), IGNORE_LABEL, np.uint8)
        mask_row = cv2.hconcat([placeholder if mask is None else mask for mask in masks])
        image = cv2.vconcat([side_by_side, cv2.cvtColor(mask_row, cv2.COLOR_GRAY2BGR)])
        self._output_directory.write_file(f"pictures/{frame_number:06}.jpg", cv2.imencode(".jpg", image)[1].tobytes())
