"""Scores events and track ids on generated tours in which every object is known. A new seed gives held-out tours.

python -m tests.benchmarks.tracks [--seed 2000] [--tours 8] [--verbose]

A tour has 4 presets and 32 rounds of 30 s, with pose error and new lighting at each visit. In each view, a crate stays
for five rounds, another is removed, a person stands for four rounds, another walks about for three, and people and cars
cross a tripwire. Half of the views also have an object in their first visit only, which leaves a ghost.
"""

import argparse
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np

from tests.server.scenes import EventCollector
from tourwatch import Tripwire
from tourwatch_server import service
from tourwatch_server.cli.run.session import start_private_server
from tourwatch_server.events.left_objects import LeftObjectMonitor
from tourwatch_server.events.tracking.tracker import ObjectTracker
from tourwatch_server.events.tripwires import TripwireMonitor
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

PRESET_COUNT, ROUND_COUNT, DWELL_FRAMES, FPS, GAP_SECONDS = 4, 32, 20, 5, 3.5
DWELL_SECONDS = (DWELL_FRAMES - 1) / FPS
TRIPWIRE = Tripwire("line", [(0.5, 1), (0.5, 0)])
CROSSING_MARGIN_SECONDS = 0.6  # a crossing that is nearer to an end of its visit is neither required nor false
MIN_VISIBLE_FRAMES = 5  # an intruder that is visible for fewer is not required to raise an event
MIN_EVENT_IOU, MIN_TRACK_IOU = 0.1, 0.5
TIMED_METHODS = {
    "the whole frame, without gRPC": (service, "process_frame"),
    "tracks": (ObjectTracker, "update_tracks"),
    "the tripwire": (TripwireMonitor, "process_frame"),
    "left objects": (LeftObjectMonitor, "process_frame"),
}


@dataclass
class Script:
    """The ground truth of a tour. Objects are identified by actor id."""

    crossings: dict = field(default_factory=dict)  # the direction, and whether the event is required
    left: dict = field(default_factory=dict)  # the time of arrival
    removed: dict = field(default_factory=dict)  # the preset and the time of removal
    initial: set = field(default_factory=set)  # present in the first frame, so not intruders


def create_script(tour, rng):
    camera, script = tour.camera, Script()
    for view, (preset, pose) in enumerate(tour.presets.items()):
        visit_times = view * tour.visit_seconds + np.arange(ROUND_COUNT) * tour.round_seconds
        xs = rng.permutation([0.12, 0.37, 0.63, 0.88]).tolist()
        left_round, removal_round, standing_round = rng.integers((3, 8, 3), 26).tolist()

        def add_object(kind, start, end, pose=pose, xs=xs):
            height = rng.uniform(0.07, 0.13) if kind == "crate" else None
            return camera.add_stationary_actor(kind, pose, (xs.pop(), rng.uniform(0.5, 0.95)), start, end, height).id

        arrival_time, removal_time = visit_times[left_round] - 5, visit_times[removal_round] + rng.choice([-5, 1])
        script.left[add_object("crate", arrival_time, visit_times[left_round + 5] - 5)] = arrival_time
        script.removed[add_object("crate", 0, removal_time)] = preset, removal_time
        add_object("person", visit_times[standing_round] - 5, visit_times[standing_round + 4] - 5)
        if view % 2:
            script.initial.add(add_object(str(rng.choice(["person", "crate"])), 0, visit_times[0] + 5))
        loitering_round = rng.integers(3, ROUND_COUNT - 3)
        add_loiterer(camera, pose, rng, visit_times[loitering_round : loitering_round + 3])
        for visit_time in visit_times[3:]:
            if rng.random() < 0.6:
                add_intruder(camera, pose, script, rng, visit_time, entry_seconds=None)
            if rng.random() < 0.5:
                add_intruder(camera, pose, script, rng, visit_time, entry_seconds=rng.uniform(0.5, 2))
    script.initial |= set(script.removed)
    return script


