"""End-to-end tests of `tourwatch watch` with a real server. Frames come through the SDK, not from its cameras."""

import base64
import itertools
import json
import signal
import socket
import time

import pytest

from tests.server.connectors.helpers import MqttSubscriber, WebhookListener
from tests.server.connectors.programs import USERNAME
from tourwatch import Zone
from tourwatch_server.simulator import VirtualCamera, create_street_presets

(POSE,) = create_street_presets(1).values()
WHOLE_IMAGE = [(0, 0), (1, 0), (1, 1), (0, 1)]


class Scene:
    def __init__(self, client, camera_id, **preset_fields):
        self._client, self._camera_id, self._camera = client, camera_id, VirtualCamera()
        self._times = itertools.count(1.9e9, 0.5)
        client.register_pose(camera_id, "north", **preset_fields)
        self.send_frames(12)

    def send_frames(self, count):
        for now in itertools.islice(self._times, count):
            image = self._camera.render_frame(POSE, now - 1.9e9).image
            self._client.submit_frame(self._camera_id, image, preset="north", timestamp=now)

    def start_motion(self):
        self._camera.add_stationary_actor("car", POSE, position=(0.5, 0.7))
        self.send_frames(4)

    def end_motion(self):
        self._camera.actors.clear()
        self.send_frames(12)


@pytest.fixture
def format_cameras():
    """A function that returns camera tables whose port refuses connections."""
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"rtsp://127.0.0.1:{closed_socket.getsockname()[1]}"
        yield lambda *camera_ids: "".join(f'[cameras."{name}"]\nurl = "{url}"\n' for name in camera_ids)


@pytest.fixture
def format_config(server, format_cameras):
    return lambda *camera_ids: f'[server]\ntarget = "{server.address}"\n{format_cameras(*camera_ids)}'


def list_motion_phases(listener):
    bodies = [json.loads(request.body) for request in listener.requests]
    assert not [body for body in bodies if body["kind"] in ("dropped", "events_missed")]
    return list(dict.fromkeys((body["id"], body["phase"]) for body in bodies if body["kind"] == "motion"))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=lambda value: value.name)
def test_each_sink_resumes_its_backlog_beside_another_process(
    format_config, client, start_watch, stop_on_teardown, stop_signal
):
    listener = stop_on_teardown(WebhookListener())
    scene, webhook_table = Scene(client, "gate"), f'[webhooks.vms]\nurl = "{listener.url}"\n'
    watch = start_watch(format_config("gate") + webhook_table)
    scene.start_motion()
    watch.wait_until(lambda: len(list_motion_phases(listener)) == 1)

    listener.statuses = [503] * 1000
    scene.end_motion()
    watch.wait_until(lambda: watch.read_messages(kind="motion", phase="ended"))
    watch.process.send_signal(stop_signal)
    watch.process.wait(20)
    listener.statuses = []
    scene.start_motion()
    scene.end_motion()

    other_watch = start_watch(format_config("yard") + webhook_table)
    other_watch.wait_until(lambda: other_watch.read_states("yard") == {None: "no_video"})
    other_watch.process.terminate()
    other_watch.process.wait(20)
    watch = start_watch(format_config("added", "gate") + webhook_table)
    watch.wait_until(lambda: len(list_motion_phases(listener)) == 4)
    assert [phase for _, phase in list_motion_phases(listener)] == ["started", "ended"] * 2
    if stop_signal == signal.SIGTERM:  # standard output was up to date, and gets only what is new
        watch.wait_until(lambda: len(watch.read_messages(kind="motion")) >= 2)
        assert {message["id"] for message in watch.read_messages(kind="motion")} == {list_motion_phases(listener)[2][0]}


def test_trigger_follows_an_event_across_kills(format_config, client, start_watch, stop_on_teardown):
    listener, scene = stop_on_teardown(WebhookListener()), Scene(client, "gate")
    config = format_config("gate") + (
        f'[triggers.vms]\nurl = "{listener.url}"\ncameras.gate = 7.0\noff_delay_seconds = 0\n'
        'start.path = "/${target}/on"\nend.path = "/${target}/off"\n'
    )
    scene.start_motion()
    for request_count in (1, 2):
        watch = start_watch(config)
        watch.wait_until(lambda: len(listener.requests) == request_count)  # noqa: B023
        watch.stop()
    scene.end_motion()
    watch = start_watch(config)
    watch.wait_until(lambda: listener.requests[-1].path == "/7/off")
    assert [request.path for request in listener.requests[:2]] == ["/7/on", "/7/on"]


def test_reload_changes_only_the_edited_cameras(format_config, format_cameras, start_watch, tmp_path):
    config, mistake = format_config("gate"), '[cameras.yard]\nurl = "http://127.0.0.1"\n'
    watch = start_watch(config + mistake)
    watch.wait_until(lambda: watch.read_states("gate") == {None: "no_video"})
    assert watch.read_states("yard") == {None: "invalid_config"}
    gate_message_count = len(watch.read_messages(camera="gate"))

    (tmp_path / "watch.toml").write_text("[cameras")
    watch.wait_until(lambda: "is not TOML" in watch.read_log())
    (tmp_path / "watch.toml").write_text(config + "fps = 0\n" + format_cameras("yard"))
    watch.wait_until(lambda: watch.read_states("yard") == {None: "no_video"})
    assert "cameras.gate.fps" in watch.read_log()
    (tmp_path / "watch.toml").write_text(config)
    watch.wait_until(lambda: watch.read_states("yard") == {None: "deleted"})
    assert {message["reason"] for message in watch.read_messages(camera="gate")[gate_message_count:]} <= {"no_video"}
    assert "Traceback" not in watch.read_log()


