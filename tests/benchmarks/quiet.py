"""False alarms on an empty tour: the fraction of visits with any blob, after the second.

    python -m tests.benchmarks.quiet DATA [--algorithm hybrid] [--seed 0]

Each visit is one JPEG, 30 s after the last, with its own simulated pose error and lighting. The scenes
are of three kinds: the frames of DATA/streams that are labelled empty, with real water and foliage; one frame of
every stream and clip, with fresh noise; and generated streets.
"""

import argparse
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks.footage import TOUR_STEP_SECONDS, add_pose_error, read_footage, read_frames
from tourwatch_models import Algorithm, Status, create_subtractor
from tourwatch_server.evaluation import IGNORE_LABEL, find_scenes
from tourwatch_server.simulator import Lighting, Street, VirtualCamera, create_street_presets

VISIT_COUNT = 42
NOISE_DEVIATION = 2


def read_empty_footage(data):
    for scene in find_scenes(data / "streams"):
        labeled_frames = (frame for frame in read_frames(scene) if frame.labels is not None)
        images = [frame.image for frame in labeled_frames if np.isin(frame.labels, (0, IGNORE_LABEL)).all()]
        if len(images) > VISIT_COUNT / 2:
            yield scene.directory.name, images


def read_still_images(data):
    for path in [*sorted(data.glob("streams/*")), *sorted(data.glob("clips/*"))]:
        yield path.stem, read_footage(path, 2).frames[:1]


def render_streets(seed):
    for size in ((320, 240), (640, 360), (768, 576)):
        camera = VirtualCamera(Street(seed), size, noise=0)
        for name, pose in create_street_presets(4).items():
            yield f"{name} at {size[1]}p", [camera.render_frame(pose).image]


def simulate_visits(images, rng):
    for image in islice(cycle(images[index] for index in rng.permutation(len(images))), VISIT_COUNT):
        adjusted = Lighting.sample_random(rng).apply_to(add_pose_error(image, rng), np.eye(3))
        noisy = cv2.add(adjusted, NOISE_DEVIATION * rng.standard_normal(adjusted.shape, np.float32), dtype=cv2.CV_8U)
        yield cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--algorithm", choices=list(map(str, Algorithm)), default=Algorithm.HYBRID)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    kinds = {
        "empty footage": read_empty_footage(options.data),
        "stills": read_still_images(options.data),
        "streets": render_streets(options.seed),
    }
    for kind, scenes in kinds.items():
        alarm_counts, segmented_count, visit_count = {}, 0, 0
        for name, images in scenes:
            subtractor = create_subtractor(options.algorithm)
            frames = enumerate(simulate_visits(images, rng))
            results = [subtractor.apply(image, visit * TOUR_STEP_SECONDS) for visit, image in frames][2:]
            alarm_counts[name] = sum(bool(result.blobs) for result in results)
            segmented_count += sum(result.status is Status.OK for result in results)
            visit_count += len(results)
        details = ", ".join(f"{name} {count}" for name, count in alarm_counts.items() if count)
        rate = sum(alarm_counts.values()) / visit_count
        print(f"{kind:<14}{rate:6.2%} of {visit_count} visits, {segmented_count} segmented   {details}", flush=True)


if __name__ == "__main__":
    main()