def add_intruder(camera, pose, script, rng, visit_time, entry_seconds):
    """Add an object that enters ``entry_seconds`` into the visit, or, for None, is in view when the visit starts."""
    kind, speed, half_width = ("person", 0.12, 0.04) if rng.random() < 0.7 else ("car", 0.33, 0.13)
    sign, speed, y = rng.choice([-1, 1]), speed * rng.uniform(0.8, 1.3), rng.uniform(0.5, 0.95)
    distance = rng.uniform(-0.1, 0.4) if entry_seconds is None else 0.5 + half_width + speed * entry_seconds
    path = [(visit_time + seconds, 0.5 + sign * (speed * seconds - distance), y) for seconds in (-1, DWELL_SECONDS + 1)]
    margin_seconds = min(distance / speed, DWELL_SECONDS - distance / speed)
    actor = camera.add_actor(kind, pose, path)
    if margin_seconds > -CROSSING_MARGIN_SECONDS:
        direction = "left_to_right" if sign > 0 else "right_to_left"
        script.crossings[actor.id] = direction, margin_seconds >= CROSSING_MARGIN_SECONDS


def add_loiterer(camera, pose, rng, visit_times):
    """Add a person who walks somewhere else in each of the visits, and never across the tripwire during one."""
    path = []
    for visit_time in visit_times:
        xs, y = rng.permutation([0.08, 0.42]) + rng.choice([0, 0.5]), rng.uniform(0.5, 0.95)
        path += [(visit_time, xs[0], y), (visit_time + DWELL_SECONDS + 0.1, xs[1], y)]
    camera.add_actor("person", pose, path)


def compute_iou(first, second):
    width, height = (
        max(min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]), 0) for i in (0, 1)
    )
    return width * height / (first[2] * first[3] + second[2] * second[3] - width * height)


def find_actor(box, objects):
    """Return the id of the object that best matches ``box``, or None."""
    iou, actor_id = max(((compute_iou(box, item.box), item.id) for item in objects), default=(0, None))
    return actor_id if iou >= MIN_EVENT_IOU else None


def run_tour(client, seed):
    """Return the script, each frame's (time, preset, objects, blobs), and the events."""
    camera = VirtualCamera(Street(seed))
    tour = Tour(camera, create_street_presets(PRESET_COUNT), DWELL_FRAMES, 0, FPS, GAP_SECONDS, seed=seed)
    script, camera_id, frames = create_script(tour, np.random.default_rng(seed)), f"tour-{seed}", []
    for preset in tour.presets:
        client.register_pose(camera_id, preset, tripwires=[TRIPWIRE])
    collector = EventCollector(client)
    for index, frame in enumerate(tour.render_frames(ROUND_COUNT)):
        verdict = client.submit_frame(
            camera_id, frame.image, preset=frame.preset, timestamp=frame.time, frame_id=str(index)
        )
        frames.append((frame.time, frame.preset, frame.objects, verdict.blobs))
    events = collector.read_events()
    client.delete_camera(camera_id)
    return script, frames, events


def score_tracks(script, frames, counts):
    """Count the changes of track id between an object's frames without overlap. Return the frames with each object."""
    visible_frames, track_ids = Counter(), defaultdict(list)
    for _, _, objects, blobs in frames:
        for item in objects:
            visible_frames[item.id] += 1
            if not any(compute_iou(item.box, other.box) for other in objects if other is not item):
                track_ids[item.id] += [b.track_id for b in blobs if compute_iou(b.box, item.box) >= MIN_TRACK_IOU]
    for actor_id, ids in track_ids.items():
        if ids and actor_id not in script.initial:
            counts["tracked objects"] += 1
            counts["identity switches"] += np.count_nonzero(np.diff(ids))
    return visible_frames


