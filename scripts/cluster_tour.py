"""Runs in a pod of scripts/try-on-cluster: tours simulated cameras until STOP_FILE exists. Fails on relearning."""

import sys
import time
from collections import Counter
from pathlib import Path

from check import connect_client

from tourwatch import Frame
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

CAMERA_IDS = ["gate", "yard", "roof", "dock"]
LEARNING_ROUNDS = 4
STOP_FILE = Path("/tmp/stop")

camera, presets = VirtualCamera(Street(seed=1), size=(320, 240)), create_street_presets(3)
tour = Tour(camera, presets, move_frames=0)
learning_seconds = LEARNING_ROUNDS * tour.round_seconds
camera.add_traffic(presets.values(), start=learning_seconds, end=1200)
status_counts, sent_count, blob_count, max_latency, is_trained = Counter[str](), 0, 0, 0.0, False

with connect_client(timeout=180) as client:
    for camera_id in CAMERA_IDS:
        for preset in presets:
            client.register_pose(camera_id, preset)
    streams = [client.open_stream(camera_id) for camera_id in CAMERA_IDS]
    for frame in tour.render_frames():
        if not is_trained and frame.time >= learning_seconds:
            is_trained = True
            print("learnt", flush=True)
        if STOP_FILE.exists():
            break
        send_time = time.monotonic()
        for stream in streams:
            stream.send(Frame(frame.image, preset=frame.preset, timestamp=frame.time))
        responses = [stream.receive() for stream in streams]
        sent_count += len(streams)
        if is_trained:
            status_counts.update(str(getattr(response, "status", response)) for response in responses)
            blob_count += sum(len(getattr(response, "blobs", ())) for response in responses)
            max_latency = max(max_latency, time.monotonic() - send_time)
            time.sleep(1 / tour.fps)
    learnt_count = sum(preset.frames_learnt for camera_id in CAMERA_IDS for preset in client.list_presets(camera_id))

print(f"sent {sent_count} frames; the models hold {learnt_count}")
print(f"after the first rounds: {dict(status_counts)}; blobs: {blob_count}; maximum latency: {max_latency:.1f} s")
sys.exit(0 if set(status_counts) == {"ok"} and blob_count else 1)
