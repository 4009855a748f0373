"""CPU time of `tourwatch run`, the console's images, snapshots and backups, each compared with its floor.

python -m tests.benchmarks.commands CLIP... [--only run console snapshots backups] [--sizes 720p 4K]

A floor is a lower bound: the unavoidable work, done in a plain loop in the same run.
"""

import argparse
import contextlib
import io
import sqlite3
import tempfile
import time
from compression import zstd
from pathlib import Path
from urllib.request import Request, urlopen

import av
import cv2
import numpy as np

from tests.benchmarks.clips import get_frame_count, write_clip
from tests.benchmarks.footage import read_footage
from tests.benchmarks.servers import SIZES, create_camera, encode_image, start_server_process, start_tourwatch_server
from tourwatch import Frame
from tourwatch_models import Algorithm, FrameImage, ModelSettings, PixelFormat, create_subtractor, warm_up
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.types import Size
from tourwatch_server import cli
from tourwatch_server.app.process_tuning import tune_process
from tourwatch_server.cli.run.overlay import compute_overlay_size
from tourwatch_server.codec.image_decoder import decode_image
from tourwatch_server.codec.png import encode_mask
from tourwatch_server.storage import engines, snapshots
from tourwatch_server.video.canvas import Canvas
from tourwatch_server.video.writer import VideoWriter

PREVIEW_PIXELS = 1280 * 720  # of the console's live preview
REPEATS = 10
BACKUP_PRESETS = 40


def measure_cpu_ms(function, *arguments, repeats=1, clock=time.process_time):
    start_time = clock()
    for _ in range(repeats):
        function(*arguments)
    return 1000 * (clock() - start_time) / repeats


def run_cli(*arguments):
    """Runs in this process, to exclude the interpreter's start-up time."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(list(map(str, arguments)))
    except SystemExit as error:
        if error.code:
            raise


def decode_source(source):
    if source.is_dir():
        for file in sorted(source.iterdir()):
            yield decode_image(file.read_bytes(), 2**30, ModelSettings().analysis_pixels)
        return
    with av.open(source) as video:
        video.streams.video[0].codec_context.thread_count = 1
        for frame in video.decode(video=0):
            rows = (
                np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes
            )
            yield FrameImage(PixelFormat.I420, list(rows))


def measure_run_floor(source, step_seconds, scratch_directory):
    """Returns the CPU ms per frame for decoding, the model, the mask's PNG and the overlay's H.264."""
    subtractor, stage_seconds, frame_count = create_subtractor(), np.zeros(4), 0
    with VideoWriter(scratch_directory / "floor.mp4") as writer:
        start = time.process_time()
        for frame_count, frame_image in enumerate(decode_source(source), start=1):
            decoded_time = time.process_time()
            result = subtractor.apply(frame_image, frame_count * step_seconds)
            list(result.blobs)
            segmented_time = time.process_time()
            if result.mask is not None:
                (scratch_directory / f"{frame_count}.png").write_bytes(encode_mask(result.mask))
            masked_time = time.process_time()
            canvas = Canvas.from_bgr(frame_image.to_bgr(compute_overlay_size(frame_image.frame_size)))
            stage_seconds[:3] += np.diff([start, decoded_time, segmented_time, masked_time])
            stage_seconds[3] += measure_cpu_ms(writer.write_frame, canvas, frame_count * step_seconds) / 1000
            start = time.process_time()
    return 1000 * stage_seconds / frame_count


def measure_run_ms(source, step_seconds, frame_count, scratch_directory, *options):
    """Returns the CPU ms per frame after the first, which excludes the server's start-up."""
    command = "run", source, "--out", scratch_directory / "out", "--interval", step_seconds, *options
    first = min(measure_cpu_ms(run_cli, *command, "--max-frames", 1) for _ in range(2))
    return (measure_cpu_ms(run_cli, *command) - first) / (frame_count - 1)


def measure_run(footages, options):
    print("\n`tourwatch run`: CPU ms a frame, and times the floor")
    headings = "decode", "model", "mask", "H.264"
    print(f"{'clip':20}{'size':9}{'source':7}", *(f"{cell:>6}" for cell in headings), "  --no-overlay  with overlay")
    for footage, size in ((footage, size) for footage in footages for size in options.sizes):
        frame_count, step = get_frame_count(SIZES[size], options.frames), footage.step_seconds
        with tempfile.TemporaryDirectory() as directory:
            scratch_directory = Path(directory)
            video, image_directory = scratch_directory / "clip.mp4", scratch_directory / "images"
            write_clip(
                video,
                (image for image, _ in footage.play_frames(SIZES[size], frame_count)),
                SIZES[size],
                round(1 / step),
            )
            image_directory.mkdir()
            for number, (image, _) in enumerate(footage.play_frames(SIZES[size], frame_count)):
                (image_directory / f"{number:06}.jpg").write_bytes(encode_image(image, "jpeg"))
            for name, source in (("H.264", video), ("JPEG", image_directory)):
                plain_ms = measure_run_ms(source, step, frame_count, scratch_directory, "--no-overlay")
                floor = measure_run_floor(source, step, scratch_directory)
                overlay_ms = measure_run_ms(source, step, frame_count, scratch_directory)
                plain_ratio, overlay_ratio = plain_ms / floor[:3].sum(), overlay_ms / floor.sum()
                cells = f"{plain_ms:8.1f} {plain_ratio:4.2f}x{overlay_ms:8.1f} {overlay_ratio:4.2f}x"
                print(f"{footage.name:20}{size:9}{name:7}", *(f"{ms:6.1f}" for ms in floor), cells)


