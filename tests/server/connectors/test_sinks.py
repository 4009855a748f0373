import asyncio
import base64
import json
import os
import resource
import ssl
from dataclasses import replace
from importlib.resources import files
from xml.etree import ElementTree

import pytest
import xmlschema

from tests.certificates import write_certificates
from tests.programs import find_free_port
from tests.server.connectors.helpers import (
    MqttSubscriber,
    WebhookListener,
    make_event,
    run_in_background,
    wait_until_async,
)
from tests.server.connectors.programs import PASSWORD, USERNAME, Mosquitto
from tourwatch import Blob, Box, CrossingDirection, EndReason, EventKind, Point
from tourwatch_server.connectors.config import JsonLinesConfig, MqttConfig, WebhookConfig
from tourwatch_server.connectors.messages import LossMessage, StateMessage
from tourwatch_server.connectors.sinks.json_lines import JsonLinesSink
from tourwatch_server.connectors.sinks.metadata_stream import MetadataSerializer
from tourwatch_server.connectors.sinks.mqtt import MqttSink
from tourwatch_server.connectors.sinks.webhook import WebhookSink

PRESET_TOPIC = "tourwatch/cameras/gate/presets/north"
BLOB = Blob(Box(160, 0, 320, 120), 900, Point(320, 60), (), 0.75, False, ())


def deliver_messages(create_sink, messages):
    async def run_scenario():
        async with run_in_background(create_sink()) as sink:
            for message in messages:
                sink.enqueue_message(message)
            await sink.drain_queue(20)

    asyncio.run(run_scenario())


def create_webhook_sink(url, **config):
    return WebhookSink("vms", WebhookConfig(url=url, **config), {"gate": "camera/stream"}, None)


def create_mqtt_sink(broker, **config):
    return MqttSink(
        MqttConfig(**{"url": broker.url, "username": USERNAME, "password": PASSWORD, **config}), None, {"gate"}
    )


def parse_bodies(listener):
    return [json.loads(request.body) for request in listener.requests]


def test_json_lines_are_appended(tmp_path):
    path = tmp_path / "events.jsonl"
    for name in ("e1", "e2"):
        deliver_messages(lambda: JsonLinesSink(JsonLinesConfig(path=path)), [make_event(name, camera="Tor\u2028süd")])
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(line["id"], line["camera"]) for line in lines] == [("e1", "Tor\u2028süd"), ("e2", "Tor\u2028süd")]


def test_full_disk_leaves_no_partial_line(tmp_path, caplog):
    path, start = tmp_path / "events.jsonl", 2**30  # sparse, and so large that no other file reaches the limit
    path.touch()
    os.truncate(path, start)
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    async def run_scenario():
        async with run_in_background(JsonLinesSink(JsonLinesConfig(path=path))) as sink:
            resource.setrlimit(resource.RLIMIT_FSIZE, (start + 20, original_limits[1]))
            try:
                sink.enqueue_message(make_event())
                await wait_until_async(lambda: "cannot write" in caplog.text)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
            await sink.drain_queue(20)

    asyncio.run(run_scenario())
    with path.open("rb") as file:
        file.seek(start)
        assert [json.loads(line)["id"] for line in file] == ["e1"]


def test_invalid_url_characters_are_escaped(stop_on_teardown):
    listener = stop_on_teardown(WebhookListener())
    deliver_messages(lambda: create_webhook_sink(f"{listener.url}/Tor süd/a%2Fb?to=門&at=[1]"), [make_event()])
    assert listener.requests[0].path == "/Tor%20s%C3%BCd/a%2Fb?to=%E9%96%80&at=[1]"


