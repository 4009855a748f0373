from dataclasses import replace
from functools import partial

import pytest

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tests.server.storage.helpers import compute_iou, execute_sql, get_metric, read_model_frame_counts
from tourwatch import EventsMissed, NotFoundError, TourwatchError, Zone
from tourwatch_models import Algorithm
from tourwatch_server.storage import snapshots

PERSON = (100, 100, 30, 60)
DOOR = Zone("door", [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)])
SPECIAL_CHARACTER_ID = "../'; DROP TABLE cameras; -- %s :x Ünï 📷"


@pytest.fixture
def directory(tmp_path):
    return str(tmp_path / "state")


def restart_server(serve_state, server, **options):
    server.stop()
    return serve_state(server.service.context.config.state, **options)


def test_all_state_visible_through_the_api_survives_a_restart(serve_state, state):
    server = serve_state(state)
    server.client.configure_camera("gate", screen_masks=[[(0, 0), (0.2, 0), (0.2, 0.1)]], analysis_pixels=0)
    server.client.register_pose("gate", "north", pan=0.1, name="Yard", zones=[DOOR], sensitivity=0.6)
    server.client.register_pose(
        SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_ID, algorithm="mode_tracking", reference=render_image()
    )
    FrameFeeder(server.client, presets=("north", "south")).train_models()

    def list_all_presets(client):
        return [
            (replace(camera, frames_per_second=0), preset)
            for camera in client.list_cameras()
            for preset in client.list_presets(camera.id)
        ]

    before, background = (
        list_all_presets(server.client),
        server.client.get_background(SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_ID).png,
    )
    assert len(before) == 3
    client = restart_server(serve_state, server).client
    assert list_all_presets(client) == before
    assert client.get_background(SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_ID).png == background


@pytest.mark.parametrize("algorithm", Algorithm)
def test_the_first_frame_after_a_restart_gets_the_verdict_of_an_uninterrupted_run(
    serve_state, directory, client, algorithm
):
    server = serve_state(directory)
    restarted, uninterrupted = (
        FrameFeeder(one, presets=("north", "south"), algorithm=algorithm) for one in (server.client, client)
    )
    restarted.train_models(), uninterrupted.train_models()
    restarted.client = restart_server(serve_state, server).client
    for view in (0, 1):
        verdict, expected = (
            feeder.send_frame(PERSON, view=view, with_mask=True) for feeder in (restarted, uninterrupted)
        )
        assert verdict.status == expected.status == "ok"
        assert compute_iou(verdict.mask, expected.mask) > 0.95


def test_discovered_and_merged_views_are_recognised_without_loading_other_models(serve_state, directory):
    def send_visit(client, view, time):
        frames = [(render_image(view=view, noise=step), time + step / 5) for step in range(6)]
        return [client.submit_frame("roof", image, timestamp=timestamp) for image, timestamp in frames][-1].preset

    server = serve_state(directory)
    server.client.configure_camera("roof", discover_presets=True)
    preset_ids = [send_visit(server.client, view, 10 * view) for view in range(3)]
    server.client.merge_presets("roof", preset_ids[0], preset_ids[2])

    server = restart_server(serve_state, server)
    assert send_visit(server.client, 1, 40) == preset_ids[1]
    assert get_metric(server, "restores_total") == get_metric(server, "models") == 1
    assert send_visit(server.client, 2, 50) == preset_ids[0]
    assert send_visit(server.client, 3, 60) not in preset_ids


def test_deletions_and_resets_are_durable(serve_state, state):
    server = serve_state(state)
    FrameFeeder(server.client, presets=("north", "south", "west")).train_models()
    FrameFeeder(server.client, "roof").train_models()
    server = restart_server(serve_state, server)
    server.client.delete_preset("gate", "north")
    server.client.register_pose("gate", "north")
    server.client.reset_preset("gate", "south")
    server.client.delete_camera("roof")
    assert list(read_model_frame_counts(state)) == ["west"]
    server.client.configure_camera("gate", algorithm="mode_tracking")
    assert read_model_frame_counts(state) == {}

    client = restart_server(serve_state, server).client
    assert [preset.frames_learnt for preset in client.list_presets("gate")] == [0, 0, 0]
    with pytest.raises(NotFoundError):
        client.list_presets("roof")


def test_a_rejected_call_stores_nothing(serve_state, directory):
    client = serve_state(directory, max_presets=1).client
    with pytest.raises(TourwatchError, match="sensitivity"):
        client.register_pose("roof", "north", sensitivity=7)
    client.register_pose("gate", "north")
    with pytest.raises(TourwatchError, match="max_presets"):
        client.register_pose("gate", "south")
    assert execute_sql(directory, "SELECT camera_id FROM cameras") == [("gate",)]
    assert execute_sql(directory, "SELECT preset_id FROM presets") == [("north",)]


def test_a_cursor_survives_and_open_events_end(serve_state, state):
    server = serve_state(state)
    feeder, collector = FrameFeeder(server.client).train_models(), EventCollector(server.client)
    feeder.send_moving_object(1, 40, 100)
    late_collector = EventCollector(server.client)
    collector.client = late_collector.client = restart_server(serve_state, server).client
    assert collector.read_summaries() == ["motion started north", "motion ended north restart"]
    assert late_collector.read_summaries() == ["motion ended north restart"]


