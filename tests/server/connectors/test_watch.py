"""End-to-end tests of `tourwatch watch`, with real RTSP, gRPC, MQTT and HTTP servers."""

import os
import signal
import socket
import time

from tests.certificates import write_certificates
from tests.programs import find_free_port
from tests.server.connectors.helpers import MqttSubscriber, WebhookListener
from tests.server.connectors.onvif_simulator import OnvifSimulator, Quirks
from tests.server.connectors.programs import USERNAME
from tests.server.connectors.rtsp_camera import CODECS, RtspCamera
from tests.tools import read_doc_examples
from tourwatch import Client
from tourwatch_server.simulator import VirtualCamera, create_street_presets

CREDENTIALS = f'username = "{USERNAME}"\npassword = {{ env = "PASSWORD" }}\n'
(POSE,) = create_street_presets(1).values()


def start_fixed_camera(url, codec="h264"):
    camera = VirtualCamera()
    return camera, RtspCamera(url, lambda now: camera.render_frame(POSE, now).image, **CODECS[codec])


def is_quiet(watch, camera):
    return {"available", "quiet"} <= set(watch.read_states(camera).values())


def test_three_codecs_recover_from_rtsp_restart_beside_failing_cameras(server, mediamtx, start_watch, stop_on_teardown):
    scenes = {}
    for codec in CODECS:
        scenes[codec], stream = start_fixed_camera(mediamtx.get_url(codec), codec)
        stop_on_teardown(stream)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        watch = start_watch(
            f'[server]\ntarget = "{server.address}"\n[defaults]\n{CREDENTIALS}'
            + "".join(f'[cameras.{codec}]\nurl = "{mediamtx.get_url(codec)}"\n' for codec in CODECS)
            + f'[cameras.unresponsive]\nurl = "rtsp://127.0.0.1:{unresponsive_server.getsockname()[1]}/s3cr3t"\n'
            + f'[cameras.unauthorized]\nurl = "{mediamtx.get_url("h264")}"\npassword = "s3cr3t-mistyped"\n'
            + f'[cameras.missing]\nurl = "{mediamtx.get_url("s3cr3t")}"\n'
        )
        watch.wait_until(lambda: all(is_quiet(watch, codec) for codec in CODECS))

        mediamtx.stop()
        watch.wait_until(lambda: all(set(watch.read_states(codec).values()) == {"no_video"} for codec in CODECS))
        mediamtx.start()
        watch.wait_until(lambda: all(is_quiet(watch, codec) for codec in CODECS))

        for scene in scenes.values():
            scene.add_stationary_actor("car", POSE, position=(0.5, 0.7))
        for codec in CODECS:
            (start,) = watch.wait_until(lambda: watch.read_messages(kind="motion", camera=codec))  # noqa: B023
            box = start["blobs"][0]["box"]
            assert box["x"] < 160 < box["x"] + box["width"] < 240
            assert abs(start["timestamp"] - time.time()) < 30
        watch.wait_until(lambda: "motion" in watch.read_states("mjpeg").values())

        watch.process.send_signal(signal.SIGTERM)
        assert watch.process.wait(5) == 0
    assert set(watch.read_states("h264").values()) == {"stopped"}
    assert not watch.read_messages(camera="unresponsive", state="available")
    assert "the username or the password is wrong" in watch.read_log()
    assert "s3cr3t" not in watch.read_log()
    assert "Traceback" not in watch.read_log()


def test_recovers_from_late_server_start_and_stateless_restart(
    start_server, mediamtx, mosquitto, start_watch, stop_on_teardown, tmp_path
):
    ca, certificate, key = write_certificates(tmp_path, ["tourwatch.test"], loopback=False)
    (tmp_path / "token").write_text("s3cr3t\n")
    address = f"127.0.0.1:{find_free_port()}"
    server_options = {
        "listen": address,
        "write_token": "s3cr3t",
        "tls_cert": certificate,
        "tls_key": key,
        "tls_client_ca": ca,
    }
    scene, stream = start_fixed_camera(mediamtx.get_url("gate"))
    stop_on_teardown(stream)
    subscriber, listener = stop_on_teardown(MqttSubscriber(mosquitto.start())), stop_on_teardown(WebhookListener())
    watch = start_watch(
        f'[server]\ntarget = "{address}"\ntoken = {{ file = "token" }}\n'
        '[server.tls]\nca = "ca.crt"\ncertificate = "tls.crt"\nkey = "tls.key"\nserver_name = "tourwatch.test"\n'
        f'[cameras.gate]\nurl = "{mediamtx.get_url("gate")}"\n{CREDENTIALS}fps = 10\n'
        f'[mqtt]\nurl = "{mosquitto.url}"\n{CREDENTIALS}'
        f'[webhooks.vms]\nurl = "{listener.url}"\nformat = "onvif"\n'
        f'[webhooks.absent]\nurl = "http://127.0.0.1:{find_free_port()}"\n'
    )

    def get_retained_states():
        return {text for topic, text in subscriber.latest_payloads.items() if topic.endswith("/state") and text}

    watch.wait_until(lambda: watch.read_states("gate") == {None: "no_server"})
    first_server = start_server(**server_options)
    watch.wait_until(lambda: get_retained_states() == {"quiet"})
    scene.add_stationary_actor("car", POSE)
    watch.wait_until(lambda: get_retained_states() == {"motion"})
    watch.wait_until(lambda: any(b"tt:BoundingBox" in request.body for request in listener.requests))

    first_server.stop()
    watch.wait_until(lambda: get_retained_states() == {"unavailable"})
    scene.actors.clear()
    start_server(**server_options)
    watch.wait_until(lambda: get_retained_states() == {"quiet"})
    start, end = watch.read_messages(kind="motion")
    assert (start["phase"], end["phase"], end["id"]) == ("started", "ended", start["id"])

    watch.process.kill()
    watch.wait_until(lambda: subscriber.latest_payloads["tourwatch/status"] == "offline")
    assert "s3cr3t" not in watch.read_log()
    assert "Traceback" not in watch.read_log()


