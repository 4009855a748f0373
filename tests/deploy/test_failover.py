"""Failover and failback of a replica, without TLS."""

import signal
import time

import pytest

from tests.client import scene
from tests.deploy.replicas import Replicas
from tests.programs import wait_until
from tests.server.storage.helpers import execute_sql
from tourwatch import Frame

CAMERAS = ["gate", "yard", "roof", "dock"]
PRESETS = {"north": lambda image: image, "south": lambda image: image[::-1, ::-1]}
TAKEOVER_SECONDS = 10


class Tour:
    """Each camera has one stream, which stays open across failovers."""

    def __init__(self, client):
        self._client, self._time, self._streams = client, 0.0, {}
        for camera in CAMERAS:
            for preset in PRESETS:
                client.register_pose(camera, preset, **scene.FAST_SETTINGS)
            self._streams[camera] = client.open_stream(camera)

    def send_frames(self, preset, box=None):
        self._time += 0.2
        for stream in self._streams.values():
            stream.send(Frame(PRESETS[preset](scene.render_image(box)), preset=preset, timestamp=self._time))
        return [stream.receive() for stream in self._streams.values()]

    def run_round(self):
        """Return the set of statuses in one round of the tour."""
        return {verdict.status for preset in PRESETS for _ in range(5) for verdict in self.send_frames(preset)}

    def get_frame_counts(self):
        return {(item.camera, item.id): item.frames_learnt for c in CAMERAS for item in self._client.list_presets(c)}


@pytest.fixture
def replicas(tmp_path, postgres_url):
    with Replicas(tmp_path, postgres_url, config={"snapshot_seconds": 0.5}) as replicas:
        replicas.start()
        yield replicas


def test_cameras_fail_over_and_back_with_their_latest_models(replicas, postgres_url):
    def read_stored_frame_counts():
        rows = execute_sql(
            postgres_url, "SELECT camera_id, preset_id, frames_learnt FROM snapshots WHERE part = 'model'"
        )
        return {(camera, preset): count for camera, preset, count in rows}

    def trigger_failover(signal_number):
        """Send ``signal_number`` to replica 0 during a visit, once every model is stored."""
        tour.send_frames("south")
        wait_until(lambda: read_stored_frame_counts() == tour.get_frame_counts())
        replicas.servers[0].process.send_signal(signal_number)
        started = time.monotonic()
        verdicts = tour.send_frames("south", scene.BOX)
        assert time.monotonic() - started < TAKEOVER_SECONDS
        assert [(verdict.status, len(verdict.blobs)) for verdict in verdicts] == [("ok", 1)] * len(CAMERAS)
        assert replicas.get_camera_ids(1) == set(CAMERAS)
        assert tour.run_round() == {"ok"}
        wait_until(lambda: read_stored_frame_counts() == tour.get_frame_counts())
        return read_stored_frame_counts()

    def check_failback(failover_counts):
        def has_failed_back():
            assert tour.run_round() == {"ok"}
            assert all(count >= failover_counts[preset_key] for preset_key, count in read_stored_frame_counts().items())
            return replicas.get_camera_ids(0) == original_cameras and not replicas.get_camera_ids(1) & original_cameras

        wait_until(has_failed_back, timeout=30)
        assert all(count > failover_counts[preset_key] for preset_key, count in tour.get_frame_counts().items())

    with replicas.create_client(timeout=30) as client:
        tour = Tour(client)
        wait_until(lambda: tour.run_round() == {"ok"})
        original_cameras = replicas.get_camera_ids(0)
        assert original_cameras

        failover_counts = trigger_failover(signal.SIGKILL)
        replicas.restart_replica(0)
        check_failback(failover_counts)

        # A frozen replica closes no connection, and wakes with stale models in its memory.
        failover_counts = trigger_failover(signal.SIGSTOP)
        replicas.servers[0].process.send_signal(signal.SIGCONT)
        check_failback(failover_counts)
