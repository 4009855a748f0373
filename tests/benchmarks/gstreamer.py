"""The speed of the GStreamer element, with a server in another process and default settings.

    python -m tests.benchmarks.gstreamer [CLIP...] [--sizes 720p 4K] [--formats NV12 BGRx]

The source is a file, so every frame gets a verdict. Without clips it shows a tour with traffic in 720p NV12, and no
preset is given. Clips are measured at each size and format, beside the floor: the source, and the SDK sending the same
frames.
"""

import argparse
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.clips import get_frame_count
from tests.benchmarks.footage import read_footage
from tests.benchmarks.servers import SIZES, create_camera, encode_image, start_tourwatch_server, stream_frames
from tests.client.gstreamer.installations import PREFIXES, GStreamer
from tourwatch import Frame
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

FORMATS = {"NV12": "nv12", "I420": "i420", "BGR": "bgr", "BGRx": "bgrx", "GRAY8": "grey"}
TOUR_SIZE, TOUR_FPS, TOUR_FRAMES = SIZES["720p"], 25, 3000
TARGET_FPS = 150


def render_tour_images():
    """Two rounds, with traffic in the second."""
    camera, presets = VirtualCamera(Street(seed=1), size=TOUR_SIZE), create_street_presets(3)
    tour = Tour(camera, presets, dwell_frames=2 * TOUR_FPS, move_frames=TOUR_FPS // 3, fps=TOUR_FPS)
    camera.add_traffic(presets.values(), start=tour.round_seconds, end=2 * tour.round_seconds, interval_seconds=2)
    return (frame.image for frame in tour.render_frames(rounds=2))


def write_source(directory, raw_frames, name, fps, frame_count):
    """Writes a raw file for each frame, and returns the start of a pipeline that plays them."""
    for index, raw_frame in enumerate(raw_frames):
        (directory / str(index)).write_bytes(raw_frame.data)
    return (
        f"multifilesrc location={directory}/%d loop=true stop-index={index} num-buffers={frame_count} ! rawvideoparse "
        f"format={name.lower()} width={raw_frame.width} height={raw_frame.height} framerate={fps}/1"
    )


def run_pipeline(gstreamer, server, pipeline):
    """Returns three durations in seconds: the pipeline's CPU time, the server's CPU time, and the playback time."""

    def read_cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([usage.ru_utime + usage.ru_stime, server.read_cpu_seconds()])

    before = read_cpu_seconds()
    output = gstreamer.launch_pipeline(f"{pipeline} ! fakesink")
    minutes, seconds = re.search(r"Execution ended after 0:(\d+):([\d.]+)", output).groups()
    return np.append(read_cpu_seconds() - before, 60 * int(minutes) + float(seconds))


def measure_tour(installations, server, directory, options):
    raw_frames = (encode_image(image, "nv12") for image in render_tour_images())
    source = write_source(directory, raw_frames, "NV12", TOUR_FPS, TOUR_FRAMES)
    for name, gstreamer in installations.items():
        seconds = run_pipeline(gstreamer, server, f"{source} ! tourwatch target={server.address} camera={name}")
        pipeline_ms, server_ms, wall_ms = 1000 * seconds / TOUR_FRAMES
        print(
            f"{name}: {1000 / wall_ms:.0f} frames/s (target {TARGET_FPS}), {len(server.client.list_presets(name))} "
            f"presets; CPU ms a frame: pipeline {pipeline_ms:.2f}, server {server_ms:.2f}"
        )


def measure_clips(installations, server, directory, options):
    def run_element(gstreamer, source, overlay=False):
        element = f"tourwatch target={server.address} camera={create_camera(server)} preset=view overlay={overlay}"
        return run_pipeline(gstreamer, server, f"{source} ! {element}")

    one_frame_source = "videotestsrc num-buffers=1"
    startup_seconds = {
        name: min(run_element(each, one_frame_source)[0] for _ in range(3)) for name, each in installations.items()
    }
    print("CPU ms a frame in the pipeline: the floor, then the element without and with its overlay")
    print(f"{'clip':20}{'size':9}{'format':7}{'floor':>6}", *(f"{name:>20}" for name in installations))
    for footage in (read_footage(path, options.frames) for path in options.clips):
        for size, name in list_cases(options):
            frame_count = get_frame_count(SIZES[size], options.frames)
            frames = [
                Frame(encode_image(image, FORMATS[name]), preset="view", timestamp=timestamp)
                for image, timestamp in footage.play_frames(SIZES[size], frame_count)
            ]
            source = write_source(
                directory, (each.image for each in frames), name, round(1 / footage.step_seconds), frame_count
            )
            before = time.process_time()
            stream_frames(server, create_camera(server), frames)
            floor = time.process_time() - before + run_pipeline(next(iter(installations.values())), server, source)[0]
            cells = []
            for label, gstreamer in installations.items():
                without_overlay, with_overlay = (run_element(gstreamer, source, overlay) for overlay in (False, True))
                plain_ms, overlay_ms = (
                    1000 * (each[0] - startup_seconds[label]) / frame_count for each in (without_overlay, with_overlay)
                )
                cells.append(f"{plain_ms:6.1f}{overlay_ms:6.1f}{frame_count / without_overlay[2]:4.0f} fps")
            print(f"{footage.name:20}{size:9}{name:7}{1000 * floor / frame_count:6.1f}", *cells, flush=True)


def list_cases(options):
    if options.sizes or options.formats:
        return [(size, name) for size in options.sizes or ["720p"] for name in options.formats or ["NV12"]]
    return [(size, name) for size in SIZES for name in FORMATS if size == "720p" or name == "NV12"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="video files, or scenes in CDnet layout")
    parser.add_argument(
        "--sizes", nargs="+", choices=SIZES, help="by default NV12 at each size, and 720p in each format"
    )
    parser.add_argument("--formats", nargs="+", choices=FORMATS)
    parser.add_argument("--frames", type=int, default=100, help="of each clip; fewer above 1080p")
    options = parser.parse_args()
    prefixes = {name: prefix for name, prefix in PREFIXES.items() if (prefix / "bin/gst-launch-1.0").exists()}
    if not prefixes:
        sys.exit("GStreamer is not installed; .ci/install-gstreamer installs it")
    if not options.clips and (options.sizes or options.formats):
        parser.error("--sizes and --formats need a clip")
    with tempfile.TemporaryDirectory() as scratch_directory, start_tourwatch_server() as server:
        installations = {
            name: GStreamer.from_prefix(prefix, Path(scratch_directory, name)) for name, prefix in prefixes.items()
        }
        for gstreamer in installations.values():
            gstreamer.run_checked("gst-inspect-1.0", "tourwatch")  # fills the registry
        (measure_clips if options.clips else measure_tour)(installations, server, Path(scratch_directory), options)


if __name__ == "__main__":
    main()
