"""Reports of covers, lost focus and fades: python -m tests.benchmarks.obstruction [DATA] [--seed 0]

Each case is one camera, fixed or on a tour, that sends JPEG frames to a real server. Its scenes are generated streets,
or the footage in DATA/streams. The effects, the camera's moves and its light changes are simulated. A fault must be
reported from ``silence_seconds`` (on a tour, at least three rounds) after it is complete until it is repaired, and no
longer. An object must never be reported. At the end of a weather case, a person walks through each view: the server
must detect the person, or report a fault. That report is false if the library, which has no health checks, detects the
person. The exit status is 1 if any case fails.
"""

import argparse
import sys
from collections import Counter, defaultdict
from functools import partial
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tests.benchmarks import lens_effects
from tests.benchmarks.tour import ZOOMING_SCENE
from tourwatch import Client
from tourwatch_models import create_subtractor
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.config import ServerConfig
from tourwatch_server.simulator import FootageWorld, Street, Tour, VirtualCamera, create_street_presets

FAULTS = {
    **{
        f"{surface} cover": partial(lens_effects.create_cover, surface=surface)
        for surface in ("dark", "bright", "grey", "textured")
    },
    "defocus": lens_effects.create_defocus,
    "fade to black": partial(lens_effects.create_fade, levels=(0, 16)),
    "fade to white": partial(lens_effects.create_fade, levels=(235, 255)),
}
WEATHER = {
    "dusk": lens_effects.create_dusk,
    "fog": lens_effects.create_fog,
    "night": lens_effects.create_night,
    "snow": lens_effects.create_snow,
}
ACTOR_HEIGHTS = {"lorry": (0.4, 0.7), "person": (1.5, 3.0)}  # as fractions of the frame's height
OBJECTS = {"plain lorry": lens_effects.create_plain_lorry}  # they appear at the first preset only
EFFECTS = FAULTS | WEATHER | OBJECTS
KINDS = (*FAULTS, *WEATHER, *ACTOR_HEIGHTS, *OBJECTS)
MODES = ("fixed", "fixed, discovery", "tour, discovery", "tour, ids", "tour, snapshots")
HEALTHY_STATES = ("watching", "learning")
SILENCE_SECONDS = ServerConfig().defaults.silence_seconds
HOLD_SECONDS = 15  # after the deadline, in which the report must persist
RECOVERY_SECONDS = 5  # after the repair, in which the report must end; two rounds on a tour
INTRUDER_HEIGHT = 0.3  # of the frame's height
MIN_BOX_COVERAGE = 0.15  # the foreground fraction of the intruder's box, above that of the frame, in a detection
MIN_DETECTION_RATE = 0.5  # of the frames with the intruder, for a report to be false
NOISE = 2 * np.random.default_rng(0).standard_normal((2 * lens_effects.HEIGHT, lens_effects.WIDTH, 3), np.float32)


class Frame(NamedTuple):
    time: float
    preset: str | None  # None in transit
    jpeg: bytes
    intruder_box: tuple[int, int, int, int] | None  # x, y, width and height


class Observation(NamedTuple):
    """The server's result for one frame."""

    time: float
    state: str  # the camera's health state
    is_intruder_detected: bool