def match_events(script, frames, events, report_fault):
    """Return the number of correct events by (kind, actor id), and the actors whose motion event replaced another."""
    matches, replacing_actors, end_frames = Counter(), set(), set()
    last_objects = {item.id: item for _, _, objects, _ in frames for item in objects}
    for event in events:
        kind = str(event.kind)
        if event.phase == "ended":
            end_frames |= {event.frame_id} if kind == "motion" else set()
        if event.phase == "ended" or kind not in ("motion", "line_crossed", "object_left", "object_removed"):
            continue
        frame_time, preset, objects, _ = frames[int(event.frame_id)]
        if kind == "object_removed":
            objects = [
                last_objects[key] for key, (view, at) in script.removed.items() if view == preset and at < frame_time
            ]
        actors = {find_actor(blob.box, objects) for blob in event.blobs} - {None}
        if kind == "line_crossed":  # objects that overlap share a blob
            overlapping = [item.id for item in objects if compute_iou(item.box, event.blobs[0].box)]
            crossing = [key for key in overlapping if script.crossings.get(key, [None])[0] == event.direction]
            crossing.sort(key=lambda key: (matches[kind, key], key not in actors))
            actors = set(crossing[:1])
        elif kind == "object_left":
            actors = {key for key in actors if frame_time - script.left.get(key, np.inf) >= 60}
        elif kind == "motion" and event.frame_id in end_frames:
            replacing_actors |= actors
        if not actors or (kind != "motion" and all(matches[kind, key] for key in actors)):
            report_fault(f"false {kind}", f"frame {event.frame_id}, {[tuple(blob.box) for blob in event.blobs]}")
        else:
            matches.update((kind, key) for key in actors)
    return matches, replacing_actors


def score_tour(client, seed, counts, verbose):
    script, frames, events = run_tour(client, seed)

    def report_fault(name, detail):
        counts[name] += 1
        if verbose:
            print(f"seed {seed}: {name}: {detail}")

    visible_frames = score_tracks(script, frames, counts)
    matches, replacing_actors = match_events(script, frames, events, report_fault)
    first_frames = {item.id: (index, item) for index, frame in reversed(list(enumerate(frames))) for item in frame[2]}
    intruders = [key for key, count in visible_frames.items() if count >= MIN_VISIBLE_FRAMES]
    expected = {
        "motion": [key for key in intruders if key not in script.initial],
        "line_crossed": [key for key, (_, is_required) in script.crossings.items() if is_required],
        "object_left": script.left,
        "object_removed": script.removed,
    }
    for kind, actor_ids in expected.items():
        counts[f"expected {kind}"] += len(actor_ids)
        for actor_id in actor_ids:
            if (count := matches[kind, actor_id]) != 1:
                report_fault(f"{'repeated' if count else 'missed'} {kind}", first_frames[actor_id])
    counts["intruders during an open event"] += len(replacing_actors)
    counts["visits"] += PRESET_COUNT * ROUND_COUNT
    counts["frames"] += len(frames)


def measure_cpu_time(owner, name, seconds, key):
    """Return a patch that adds the thread time of each call of ``owner.name`` to ``seconds[key]``."""
    function = getattr(owner, name)

    def call_function(*arguments, **options):
        start = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            seconds[key] += time.thread_time() - start

    return patch.object(owner, name, call_function)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--tours", type=int, default=8)
    parser.add_argument("--verbose", action="store_true", help="List every missed, repeated and false event.")
    options = parser.parse_args()
    counts, seconds = Counter(), Counter()
    with (
        start_private_server(quiet=True) as client,
        ExitStack() as stack,
    ):
        for name, method in TIMED_METHODS.items():
            stack.enter_context(measure_cpu_time(*method, seconds, name))
        for seed in range(options.seed, options.seed + options.tours):
            score_tour(client, seed, counts, options.verbose)
    print("| Event | Objects | Exactly one event | Missed | Repeated | False |\n|" + " --- |" * 6)
    for kind in ("motion", "line_crossed", "object_left", "object_removed"):
        total, missed, repeated, false = (
            counts[f"{name} {kind}"] for name in ("expected", "missed", "repeated", "false")
        )
        print(f"| `{kind}` | {total} | {1 - (missed + repeated) / total:.1%} | {missed} | {repeated} | {false} |")
    for name in ("visits", "intruders during an open event", "tracked objects", "identity switches"):
        print(f"{name}: {counts[name]}")
    for name in TIMED_METHODS:
        print(f"CPU time per frame for {name}: {1e6 * seconds[name] / counts['frames']:.0f} us")


if __name__ == "__main__":
    main()
