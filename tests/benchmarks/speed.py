"""The library's CPU time and memory, as ratios to OpenCV's alternatives, in one run on one thread.

    python -m tests.benchmarks.speed DATA [--measures stream visit] [--algorithms hybrid] [--sizes 720p]

Every video in DATA/clips is scaled to each size. Both sides work at the frame's own size. Our times run from the frame
to its mask and blobs, and are means over all frames from the first.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks.footage import TOUR_STEP_SECONDS, add_pose_error, read_footage, render_crowd
from tests.benchmarks.peers import RegisteringMog2
from tourwatch_models import Algorithm, Status, create_subtractor, warm_up

SIZES = {"240p": (320, 240), "576p": (768, 576), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
VISIT_COUNT = 20


class TrackedSubtractor:
    def __init__(self, algorithm):
        self.subtractor = create_subtractor(algorithm, analysis_pixels=None)
        self.results = []

    def __call__(self, image, timestamp):
        result = self.subtractor.apply(image, timestamp)
        self.results.append((result.status is Status.OK and result.mask is not None, len(list(result.blobs))))

    @property
    def segmented_fraction(self):
        """A rejected frame is cheap, so a time is meaningful only with this fraction."""
        return np.mean([is_segmented for is_segmented, _ in self.results])


def measure_mean_cpu_ms(functions, frames):
    """Returns each function's CPU ms per frame. They alternate on every frame, to run under the same system load."""
    cpu_seconds, frame_count = dict.fromkeys(functions, 0.0), 0
    for frame in frames:
        frame_count += 1
        for name, function in functions.items():
            start_time = time.thread_time()
            function(*frame)
            cpu_seconds[name] += time.thread_time() - start_time
    return {name: 1000 * total / frame_count for name, total in cpu_seconds.items()}


def print_row(label, *cells):
    print(f"  {label:<30}" + "".join(f"{cell:<38}" for cell in cells).rstrip(), flush=True)


def compare_with_peer(label, peer, frames, algorithms):
    tracked = {name: TrackedSubtractor(name) for name in algorithms}
    times = measure_mean_cpu_ms({"peer": peer, **tracked}, frames)
    cells = [
        f"{times['peer'] / times[name]:5.2f}x {times[name]:6.2f} ms, {subtractor.segmented_fraction:.0%} segmented"
        for name, subtractor in tracked.items()
    ]
    print_row(label, *cells, f"peer {times['peer']:.2f} ms")


def measure_stream(clips, options):
    """Steady stream: times as fast as MOG2's apply"""
    for clip in clips:
        for size in options.sizes:
            mog2 = cv2.createBackgroundSubtractorMOG2()
            frames = clip.play_frames(SIZES[size], options.frames)
            compare_with_peer(
                f"{clip.name} {size}", lambda image, _, mog2=mog2: mog2.apply(image), frames, options.algorithms
            )


def simulate_visits(clip, size):
    """Yields evenly spaced frames of ``clip``, each with its own pose error."""
    rng = np.random.default_rng(0)
    for visit, index in enumerate(np.linspace(0, len(clip.frames) - 1, VISIT_COUNT).astype(int)):
        yield add_pose_error(cv2.resize(clip.frames[index], size), rng), visit * TOUR_STEP_SECONDS


def measure_visit(clips, options):
    """First frame of a visit: times as fast as ORB (1000), a homography, a warp and MOG2"""
    for clip in clips:
        for size in options.sizes:
            peer = RegisteringMog2()
            frames = simulate_visits(clip, SIZES[size])
            compare_with_peer(
                f"{clip.name} {size}", lambda image, _, peer=peer: peer.apply(image), frames, options.algorithms
            )


