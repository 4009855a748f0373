"""The options of ``tourwatch run``, and its main loop."""

import math
from contextlib import ExitStack, closing
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, NamedTuple
lazy from tempfile import TemporaryDirectory

import typer

from tourwatch_server.cli import connection
lazy from tourwatch_server.cli.run.dry_run import fetch_setup, merge_setups, remove_schedules
lazy from tourwatch_server.cli.run.output_directory import OutputDirectory
lazy from tourwatch_server.cli.run.recorder import ResultRecorder
lazy from tourwatch_server.cli.run.session import CameraSession, start_private_server
lazy from tourwatch_server.cli.run.setup import Setup, parse_settings
lazy from tourwatch_server.cli.run.timeline import ReplayClock, Timeline, parse_hold, parse_start_time
lazy from tourwatch_server.cli.signals import INTERRUPTED_EXIT_STATUS, catch_stop_signal
lazy from tourwatch_server.cli.terminal import show_progress
lazy from tourwatch_server.video.frame import FrameSource
lazy from tourwatch_server.video.prefetch import FramePrefetcher
lazy from tourwatch_server.video.segments import SegmentSource
lazy from tourwatch_server.video.sources import list_segments, open_source
lazy from tourwatch_server.video.tls import CameraTls
lazy from tourwatch_server.video.urls import is_url

_DEFAULT_LIVE_OUTPUT_MB = 1000


class _RunLimits(NamedTuple):
    max_frames: int | None
    max_seconds: float
    max_output_mb: float


def _check_positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a number above 0")
    return value


def _create_positive_option(help_text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=help_text, callback=_check_positive)
    return option


def process_source(
    sources: Annotated[
        list[str],
        typer.Argument(help="Video files, a directory of videos or of images, or a URL such as rtsp://..."),
    ],
    output_path: Annotated[
        Path, typer.Option("--out", "-o", help="The output directory. Replaces an earlier run's files.")
    ],
    preset: Annotated[str | None, typer.Option(help="Every frame shows this one view. Turns discovery off.")] = None,
    discover: Annotated[bool, typer.Option(help="Create a preset for each view where the camera dwells.")] = True,
    algorithm: Annotated[str | None, typer.Option(help="hybrid (default), mode_tracking or keypoint_density.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting. May be repeated.")
    ] = None,
    setup_file: Annotated[
        Path | None,
        typer.Option("--setup", "--zones", help="JSON or TOML with zones, screen masks, presets and settings."),
    ] = None,
    fps: Annotated[
        float | None,
        _create_positive_option("Frames per second. Default: a video's timestamps; times.txt or 25 for images."),
    ] = None,
    interval: Annotated[float | None, _create_positive_option("Seconds between frames, instead of --fps.")] = None,
    start_time: Annotated[
        str | None, typer.Option(help="When the first frame was recorded, in ISO 8601. Default: from segments' names.")
    ] = None,
    holds: Annotated[
        list[str] | None,
        typer.Option("--hold", metavar="START-END", help="Seconds of video in which the tour is paused. Repeatable."),
    ] = None,
    max_frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many frames.")] = None,
    max_seconds: Annotated[float | None, _create_positive_option("Stop after this many seconds of video.")] = None,
    max_output_mb: Annotated[
        float | None,
        _create_positive_option(
            f"Stop after writing this many MB. Default: {_DEFAULT_LIVE_OUTPUT_MB} on a live source."
        ),
    ] = None,
    timeout: Annotated[float, _create_positive_option("Seconds to wait for data from a stream.")] = 10,
    reconnect: Annotated[float, typer.Option(min=0, help="Seconds to keep retrying a disconnected camera.")] = 60,
    camera_ca: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="PEM certificates to trust for an rtsps or https source."),
    ] = None,
    verify_camera: Annotated[bool, typer.Option(help="Verify the certificate of an rtsps or https source.")] = True,
    overlay: Annotated[bool, typer.Option(help="Write overlay.mp4.")] = True,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No progress bar and no summary.")] = False,
    server: Annotated[str | None, typer.Option(help="HOST:PORT of a server. Default: one in this process.")] = None,
    camera: Annotated[
        str | None, typer.Option(help="The camera id on --server, which keeps its state. Default: a temporary camera.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only copy the configuration of --camera; run in this process.")
    ] = False,
    token_file: connection.TokenFileOption = None,
    tls: connection.TlsOption = False,
    tls_ca: connection.TlsCaOption = None,
    tls_cert: connection.TlsCertOption = None,
    tls_key: connection.TlsKeyOption = None,
    tls_server_name: connection.TlsServerNameOption = None,
) -> None:
    """Detect foreground in a video, a directory of images or a stream.

    Writes masks/ (a PNG for every frame: 255 foreground, 0 background, uniform 85 if it was not segmented),
    results.jsonl, events.jsonl, events/, presets.json and overlay.mp4. Ctrl-C ends the run and leaves them valid.
    """
    if fps and interval:
        raise ValueError("give --fps or --interval, not both")
    if dry_run and not (server and camera):
        raise ValueError("--dry-run needs --server and --camera, whose configuration it copies")
    frame_interval, source = 1 / fps if fps else interval, sources[0]
    assignments = [*([f"algorithm={algorithm}"] if algorithm else []), *(settings or [])]
    setup = _build_setup(setup_file, assignments, preset, discover)
    is_remote = bool(server) and not dry_run
    keep_camera = is_remote and bool(camera)
    if not (setup.settings.get("discover_presets", True) or setup.presets or (server and camera)):
        raise ValueError("without discovery the camera has no presets: add --preset NAME, or a --setup with presets")
    input_paths = [*map(Path, sources), setup_file, *(preset_setup.reference for preset_setup in setup.presets)]
    output_directory = OutputDirectory(output_path, filter(None, input_paths))
    # Files are opened first, so that errors are immediate. A stream would time out while the server starts.
    file_source, first_frame_time = _open_recording(sources, frame_interval, start_time)
    clock = None if is_remote or first_frame_time is None else ReplayClock(first_frame_time)
    timeline = Timeline(first_frame_time or 0.0, list(map(parse_hold, holds or [])), clock)
    with ExitStack() as stack:
        if server:
            client = stack.enter_context(
                connection.create_client(server, token_file, tls, tls_ca, tls_cert, tls_key, tls_server_name)
            )
        if dry_run and camera:
            setup = merge_setups(fetch_setup(client, camera, Path(stack.enter_context(TemporaryDirectory()))), setup)
            if file_source and not clock:
                remove_schedules(setup)
        setup.settings.setdefault("discover_presets", True)
        # A file's times are in seconds. A kept camera would retain the setting, so it needs a time-lapse interval.
        if file_source and (not keep_camera or (frame_interval or 0) > 1):
            setup.settings.setdefault("check_time_unit", False)
        if not is_remote:
            client = stack.enter_context(start_private_server(quiet, clock, setup.list_algorithms()))
        session = stack.enter_context(CameraSession(client, camera, keep_camera, timeline))
        setup.configure_camera(client, session.camera_id)
        camera_tls = CameraTls(camera_ca, verify_camera, remedies="give --camera-ca FILE, or --no-verify-camera")
        frames = file_source or open_source(source, frame_interval, timeout, reconnect, camera_tls)
        recorder = stack.enter_context(
            ResultRecorder(output_directory, session, setup, frames.max_frame_number, overlay)
        )
        default_output_mb = _DEFAULT_LIVE_OUTPUT_MB if frames.is_live else math.inf
        limits = _RunLimits(max_frames, max_seconds or math.inf, max_output_mb or default_output_mb)
        was_interrupted = _record_frames(frames, session, preset, recorder, limits, quiet)
    if not quiet:
        typer.echo(f"{recorder.format_summary()}\nWritten to {output_path}")
    if was_interrupted:
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)