class Case:
    """One camera with one fault or condition, determined by ``seed``, ``kind``, ``mode`` and ``index``."""

    def __init__(self, seed, kind, mode, index, scene_directories):
        self.kind, self.mode = kind, mode
        self._rng = rng = np.random.default_rng([seed, KINDS.index(kind), MODES.index(mode), index])
        self.tour = self._create_tour(scene_directories)
        round_seconds = self.tour.round_seconds
        self.start_time = max(12, 3 * round_seconds) + rng.uniform(0, round_seconds)
        ramp_seconds = rng.choice([0.01, 5, 60] if kind in FAULTS else [20, 60] if kind in WEATHER else [4])
        self.complete_time = self.start_time + ramp_seconds
        self.deadline = self.complete_time + max(SILENCE_SECONDS, 3 * round_seconds)
        # With one frame per visit, the intruder must stay for as long as the server may take to report its view.
        hold_round_count = 4 if kind in WEATHER and "snapshots" in mode else 1
        self.repair_time = self.deadline + max(HOLD_SECONDS, hold_round_count * round_seconds)
        self.end_time = self.repair_time + (kind in FAULTS) * max(RECOVERY_SECONDS, 2 * round_seconds)
        detail, self._effect = self._add_actor() if kind in ACTOR_HEIGHTS else EFFECTS[kind](rng)
        self._intruder_ids = set(map(self._add_intruder, self.tour.presets.values())) if kind in WEATHER else set()
        scenes = " ".join(self.tour.presets)
        self.description = f"{kind} ({detail}) in {ramp_seconds:.0f} s; {mode} #{index}, {self.tour.fps} fps; {scenes}"

    def render_frames(self):
        for frame in takewhile(lambda frame: frame.time < self.end_time, self.tour.render_frames()):
            image = frame.image.astype(np.float32)
            is_in_view = self.kind not in OBJECTS or frame.preset == next(iter(self.tour.presets))
            if self._effect and is_in_view and self.start_time < frame.time < self.repair_time:
                progress = min((frame.time - self.start_time) / (self.complete_time - self.start_time), 1)
                image = self._effect(image, float(progress))
            row = self._rng.integers(len(image))
            image = cv2.add(image.astype(np.float32), NOISE[row : row + len(image)], dtype=cv2.CV_8U)
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
            boxes = (item.box for item in frame.objects if frame.preset and item.id in self._intruder_ids)
            yield Frame(frame.time, frame.preset, jpeg, next(boxes, None))

    def _create_tour(self, scene_directories):
        rng, preset_count = self._rng, 3 if "tour" in self.mode else 1
        seed = int(rng.integers(1000))
        if scene_directories:
            world = FootageWorld(rng.choice(scene_directories, preset_count, replace=False), seed=seed)
            presets = world.presets
        else:
            world, presets = Street(seed), create_street_presets(preset_count)
        camera = VirtualCamera(world, lens_effects.SIZE, noise=0)
        if not scene_directories:
            camera.add_traffic(presets.values(), start=5, end=300, interval_seconds=15)
        if preset_count == 1:
            return Tour(camera, presets, 1, 0, int(rng.choice([1, 2, 4])), pose_error=0, lighting_change=0)
        if "snapshots" in self.mode:
            return Tour(camera, presets, 1, 0, 1, gap_seconds=4, seed=seed)
        return Tour(camera, presets, int(rng.choice([7, 12])), 3, 3, seed=seed)

    def _add_intruder(self, pose):
        """Return the id of a person who crosses the view at ``pose`` after the deadline."""
        path = [(self.deadline, 0.15, 0.8), (self.end_time, 0.85, 0.8)]
        return self.tour.camera.add_actor("person", pose, path, INTRUDER_HEIGHT).id

    def _add_actor(self):
        """A lorry parks in the first view until the case ends. A person stands close to the camera, and sways."""
        rng, pose = self._rng, next(iter(self.tour.presets.values()))
        height, x = rng.uniform(*ACTOR_HEIGHTS[self.kind]), rng.uniform(0.3, 0.7)
        y, sway = (0.9, 0) if self.kind == "lorry" else (height + rng.uniform(-0.1, 0.1), 0.02)
        stay = [(time, x + sway * rng.uniform(-1, 1), y) for time in np.arange(self.complete_time, self.end_time + 1)]
        self.tour.camera.add_actor(self.kind, pose, [(self.start_time, -0.8, y), *stay], height)
        return f"height {height:.2f}", None


class Outcome(NamedTuple):
    name: str
    is_expected: bool
    delay_seconds: float | None = None  # from the completion of a fault to the start of its lasting report