def measure_console(footages, options):
    def fetch_resource(camera, name):
        url = f"http://{server.http_address}/api/{name}?camera={camera}&preset=view"
        return urlopen(Request(url, headers={"X-Tourwatch-Console": "1"})).read()

    print("\nThe console: server CPU ms a request. `session` does no work; the floor is the live frame's JPEG")
    names = "session", "thumbnail", "background", "threshold-map", "frame"
    print(f"{'clip':20}{'size':9}", *(f"{name:>10}" for name in (*names, "floor")))
    with start_tourwatch_server() as server:
        for footage, size in ((footage, size) for footage in footages for size in options.sizes):
            camera, total_ms = create_camera(server), np.zeros(len(names) + 1)
            fetch_resource(camera, "frame")  # enables the preview buffer
            for image, timestamp in footage.play_frames(SIZES[size], 2 * REPEATS):
                server.client.submit_frame(camera, encode_image(image, "nv12"), preset="view", timestamp=timestamp)
                preview = cv2.resize(image, compute_analysis_size(Size(*SIZES[size]), PREVIEW_PIXELS))
                total_ms[:-1] += [
                    measure_cpu_ms(fetch_resource, camera, name, clock=server.read_cpu_seconds) for name in names
                ]
                total_ms[-1] += measure_cpu_ms(encode_image, preview, "jpeg")
            print(f"{footage.name:20}{size:9}", *(f"{ms:10.2f}" for ms in total_ms / (2 * REPEATS)))


def measure_snapshot_costs(subtractor):
    def save_snapshot():
        return snapshots.encode_snapshot(snapshots.Snapshot(subtractor.get_state(), {}))

    def load_snapshot():
        subtractor.load_state(snapshots.decode_snapshot(saved).arrays)

    saved, raw = save_snapshot(), b"".join(array.tobytes() for array in subtractor.get_state().values())
    compressed = zstd.compress(raw, 1)
    calls = (save_snapshot,), (zstd.compress, raw, 1), (load_snapshot,), (zstd.decompress, compressed)
    return [len(raw) / 1e6, len(saved) / 1e6, *(measure_cpu_ms(*call, repeats=REPEATS) for call in calls)]


def measure_snapshots(footages, options):
    print("\nOne preset's snapshot: MB, and CPU ms. The floor is zstd on the model's bytes")
    headings = "model", "stored", "save", "floor", "load", "floor"
    print(f"{'clip':20}{'size':9}{'algorithm':17}", *(f"{cell:>6}" for cell in headings))
    for footage, size, algorithm in ((f, s, a) for f in footages for s in options.sizes for a in Algorithm):
        subtractor = create_subtractor(algorithm)
        for visit, (image, _) in enumerate(footage.play_frames(SIZES[size], subtractor.settings.buffer_samples)):
            subtractor.apply(image, 30 * visit)
        print(
            f"{footage.name:20}{size:9}{algorithm:17}", *(f"{cell:6.1f}" for cell in measure_snapshot_costs(subtractor))
        )


def copy_database(source, target):
    with contextlib.closing(sqlite3.connect(source)) as database:
        database.execute("VACUUM INTO ?", [str(target)])


def measure_backups(footages, options):
    frames = [
        Frame(image, preset="view", timestamp=timestamp)
        for image, timestamp in footages[0].play_frames(SIZES["720p"], 5)
    ]
    with tempfile.TemporaryDirectory() as directory:
        state, backup, copy, restored = (Path(directory, name) for name in ("state", "backup", "copy", "restored"))
        with start_server_process("tourwatch_server", "serve", "--listen", "127.0.0.1:0", "--state", state) as server:
            for _ in range(BACKUP_PRESETS):
                list(server.client.stream_frames(create_camera(server), frames))
        run_cli("state", "export", Path(directory, "first"), "--state", state)  # loads the modules
        exported = measure_cpu_ms(run_cli, "state", "export", backup, "--state", state)
        imported = measure_cpu_ms(run_cli, "state", "import", backup, "--state", restored)
        floor = measure_cpu_ms(copy_database, state / engines.DATABASE_FILE, copy)
        print(
            f"\n`tourwatch state`, {BACKUP_PRESETS} presets in {backup.stat().st_size / 1e6:.0f} MB: CPU ms for export "
            f"{exported:.0f}, import {imported:.0f}; SQLite's own copy {floor:.0f}"
        )


def main():
    benchmarks = {
        "run": measure_run,
        "console": measure_console,
        "snapshots": measure_snapshots,
        "backups": measure_backups,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="video files, or scenes in CDnet layout")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--frames", type=int, default=100, help="for `run`; fewer above 1080p")
    options = parser.parse_args()
    tune_process()
    warm_up()
    footages = [read_footage(path, options.frames) for path in options.clips]
    for name in options.only:
        benchmarks[name](footages, options)


if __name__ == "__main__":
    main()
