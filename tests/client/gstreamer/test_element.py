import json
import re
import subprocess
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.client import scene
from tests.client.gstreamer.installations import DEBIAN_SDK_ENVIRONMENT
from tests.programs import wait_until
from tests.server.video.clips import serve_rtsp_camera
from tests.tools import REPOSITORY_ROOT, read_doc_examples
from tourwatch import Tripwire
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets
from tourwatch_server.video.writer import VideoWriter

FIRST_OBJECT_FRAME, FRAME_COUNT = 30, 36
SIZE = WIDTH, HEIGHT = 162, 122  # GStreamer pads such rows in every format but BGRx
LIVE_SOURCE = (
    "videotestsrc is-live=true pattern=checkers-8 ! video/x-raw,format=NV12,width=160,height=120,framerate=20/1"
)


@pytest.fixture
def server(start_server):
    return start_server(defaults=scene.FAST_SETTINGS)


@pytest.fixture
def clip(tmp_path):
    """A source of a static view, with an object in its last frames."""
    for index in range(FRAME_COUNT):
        image = scene.render_image(scene.BOX if index >= FIRST_OBJECT_FRAME else None)
        cv2.imwrite(str(tmp_path / f"{index}.png"), cv2.copyMakeBorder(image, 0, 2, 0, 2, cv2.BORDER_REPLICATE))
    return f"multifilesrc location={tmp_path}/%d.png caps=image/png,framerate=10/1 ! pngdec ! videoconvert"


class MetadataReader:
    def __init__(self, path):
        self._path = path
        self.element = f"metareader location={path}"

    def read_records(self):
        text = self._path.read_text() if self._path.exists() else ""
        return [json.loads(record) for record in text.split("\n")[:-1]]

    def wait_for(self, condition, count=1):
        """Wait until ``count`` new records satisfy ``condition``."""
        start_index = len(self.read_records())
        wait_until(
            lambda: sum(map(condition, self.read_records()[start_index:])) >= count,
            get_diagnostics=lambda: self.read_records()[-3:],
        )


@pytest.fixture
def reader(tmp_path):
    return MetadataReader(tmp_path / "metadata.jsonl")


def run_application(gstreamer, scenario, pipeline):
    return gstreamer.run_checked("python3", Path(__file__).with_name("application.py"), scenario, pipeline)


def boxes_overlap(box, other):
    return all(box[axis] < other[axis] + other[axis + 2] and other[axis] < box[axis] + box[axis + 2] for axis in (0, 1))


def test_an_h264_tour_is_tracked_with_default_properties(system, start_server, reader, tmp_path):
    camera, presets = VirtualCamera(Street(seed=1)), create_street_presets(3)
    tour = Tour(camera, presets)
    camera.add_traffic(presets.values(), start=3 * tour.round_seconds, end=5 * tour.round_seconds)
    frames = list(tour.render_frames(rounds=5))
    with VideoWriter(tmp_path / "tour.mp4", crf=20) as video:
        for frame in frames:
            video.write_frame(frame.image, frame.time)
    element = f"tourwatch target={start_server().address} camera=gate"
    output = system.launch_pipeline(
        f"filesrc location={tmp_path}/tour.mp4 ! decodebin ! {element} ! {reader.element} ! fakesink"
    )

    records = reader.read_records()
    assert len(records) == len(frames)
    assert "no_verdict" not in {record["status"] for record in records}
    processed = [
        (frame, record) for frame, record in zip(frames, records, strict=True) if record["judged"] and frame.preset
    ]
    assert (
        len({(frame.preset, record["preset"]) for frame, record in processed})
        == len({record["preset"] for _, record in processed})
        == 3
    )
    is_detected = [
        any(boxes_overlap(annotation.box, region["box"]) for region in record["regions"])
        for frame, record in processed
        for annotation in frame.objects
    ]
    assert len(is_detected) > 20
    assert np.mean(is_detected) > 0.8
    assert re.search(r"tourwatch-event, kind=\(string\)motion, phase=\(string\)started", output)


