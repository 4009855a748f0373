"""State that a released version wrote must open in this one, with nothing to relearn."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import cv2
import numpy as np
import pytest
import sqlalchemy as sa

from tests.server.scenes import EventCollector
from tests.server.storage.helpers import compute_iou, execute_sql, get_metric
from tests.server.storage.write_fixture import (
    CLOCK_MASK,
    CONSUMER,
    DOOR,
    RELEASED_DIRECTORY,
    ROUND_SECONDS,
    SIZE,
    write_state,
)
from tourwatch import Event
from tourwatch_models import Algorithm
from tourwatch_server.storage import engines
from tourwatch_server.storage.backups import import_state

OBJECT = np.s_[20:52, 56:80]  # inside the zone, in pixels of the 96x72 frames
MAX_HISTORY_DAYS = 36_500  # the stored events grow older
NEXT_ROUND_TIME = 4 * ROUND_SECONDS


@pytest.fixture(scope="module", params=[*sorted(path.name for path in RELEASED_DIRECTORY.iterdir()), "current"])
def original_directory(request, tmp_path_factory):
    if request.param != "current":
        return RELEASED_DIRECTORY / request.param
    write_state(directory := tmp_path_factory.mktemp("current") / "state")
    return directory


@pytest.fixture
def directory(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "state")


def test_configuration_events_and_views_are_intact(serve_state, directory):
    server = serve_state(directory)
    client, collector = server.client, EventCollector(server.client)
    collector.cursor = (directory / "cursor").read_text()
    assert {"motion started hybrid door", "motion ended hybrid door restart"} <= set(collector.read_summaries())

    gate, roof = client.list_cameras()
    assert (gate.settings, gate.screen_masks, roof.preset_count) == ({"clear_seconds": 2}, [CLOCK_MASK], 1)
    presets = {preset.id: preset for preset in client.list_presets("gate")}
    for view, algorithm in enumerate(Algorithm):
        preset = presets[algorithm]
        assert (preset.name, preset.pose.pan, preset.settings) == ("Yard", view / 10, {"algorithm": algorithm})
        assert (preset.zones[0].polygon, round(preset.revisit_seconds)) == (DOOR.polygon, ROUND_SECONDS)
    verdict = client.submit_frame("roof", (directory / "view-3.jpg").read_bytes(), timestamp=NEXT_ROUND_TIME)
    assert (verdict.status, verdict.preset) == ("ok", "view-1")
    assert get_metric(server, "restores_total") == 1


def assert_history_is_intact(client, has_images):
    events = list(client.list_events("gate", kinds=["motion"]))
    assert {(event.preset, event.phase) for event in events} >= {("hybrid", "started"), ("hybrid", "ended")}
    assert {event.has_image for event in events} == {has_images}
    if has_images:
        for event in events:
            image = cv2.imdecode(np.frombuffer(client.get_event_image(event.id), np.uint8), cv2.IMREAD_COLOR)
            assert image.shape[1::-1] == SIZE


def test_events_images_and_consumers_are_intact(serve_state, directory, original_directory):
    client, is_first_schema = (
        serve_state(directory, history_days=MAX_HISTORY_DAYS).client,
        original_directory.name == "0.1.0",
    )
    assert_history_is_intact(client, has_images=not is_first_schema)
    if not is_first_schema:
        with client.watch_events(consumer=CONSUMER, heartbeats=True) as watch:
            assert isinstance(next(watch), Event)


def test_a_backup_is_imported_whole_and_is_not_written(serve_state, directory, original_directory, state, tmp_path):
    backup_path = (directory / "state.sqlite").rename(tmp_path / "backup.sqlite")  # a backup has the store's schema
    shutil.rmtree(directory)
    engines.disable_write_ahead_log(backup_path)
    with contextlib.closing(sqlite3.connect(backup_path)) as reader:  # its lock stops any writer, root included
        reader.execute("BEGIN IMMEDIATE")
        assert import_state(backup_path, state) == (2, 4)
    server = serve_state(state, history_days=MAX_HISTORY_DAYS)
    assert_history_is_intact(server.client, has_images=original_directory.name != "0.1.0")
    for view, algorithm in enumerate(Algorithm):
        image, timestamp = (original_directory / f"view-{view}.jpg").read_bytes(), NEXT_ROUND_TIME + 2 * view
        assert server.client.submit_frame("gate", image, preset=algorithm, timestamp=timestamp).status == "ok"


def test_a_first_schema_in_postgres_is_migrated_with_its_events(serve_state, postgres_url, tmp_path):
    source_path = shutil.copy(RELEASED_DIRECTORY / "0.1.0" / "state.sqlite", tmp_path)
    source, target = engines.create_sqlite_engine(Path(source_path)), engines.create_postgres_engine(postgres_url, 0)
    with source.connect() as reader, target.begin() as writer, pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "REVISION", "1")
        engines.upgrade_schema(writer)
        (schema := sa.MetaData()).reflect(writer)
        for table in schema.tables.values():
            writer.execute(table.delete())
            if rows := reader.execute(sa.select(table)).mappings().all():
                writer.execute(table.insert(), list(map(dict, rows)))
    source.dispose()
    target.dispose()
    client = serve_state(postgres_url, history_days=MAX_HISTORY_DAYS).client
    assert_history_is_intact(client, has_images=False)
    assert [camera.preset_count for camera in client.list_cameras()] == [3, 1]


@pytest.mark.parametrize("has_object", [False, True])
@pytest.mark.parametrize(("view", "algorithm"), list(enumerate(Algorithm)))
def test_each_algorithm_detects_in_its_first_frame_without_relearning(
    serve_state, directory, view, algorithm, has_object
):
    query = "SELECT frames_learnt FROM snapshots WHERE preset_id = :preset_id AND part = 'model'"
    [(stored_frame_count,)] = execute_sql(directory, query, preset_id=algorithm.value)
    assert stored_frame_count > 20
    image = cv2.imread(str(directory / f"view-{view}.jpg"))
    expected_mask = np.zeros(image.shape[:2], bool)
    if has_object:
        texture = np.random.default_rng(0).integers(0, 2, (18, 24, 1)).repeat(4, 0).repeat(4, 1) * 90 + (150, 10, 160)
        image[OBJECT], expected_mask[OBJECT] = texture[OBJECT], True

    server = serve_state(directory)
    timestamp = NEXT_ROUND_TIME + 2 * view
    verdict = server.client.submit_frame("gate", image, preset=algorithm, timestamp=timestamp, with_mask=True)
    assert verdict.status == "ok"
    assert bool(verdict.blobs) == has_object
    if has_object:
        assert compute_iou(verdict.mask > 0, expected_mask) > 0.5
    frame_counts = {preset.id: preset.frames_learnt for preset in server.client.list_presets("gate")}
    assert frame_counts[algorithm] == stored_frame_count + 1
    server.stop()
    assert (get_metric(server, "restores_total"), get_metric(server, "snapshots_set_aside_total")) == (1, 0)
