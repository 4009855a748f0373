"""The checks of scripts/try-with-vms, which runs this module and ends its processes."""

import contextlib
import sys
import time
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from tests.programs import find_free_port, wait_until
from tests.server.api.console.browser import launch_browser
from tests.server.connectors.helpers import MqttSubscriber
from tests.server.connectors.programs import PASSWORD, USERNAME, Mediamtx, Mosquitto, WatchProcess
from tests.server.connectors.rtsp_camera import CODECS, RtspCamera
from tests.server.storage.helpers import ServerProcess
from tests.vms import zoneminder
from tests.vms.footage_tour import DWELL_SECONDS, MOVE_SECONDS, SIZE, FootageTour
from tests.vms.home_assistant import HomeAssistant
from tourwatch import Client, Zone

PROBLEM, ARMED = "binary_sensor.gate_problem", "switch.gate_armed"
EVENT, IMAGE = "event.gate_event", "image.gate_last_event"
# The first preset has two zones, and the second has none.
GROUND_MOTION, CORNER_MOTION = "binary_sensor.gate_north_ground_motion", "binary_sensor.gate_north_corner_motion"
SOUTH_MOTION = "binary_sensor.gate_south_motion"
MOTION_SENSORS = (GROUND_MOTION, CORNER_MOTION, SOUTH_MOTION)
GROUND_ZONE = Zone("ground", [(0, 0.15), (1, 0.15), (1, 1), (0, 1)])
CORNER_ZONE = Zone("corner", [(0, 0), (0.1, 0), (0.1, 0.1), (0, 0.1)])
CLEAR_STATES = dict.fromkeys((*MOTION_SENSORS, PROBLEM), "off") | {ARMED: "on"}
BLIND_STATES = dict.fromkeys(MOTION_SENSORS, "unavailable") | {PROBLEM: "on"}
WATCH_CONFIG = """
[server]
target = "{server_address}"

[defaults]
username = "{username}"
password = {{ env = "PASSWORD" }}

[mqtt]
url = "{broker_url}"
username = "{username}"
password = {{ env = "PASSWORD" }}
home_assistant = true

[triggers.zoneminder]
profile = "zoneminder"
url = "{zoneminder_url}"
username = "{zoneminder.USERNAME}"
password = "{zoneminder.PASSWORD}"
cameras = {{ gate = 1 }}

[cameras.gate]
url = "{stream_url}"
"""


