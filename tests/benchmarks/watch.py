"""CPU that `tourwatch watch` spends on one camera, compared with PyAV only decoding the same video.

python -m tests.benchmarks.watch [CLIP...] [--sizes 720p 4K] [--streams h264-5fps]

Without clips, the camera shows a simulated street.
"""

import argparse
import contextlib
import tempfile
import threading
import time
from pathlib import Path

import av
import psutil

from tests.benchmarks.clips import write_clip
from tests.benchmarks.footage import read_footage
from tests.benchmarks.servers import SIZES, start_tourwatch_server
from tests.server.connectors.programs import USERNAME, Mediamtx, WatchProcess
from tourwatch_server.simulator import VirtualCamera, create_street_presets

CAMERA_FPS = 25
CLIP_FRAMES = 50
SETTLING_SECONDS = 3  # for the rate limiter to measure the keyframe interval
MEASUREMENT_SECONDS = 5
# The codec, and the frame rate that is sent. There is a keyframe every second.
STREAMS = {f"{codec}-{fps}fps": (codec, fps) for codec, fps in (("h264", 5), ("h264", 1), ("mjpeg", 5))}
MAX_MJPEG_SIDE = 2040  # in pixels: the limit of RTP's JPEG payload format


def generate_images(footage, size):
    if footage:
        return (image for image, _ in footage.play_frames(size, CLIP_FRAMES))
    camera, (pose,) = VirtualCamera(size=size), create_street_presets(1).values()
    camera.add_actor("car", pose, [(0, 0.2, 0.7), (2, 0.8, 0.7)])
    return (camera.render_frame(pose, index / CAMERA_FPS).image for index in range(CLIP_FRAMES))


def measure_decoding_load(clip):
    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_count = 1
        start = time.thread_time()
        frames = sum(1 for _ in container.decode(video=0))
        return (time.thread_time() - start) / frames * CAMERA_FPS


def publish_clip(clip, url, stop_event):
    with av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as destination, av.open(clip) as source:
        video = source.streams.video[0]
        stream, start, sent = destination.add_stream_from_template(video), time.monotonic(), 0
        while True:
            source.seek(0)
            for packet in (each for each in source.demux(video) if each.size):
                if stop_event.wait(start + sent / CAMERA_FPS - time.monotonic()):
                    return
                packet.pts = packet.dts = round(sent / CAMERA_FPS / video.time_base)
                packet.stream, sent = stream, sent + 1
                destination.mux(packet)


def measure_watch(directory, server, name, clip, fps):
    """Returns the fraction of a core used, and the frame rate that reached the server."""
    with contextlib.ExitStack() as stack:
        rtsp, stop_event = Mediamtx(directory).start(), threading.Event()
        stack.callback(rtsp.stop)
        publisher = threading.Thread(target=publish_clip, args=(clip, rtsp.get_url(name), stop_event))
        publisher.start()
        stack.callback(publisher.join)
        stack.callback(stop_event.set)
        watch = WatchProcess(
            directory,
            f'[server]\ntarget = "{server.address}"\n[cameras.{name}]\nurl = "{rtsp.get_url(name)}"\nfps = {fps}\n'
            f'username = "{USERNAME}"\npassword = {{ env = "PASSWORD" }}\n',
        )
        stack.callback(watch.stop)
        watch.wait_until(lambda: {"quiet", "motion"} & set(watch.read_states(name).values()), 120)
        time.sleep(SETTLING_SECONDS)
        process = psutil.Process(watch.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(MEASUREMENT_SECONDS)
        cpu_fraction = (sum(process.cpu_times()[:2]) - before) / MEASUREMENT_SECONDS
        return cpu_fraction, next(
            camera.frames_per_second for camera in server.client.list_cameras() if camera.id == name
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="video files, or scenes in CDnet layout")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=list(STREAMS))
    options = parser.parse_args()
    footages = [read_footage(path, CLIP_FRAMES) for path in options.clips] or [None]
    cases = [(footage, size, stream) for footage in footages for size in options.sizes for stream in options.streams]
    print(f"{'clip':20}{'size':9}{'stream':11}{'sent fps':>9}{'% of a core':>13}{'decoding all':>14}")
    with tempfile.TemporaryDirectory() as scratch_directory, start_tourwatch_server() as server:
        for number, (footage, size, stream) in enumerate(cases):
            name, (codec, fps) = footage.name if footage else "street", STREAMS[stream]
            if codec == "mjpeg" and max(SIZES[size]) > MAX_MJPEG_SIDE:
                continue
            clip = Path(scratch_directory) / f"{name}-{size}-{codec}.mov"
            if not clip.exists():
                write_clip(clip, generate_images(footage, SIZES[size]), SIZES[size], CAMERA_FPS, codec)
            cpu_fraction, sent = measure_watch(clip.parent, server, f"camera{number}", clip, fps)
            print(
                f"{name:20}{size:9}{stream:11}{sent:9.1f}{cpu_fraction:13.1%}{measure_decoding_load(clip):14.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