def test_documented_fixed_camera_alarms_and_reports_a_turned_camera(
    server, client, mediamtx, start_watch, stop_on_teardown
):
    scene, (pose, turned_pose) = VirtualCamera(), create_street_presets(2).values()
    url = mediamtx.get_url("yard")
    stop_on_teardown(RtspCamera(url, lambda now: scene.render_frame(pose, now).image, **CODECS["h264"]))
    recipe = read_doc_examples("cameras.md", "toml")[0].replace("rtsp://yard.example/substream", url)
    watch = start_watch(f'server.target = "{server.address}"\n{recipe}{CREDENTIALS}settings.silence_seconds = 3\n')
    watch.wait_until(lambda: is_quiet(watch, "yard"))
    scene.add_stationary_actor("car", pose, position=(0.5, 0.7))
    watch.wait_until(lambda: watch.read_messages(kind="motion"))
    pose = turned_pose
    watch.wait_until(lambda: watch.read_messages(kind="view_lost"))
    assert len(client.list_presets("yard")) == 1


def test_blocked_pipe_delays_neither_webhook_nor_exit(server, start_watch, stop_on_teardown, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    listener = stop_on_teardown(WebhookListener())
    watch = start_watch(
        f'server.target = "{server.address}"\njson_lines.path = "pipe"\nwebhooks.vms.url = "{listener.url}"\n'
        f'cameras.gate.url = "rtsp://127.0.0.1:{find_free_port()}"\n'
    )
    watch.wait_until(lambda: any(b"no_video" in request.body for request in listener.requests))
    watch.process.send_signal(signal.SIGTERM)
    assert watch.process.wait(5) == 0
    assert b"stopped" in listener.requests[-1].body
    assert "json_lines: stopping with" in watch.read_log()


def test_onvif_tour_with_video_lag_and_wrong_reported_position(server, mediamtx, start_watch, stop_on_teardown):
    dome = stop_on_teardown(OnvifSimulator(Quirks(move_status="stuck", video_lag_seconds=1.5)))
    stop_on_teardown(RtspCamera(mediamtx.get_url("dome"), dome.render_image, **CODECS["h264"]))
    watch = start_watch(
        f'[server]\ntarget = "{server.address}"\n'
        f'[cameras.dome]\nurl = "{mediamtx.get_url("dome")}"\n{CREDENTIALS}fps = 10\nonvif.url = "{dome.url}"\n'
        "settings.sensitivity = 0.45\n"
    )
    for token in "12":
        dome.move_to_preset(token)
        watch.wait_until(lambda: watch.read_states("dome").get(token) == "quiet")  # noqa: B023

    time.sleep(1)  # the dwell must be longer than the video lag
    dome.camera.add_stationary_actor("car", dome.presets["1"], start=time.monotonic())
    dome.move_to_preset("1", reported_token="3")
    watch.wait_until(lambda: watch.read_states("dome")["1"] == "motion")

    assert watch.read_states("dome") == {None: "available", "1": "motion", "2": "quiet", "3": "learning"}
    assert [message["preset"] for message in watch.read_messages(kind="motion")] == ["1"]
    with Client(server.address) as client:
        presets = client.list_presets("dome")
    assert {preset.id: preset.name for preset in presets} == dome.names
    assert [preset.frames_learnt for preset in presets if preset.id == "3"] == [0]
    assert presets[0].effective_settings["sensitivity"] == 0.45
    assert set(dome.operations) == {"GetSystemDateAndTime", "GetServices", "GetProfiles", "GetPresets", "GetStatus"}


def test_driven_tour_learns_its_presets_and_holds_at_an_alarm(server, mediamtx, start_watch, stop_on_teardown):
    dome = stop_on_teardown(OnvifSimulator(Quirks(digest_only=True, media2_only=True)))
    stop_on_teardown(RtspCamera(mediamtx.get_url("dome"), dome.render_image, **CODECS["h264"]))
    watch = start_watch(
        f'[server]\ntarget = "{server.address}"\n'
        f'[cameras.dome]\nurl = "{mediamtx.get_url("dome")}"\n{CREDENTIALS}fps = 10\nonvif.url = "{dome.url}"\n'
        'onvif.tour.stops = [{ preset = "Gate", dwell_seconds = 2 }, { preset = 2, dwell_seconds = 2 }]\n'
    )
    for token in "12":
        watch.wait_until(lambda: watch.read_states("dome").get(token) == "quiet")  # noqa: B023
    dome.camera.add_stationary_actor("car", dome.presets["1"], start=time.monotonic())
    with Client(server.address) as client:
        watch.wait_until(lambda: client.list_cameras()[0].hold_expires)
    assert [message["preset"] for message in watch.read_messages(kind="motion")] == ["1"]
