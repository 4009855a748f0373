"""A command's rows are committed before it is applied, so they must predict the camera's state exactly."""

import json
from dataclasses import replace
from unittest import mock

import pytest

from tests.server.scenes import FrameFeeder, render_image
from tests.server.storage.helpers import execute_sql
from tourwatch import UnavailableError, Zone
from tourwatch_server.cameras import methods
from tourwatch_server.codec.summaries import parse_camera_summary
from tourwatch_server.storage import rows
from tourwatch_server.storage.database import StoreError
from tourwatch_server.storage.snapshots import decode_snapshot

ZONE = Zone("door", [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9)])
COMMANDS = {
    "rename": lambda client: client.register_pose("gate", "north", name="Yard", zones=[ZONE]),
    "create": lambda client: client.register_pose("gate", "west", reference=render_image(view=2)),
    "move": lambda client: client.register_pose("gate", "north", pan=0.5, reference=render_image(view=2)),
    "change preset algorithm": lambda client: client.register_pose("gate", "north", algorithm="mode_tracking"),
    "change camera algorithm": lambda client: client.configure_camera("gate", algorithm="mode_tracking"),
    "mask": lambda client: client.configure_camera("gate", screen_masks=[[(0, 0), (0.2, 0), (0.2, 0.1)]]),
    "disarm": lambda client: client.set_armed("gate", False, duration_seconds=60),
    "hold": lambda client: client.hold_tour("gate", 60),
    "reset": lambda client: client.reset_preset("gate", "south"),
    "delete": lambda client: client.delete_preset("gate", "south"),
    "merge": lambda client: client.merge_presets("gate", "north", "south"),
}


@pytest.fixture
def server(serve_state, tmp_path, clock, monkeypatch):
    """Two trained presets. The clock is stopped and checkpoints are off, so only commands write rows."""
    monkeypatch.setattr("tourwatch_server.storage.camera_store.CameraStore.checkpoint_camera", lambda *_: None)
    server = serve_state(tmp_path)
    feeder = FrameFeeder(server.client, presets=("north", "south"))
    server.client.register_pose("gate", "north", pan=0.1)
    for view in (0, 1):
        feeder.send_dwell(0.5, view=view)
    monkeypatch.setattr(clock, "wall", mock.Mock(return_value=clock.wall()))
    monkeypatch.setattr(clock, "monotonic", mock.Mock(return_value=clock.monotonic()))
    return server


def parse_preset_row(record, progress):
    return record, json.loads(progress) | {"has_judged": None}  # that key describes the snapshot, not the preset


def parse_camera_row(record, progress, summary):
    """Health is derived after a command, and written by the next checkpoint."""
    return record, json.loads(progress) | {"health": None}, replace(parse_camera_summary(summary), health=None)


def serialize_arrays(arrays):
    return {name: array.tobytes() for name, array in arrays.items()}


def describe_camera(camera):
    """The camera's row, and each preset's row and view, from memory."""
    return parse_camera_row(**rows.encode_camera_row(camera)), {
        preset.id: (
            parse_preset_row(**rows.encode_preset_row(preset, False)),
            serialize_arrays(preset.view.get_state()),
        )
        for preset in camera.presets.values()
    }


def describe_rows(directory):
    """The same, from the database."""
    [camera_row] = execute_sql(directory, "SELECT record, progress, summary FROM cameras")
    query = "SELECT preset_id, record, progress, data FROM presets NATURAL JOIN snapshots WHERE part = 'view'"
    return parse_camera_row(*camera_row), {
        preset_id: (parse_preset_row(record, progress), serialize_arrays(decode_snapshot(view).arrays))
        for preset_id, record, progress, view in execute_sql(directory, query)
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_committed_rows_equal_the_state_after_the_command(server, tmp_path, command):
    camera = server.service.cameras["gate"]
    before = describe_camera(camera)
    COMMANDS[command](server.client)
    assert describe_rows(tmp_path) == describe_camera(camera) != before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_commit_leaves_the_camera_unchanged(server, command):
    camera = server.service.cameras["gate"]
    before = describe_camera(camera)
    with (
        mock.patch.object(server.service.registry.store.writer, "commit", side_effect=StoreError("disk full")),
        pytest.raises(UnavailableError, match="disk full"),
    ):
        COMMANDS[command](server.client)
    assert describe_camera(camera) == before


def test_a_reference_image_is_decoded_once(server):
    with mock.patch.object(methods, "decode_image", wraps=methods.decode_image) as decode_image:
        assert COMMANDS["create"](server.client).frames_learnt == 1
    assert decode_image.call_count == 1