def _build_setup(setup_file: Path | None, assignments: list[str], preset_id: str | None, discover: bool) -> Setup:
    setup = Setup.from_file(setup_file) if setup_file else Setup()
    setup.add_fixed_preset(preset_id)
    if not discover or preset_id is not None:
        setup.settings["discover_presets"] = False
    setup.settings |= parse_settings(assignments)
    return setup


def _open_recording(
    sources: list[str], frame_interval: float | None, start_time_text: str | None
) -> tuple[FrameSource | None, float | None]:
    """Returns the source, unless it is a URL, and the Unix time in seconds of its first frame, if that is known."""
    start = parse_start_time(start_time_text) if start_time_text else None
    start_time = start.timestamp() if start else None
    if paths := list_segments(sources):
        segments = SegmentSource(paths, frame_interval, start.tzinfo if start else None)
        return segments, segments.start_time if start_time is None else start_time
    return None if is_url(sources[0]) else open_source(sources[0], frame_interval), start_time


def _record_frames(
    source: FrameSource,
    session: CameraSession,
    preset_id: str | None,
    recorder: ResultRecorder,
    limits: _RunLimits,
    quiet: bool,
) -> bool:
    """Records results until ``source`` ends, a limit is reached or a signal arrives. Returns True for a signal."""
    total = min(filter(None, (source.frame_count, limits.max_frames)), default=None)
    with catch_stop_signal() as stop_event, FramePrefetcher(source, stop_event) as frames:
        limited_frames = takewhile(lambda frame: frame.time < limits.max_seconds, islice(frames, limits.max_frames))
        with (
            closing(session.process_frames(limited_frames, preset_id)) as results,
            show_progress(results, total, quiet) as counted_results,
        ):
            for result in counted_results:
                recorder.record_result(result)
                if recorder.bytes_written >= limits.max_output_mb * 1e6:
                    typer.echo(f"Stopped at {limits.max_output_mb:g} MB; --max-output-mb allows more.", err=True)
                    break
        recorder.finish_output()
    return stop_event.is_set()
