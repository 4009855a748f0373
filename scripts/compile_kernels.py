"""Fills Numba's cache with the kernels that a server uses: those of its warm-up, and of saving and loading models."""

import tempfile

from tourwatch import Client
from tourwatch_models import Algorithm
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.config import ServerConfig
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

camera, presets = VirtualCamera(Street(seed=1), size=(320, 240)), create_street_presets(2)
camera.add_traffic(presets.values(), start=5, end=30)
tour = Tour(camera, presets)

with tempfile.TemporaryDirectory() as state_directory:
    for visit_indexes in (range(6), range(6, 8)):
        frames = [frame for visit_index in visit_indexes for frame in tour.render_visit(visit_index)]
        config = ServerConfig(listen="127.0.0.1:0", state=state_directory)
        with EmbeddedServer(config) as server, Client(server.address, timeout=600) as client:
            for algorithm in Algorithm:
                client.configure_camera(algorithm.value, algorithm=algorithm.value, discover_presets=True)
                for frame in frames:
                    client.submit_frame(algorithm.value, frame.image, timestamp=frame.time, with_mask=True)