class Scenario:
    def __init__(self, directory, scene_directories):
        directory.mkdir(parents=True)
        self.directory, self.tour = directory, FootageTour(scene_directories)
        self.north, self.south, *_ = self.tour.backgrounds
        self.round_seconds = len(scene_directories) * (DWELL_SECONDS + MOVE_SECONDS)
        self.rtsp_server, self.broker = Mediamtx(directory).start(), Mosquitto(directory).start()
        self.stream_url, self.server_address = self.rtsp_server.get_url("gate"), f"127.0.0.1:{find_free_port()}"
        self.home_assistant = HomeAssistant(directory / "home-assistant")
        self.home_assistant.start()
        self.home_assistant.connect_broker(self.broker.port)
        self.start_server()
        self.client = Client(self.server_address)
        for preset_id, background in self.tour.backgrounds.items():
            name = {self.north: "North", self.south: "South"}.get(preset_id, preset_id)
            zones = [GROUND_ZONE, CORNER_ZONE] if preset_id == self.north else []
            self.client.register_pose("gate", preset_id, name=name, reference=background, zones=zones)
        self.camera = RtspCamera(self.stream_url, self.tour.render_image, **CODECS["h264"])

    def start_server(self):
        self.server = ServerProcess(self.directory, "--listen", self.server_address).__enter__()

    def start_watch(self):
        self.watch_directory = self.directory / f"watch-{time.strftime('%H%M%S')}"
        self.watch_directory.mkdir()
        self.watch_config = WATCH_CONFIG.format(
            server_address=self.server_address,
            username=USERNAME,
            broker_url=self.broker.url,
            zoneminder_url=self.zoneminder.url,
            zoneminder=zoneminder,
            stream_url=self.stream_url,
        )
        self.watch = WatchProcess(self.watch_directory, self.watch_config)

    def save_screenshot(self, name):
        self.page.reload()  # the page does not reload the thumbnail of an image entity
        self.page.get_by_text("Last event").wait_for()
        self.page.wait_for_timeout(1000)
        self.page.screenshot(path=self.directory / f"{name}.png")

    def wait_until_clear(self):
        self.tour.playing.clear()
        self.home_assistant.wait_for_states(CLEAR_STATES)
        wait_until(lambda: all(event["EndDateTime"] for event in self.zoneminder.list_events()))

    def raise_alarm(self, preset_id, sensor):
        """Play a scene until both systems show an alarm, and return ZoneMinder's event."""
        event_count = len(self.zoneminder.list_events())
        self.tour.playing.add(preset_id)
        self.home_assistant.wait_for_states({sensor: "on"})
        return wait_until(lambda: self.zoneminder.list_events()[event_count:], get_diagnostics=self.watch.read_log)[0]

    @contextlib.contextmanager
    def expect_no_clear_state(self, expected_states):
        """After the body, wait for ``expected_states``. No motion sensor may be off in the next round."""
        yield
        start = time.monotonic()
        self.home_assistant.wait_for_states(expected_states)
        print(f"  shown after {time.monotonic() - start:.1f} s")
        self.home_assistant.transitions.clear()
        time.sleep(self.round_seconds)
        assert not {(sensor, "off") for sensor in MOTION_SENSORS} & set(self.home_assistant.transitions)

    def check_discovery(self):
        credentials = f"{USERNAME}:{quote(PASSWORD, safe='')}@"
        self.zoneminder = zoneminder.ZoneMinder(
            self.directory / "zoneminder", self.stream_url.replace("//", f"//{credentials}"), SIZE
        )
        wait_until(self.zoneminder.is_capturing)
        self.start_watch()
        self.wait_until_clear()
        self.home_assistant.open_device_page(self.page, PROBLEM)
        assert {EVENT, IMAGE} <= self.home_assistant.get_states().keys()
        versions = self.home_assistant.call_api("config"), self.zoneminder.call_api("host/getVersion")
        print("  Home Assistant {version},".format_map(versions[0]), "ZoneMinder {version}".format_map(versions[1]))

    def check_empty_tour(self):
        self.home_assistant.transitions.clear()
        time.sleep(2 * self.round_seconds)
        assert [item for item in self.home_assistant.transitions if item[1] == "on"] == []
        assert self.zoneminder.list_events() == []

    def check_zone_alarm(self):
        self.raise_alarm(self.north, GROUND_MOTION)
        attributes = wait_until(lambda: self.home_assistant.get_attributes(EVENT))
        assert (attributes["event_type"], attributes["preset"], attributes["zone"]) == ("motion", "North", "ground")
        jpeg = self.home_assistant.fetch_bytes(f"api/image_proxy/{IMAGE}")
        (self.directory / "home-assistant-image.jpg").write_bytes(jpeg)
        image = cv2.resize(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR), SIZE)
        backgrounds = self.tour.backgrounds
        assert min(backgrounds, key=lambda name: cv2.norm(image, backgrounds[name])) == self.north
        self.save_screenshot("home-assistant-alarm")
        self.wait_until_clear()
        assert {entity for entity, state in self.home_assistant.transitions if state == "on"} == {GROUND_MOTION}
        events = self.zoneminder.list_events()
        print("  ZoneMinder:", [(event["Cause"], event["Length"], event["AlarmFrames"]) for event in events])
        assert all(int(event["AlarmFrames"]) > 0 for event in events)

    def check_revoked_login(self):
        self.zoneminder.revoke_tokens()
        self.raise_alarm(self.south, SOUTH_MOTION)
        self.wait_until_clear()
        assert (self.directory / "zoneminder" / "access.log").read_text().count("command:on.json 401") == 1
        with self.page.context.new_page() as page:
            self.zoneminder.open_events_page(page)
            page.wait_for_timeout(2000)
            page.screenshot(path=self.directory / "zoneminder-events.png")

    def check_arm_switch(self):
        event_count = len(self.zoneminder.list_events())
        with self.expect_no_clear_state(dict.fromkeys(MOTION_SENSORS, "unknown") | {ARMED: "off", PROBLEM: "off"}):
            self.home_assistant.call_api("services/switch/turn_off", {"entity_id": ARMED})
            wait_until(lambda: not self.client.list_cameras()[0].armed)
            self.tour.playing.add(self.south)
        assert len(self.zoneminder.list_events()) == event_count
        self.home_assistant.call_api("services/switch/turn_on", {"entity_id": ARMED})
        self.home_assistant.wait_for_states({ARMED: "on", SOUTH_MOTION: "on"})
        self.wait_until_clear()

    def check_covered_lens(self):
        with self.expect_no_clear_state(BLIND_STATES):
            self.tour.is_covered = True
        assert self.home_assistant.get_attributes(PROBLEM)["reason"] == "obscured"
        assert self.home_assistant.get_attributes(EVENT)["event_type"] == "obscured"
        self.save_screenshot("home-assistant-blind")
        self.tour.is_covered = False
        self.wait_until_clear()

    def check_lost_stream(self):
        with self.expect_no_clear_state(BLIND_STATES):
            self.rtsp_server.stop()
        assert self.home_assistant.get_attributes(PROBLEM)["reason"] == "no_video"
        self.rtsp_server.start()
        self.wait_until_clear()

    def check_stopped_server(self):
        with self.expect_no_clear_state(BLIND_STATES):
            self.server.process.terminate()
        assert self.home_assistant.get_attributes(PROBLEM)["reason"] == "no_server"
        self.start_server()
        self.wait_until_clear()

    def check_killed_watch(self):
        """The retained states are stale, and Home Assistant restarts with them. ZoneMinder's alarm is left on."""
        self.raise_alarm(self.south, SOUTH_MOTION)
        offline_states = dict.fromkeys((*CLEAR_STATES, EVENT, IMAGE), "unavailable")
        with self.expect_no_clear_state(offline_states):
            self.watch.stop()
        assert not (warnings := self.home_assistant.read_mqtt_warnings()), warnings
        with self.expect_no_clear_state(offline_states):
            self.home_assistant.stop()
            self.home_assistant.start()
        self.tour.playing.clear()
        self.start_watch()
        self.wait_until_clear()

    def check_rejected_triggers(self):
        self.tour.playing.add(self.south)
        for monitor_id, expected_error in ((2, "matches failure_pattern"), (3, "HTTP status 404")):
            config = self.watch_config.replace("gate = 1", f"gate = {monitor_id}")
            (self.watch_directory / "watch.toml").write_text(config)
            self.watch.wait_until(lambda: expected_error in self.watch.read_log())  # noqa: B023
        self.wait_until_clear()

    def check_deleted_health(self):
        """A starting `watch` deletes this topic only if it reaches the broker before the server."""
        subscriber = MqttSubscriber(self.broker)
        subscriber.publish_retained("tourwatch/cameras/gate/health", "")
        subscriber.stop()
        self.home_assistant.wait_for_states({PROBLEM: "on"})

    def check_removed_entities(self):
        self.client.register_pose("gate", self.north, zones=[GROUND_ZONE])
        self.home_assistant.wait_for_states({CORNER_MOTION: None, GROUND_MOTION: "off"})
        (self.watch_directory / "watch.toml").write_text(self.watch_config.replace("gate", "yard"))
        removed_states = dict.fromkeys((*CLEAR_STATES, EVENT, IMAGE))
        self.home_assistant.wait_for_states(removed_states | {"binary_sensor.yard_problem": "on"})
        assert not (warnings := self.home_assistant.read_mqtt_warnings()), warnings


def run_checks(directory, *scene_directories):
    scenario = Scenario(directory, scene_directories)
    with contextlib.ExitStack() as stack:
        stack.callback(scenario.camera.stop)
        scenario.page = stack.enter_context(launch_browser()).new_context().new_page()
        for name in [name for name in vars(Scenario) if name.startswith("check_")]:
            print(name)
            getattr(scenario, name)()
    print(f"all checks passed; the screenshots are in {directory}")


if __name__ == "__main__":
    run_checks(*map(Path, sys.argv[1:]))