def test_a_cursor_of_another_store_reports_missed_events(serve_state, directory, client):
    collector = EventCollector(client)
    collector.client = serve_state(directory).client
    assert [type(item) for item in collector.read_events()] == [EventsMissed]


def test_a_camera_that_does_not_reconnect_is_reported_silent(serve_state, directory, clock):
    server = serve_state(directory)
    FrameFeeder(server.client).send_frame()
    server.client.configure_camera("never sent")
    server = restart_server(serve_state, server)
    collector = EventCollector(server.client)
    wait_until(lambda: len(server.service.cameras) == 2)
    clock.skip(100)
    events = []
    wait_until(lambda: events.extend(collector.read_events()) or len(events) >= 2)
    assert {event.camera: event.kind for event in events} == {
        "gate": "stream_silent",
        "never sent": "detection_stalled",
    }


def test_long_downtime_raises_no_view_lost_event(serve_state, directory, clock):
    server = serve_state(directory)
    feeder = FrameFeeder(server.client, presets=("north", "south")).train_models()
    server.stop()
    clock.skip(3600)
    feeder.client, feeder.time = serve_state(directory).client, feeder.time + 3600
    collector = EventCollector(feeder.client)
    feeder.send_dwell(2)
    assert collector.read_summaries() == []


def test_dirty_models_are_stored_once_per_interval_at_staggered_times(serve_state, directory, clock):
    server = serve_state(directory, snapshot_seconds=100)
    feeders = [FrameFeeder(server.client, presets=(f"preset-{n}",), camera=f"camera-{n}") for n in range(6)]
    for feeder in feeders:
        wait_until(lambda feeder=feeder: feeder.send_frame().status == "ok")
    wait_until(lambda: clock.skip(1) or len(read_model_frame_counts(directory)) == 6)  # each as soon as it is ready

    for feeder in feeders:
        feeder.send_frame()
    frame_counts, stored_counts = {feeder.presets[0]: feeder.frame_count for feeder in feeders}, []
    store = server.service.registry.store
    for seconds in (0, 25, 25, 25, 25):
        clock.skip(seconds)
        for feeder in feeders:
            server.service.scheduler.post(feeder.camera, "checkpoint", partial(store.checkpoint_camera, feeder.camera))
            server.client.get_mask(feeder.camera, feeder.presets[0])
        store.writer.task.request_run().result()
        stored_counts.append(len(read_model_frame_counts(directory).items() & frame_counts.items()))
    assert stored_counts[1] < stored_counts[-1] == 6


def flip_bit(data):
    return data[:-100] + bytes([data[-100] ^ 1]) + data[-99:]


def remove_largest_array(data):
    arrays, metadata = snapshots.decode_snapshot(data)
    del arrays[max(arrays, key=lambda name: arrays[name].size)]
    return snapshots.encode_snapshot(snapshots.Snapshot(arrays, metadata))


@pytest.mark.parametrize(
    ("part", "corrupt"), [("model", flip_bit), ("model", remove_largest_array), ("view", flip_bit)]
)
def test_a_corrupt_snapshot_is_quarantined_and_only_its_preset_relearns(serve_state, directory, caplog, part, corrupt):
    server = serve_state(directory)
    feeder = FrameFeeder(server.client, presets=("north", "south")).train_models()
    server.stop()
    condition = f"WHERE preset_id = 'north' AND part = '{part}'"
    corrupt_data = corrupt(execute_sql(directory, f"SELECT data FROM snapshots {condition}")[0][0])
    execute_sql(directory, f"UPDATE snapshots SET data = :data {condition}", data=corrupt_data)

    server = serve_state(directory)
    feeder.client = server.client
    assert [feeder.send_frame(view=view).status for view in (0, 1)] == ["learning", "ok"]
    assert feeder.send_dwell(3).status == "ok"
    server.stop()
    assert execute_sql(directory, "SELECT part, data FROM snapshots WHERE part LIKE 'damaged%'") == [
        (f"damaged {part}", corrupt_data)
    ]
    assert get_metric(server, "snapshots_set_aside_total") == 1
    assert "preset 'north' will relearn" in caplog.text


def test_a_model_of_an_algorithm_that_is_no_longer_the_default_relearns(serve_state, directory):
    server = serve_state(directory)
    feeder = FrameFeeder(server.client).train_models()
    feeder.client = restart_server(serve_state, server, defaults={"algorithm": "mode_tracking"}).client
    assert feeder.send_frame().status == "learning"
    assert feeder.send_dwell(3).status == "ok"


def test_a_camera_loads_although_new_defaults_conflict_with_its_area_limits(serve_state, directory):
    server = serve_state(directory)
    server.client.configure_camera("gate", max_object_area=0.1)
    server.client.register_pose("yard", "north", max_object_area=0.1)
    client = restart_server(serve_state, server, defaults={"min_object_area": 0.2}).client
    for camera in ("gate", "yard"):
        settings = client.register_pose(camera, "north", name="North").effective_settings
        assert (settings["min_object_area"], settings["max_object_area"]) == (0, 0.1)
        assert client.submit_frame(camera, render_image(), preset="north").status == "learning"
    with pytest.raises(TourwatchError, match="nothing could raise an event"):
        client.register_pose("yard", "south", max_object_area=0.1)
    client.delete_camera("gate")