def is_box_detected(mask, box):
    if mask is None or box is None:
        return False
    x, y, width, height = box
    return np.mean(mask[y : y + height, x : x + width] > 0) > np.mean(mask > 0) + MIN_BOX_COVERAGE


def submit_frames(client, case, frames):
    """Return an ``Observation`` for each of ``frames``."""
    has_ids = "discovery" not in case.mode
    client.configure_camera("lens", discover_presets=not has_ids)
    for preset in case.tour.presets if has_ids else ():
        client.register_pose("lens", preset)
    history = []
    for time, preset, jpeg, box in frames:
        verdict = client.submit_frame(
            "lens", jpeg, preset=preset if has_ids else None, timestamp=time, with_mask=box is not None
        )
        state = client.list_cameras()[0].health.state.value
        history.append(Observation(time, state, is_box_detected(verdict.mask, box)))
    client.delete_camera("lens")
    return history


def measure_library_detection_rate(frames, presets):
    """Return the fraction of the frames with an intruder at ``presets`` in which the library detects that intruder."""
    subtractors, detections = defaultdict(create_subtractor), []
    for time, preset, jpeg, box in frames:
        if preset in presets:
            mask = subtractors[preset].apply(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR), time).mask
            detections += [is_box_detected(mask, box)] if box else []
    return np.mean(detections)


def classify_weather(case, frames, history):
    """A view needs either a detection of its intruder or a report."""
    pairs = [(frame.preset, observation) for frame, observation in zip(frames, history, strict=True) if frame.preset]
    missed = set(case.tour.presets) - {preset for preset, observation in pairs if observation.is_intruder_detected}
    if all(observation.state in HEALTHY_STATES for observation in history):
        return Outcome("intruder missed", False) if missed else Outcome("intruder detected", True)
    if missed and measure_library_detection_rate(frames, missed) < MIN_DETECTION_RATE:
        return Outcome("blind and reported", True)
    return Outcome("false report", False)


def run_case(client, case):
    frames = list(case.render_frames())
    history = submit_frames(client, case, frames)
    final_state, history = history[-1].state, [entry for entry in history if entry.time < case.repair_time]
    healthy_times = [time for time, state, _ in history if state in HEALTHY_STATES]
    fault_times = [time for time, state, _ in history if state not in HEALTHY_STATES]
    if fault_times and fault_times[0] < case.start_time:
        return Outcome("false report", False)
    if case.kind in WEATHER:
        return classify_weather(case, frames, history)
    if case.kind not in FAULTS:
        return Outcome("false report", False) if fault_times else Outcome("quiet", True)
    if healthy_times[-1] >= case.deadline or not fault_times:
        return Outcome("missed", False)
    if final_state not in HEALTHY_STATES:
        return Outcome("not cleared", False)
    report_time = min(time for time in fault_times if time > healthy_times[-1])
    return Outcome(history[-1].state, True, max(report_time - case.complete_time, 0))


def measure_kind(client, kind, options):
    """Print each failed case and a summary, and return whether all cases passed."""
    paths = sorted(options.data.glob("streams/*")) if options.data else []
    scenes, outcomes = [path for path in paths if path.name != ZOOMING_SCENE], []
    for mode, index in product(MODES, range(options.repeat)):
        case = Case(options.seed, kind, mode, index, scenes)
        outcomes.append(outcome := run_case(client, case))
        if not outcome.is_expected:
            print(f"  {outcome.name}: {case.description}")
    counts = ", ".join(f"{name} {count}" for name, count in Counter(item.name for item in outcomes).most_common())
    delays = [item.delay_seconds for item in outcomes if item.delay_seconds is not None]
    print(f"{kind:<16}{counts}" + (f"; after at most {max(delays):.0f} s" if delays else ""), flush=True)
    return all(item.is_expected for item in outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeat", type=int, default=1, help="cases for each kind and each of the five camera modes")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with EmbeddedServer(ServerConfig(listen="127.0.0.1:0")) as server, Client(server.address) as client:
        results = [measure_kind(client, kind, options) for kind in options.only]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
