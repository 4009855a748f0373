"""F-measure, object recall, false-alarm rate and CPU time of our algorithms and of OpenCV's, scene by scene.

    python -m tests.benchmarks.accuracy DATA [--methods hybrid MOG2] [--scenes tours canoe] [--set sensitivity=0.6]

DATA holds directories of scenes in CDnet layout, such as streams/ and tours/. A scene with poses.csv (each frame's
homography to the first, row by row) is a tour: the peers receive frames registered with those, and ours never do.
With --held-out, the hybrid scores each scene with weights that the training command fitted without it.
"""

import argparse
import csv
import json
import time
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np

from tests.benchmarks.footage import STREAM_STEP_SECONDS, TOUR_STEP_SECONDS, read_frames
from tests.benchmarks.peers import PEERS, PeerSubtractor
from tourwatch_models import Algorithm, ModelSettings, Subtractor
from tourwatch_models.algorithms.hybrid.classifier.weights import load_kernel_weights
from tourwatch_models.algorithms.hybrid.model import Hybrid
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters
from tourwatch_server.evaluation import Counts, count_frame, find_scenes

METHODS = [*map(str, Algorithm), *PEERS]
RECORDED_PEERS = ["SuBSENSE", "PAWCS"]  # too slow to run each time, so their F-measures come from DATA/peers.csv


class Score(NamedTuple):
    counts: Counts
    cpu_ms: float  # per frame


def create_segmenter(method, settings, weights_path=None):
    """Returns a new model, as a function from a frame to its mask."""
    if method in PEERS:
        peer = PeerSubtractor(method)
        return lambda frame: peer.compute_mask(frame.image, frame.frame_to_model)
    model_factory = None
    if weights_path and method == Algorithm.HYBRID:
        model_factory = partial(Hybrid, parameters=HybridParameters(weights=load_kernel_weights(weights_path)))
    subtractor = Subtractor(ModelSettings(algorithm=method, **settings), model_factory=model_factory)
    return lambda frame: subtractor.apply(frame.image, frame.timestamp).mask


def score_scene(scene, methods, settings, held_out=None):
    """Decodes each frame once and gives it to every method in turn, so that all run under the same system load."""
    weights_path = held_out and held_out / f"{scene.directory.name}.npz"
    segmenters = {method: create_segmenter(method, settings, weights_path) for method in methods}
    counts, cpu_seconds = dict.fromkeys(methods, Counts()), dict.fromkeys(methods, 0.0)
    for frame in read_frames(scene):
        for method, segment_frame in segmenters.items():
            start_time = time.thread_time()
            mask = segment_frame(frame)
            cpu_seconds[method] += time.thread_time() - start_time
            if frame.labels is not None:
                counts[method] += count_frame(mask, frame.labels)
    return {method: Score(counts[method], 1000 * cpu_seconds[method] / len(scene.input_paths)) for method in methods}


def load_kernels(scene, methods, settings):
    """Excludes compilation from the measured times."""
    segmenters = [create_segmenter(method, settings) for method in methods if method not in PEERS]
    for index, frame in enumerate(islice(read_frames(scene), 8)):
        for segment_frame in segmenters:
            segment_frame(frame._replace(timestamp=TOUR_STEP_SECONDS * min(index, 4) + STREAM_STEP_SECONDS * index))


def read_recorded_scores(path):
    if not path.exists():
        return {}
    with path.open(newline="") as file:
        return {(row["kind"], row["scene"], row["method"]): float(row["f"]) for row in csv.DictReader(file)}


def format_cell(figures):
    return "{:.3f} {:.3f} {:.3f} {:5.2f}".format(*figures)


def print_row(label, cells):
    print(f"{label:<16}" + "".join(f"{cell:>26}" for cell in cells), flush=True)


def print_table(kind, scenes, methods, settings, recorded_scores, held_out):
    names = [scene.directory.name for scene in scenes]
    peers = [peer for peer in RECORDED_PEERS if all((kind, name, peer) in recorded_scores for name in names)]
    print_row(kind, [*methods, *peers])
    rows = []
    for name, scene in zip(names, scenes, strict=True):
        scores = score_scene(scene, methods, settings, held_out).values()
        rows.append([(counts.f_measure, counts.object_recall, counts.false_alarm_rate, ms) for counts, ms in scores])
        print_row(name, [*map(format_cell, rows[-1]), *(f"{recorded_scores[kind, name, peer]:.3f}" for peer in peers)])
    means = [format_cell(figures) for figures in np.mean(rows, axis=0)]
    print_row("mean", means + [f"{fmean(recorded_scores[kind, name, peer] for name in names):.3f}" for peer in peers])


def parse_setting(text):
    name, _, value = text.partition("=")
    return name, json.loads(value)


def is_selected(scene, filters):
    kind, name = scene.directory.parent.name, scene.directory.name
    return not filters or bool({kind, name, f"{kind}/{name}"} & set(filters))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--scenes", nargs="+", help="any of: tours, canoe, tours/canoe")
    parser.add_argument("--set", nargs="+", type=parse_setting, default=[], metavar="NAME=JSON", help="our settings")
    parser.add_argument("--held-out", type=Path, metavar="DIRECTORY", help="with a SCENE.npz for each scene")
    options = parser.parse_args()
    scenes = [scene for scene in find_scenes(options.data) if is_selected(scene, options.scenes)]
    if not scenes:
        parser.error(f"no such scenes in {options.data}")

    cv2.setNumThreads(1)
    settings, recorded_scores = dict(options.set), read_recorded_scores(options.data / "peers.csv")
    load_kernels(scenes[0], options.methods, settings)
    print("F, object recall, false-alarm rate, CPU ms per frame")
    for kind, group in groupby(scenes, lambda scene: scene.directory.parent.name):
        print_table(kind, list(group), options.methods, settings, recorded_scores, options.held_out)


if __name__ == "__main__":
    main()
