"""Runs in a child process, since other tests compile kernels in this one."""

import gc
import json
import subprocess
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

from tests.models.algorithms.hybrid.harness import (
    CAR_BOX,
    SCENE,
    draw_box,
    draw_light_patch,
    train_on_stream,
    train_on_tour,
)
from tests.models.scenes import make_scene, make_transform, warp_scene
from tests.tools import REPOSITORY_ROOT
from tourwatch_models import Algorithm, create_subtractor, warm_up
from tourwatch_models.types import Size


def list_compiled_signatures():
    kernels = [item for item in gc.get_objects() if isinstance(item, Dispatcher)]
    return {
        f"{kernel.__module__}.{kernel.__name__}{signature}" for kernel in kernels for signature in kernel.signatures
    }


def run_streams(algorithm):
    for scene in (SCENE, SCENE[:99, :150, 0], make_scene(Size(1280, 720))):
        subtractor = train_on_stream(scene, 10, algorithm=algorithm, analysis_pixels=320 * 240).subtractor
        subtractor.release_buffers()
        subtractor.load_state(subtractor.get_state())
        subtractor.get_background_image(), subtractor.get_threshold_map()


def run_read_only_frames(algorithm):
    for crop in (np.s_[:96, :128], np.s_[:]):
        subtractor = create_subtractor(algorithm)
        for index in range(14):
            frame = draw_box(SCENE, (20 + 4 * index, 20, 16, 44))[crop].copy()
            frame.flags.writeable = False  # like the pixels of a request
            subtractor.apply(frame, index / 10)


def run_tour(algorithm):
    harness = train_on_tour(algorithm=algorithm)
    shadow = draw_light_patch(SCENE, 0.5, (99, 99), 90, 2)
    for image in (draw_box(SCENE, CAR_BOX), shadow, SCENE[..., [1, 1, 1]], make_scene(seed=5)):
        for result in (harness.submit_visit(image), harness.submit_visit(image), *harness.submit_frames(image, 3)):
            list(result.blobs), result.mask
    for index in range(20):
        harness.submit_frame(draw_box(SCENE, (200, 30, 12, 12)) if index % 2 else SCENE)
    for index in range(12):
        harness.submit_frame(warp_scene(SCENE, make_transform(zoom=1.012**index)))
    harness.submit_visit(SCENE, initial_transform=make_transform(2, 1))


def report_late_compilations():
    warm_up()
    warm_signatures = list_compiled_signatures()
    for algorithm in Algorithm:
        run_streams(algorithm)
        run_read_only_frames(algorithm)
        run_tour(algorithm)
    print(
        json.dumps({"warm_count": len(warm_signatures), "late": sorted(list_compiled_signatures() - warm_signatures)})
    )


def test_no_kernel_is_compiled_after_warm_up():
    command = [sys.executable, "-c", "from tests.models import test_warmup; test_warmup.report_late_compilations()"]
    child = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, check=False)
    assert (child.returncode, child.stderr) == (0, "")
    report = json.loads(child.stdout)
    assert report["warm_count"] > 0
    assert report["late"] == []