def test_metadata_is_attached_to_the_matching_buffer(gstreamer, server, clip, reader):
    element = f"tourwatch target={server.address} camera=gate preset=north"
    output = gstreamer.launch_pipeline(f"{clip} ! {element} ! queue ! {reader.element} ! fakesink")
    records = reader.read_records()
    assert [len(record["regions"]) for record in records] == [0] * FIRST_OBJECT_FRAME + [1] * (
        FRAME_COUNT - FIRST_OBJECT_FRAME
    )
    assert [(record["judged"], record["status"]) for record in (records[0], records[-1])] == [
        (False, "learning"),
        (True, "ok"),
    ]
    assert np.diff([record["captured"] for record in records]) == pytest.approx(0.1, abs=1e-4)
    [region] = records[-1]["regions"]
    x, y, width, height = region["box"]
    corners = {"x_min": x / WIDTH, "x_max": (x + width) / WIDTH, "y_min": y / HEIGHT, "y_max": (y + height) / HEIGHT}
    assert 0 < region["detection"].pop("confidence") <= 1
    assert (region["type"], region["detection"]) == ("motion", corners)
    assert output.index("kind=(string)motion, phase=(string)started") < output.index("Got EOS")
    track_id = region["tourwatch"]["track-id"]
    assert track_id == records[-2]["regions"][0]["tourwatch"]["track-id"] == region["object_id"] > 0
    if gstreamer.prefix != Path("/usr"):
        assert records[-1]["tracks"] == [track_id]
        assert records[-1]["detections"] == [{key: region[key] for key in ("id", "type", "box")}]
        area = pytest.approx(region["tourwatch"]["area"], rel=0.02)
        assert records[-1]["masks"] == [{"location": [0, 0, *SIZE], "size": WIDTH * HEIGHT, "area": area}]


def test_a_crossing_is_posted_with_its_tripwire(system, server, client, tmp_path):
    client.register_pose("gate", "north", name="North", tripwires=[Tripwire("fence", [(0.5, 1), (0.5, 0)])])
    for index in range(FIRST_OBJECT_FRAME + 25):
        step = index - FIRST_OBJECT_FRAME
        cv2.imwrite(tmp_path / f"{index}.png", scene.render_image((20 + 4 * step, 40, 16, 36) if step >= 0 else None))
    source = f"multifilesrc location={tmp_path}/%d.png caps=image/png,framerate=10/1 ! pngdec ! videoconvert"
    output = system.launch_pipeline(f"{source} ! tourwatch target={server.address} camera=gate preset=north ! fakesink")
    [message] = [line for line in output.splitlines() if "kind=(string)line_crossed" in line]
    for field in ("tripwire=(string)fence", "direction=(string)left_to_right", "preset-name=(string)North"):
        assert field in message


