"""`helm test`: train a temporary camera on a view through the Service. Nothing moves in it, so it raises no event."""

import json
import os
import sys
import uuid
from pathlib import Path

import numpy as np

from tourwatch import Client, Frame, Tls


def connect_client(timeout: float = 30) -> Client:
    tls, token_file = json.loads(os.environ["TLS"]), os.environ.get("TOKEN_FILE")
    token = Path(token_file).read_text().split()[0] if token_file else None
    return Client(os.environ["TARGET"], token=token, tls=Tls(**tls) if tls else False, timeout=timeout)


def run_check(client: Client) -> None:
    camera, rng = f"helm-test-{uuid.uuid4().hex[:8]}", np.random.default_rng(0)
    background = rng.integers(40, 200, (30, 40, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    images = (background + rng.integers(0, 3, background.shape, np.uint8) for _ in range(40))
    frames = (Frame(image, preset="view", timestamp=index / 5) for index, image in enumerate(images))
    client.register_pose(camera, "view", algorithm="mode_tracking")
    try:
        *_, outcome = client.stream_frames(camera, frames)
        if getattr(outcome, "status", None) != "ok":
            sys.exit(f"the last frame was not processed: {outcome}")
        print("processed a frame; its mask is", client.get_mask(camera, "view").array.shape)
    finally:
        client.delete_camera(camera)


if __name__ == "__main__":
    with connect_client() as client:
        run_check(client)
