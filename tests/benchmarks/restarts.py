"""F-measure on tours through a real server that restarts after every round, beside one that never does.

    python -m tests.benchmarks.restarts DATA/tours [--algorithm hybrid]

Each scene is a camera, and a round gives each its next frame.
"""

import argparse
import contextlib
import itertools
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

from tests.benchmarks.footage import read_frames
from tourwatch import Client
from tourwatch_models import Algorithm
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.config import ServerConfig
from tourwatch_server.evaluation import PixelCounts, count_pixels, find_scenes

RUNS = ("continuous", "restarted")


@contextlib.contextmanager
def start_server(state_directory=None):
    with (
        EmbeddedServer(ServerConfig(listen="127.0.0.1:0", state=state_directory)) as server,
        Client(server.address) as client,
    ):
        yield client


def score_scenes(scenes, algorithm, state_directory):
    names = [scene.directory.name for scene in scenes]
    counts, unsegmented_counts = dict.fromkeys(itertools.product(RUNS, names), PixelCounts()), Counter()
    with start_server() as continuous:
        for frames in itertools.zip_longest(*map(read_frames, scenes)):
            with start_server(state_directory) as restarted:
                for (run, client), (name, frame) in itertools.product(
                    zip(RUNS, (continuous, restarted), strict=True), zip(names, frames, strict=True)
                ):
                    if frame is None:
                        continue
                    client.register_pose(name, "view", algorithm=algorithm)
                    verdict = client.submit_frame(
                        name, frame.image, preset="view", timestamp=frame.timestamp, with_mask=True
                    )
                    if frame.labels is not None:
                        counts[run, name] += count_pixels(verdict.mask, frame.labels)
                        unsegmented_counts[run] += verdict.status != "ok"
    return {name: [counts[run, name].f_measure for run in RUNS] for name in names}, unsegmented_counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--algorithm", choices=list(map(str, Algorithm)), default="hybrid")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state_directory:
        scores, unsegmented_counts = score_scenes(find_scenes(options.data), options.algorithm, state_directory)
    scores["mean"] = [fmean(column) for column in zip(*scores.values(), strict=True)]
    print(f"{'F':<16}{RUNS[0]:>10}{RUNS[1]:>10}  (target: within 0.02)")
    for name, (continuous, restarted) in scores.items():
        print(f"{name:<16}{continuous:10.3f}{restarted:10.3f}")
    print(f"{'not segmented':<16}{unsegmented_counts[RUNS[0]]:10}{unsegmented_counts[RUNS[1]]:10}")


if __name__ == "__main__":
    main()
