"""Writes generated scenes in CDnet layout, for the accuracy benchmark. A new seed gives held-out scenes.

python -m tests.benchmarks.generated OUT [--seed 200]
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks.footage import STREAM_STEP_SECONDS, TOUR_STEP_SECONDS
from tourwatch_server.simulator import Lighting, Street, Tour, VirtualCamera, create_street_presets

# The arguments of VirtualCamera, and whether it is in infrared mode.
CAMERA_CONFIGS = {
    "small": ({"size": (320, 240)}, False),
    "wide": ({"size": (640, 360)}, False),
    "noisy": ({"size": (480, 360), "noise": 8}, False),
    "infrared": ({"size": (480, 360), "noise": 4}, True),
}
TRAFFIC_INTERVAL_SECONDS = 4


def write_scene(directory, tour, frame_count, unscored_count):
    duration_seconds = frame_count * tour.visit_seconds
    tour.camera.add_traffic(list(tour.presets.values()), 0, duration_seconds, TRAFFIC_INTERVAL_SECONDS)
    for name in ("input", "groundtruth"):
        (directory / name).mkdir(parents=True)
    (directory / "temporalROI.txt").write_text(f"{unscored_count + 1} {frame_count}\n")
    transforms = []
    for number, frame in enumerate(islice(tour.render_frames(), frame_count), 1):
        cv2.imwrite(str(directory / f"input/in{number:06}.jpg"), frame.image, [cv2.IMWRITE_JPEG_QUALITY, 85])
        cv2.imwrite(str(directory / f"groundtruth/gt{number:06}.png"), frame.labels)
        transforms.append(frame.world_to_frame)
    if tour.gap_seconds:
        np.savetxt(directory / "poses.csv", (transforms[0] @ np.linalg.inv(transforms)).reshape(-1, 9), delimiter=",")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=200)
    options = parser.parse_args()
    for index, (name, (camera, infrared)) in enumerate(CAMERA_CONFIGS.items()):
        seed, pose = options.seed + index, list(create_street_presets(len(CAMERA_CONFIGS)).values())[index]
        rng = np.random.default_rng(seed)
        tour = Tour(VirtualCamera(Street(seed), **camera), {name: pose}, 1, 0, gap_seconds=TOUR_STEP_SECONDS, seed=seed)
        tour.lighting = lambda _, rng=rng, infrared=infrared: replace(Lighting.sample_random(rng), infrared=infrared)
        write_scene(options.out / "tours" / name, tour, 50, 10)
        stream = Tour.create_fixed(VirtualCamera(Street(seed), **camera), pose, 1 / STREAM_STEP_SECONDS)
        stream.lighting = lambda time, infrared=infrared: Lighting(cloud=0.3, cloud_drift=time / 5, infrared=infrared)
        write_scene(options.out / "streams" / name, stream, 500, 100)


if __name__ == "__main__":
    main()
