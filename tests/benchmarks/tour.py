"""Tour tracking from video alone: python -m tests.benchmarks.tour DATA

DATA holds ``streams/``, ``tours/`` and ``clips/``. The footage is real; the camera's moves, its pose error and its
light changes are simulated. Exits with 1 if a figure misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from tests.benchmarks.footage import TOUR_STEP_SECONDS, read_frames
from tourwatch import Client
from tourwatch_models import Algorithm, FrameImage, Result, Status, create_subtractor
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig
from tourwatch_server.evaluation import LabeledScene, PixelCounts, count_pixels, read_grayscale_image
from tourwatch_server.events.log import EventLog
from tourwatch_server.metrics import Metrics
from tourwatch_server.presets.config import CameraConfig, PresetConfig
from tourwatch_server.simulator import FootageWorld, Street, Tour, VirtualCamera, create_street_presets
from tourwatch_server.tour.match import TourFrame
from tourwatch_server.tour.views import create_thumbnail, create_view
from tourwatch_server.video.writer import VideoWriter

SEGMENTED_STATUSES = ("ok", "learning")
ZOOMING_SCENE = "zoomInZoomOut"


class Measurement(NamedTuple):
    name: str
    value: str
    target: str
    is_met: bool


class FrameTruth(NamedTuple):
    """The ground truth of one frame of a recording."""

    time: float
    preset: str | None
    visit_index: int
    objects: list[int]
    labels_png: np.ndarray


def record_tour(tour, rounds, video):
    truths, writer = [], VideoWriter(video, crf=23, preset="veryfast")
    for frame in tour.render_frames(rounds):
        writer.write_frame(frame.image, frame.time)
        objects = [annotation.id for annotation in frame.objects]
        truths.append(
            FrameTruth(frame.time, frame.preset, frame.visit_index, objects, cv2.imencode(".png", frame.labels)[1])
        )
    writer.close()
    return truths


def run_cli(source, output_directory, *options):
    executable = Path(sys.executable).with_name("tourwatch")
    subprocess.run([executable, "run", source, "--out", output_directory, "--no-overlay", "-q", *options], check=True)
    return [
        list(map(json.loads, (output_directory / name).read_text().splitlines()))
        for name in ("results.jsonl", "events.jsonl")
    ]


def map_discovered_ids(truths, results):
    """Maps each discovered id to the true preset of the first frame that had it."""
    names = {}
    for truth, result in zip(truths, results, strict=True):
        if result["preset"]:
            names.setdefault(result["preset"], truth.preset)
    return names


def compute_mean_f_measure(truths, masks, preset_count):
    counts = defaultdict(PixelCounts)
    for truth, mask in zip(truths, masks, strict=True):
        if truth.preset and truth.visit_index >= preset_count:
            counts[truth.preset] += count_pixels(mask, cv2.imdecode(truth.labels_png, cv2.IMREAD_GRAYSCALE))
    return np.mean(
        [
            preset_counts.f_measure
            for preset_counts in counts.values()
            if preset_counts.true_positives + preset_counts.false_negatives
        ]
    )


def compute_named_masks(video, truths):
    """Yields the masks when every dwell frame is sent with its preset id, and no other frame is sent."""
    with EmbeddedServer(ServerConfig(listen="127.0.0.1:0")) as server, Client(server.address) as client:
        for preset in {truth.preset for truth in truths} - {None}:
            client.register_pose("named", preset)
        with av.open(str(video)) as container:
            for truth, frame in zip(truths, container.decode(video=0), strict=True):
                image, options = frame.to_ndarray(format="bgr24"), {"timestamp": truth.time, "with_mask": True}
                yield client.submit_frame("named", image, preset=truth.preset, **options).mask if truth.preset else None


def measure_footage(options, scratch_directory):
    scenes = sorted(scene for scene in (options.data / "streams").iterdir() if scene.name != ZOOMING_SCENE)
    world = FootageWorld(scenes, seed=options.seed)
    camera = VirtualCamera(world, size=options.size)
    presets = dict(world.presets)
    for name in list(presets)[::4]:
        presets[f"{name}, closer"] = camera.offset_pose(presets[name], zoom_in=0.5)
    dwell, move = round(options.dwell * options.fps), round(options.move * options.fps)
    tour = Tour(camera, presets, dwell, move, options.fps, seed=options.seed)
    video, output_directory = scratch_directory / "tour.mp4", scratch_directory / "tour"
    truths = record_tour(tour, options.rounds, video)
    results, _ = run_cli(video, output_directory)

    names = map_discovered_ids(truths, results)
    found_presets = [
        names.get(preset["id"]) for preset in json.loads((output_directory / "presets.json").read_text())["presets"]
    ]
    yield Measurement(
        "presets found",
        f"{len(found_presets)}",
        f"the {len(presets)}",
        Counter(found_presets) == Counter(list(presets)),
    )
    pairs = list(zip(truths, results, strict=True))
    scored_pairs = [(truth, result) for truth, result in pairs if truth.preset and truth.visit_index >= len(presets)]
    correct_fraction = np.mean([names.get(result["preset"]) == truth.preset for truth, result in scored_pairs])
    wrong_fraction = np.mean(
        [bool(result["preset"]) and names[result["preset"]] != truth.preset for truth, result in scored_pairs]
    )
    yield Measurement(
        "settled frames with the right preset", f"{correct_fraction:.2%}", "at least 99%", correct_fraction >= 0.99
    )
    yield Measurement("with a wrong one", f"{wrong_fraction:.2%}", "under 0.1%", wrong_fraction < 0.001)
    blob_fraction = np.mean([bool(result["blobs"]) for truth, result in pairs if not truth.preset])
    yield Measurement("frames in transit with a blob", f"{blob_fraction:.2%}", "under 0.5%", blob_fraction < 0.005)
    visits = [
        [result["status"] in SEGMENTED_STATUSES for _, result in visit]
        for _, visit in groupby(scored_pairs, lambda pair: pair[0].visit_index)
    ]
    max_delay = max([*is_segmented, True].index(True) for is_segmented in visits)
    yield Measurement("longest wait for a verdict, in frames", f"{max_delay}", "at most 2", max_delay <= 2)
    discovered_f = compute_mean_f_measure(
        truths, (read_grayscale_image(output_directory / result["mask"]) for result in results), len(presets)
    )
    named_f = compute_mean_f_measure(truths, compute_named_masks(video, truths), len(presets))
    yield Measurement(
        "mask F", f"{discovered_f:.3f}", f"within 0.03 of {named_f:.3f} (named)", discovered_f > named_f - 0.03
    )


def create_street_tour(options, seed):
    camera = VirtualCamera(Street(seed), size=(320, 240))
    dwell, move = round(options.dwell * options.fps), round(options.move * options.fps)
    return Tour(camera, create_street_presets(8), dwell, move, options.fps, seed=seed)


def add_scripted_objects(tour, rounds, rng):
    """People and cars, one at a time in each view, each visible for one to three visits."""
    for index, pose in enumerate(tour.presets.values()):
        round_index = 2 + rng.integers(2)
        while round_index + (visits := rng.choice([1, 1, 2, 3])) <= rounds:
            start = round_index * tour.round_seconds + index * tour.visit_seconds - 0.2
            end = start + (visits - 1) * tour.round_seconds + tour.dwell_frames / tour.fps + 0.4
            (left, right), y = (
                rng.permutation([rng.uniform(0.15, 0.4), rng.uniform(0.6, 0.85)]),
                rng.uniform(0.55, 0.8),
            )
            tour.camera.add_actor(str(rng.choice(["person", "car"])), pose, [(start, left, y), (end, right, y)])
            round_index += visits + 1


def find_motion_starts(tour, rounds, scratch_directory):
    truths = record_tour(tour, rounds, scratch_directory / "street.mp4")
    results, events = run_cli(scratch_directory / "street.mp4", scratch_directory / "street")
    by_number = {result["frame"]: truth for truth, result in zip(truths, results, strict=True)}
    return [by_number[event["frame"]] for event in events if (event["kind"], event["phase"]) == ("motion", "started")]


def measure_events(options, scratch_directory):
    tour, rounds = create_street_tour(options, options.seed + 1), 22
    add_scripted_objects(tour, rounds, np.random.default_rng(options.seed))
    starts = Counter(
        actor_id for truth in find_motion_starts(tour, rounds, scratch_directory) for actor_id in truth.objects
    )
    objects, single_start_count = len(tour.camera.actors), sum(count == 1 for count in starts.values())
    yield Measurement(
        "objects with exactly one start event",
        f"{single_start_count} of {objects}",
        "95%",
        single_start_count >= 0.95 * objects,
    )
    tour, rounds = create_street_tour(options, options.seed + 2), 51
    false_count, visits = len(find_motion_starts(tour, rounds, scratch_directory)), rounds * len(tour.presets)
    yield Measurement(
        "events on an empty tour", f"{false_count} in {visits} visits", "under 1 in 200", false_count < visits / 200
    )


def measure_statuses(options, scratch_directory):
    sources = [(clip, ()) for clip in sorted(options.data.glob("clips/*"))]
    for scene in sorted(options.data.glob("*/*/input")):
        interval = 30 if scene.parts[-3] == "tours" else 1 if scene.parts[-2] == "pets2001" else 0.04
        sources += [(scene, ("--interval", str(interval)))] * (scene.parts[-2] != ZOOMING_SCENE)
    status_counts = Counter(
        result["status"]
        for source, flags in sources
        for result in run_cli(source, scratch_directory / "as-is", *flags)[0]
    )
    unsegmented_count = status_counts.total() - sum(status_counts[status] for status in SEGMENTED_STATUSES)
    value = f"{unsegmented_count} of {status_counts.total()}"
    yield Measurement(
        "frames of the data that are not segmented", value, "under 1%", unsegmented_count < status_counts.total() / 100
    )


def measure_interleaved(options, scratch_directory):
    """The scenes of ``tours/`` as the named presets of one camera, against a subtractor for each."""
    scenes = [LabeledScene.from_directory(directory) for directory in sorted((options.data / "tours").iterdir())]
    with EmbeddedServer(ServerConfig(listen="127.0.0.1:0")) as server, Client(server.address) as client:
        for algorithm in map(str, Algorithm):
            subtractors, matches = {scene.directory.name: create_subtractor(algorithm) for scene in scenes}, []
            for index, name in enumerate(subtractors):
                client.register_pose(algorithm, name, pan=index / len(subtractors), tilt=0, zoom=0, algorithm=algorithm)
            for round_frames in zip_longest(*map(read_frames, scenes)):
                for index, (name, frame) in enumerate(zip(subtractors, round_frames, strict=True)):
                    if frame:
                        timestamp = frame.timestamp + TOUR_STEP_SECONDS * index / len(subtractors)
                        verdict = client.submit_frame(
                            algorithm, frame.image, preset=name, timestamp=timestamp, with_mask=True
                        )
                        library_result = subtractors[name].apply(frame.image, timestamp)
                        matches.append(
                            verdict.status == library_result.status.value
                            and np.array_equal(verdict.mask, library_result.mask)
                        )
            yield Measurement(
                f"masks as the library's, {algorithm}", f"{sum(matches)} of {len(matches)}", "all", all(matches)
            )


def measure_speed(options, scratch_directory):
    """The CPU time of matching a frame to its preset, at 640x480, without the background model."""
    camera = Camera(CameraConfig(camera_id="timed"), ServerContext(ServerConfig(), Clock(), EventLog(), Metrics()))
    virtual_camera = VirtualCamera(Street(options.seed), size=(640, 480))
    tour = Tour(virtual_camera, create_street_presets(50), 10, 0, 25, gap_seconds=2)
    for name, pose in tour.presets.items():
        reference = FrameImage.from_array(virtual_camera.render_frame(pose).image)
        preset = camera.put_preset(PresetConfig(preset_id=name))
        _, preset.view = create_view(preset.config, None, create_thumbnail(reference, camera.analysis_pixels, ()))
    costs = []
    for frame in tour.render_frames(rounds=2):
        image, start_time = FrameImage.from_array(frame.image), time.thread_time()
        thumbnail, size = create_thumbnail(image, camera.analysis_pixels, ()), image.frame_size
        match = camera.tour_tracker.match_preset(
            TourFrame(thumbnail, size, frame.time, True, None, None, camera.presets, camera.config, camera.settings)
        )
        camera.tour_tracker.commit_result(match, camera.presets[match.preset_id], Result(Status.OK, size))
        costs.append(1000 * (time.thread_time() - start_time))
        assert match.preset_id == frame.preset
    costs = np.reshape(costs, (-1, tour.dwell_frames))
    arrival, dwell = np.median(costs[:, 0]), np.median(costs[:, 1:])
    yield Measurement("recognition among 50 presets, ms", f"{arrival:.2f}", "under 3", arrival < 3)
    yield Measurement("a frame of the dwell, ms", f"{dwell:.2f}", "under 0.3", dwell < 0.3)


BENCHMARKS = {
    "footage": measure_footage,
    "events": measure_events,
    "statuses": measure_statuses,
    "interleaved": measure_interleaved,
    "speed": measure_speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fps", type=float, default=10)
    parser.add_argument("--dwell", type=float, default=2, help="seconds at each preset")
    parser.add_argument("--move", type=float, default=0.8, help="seconds from one to the next")
    parser.add_argument("--size", type=int, nargs=2, default=(480, 360), help="of the footage tour's video")
    parser.add_argument("--rounds", type=int, default=8, help="of the footage tour")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    has_missed = False
    with tempfile.TemporaryDirectory() as scratch_directory:
        for name in options.only:
            for measurement in BENCHMARKS[name](options, Path(scratch_directory)):
                has_missed |= not measurement.is_met
                suffix = "" if measurement.is_met else "   MISSED"
                print(f"{measurement.name:42}{measurement.value:>18}   {measurement.target}{suffix}", flush=True)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