def test_an_invalid_trigger_target_affects_only_its_camera(
    format_config, client, start_watch, stop_on_teardown, tmp_path
):
    listener = stop_on_teardown(WebhookListener())
    scenes = [Scene(client, camera_id) for camera_id in ("gate", "yard")]
    config = format_config("gate", "yard") + f'[triggers.vms]\nurl = "{listener.url}"\nstart.path = "/${{target}}"\n'
    watch = start_watch(config + 'cameras = { gate = 7, yard = { file = "missing" } }')
    watch.wait_until(lambda: watch.read_states("gate").get(None) == "no_video")
    assert "triggers.vms.cameras.yard: cannot read" in watch.read_log()
    (tmp_path / "watch.toml").write_text(config + 'cameras = { gate = { file = "missing" }, yard = 8 }')
    watch.wait_until(lambda: "reloaded" in watch.read_log())
    for scene in scenes:
        scene.start_motion()
    watch.wait_until(lambda: {request.path for request in listener.requests} == {"/7", "/8"})


def test_home_assistant_device_images_and_arming(
    format_config, client, mosquitto, start_watch, stop_on_teardown, tmp_path
):
    subscriber, listener = stop_on_teardown(MqttSubscriber(mosquitto.start())), stop_on_teardown(WebhookListener())
    scene = Scene(client, "gate/2", name="North", zones=[Zone("door #1", WHOLE_IMAGE)])
    subscriber.publish_retained("tourwatch/cameras/gate%2F2/armed/set", "disarmed")
    watch = start_watch(
        format_config("gate/2")
        + f'[mqtt]\nurl = "{mosquitto.url}"\nusername = "{USERNAME}"\npassword = {{ env = "PASSWORD" }}\n'
        + f'home_assistant = true\n[webhooks.vms]\nurl = "{listener.url}"\nimages = true\n'
    )

    def read_components():
        configs = [text for topic, text in subscriber.latest_payloads.items() if topic.startswith("homeassistant/")]
        components = json.loads(configs[0])["components"].values() if configs else []
        return {component.get("name"): component for component in components}

    motion = watch.wait_until(lambda: read_components().get("North door #1 motion"))
    assert read_components().keys() == {"Problem", "Event", "Last event", "Armed", "North door #1 motion"}
    assert motion["availability_mode"] == "all"
    watch.wait_until(lambda: subscriber.latest_payloads.get(motion["state_topic"]) == "unavailable")
    assert [subscriber.latest_payloads[item["topic"]] for item in motion["availability"]] == ["online", "offline"]
    watch.wait_until(lambda: "it is retained" in watch.read_log())
    assert client.list_cameras()[0].armed

    scene.start_motion()
    image_topic = read_components()["Last event"]["image_topic"]
    assert watch.wait_until(lambda: subscriber.latest_payloads.get(image_topic)).startswith("\xff\xd8")
    watch.wait_until(lambda: list_motion_phases(listener))
    start = next(body for request in listener.requests if (body := json.loads(request.body))["kind"] == "motion")
    assert (start["preset_name"], base64.b64decode(start["image"])[:2]) == ("North", b"\xff\xd8")

    switch = read_components()["Armed"]
    for payload, expected_state, expected_seconds in (
        (switch["payload_off"], "disarmed", 3600),
        ("schedule", "armed", None),
        ('{"armed": false, "duration_seconds": 600}', "disarmed", 600),
    ):
        subscriber.publish_command(switch["command_topic"], payload)
        watch.wait_until(lambda: subscriber.latest_payloads[switch["state_topic"]] == expected_state)  # noqa: B023
        override = client.list_cameras()[0].arming_override
        seconds = override and override.expires.timestamp() - time.time()
        assert seconds == pytest.approx(expected_seconds, abs=60)
    subscriber.publish_command(switch["command_topic"], '{"armed": "yes"}')
    watch.wait_until(lambda: "armed: Input should be a valid boolean" in watch.read_log())

    client.register_pose("gate/2", "north", zones=[])
    watch.wait_until(lambda: "North motion" in read_components())
    assert any('{"platform": "binary_sensor"}' in text for _, text in subscriber.messages)
    watch.wait_until(lambda: subscriber.latest_payloads[motion["state_topic"]] == "")

    config_path = tmp_path / "watch.toml"
    config_path.write_text(config_path.read_text().replace("gate/2", "yard"))
    watch.wait_until(lambda: "tourwatch/cameras/yard/health" in subscriber.latest_payloads)
    assert [text for topic, text in subscriber.messages if topic.startswith("homeassistant/")].count("") == 1
    assert "Traceback" not in watch.read_log()