def test_unreachable_then_failing_webhook_receives_all_messages_in_order(stop_on_teardown, caplog):
    port = find_free_port()

    async def run_scenario():
        async with run_in_background(
            create_webhook_sink(f"http://127.0.0.1:{port}/s3cr3t?sig=a%2Fs3cr3t", token="s3cr3t")
        ) as sink:
            for index in range(5):
                sink.enqueue_message(make_event(f"e{index}"))
            await wait_until_async(lambda: "request failed" in caplog.text)
            listener = stop_on_teardown(WebhookListener(port, [503, 204, 302, 204, 401]))
            await sink.drain_queue(20)
            return listener

    listener = asyncio.run(run_scenario())
    assert [body["id"] for body in parse_bodies(listener)] == ["e0", "e1", "e2", "e3", "e4"]
    assert (listener.requests[0].path, listener.requests[0].headers["Authorization"]) == (
        "/s3cr3t?sig=a%2Fs3cr3t",
        "Bearer s3cr3t",
    )
    assert "s3cr3t" not in caplog.text


def test_rejected_message_is_reported_and_does_not_block_the_queue(stop_on_teardown):
    listener = stop_on_teardown(WebhookListener(statuses=[400]))
    deliver_messages(lambda: create_webhook_sink(listener.url), [make_event("bad"), make_event("good")])
    loss, accepted = parse_bodies(listener)
    assert (loss["kind"], loss["count"], accepted["id"]) == ("dropped", 1, "good")


def test_full_queue_drops_oldest_reports_loss_and_keeps_latest_state(stop_on_teardown, caplog):
    listener = stop_on_teardown(WebhookListener())
    states = [StateMessage("gate", "north", "quiet"), StateMessage("gate", "north", "unavailable", "no_video")]
    deliver_messages(
        lambda: create_webhook_sink(listener.url, queue=2), states + [make_event(f"e{index}") for index in range(5)]
    )
    loss, state, *events = parse_bodies(listener)
    assert (loss["kind"], loss["count"], state["reason"]) == ("dropped", 4, "no_video")
    assert [item["id"] for item in events] == ["e3", "e4"]
    assert "4 messages were dropped" in caplog.text


