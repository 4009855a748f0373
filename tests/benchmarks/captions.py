"""Counts the events that a burnt-in clock and camera name raise, and those of people who pass behind the clock.

python -m tests.benchmarks.captions [--seed 1000] [--cameras 40]

Each camera has a random font, style, size, position and codec, and is fixed or tours one to three presets. The date
changes halfway through. At the end, a person walks along the clock or stands behind it.
"""

import argparse
from collections import Counter

import av
import cv2
import numpy as np

from tests.server.captions import FONTS, STYLES, Caption
from tests.server.scenes import EventCollector
from tourwatch_server.cli.run.session import start_private_server
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

FPS, DWELL_FRAMES, GAP_SECONDS, QUIET_VISIT_COUNT = 4, 16, 10, 12
FRAME_SIZES = ((320, 240), (480, 360), (640, 360))
TEXT_FORMATS = ("%Y-%m-%d %H:%M:%S", "%m-%d-%Y %a %H:%M:%S", "%H:%M:%S %d-%m-%y")


def create_h264_codec(size):
    """Return a function that encodes an image and decodes it again."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    (encoder.width, encoder.height), encoder.pix_fmt, encoder.framerate = size, "yuv420p", FPS
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "crf": "28", "g": str(2 * FPS), "threads": "1"}

    def compress_image(image):
        [packet] = encoder.encode(av.VideoFrame.from_ndarray(image, "bgr24"))
        return decoder.decode(packet)[0].to_ndarray(format="bgr24")

    return compress_image


def encode_jpeg(image):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()


def run_camera(client, seed):
    """Return a description, the number of false events, and whether the person raised one."""
    rng, camera_id, preset_count = np.random.default_rng(seed), f"camera-{seed}", (0, 3, 2, 1, 3)[seed % 5]
    camera = VirtualCamera(Street(seed), FRAME_SIZES[seed % 3])
    presets = create_street_presets(max(preset_count, 1))
    if preset_count:
        tour = Tour(camera, presets, DWELL_FRAMES, 0, FPS, GAP_SECONDS, seed=seed)
    else:
        tour = Tour(camera, presets, DWELL_FRAMES, 0, FPS, pose_error=0, lighting_change=0)
    person_time = QUIET_VISIT_COUNT * tour.visit_seconds
    font, style, height = str(rng.choice(FONTS)), STYLES[seed % 4], rng.uniform(0.025, 0.05)
    x, y = rng.choice([0.02, 0.5, 0.98]).item(), rng.choice([0, 0.03, 0.08, 0.95, 1]).item()
    clock = Caption(font, style, height, (x, y), str(rng.choice(TEXT_FORMATS)), person_time / 2 + 1)
    name = Caption(font, style, height, (0.95, 0.97 if y < 0.5 else 0.03), "Camera 01")
    # A single preset has no second view by which to tell a name from a sign.
    captions = [clock] if preset_count == 1 else [clock, name]
    foot_x, foot_y, distance = 0.15 + 0.7 * x, min(y + 0.17, 0.99), rng.choice([0, 0.1])
    path = [(person_time, foot_x - distance, foot_y), (person_time + DWELL_FRAMES / FPS, foot_x + distance, foot_y)]
    camera.add_actor("person", presets["preset-1"], path)
    compress_image = create_h264_codec(camera.size) if rng.random() < 0.5 else encode_jpeg
    for preset in presets:
        client.register_pose(camera_id, preset)
    collector = EventCollector(client)
    for visit_index in range(QUIET_VISIT_COUNT + 1):
        for frame in tour.render_visit(visit_index):
            for caption in captions:
                caption.draw_into(frame.image, frame.time)
            client.submit_frame(camera_id, compress_image(frame.image), preset=frame.preset, timestamp=frame.time)
        if visit_index == QUIET_VISIT_COUNT - 1:
            false_count = sum(event.phase != "ended" for event in collector.read_events())
    is_found = any(event.kind == "motion" and event.phase == "started" for event in collector.read_events())
    client.delete_camera(camera_id)
    return f"seed {seed}, {preset_count} presets, {camera.size}, {clock}", false_count, is_found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--cameras", type=int, default=40)
    options, counts = parser.parse_args(), Counter()
    with start_private_server(quiet=True) as client:
        for seed in range(options.seed, options.seed + options.cameras):
            description, false_count, is_found = run_camera(client, seed)
            counts.update({"visits": QUIET_VISIT_COUNT, "false events": false_count, "people found": is_found})
            if false_count or not is_found:
                print(f"{description}: {false_count} false events{'' if is_found else ', person missed'}")
    print(f"{options.cameras} cameras: {dict(counts)}")


if __name__ == "__main__":
    main()
