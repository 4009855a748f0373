"""Health, arming and holds across restarts and replicas."""

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder


def get_health(client):
    return [item.health for item in (*client.list_cameras(), *client.list_presets("gate"))]


def send_stuck_tour(client):
    feeder = FrameFeeder(client, presets=("north", "south")).train_models()
    for _ in range(20):
        feeder.time += 2
        feeder.send_frame(view=1)
    return feeder


def test_fault_survives_a_restart_with_its_start_time_and_gets_a_new_event(serve_state, state, clock):
    server = serve_state(state)
    feeder = send_stuck_tour(server.client)
    collector, health = EventCollector(server.client), get_health(server.client)
    assert [item.state for item in health] == ["view_lost", "view_lost", "watching"]
    server.stop()
    clock.skip(5)
    feeder.client = collector.client = serve_state(state).client
    assert get_health(feeder.client) == health
    feeder.send_frame(view=1)
    assert get_health(feeder.client) == health
    assert collector.read_summaries() == ["view_lost ended north restart", "view_lost started north"]
    feeder.send_dwell(0.5)
    assert collector.read_summaries() == ["view_lost ended north cleared"]


def test_camera_is_not_watching_after_long_downtime_and_is_silent_within_silence_seconds(serve_state, tmp_path, clock):
    server = serve_state(tmp_path)
    FrameFeeder(server.client).send_dwell(1)
    server.stop()
    clock.skip(3600)
    server = serve_state(tmp_path)
    wait_until(lambda: server.service.cameras)
    assert [item.state for item in get_health(server.client)] == ["learning", "learning"]
    clock.skip(30)
    wait_until(lambda: [item.state for item in get_health(server.client)] == ["silent", "silent"], 5)


def test_every_replica_lists_the_same_health_and_arming(serve_state, postgres_url, clock):
    owner, other = serve_state(postgres_url).client, serve_state(postgres_url).client
    send_stuck_tour(owner)
    wait_until(lambda: get_health(other) == get_health(owner))
    assert other.set_armed("gate", False, duration_seconds=20).armed is False
    assert other.list_cameras()[0].armed is False
    clock.skip(30)  # both changes come without a frame or a command
    wait_until(lambda: [item.state for item in get_health(other)] == ["silent"] * 3)
    assert get_health(other) == get_health(owner)
    assert (other.list_cameras()[0].armed, other.list_cameras()[0].arming_override) == (True, None)


def test_override_and_hold_survive_a_restart_and_still_expire(serve_state, state, clock):
    server = serve_state(state)
    feeder = FrameFeeder(server.client).train_models()
    server.client.set_armed("gate", False, duration_seconds=20)
    expected = server.client.hold_tour("gate", 20)
    server.stop()
    feeder.client = client = serve_state(state).client
    collector = EventCollector(client)
    feeder.send_moving_object(1, 40, 100)
    (camera,) = client.list_cameras()
    assert (camera.armed, camera.health.state, collector.read_summaries()) == (False, "held", [])
    assert (camera.arming_override, camera.hold_expires) == (expected.arming_override, expected.hold_expires)
    clock.skip(20)
    feeder.send_moving_object(1, 70, 100)
    (camera,) = client.list_cameras()
    assert (camera.armed, camera.health.state, camera.hold_expires) == (True, "watching", None)
    assert collector.read_summaries() == ["motion started north"]