def test_webhook_with_mutual_tls_and_basic_authentication(stop_on_teardown, tmp_path):
    ca, certificate, key = write_certificates(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    listener = stop_on_teardown(WebhookListener(tls=context))
    tls = {"ca": ca, "certificate": certificate, "key": key}
    deliver_messages(
        lambda: create_webhook_sink(listener.url, username=USERNAME, password=PASSWORD, tls=tls, format="onvif"),
        [make_event()],
    )
    headers = listener.requests[0].headers
    assert base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode() == f"{USERNAME}:{PASSWORD}"
    assert headers["Content-Type"] == "text/xml"


@pytest.fixture(scope="module")
def schema():
    return xmlschema.XMLSchema(str(files("onvif") / "wsdl/onvif.xsd"), validation="lax", allow="local")


def serialize_valid_xml(schema, message):
    """Return the document's root, and the values of its tt:Source and tt:Data elements by name."""
    document = MetadataSerializer({}, frames_only=False).serialize_message(message)
    schema.validate(document.decode())
    root = ElementTree.fromstring(document)
    source, data = root.find(".//{*}Message/{*}Message")
    return root, *({item.get("Name"): item.get("Value") for item in items} for items in (source, data))


XML_TOPICS = {
    "motion": ("Motion", True),
    "stationary": ("Stationary", True),
    "line_crossed": ("LineCrossed", True),
    "object_left": ("ObjectLeft", True),
    "object_removed": ("ObjectRemoved", True),
    "scene_changed": ("SceneChanged", False),
    "obscured": ("Obscured", False),
    "view_lost": ("ViewLost", False),
    "stream_frozen": ("StreamFrozen", False),
    "stream_silent": ("StreamSilent", False),
    "zones_suspended": ("ZonesSuspended", False),
    "detection_stalled": ("DetectionStalled", False),
}


@pytest.mark.parametrize("kind", EventKind)
def test_each_event_kind_has_a_topic_and_only_objects_have_a_frame(schema, kind):
    topic, has_frame = XML_TOPICS[kind]
    root, _, _ = serialize_valid_xml(schema, make_event(kind=kind, blobs=[replace(BLOB, track_id=7), BLOB]))
    assert root.findtext(".//{*}Topic") == f"tw:Tourwatch/{topic}"
    object_ids = [int(item.get("ObjectId")) for item in root.iterfind(".//{*}Frame/{*}Object")]
    assert object_ids == ([7, 2**30] if has_frame else [])


def test_fragments_of_one_track_are_one_xml_object(schema):
    fragment = replace(BLOB, box=Box(0, 120, 160, 120), area=300, centre=Point(80, 180), track_id=7)
    root, _, _ = serialize_valid_xml(schema, make_event(blobs=[replace(BLOB, track_id=7), fragment]))
    (shape,) = root.iterfind(".//{*}Shape")
    box, centre = ({name: float(value) for name, value in item.items()} for item in shape)
    assert (box, centre) == ({"left": -1, "top": 1, "right": 0.5, "bottom": 0}, {"x": -0.1875, "y": 0.625})


def test_xml_has_the_fields_of_a_crossing(schema):
    fields = {"preset_name": "Nord\uffff", "tripwire": "fence", "direction": CrossingDirection.LEFT_TO_RIGHT}
    event = make_event(kind="line_crossed", phase="happened", has_image=True, detail="a\x1bb", **fields)
    _, source, data = serialize_valid_xml(schema, event)
    assert source == {"Camera": "gate", "Preset": "north", "PresetName": "Nord ", "Tripwire": "fence"}
    assert data == {"Id": "e1", "Phase": "happened", "Detail": "a b", "Direction": "left_to_right", "HasImage": "true"}


@pytest.mark.parametrize("end_reason", EndReason)
def test_xml_has_each_end_reason(schema, end_reason):
    root, _, data = serialize_valid_xml(schema, make_event(kind="object_left", phase="ended", end_reason=end_reason))
    assert (data["Phase"], data["EndReason"], len(root.find(".//{*}Frame"))) == ("ended", end_reason.value, 0)


def test_xml_has_the_arming_of_a_state(schema):
    _, source, data = serialize_valid_xml(schema, StateMessage("gate", "3", "disarmed", armed=False, preset_name="Bay"))
    assert source == {"Camera": "gate", "Preset": "3", "PresetName": "Bay"}
    assert data == {"State": "disarmed", "Armed": "false"}


def test_xml_conforms_to_onvif_schema(schema):
    serializer = MetadataSerializer({"gate": "camera/stream"}, frames_only=False)
    messages = [
        make_event(blobs=[BLOB, BLOB], zone='<"door" & süd>', timestamp=1.9e9),
        make_event(phase="ended", end_reason=EndReason.CLEARED, width=0, height=0),
        make_event(kind="stream_silent", preset=None, detail="no frame for over 30 s"),
        StateMessage("gate", "north", "unavailable", "view_lost"),
        LossMessage("dropped", 3),
    ]
    documents = [serializer.serialize_message(message).decode() for message in messages]
    for document in documents:
        schema.validate(document)
    assert not schema.is_valid(documents[0].replace("tt:CenterOfGravity", "tt:Centre"))
    assert not schema.is_valid(documents[3].replace("UtcTime", "Time"))
    assert ElementTree.fromstring(documents[0]).find(".//*[@Name='Zone']").get("Value") == '<"door" & süd>'
    assert ElementTree.fromstring(documents[3]).find(".//*[@Name='State']").get("Value") == "unavailable"


def test_frames_have_onvif_coordinates_and_stream_id():
    serializer = MetadataSerializer({"gate": "camera/stream"}, frames_only=True)
    ((frame,),) = ElementTree.fromstring(serializer.serialize_message(make_event(blobs=[BLOB], timestamp=86400.25)))
    assert frame.attrib == {"UtcTime": "1970-01-02T00:00:00.250Z", "SourceStreamID": "camera/stream"}
    box, centre = ({name: float(value) for name, value in item.items()} for item in frame.find(".//{*}Shape"))
    assert (box, centre) == ({"left": -0.5, "top": 1, "right": 0.5, "bottom": 0.5}, {"x": 0, "y": 0.75})
    assert serializer.serialize_message(StateMessage("gate", "north", "unavailable", "view_lost")) is None


def test_late_broker_receives_all_events_and_only_the_latest_state(mosquitto, stop_on_teardown, caplog):
    async def run_scenario():
        async with run_in_background(create_mqtt_sink(mosquitto)) as sink:
            for message in (StateMessage("gate", "north", "quiet"), make_event("e1"), make_event("e2")):
                sink.enqueue_message(message)
            sink.enqueue_message(StateMessage("gate", "north", "unavailable", "view_lost"))
            await wait_until_async(lambda: "cannot connect" in caplog.text)
            subscriber = stop_on_teardown(
                MqttSubscriber(mosquitto.start())
            )  # blocks the loop, so nothing is published yet
            await wait_until_async(lambda: subscriber.latest_payloads.get("tourwatch/status") == "online")
            await sink.drain_queue(20)
            await wait_until_async(lambda: subscriber.messages[-1] == ("tourwatch/status", "offline"))
            return subscriber.messages

    messages = asyncio.run(run_scenario())
    assert [json.loads(text)["id"] for topic, text in messages if topic == "tourwatch/cameras/gate/events"] == [
        "e1",
        "e2",
    ]
    assert {text for topic, text in messages if topic == f"{PRESET_TOPIC}/state"} == {"unavailable"}


def test_retained_states_are_republished_after_broker_restart(mosquitto, stop_on_teardown):
    escaped_topic = "tourwatch/cameras/a%2Fb%20%23/presets/%2B"
    expected = {
        f"{escaped_topic}/state": "motion",
        f"{escaped_topic}/availability": "online",
        "tourwatch/status": "online",
    }

    async def run_scenario():
        first_subscriber = stop_on_teardown(MqttSubscriber(mosquitto.start()))
        async with run_in_background(create_mqtt_sink(mosquitto)) as sink:
            sink.enqueue_message(StateMessage("a/b #", "+", "motion"))
            await wait_until_async(lambda: first_subscriber.latest_payloads == expected)
            first_subscriber.stop()
            mosquitto.stop()
            second_subscriber = stop_on_teardown(MqttSubscriber(mosquitto.start()))
            await wait_until_async(lambda: second_subscriber.latest_payloads == expected)
            sink.enqueue_message(StateMessage("a/b #", "+", "unavailable", "deleted"))
            await wait_until_async(
                lambda: (
                    second_subscriber.latest_payloads[f"{escaped_topic}/state"]
                    == second_subscriber.latest_payloads[f"{escaped_topic}/availability"]
                    == ""
                )
            )
            await sink.drain_queue(20)

    asyncio.run(run_scenario())


def test_stale_retained_state_is_replaced_before_going_online(mosquitto, stop_on_teardown):
    subscriber = stop_on_teardown(MqttSubscriber(mosquitto.start()))
    subscriber.publish_retained(f"{PRESET_TOPIC}/state", "quiet")

    async def run_scenario():
        async with run_in_background(create_mqtt_sink(mosquitto)) as sink:
            await wait_until_async(lambda: ("tourwatch/status", "online") in subscriber.messages)
            assert subscriber.messages[-2:] == [
                (f"{PRESET_TOPIC}/state", "unavailable"),
                ("tourwatch/status", "online"),
            ]
            await sink.drain_queue(20)

    asyncio.run(run_scenario())


@pytest.mark.parametrize(
    ("password", "expected_log"), [(PASSWORD, ""), ("mistyped", "Not authorized")], ids=["right", "wrong"]
)
def test_mqtt_over_tls(tmp_path, stop_on_teardown, caplog, password, expected_log):
    ca, certificate, key = write_certificates(tmp_path)
    port = find_free_port()
    broker = stop_on_teardown(
        Mosquitto(tmp_path, f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\n")
    )
    subscriber = stop_on_teardown(MqttSubscriber(broker.start()))

    async def run_scenario():
        async with run_in_background(
            create_mqtt_sink(broker, url=f"mqtts://127.0.0.1:{port}", password=password, tls={"ca": ca})
        ) as sink:
            await wait_until_async(
                lambda: (
                    expected_log in caplog.text
                    if expected_log
                    else subscriber.latest_payloads.get("tourwatch/status") == "online"
                )
            )
            await sink.drain_queue(0.2)

    asyncio.run(run_scenario())
    assert password not in caplog.text