def measure_memory(clips, options):
    """Memory per preset, in view and with its buffers released"""
    for label, size in {"640x480": (640, 480), **{name: SIZES[name] for name in options.sizes}}.items():
        cells = []
        for algorithm in options.algorithms:
            tracked = TrackedSubtractor(algorithm)
            for image, timestamp in simulate_visits(clips[0], size):
                tracked(image, timestamp)
                tracked(image, timestamp + 0.1)
            active_bytes = tracked.subtractor.memory_bytes
            tracked.subtractor.release_buffers()
            cells.append(f"{active_bytes / 1e6:.1f} MB, {tracked.subtractor.memory_bytes / 1e6:.1f} MB")
        print_row(label, *cells)


def measure_frame_rate(algorithm, frames, camera_count):
    def process_frames(tracked):
        for frame in frames:
            tracked(*frame)

    start = time.perf_counter()
    with ThreadPoolExecutor(camera_count) as pool:
        list(pool.map(process_frames, [TrackedSubtractor(algorithm) for _ in range(camera_count)]))
    return camera_count * len(frames) / (time.perf_counter() - start)


def measure_threads(clips, options):
    """Two cameras on two threads against one, by the wall clock: needs two idle cores"""
    for size in options.sizes:
        frames = list(clips[0].play_frames(SIZES[size], min(options.frames, int(3e8 / np.prod(SIZES[size])))))  # 1 GB
        rates = [
            [measure_frame_rate(name, frames, camera_count) for camera_count in (1, 2)] for name in options.algorithms
        ]
        print_row(size, *(f"{two / one:4.2f}x" for one, two in rates))


def measure_pixel_cost(clips, options):
    """Cost per pixel at 4K against 720p"""
    for clip in clips:
        small, large = (
            measure_mean_cpu_ms(
                {name: TrackedSubtractor(name) for name in options.algorithms},
                clip.play_frames(SIZES[size], options.frames),
            )
            for size in ("720p", "4K")
        )
        pixel_ratio = np.prod(SIZES["4K"]) / np.prod(SIZES["720p"])
        print_row(clip.name, *(f"{large[name] / small[name] / pixel_ratio:4.2f}x" for name in options.algorithms))


def measure_blobs(clips, options):
    """A stream with 500 objects, every blob read: times as fast as MOG2 and findContours"""
    for size in options.sizes:
        mog2, scene = cv2.createBackgroundSubtractorMOG2(), cv2.resize(clips[0].frames[0], SIZES[size])

        def find_contours(image, _, mog2=mog2):
            return cv2.findContours(mog2.apply(image), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)

        tracked = {name: TrackedSubtractor(name) for name in options.algorithms}
        functions, frames = {"peer": find_contours, **tracked}, iter(render_crowd(scene, 500, 250, 1 / 25))
        measure_mean_cpu_ms(functions, islice(frames, 50))
        times = measure_mean_cpu_ms(functions, frames)
        cells = [
            f"{times['peer'] / times[name]:5.2f}x {times[name]:6.2f} ms, {tracked[name].results[-1][1]} blobs"
            for name in tracked
        ]
        print_row(size, *cells, f"peer {times['peer']:.2f} ms")


MEASURES = {
    "stream": measure_stream,
    "visit": measure_visit,
    "memory": measure_memory,
    "threads": measure_threads,
    "pixels": measure_pixel_cost,
    "blobs": measure_blobs,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--algorithms", nargs="+", choices=list(map(str, Algorithm)), default=list(Algorithm))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--footage", nargs="+", help="videos or CDnet scenes within DATA, instead of clips/*")
    parser.add_argument("--frames", type=int, default=150, help="of each stream")
    options = parser.parse_args()
    paths = [options.data / name for name in options.footage or []] or sorted(options.data.glob("clips/*"))
    if not paths:
        parser.error(f"no videos in {options.data / 'clips'}")

    cv2.setNumThreads(1)
    warm_up()
    clips = [read_footage(path, options.frames) for path in paths]
    for name in options.measures:
        print(MEASURES[name].__doc__)
        print_row("", *map(str, options.algorithms))
        MEASURES[name](clips, options)


if __name__ == "__main__":
    main()
