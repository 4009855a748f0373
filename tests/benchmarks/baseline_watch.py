"""A minimal `tourwatch watch` for the baseline server: it decodes, streams the frames, and reports when motion starts.

    python -m tests.benchmarks.baseline_watch URL SERVER CAMERA_COUNT FPS

It prints one word per frame: `started` for the first with a blob after one without, and otherwise `frame`.
"""

import os
import sys
import threading

from tourwatch import Client
from tourwatch_server.connectors.stream_reader import decode_at_rate
from tourwatch_server.video.packets import PacketReader
from tourwatch_server.video.reconnecting import read_with_reconnect


def watch_camera(client, camera_id, url, fps):
    frames = read_with_reconnect(lambda: decode_at_rate(PacketReader(url), fps), camera_id, threading.Event())
    had_motion = False
    for verdict in client.stream_frames(camera_id, (frame.image for frame in frames if frame), max_in_flight=1):
        os.write(1, b"started\n" if verdict.blobs and not had_motion else b"frame\n")
        had_motion = bool(verdict.blobs)


def main():
    url, address, camera_count, fps = sys.argv[1:]
    client = Client(address)
    for index in range(int(camera_count)):
        threading.Thread(target=watch_camera, args=(client, f"camera{index}", url, float(fps))).start()


if __name__ == "__main__":
    main()