def test_every_format_is_processed_and_overlaid(gstreamer, server, clip, tmp_path):
    readers = {
        format: MetadataReader(tmp_path / f"{format}.jsonl") for format in ("NV12", "I420", "BGR", "BGRx", "GRAY8")
    }
    gstreamer.launch_pipeline(
        " ".join(
            f"{clip} ! video/x-raw,format={format} ! tourwatch target={server.address} camera={format} preset=north "
            f"overlay=true ! {reader.element} ! videoconvert ! video/x-raw,format=BGRx "
            f"! filesink location={tmp_path}/{format}"
            for format, reader in readers.items()
        )
    )
    for format, reader in readers.items():
        [region] = reader.read_records()[-1]["regions"]
        assert region["box"] == pytest.approx(scene.BOX, abs=2), format
        x, y, _, height = region["box"]
        images = np.fromfile(tmp_path / format, np.uint8).reshape(FRAME_COUNT, HEIGHT, WIDTH, 4)[..., :3].astype(int)
        box_line, border = ((255, 255, 255),) * 2 if format == "GRAY8" else ((0, 255, 0), (0, 191, 255))
        assert images[-1, y + height // 2, x] == pytest.approx(box_line, abs=70), format
        assert images[0, 1, 80] == pytest.approx(border, abs=30), format
        assert images[FIRST_OBJECT_FRAME - 1].max() < 200, format


def test_only_quiet_buffers_are_dropped(system, server, clip, reader):
    element = f"tourwatch target={server.address} camera=gate preset=north drop-quiet=true"
    system.launch_pipeline(f"{clip} ! {element} ! {reader.element} ! fakesink")
    passed_buffers = [(record["status"], record["blobs"]) for record in reader.read_records()]
    learning_count = passed_buffers.count(("learning", 0))
    assert 0 < learning_count < FIRST_OBJECT_FRAME
    assert passed_buffers[learning_count:] == [("ok", 1)] * (FRAME_COUNT - FIRST_OBJECT_FRAME)


def test_hints_caps_and_padding_change_while_playing(gstreamer, server, client, reader):
    client.register_pose("gate", "east", pan=0.5, tilt=0)
    client.register_pose("gate", "west", pan=-0.5, tilt=0)
    element = f"tourwatch name=element target={server.address} camera=gate"
    run_application(gstreamer, "run_hint_changes", f"{element} ! {reader.element} ! fakesink")
    records = reader.read_records()
    assert [record["preset"] for record in records] == ["7"] * 32 + ["by-property", "east", "west"]
    assert records[30]["regions"][0]["box"] == pytest.approx([50, 40, 24, 36], abs=2)
    assert records[31]["regions"][0]["box"] == pytest.approx([100, 80, 48, 72], abs=4)


def test_seeks_and_a_second_run(gstreamer, server, reader):
    source = "videotestsrc pattern=checkers-8 num-buffers=60 ! video/x-raw,width=160,height=120,framerate=10/1"
    element = f"tourwatch target={server.address} camera=gate preset=north"
    run_application(gstreamer, "run_seek", f"{source} ! {element} ! {reader.element} ! fakesink")
    records = reader.read_records()
    assert [record["pts"] for record in records[:6]] == [0, 3, 1, 2, 3, 3.1]
    assert [record["pts"] for record in records[-60:]] == [index / 10 for index in range(60)]
    assert "no_verdict" not in {record["status"] for record in records}
    assert min(np.diff([record["captured"] for record in records[:-60]])) >= 0


def test_a_live_pipeline_survives_server_outages(gstreamer, server, start_server, proxy, reader):
    proxy.upstream = None
    element = f"tourwatch target={proxy.address} camera=gate preset=north drop-quiet=true overlay=true"
    with gstreamer.start(
        "gst-launch-1.0", *f"{LIVE_SOURCE} ! {element} ! {reader.element} ! fakesink".split()
    ) as pipeline:
        kill_timer = threading.Timer(90, pipeline.kill)
        kill_timer.start()

        def expect_log_line(text):
            assert any(text in line for line in pipeline.stdout), f"no bus message contains {text!r}"

        try:
            expect_log_line("Frames pass unprocessed")
            reader.wait_for(
                lambda record: record["status"] == "no_verdict" and "unavailable" in record["reason"], count=10
            )
            proxy.upstream = server.address
            expect_log_line("Frames are processed again")
            proxy.drop_responses = True  # slow, but still connected
            expect_log_line("Frames pass unprocessed")
            reader.wait_for(lambda record: record["status"] == "no_verdict", count=20)
            server.stop()
            proxy.upstream = start_server(defaults=scene.FAST_SETTINGS).address  # it has no state for the camera
            proxy.drop_connections()
            reader.wait_for(lambda record: record["status"] == "learning")
        finally:
            kill_timer.cancel()
            pipeline.kill()


def test_a_high_latency_server_still_processes_some_live_frames(system, proxy, reader):
    proxy.delay = 0.15
    element = f"tourwatch target={proxy.address} camera=gate preset=north latency=400"
    source = LIVE_SOURCE.replace("is-live=true", "is-live=true num-buffers=100").replace("20/1", "40/1")
    output = system.launch_pipeline(f"{source} ! {element} ! {reader.element} ! fakesink")
    statuses = [record["status"] for record in reader.read_records()]
    assert len(statuses) == 100
    assert 0 < statuses[50:].count("no_verdict") < 50
    assert 1 <= output.count("Frames pass unprocessed") <= 2


def test_an_rtsp_source_is_detected_as_live(system, server, proxy, reader, tmp_path):
    proxy.upstream = None
    with serve_rtsp_camera(tmp_path, tune="zerolatency") as (url, _):
        source = f"rtspsrc location={url} protocols=tcp latency=100 ! decodebin"
        pipeline = f"{source} ! tourwatch target={proxy.address} camera=gate ! {reader.element} ! fakesink sync=true"
        with system.start("gst-launch-1.0", *pipeline.split()) as process:
            try:
                reader.wait_for(lambda record: record["status"] == "no_verdict", count=10)
                proxy.upstream = server.address
                reader.wait_for(lambda record: record["status"] != "no_verdict", count=5)
            finally:
                process.kill()


def test_the_latency_is_declared(gstreamer, closed_address):
    element = f"tourwatch target={closed_address} camera=gate latency=330"
    pipeline = f"{LIVE_SOURCE} ! {element} ! fakesink sync=true processing-deadline=0"
    assert run_application(gstreamer, "run_latency_query", pipeline).split() == [str(50 + 330)]


def test_a_file_waits_for_the_server_and_can_be_stopped(system, closed_address):
    run_application(
        system, "run_stop", f"videotestsrc ! tourwatch target={closed_address} camera=gate timeout=1000 ! fakesink"
    )


@pytest.mark.parametrize(
    ("properties", "expected_message"),
    [("camera=gate timeout=0.3", "is unavailable"), ("", "camera property"), ("camera=gate pose=left", "'left'")],
)
def test_a_file_source_fails_instead_of_passing_unprocessed_frames(
    system, closed_address, reader, properties, expected_message
):
    pipeline = (
        f"videotestsrc num-buffers=9 ! tourwatch target={closed_address} {properties} ! {reader.element} ! fakesink"
    )
    status, output = system.run("gst-launch-1.0", *pipeline.split())
    assert (status != 0, expected_message in output, reader.read_records()) == (True, True, []), output


def test_the_token_is_used_and_never_logged(system, start_server, clip):
    element = f"tourwatch target={start_server(write_token='s3cret').address} camera=gate preset=north token=s3cret"
    assert "s3cret" not in system.launch_pipeline(f"-v {clip} ! {element} ! fakesink")


def test_the_element_loads_in_an_active_virtual_environment(system, tmp_path):
    subprocess.run([system.prefix / "bin" / "python3", "-m", "venv", "--without-pip", tmp_path], check=True)
    [dependencies] = DEBIAN_SDK_ENVIRONMENT.glob("lib/*/site-packages")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "sdk.pth").write_text(f"{dependencies}\n{REPOSITORY_ROOT / 'client'}\n")
    script = ". bin/activate; GST_PLUGIN_PATH=$(python -m tourwatch.gstreamer) gst-inspect-1.0 --exists tourwatch"
    environment = system.environment | {"GST_REGISTRY": str(tmp_path / "registry")}
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, check=True, timeout=120)


def test_the_example_and_the_properties_in_the_docs(system, server, tmp_path):
    with VideoWriter(tmp_path / "tour.mp4") as video:
        for index in range(10):
            video.write_frame(scene.render_image(), index / 10)
    [example] = read_doc_examples("gstreamer.md", "sh")
    environment = system.environment | {"SERVER": server.address}
    subprocess.run(["bash", "-c", example], cwd=tmp_path, env=environment, check=True, timeout=120)
    assert cv2.VideoCapture(str(tmp_path / "overlay.avi")).get(cv2.CAP_PROP_FRAME_COUNT) == 10
    listed = system.run_checked("gst-inspect-1.0", "tourwatch").partition("Element Properties")[2]
    names = set(re.findall(r"^  ([a-z-]+) *:", listed, re.M)) - {"name", "parent", "async-handling", "message-forward"}
    assert "camera" in names
    assert names <= set(re.findall(r"`([a-z-]+)`", (REPOSITORY_ROOT / "docs" / "gstreamer.md").read_text()))
