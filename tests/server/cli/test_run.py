import json
import shutil
import signal
import subprocess
import threading

import av
import cv2
import numpy as np
import pytest

from tests.certificates import write_certificates
from tests.programs import TOURWATCH_COMMAND, wait_until
from tests.server.cli.commands import expect_error, expect_success, read_json_lines, read_masks, run_cli
from tests.server.connectors.programs import USERNAME
from tests.server.video.clips import ESCAPED_PASSWORD, publish_stream, serve_rtsp_camera, write_clip, write_images
from tourwatch import Client
from tourwatch_server.simulator import Tour, VirtualCamera, create_street_presets

FRAME_COUNT = 30
LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """In CDnet layout, numbered from 101. At 5 fps, a person crosses the left half from frame 116 on."""
    directory, camera, pose = tmp_path_factory.mktemp("scene"), VirtualCamera(), create_street_presets(1)["preset-1"]
    camera.add_actor("person", pose, [(3, 0.1, 0.8), (6, 0.4, 0.8)], height=0.3)
    frames = dict(enumerate(Tour.create_fixed(camera, pose).render_frames(FRAME_COUNT), start=101))
    write_images(directory / "input", {f"in{number:06}.jpg": frame.image for number, frame in frames.items()})
    write_images(directory / "groundtruth", {f"gt{number:06}.png": frame.labels for number, frame in frames.items()})
    (directory / "temporalROI.txt").write_text("111 130")
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_scene(scene, output_directory):
    return lambda *options: expect_success("run", scene, "--out", output_directory, "--fps", 5, *options)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def count_overlay_frames(output_directory):
    with av.open(output_directory / "overlay.mp4") as container:
        return sum(1 for _ in container.decode())


def wait_for_masks(output_directory, count):
    wait_until(lambda: len(list(output_directory.glob("masks/*"))) >= count, 120)


def test_an_image_directory_produces_masks_results_events_and_an_overlay(run_scene, scene, output_directory):
    assert f"Frames:  {FRAME_COUNT} " in run_scene()
    results = read_json_lines(output_directory / "results.jsonl")
    assert [output_directory / result["mask"] for result in results] == sorted((output_directory / "masks").iterdir())
    assert [(result["frame"], result["file"], result["timestamp"]) for result in results[:2]] == [
        (101, "in000101.jpg", 0),
        (102, "in000102.jpg", 0.2),
    ]
    for result, mask in zip(results, read_masks(output_directory), strict=True):
        assert mask.shape == (240, 320)
        assert set(np.unique(mask)) <= ({0, 255} if result["status"] == "ok" else {85})
    assert json.loads(expect_success("score", output_directory, scene, "--json"))["mean"]["f_measure"] > 0.7
    started, ended = read_json_lines(output_directory / "events.jsonl")
    assert (started["kind"], started["phase"], ended["phase"], ended["id"]) == (
        "motion",
        "started",
        "ended",
        started["id"],
    )
    assert ended["end_reason"] == "no_longer_observed"
    assert 116 <= started["frame"] <= 120
    assert started["image"] == ended["image"] == "events/1.jpg"
    assert cv2.imread(output_directory / "events/1.jpg").shape == (240, 320, 3)
    assert json.loads((output_directory / "events/1.json").read_text())["blobs"]
    assert len(json.loads((output_directory / "presets.json").read_text())["presets"]) == 1
    assert count_overlay_frames(output_directory) == FRAME_COUNT


def test_discovered_presets_file_configures_the_next_run(tmp_path, output_directory):
    frames = list(Tour(VirtualCamera(), create_street_presets(3), fps=5).render_frames(rounds=2))
    clip = write_clip(
        tmp_path / "tour.mp4", [frame.image for frame in frames], [frame.time for frame in frames], preset="ultrafast"
    )
    expect_success("run", clip, "--out", output_directory, "--no-overlay")
    assert not (output_directory / "overlay.mp4").exists()
    setup = json.loads((output_directory / "presets.json").read_text())
    assert len(setup["presets"]) == 3
    for preset in setup["presets"]:
        preset["id"] = "my " + preset["id"]
    (output_directory / "mine.json").write_text(json.dumps(setup))

    expect_success("run", clip, "--out", tmp_path / "next", "--setup", output_directory / "mine.json", "--no-discover")
    first, second = (
        read_json_lines(directory / "results.jsonl") for directory in (output_directory, tmp_path / "next")
    )
    dwell_indexes = [index for index in range(len(frames)) if index % 14 == 8]
    assert [second[index]["preset"] for index in dwell_indexes] == [
        "my " + first[index]["preset"] for index in dwell_indexes
    ]
    assert "is an input" in expect_error(
        "run", clip, "--out", output_directory, "--setup", output_directory / "mine.json"
    )


def test_unreadable_images_get_placeholder_masks_at_their_indexes(scene, tmp_path, output_directory):
    directory = shutil.copytree(scene / "input", tmp_path / "images")
    paths = sorted(directory.iterdir())
    paths[0].write_bytes(b"")
    paths[20].write_bytes(paths[20].read_bytes()[:3000])
    paths[-1].write_bytes(b"junk")
    expect_success("run", directory, "--out", output_directory, "--preset", "gate")
    results, masks = read_json_lines(output_directory / "results.jsonl"), read_masks(output_directory)
    assert [index for index, result in enumerate(results) if result["status"] == "bad_frame"] == [0, 20, 29]
    assert "damaged" in results[20]["reason"]
    assert all(np.array_equal(masks[index], np.full((240, 320), 85)) for index in (0, 20, 29))
    assert results[21]["status"] == "ok"
    assert count_overlay_frames(output_directory) == FRAME_COUNT


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "zones.json",
            json.dumps({"zones": [{"name": "road", "kind": "exclude", "polygon": LEFT_HALF}]}).encode("utf-16"),
        ),
        ("masks.toml", f"screen_masks = [{LEFT_HALF}]".encode("utf-8-sig")),
    ],
    ids=["zone", "screen mask"],
)
def test_an_exclude_zone_or_a_screen_mask_suppresses_blobs(run_scene, tmp_path, output_directory, name, content):
    (tmp_path / name).write_bytes(content)
    run_scene("--preset", "gate", "--zones", tmp_path / name)
    results = read_json_lines(output_directory / "results.jsonl")
    assert results[-1]["status"] == "ok"
    assert not any(result["blobs"] for result in results)


def test_events_name_their_zone(run_scene, tmp_path, output_directory):
    (tmp_path / "zones.json").write_text(json.dumps({"zones": [{"name": "door", "polygon": LEFT_HALF}]}))
    run_scene("--preset", "gate", "--setup", tmp_path / "zones.json")
    assert {(event["preset"], event["zone"]) for event in read_json_lines(output_directory / "events.jsonl")} == {
        ("gate", "door")
    }


def test_a_remote_server_gives_the_same_masks_and_keeps_only_a_named_camera(
    run_scene, start_server, output_directory, tmp_path
):
    server = start_server(write_token="letmein")
    (tmp_path / "token").write_text("letmein\n")
    options = ("--preset", "gate", "--algorithm", "mode_tracking", "--set", "sensitivity=0.6", "--set", "colour=false")
    server_options = ("--server", server.address, "--token-file", tmp_path / "token")
    run_scene(*options)
    local_masks = read_masks(output_directory)
    run_scene(*options, *server_options)
    assert np.array_equal(read_masks(output_directory), local_masks)
    run_scene(*options, *server_options, "--camera", "yard")
    with Client(server.address, token="letmein") as client:
        (camera,) = client.list_cameras()
    assert camera.id == "yard"
    assert camera.settings == {
        "algorithm": "mode_tracking",
        "sensitivity": 0.6,
        "colour": False,
        "discover_presets": False,
    }


def test_a_kept_camera_matches_its_presets_without_discovery(run_scene, server, output_directory):
    server_options = ("--server", server.address, "--camera", "yard")
    run_scene(*server_options, "--preset", "gate", "--max-frames", 10)
    run_scene(*server_options, "--no-discover", "--max-frames", 10)
    last_result = read_json_lines(output_directory / "results.jsonl")[-1]
    assert (last_result["status"], last_result["preset"]) == ("ok", "gate")


def test_run_connects_with_mutual_tls(run_scene, start_server, output_directory, tmp_path):
    ca, certificate, key = write_certificates(tmp_path)
    server = start_server(tls_cert=certificate, tls_key=key, tls_client_ca=ca)
    run_scene(
        "--server", server.address, "--tls-ca", ca, "--tls-cert", certificate, "--tls-key", key, "--max-frames", 3
    )
    assert len(read_masks(output_directory)) == 3


def test_a_rerun_replaces_only_files_in_the_manifest(run_scene, output_directory):
    run_scene("--preset", "gate")
    (output_directory / "masks" / "notes.txt").write_text("mine")
    run_scene("--preset", "gate", "--max-frames", 3, "--no-overlay")
    assert [path.name for path in sorted((output_directory / "masks").iterdir())] == [
        *(f"bin00010{number}.png" for number in (1, 2, 3)),
        "notes.txt",
    ]
    assert not (output_directory / "overlay.mp4").exists()


@pytest.mark.parametrize("name", ["masks/bin000001.png", "overlay.mp4", "presets.json"])
def test_an_unlisted_file_with_an_output_name_is_an_error(scene, output_directory, name):
    (output_directory / "masks").mkdir(parents=True)
    (output_directory / name).write_text("mine")
    assert "not written by tourwatch" in expect_error("run", scene, "--out", output_directory)
    assert read_files(output_directory) == {output_directory / name: b"mine"}


def test_an_edited_presets_file_is_not_replaced(run_scene, scene, output_directory):
    run_scene("--preset", "gate", "--max-frames", 2)
    (output_directory / "presets.json").write_text(
        (output_directory / "presets.json").read_text().replace("gate", "door")
    )
    assert "has been edited" in expect_error("run", scene, "--out", output_directory)
    assert "door" in (output_directory / "presets.json").read_text()


def test_a_run_that_cannot_start_preserves_the_previous_output(run_scene, scene, output_directory, tmp_path):
    run_scene("--preset", "gate", "--max-seconds", 1)
    assert len(read_masks(output_directory)) == 5
    files_before = read_files(output_directory)
    (tmp_path / "1.jpg").write_bytes(b"junk")
    (tmp_path / "bad.json").write_text('{"zones": [{"name": "a", "polygon": [[0, 0], [1, 1], [0, 1]], "kin": 1}]}')
    for arguments, expected_message in [
        ([tmp_path / "missing.mp4"], "no file or directory"),
        ([tmp_path], "no frame could be read"),
        ([output_directory / "overlay.mp4"], "is an input"),
        ([output_directory / "masks"], "is an input"),
        ([scene, "--set", "sensitivity=7"], "sensitivity is '7'"),
        ([scene, "--set", "sensitivty=1"], "sensitivty: there is no such key"),
        ([scene, "--set", "colour"], "NAME=VALUE"),
        ([scene, "--algorithm", "mog2"], "mode_tracking"),
        ([scene, "--fps", "0"], "above 0"),
        ([scene, "--fps", "1", "--interval", "1"], "not both"),
        ([scene, "--no-discover"], "--preset"),
        ([scene, "--set", "discover_presets=false"], "--preset"),
        ([scene, "--setup", tmp_path / "gone.json"], "gone.json: No such file"),
        ([scene, "--setup", tmp_path / "1.jpg"], "1.jpg"),
        ([scene, "--preset", "a", "--setup", tmp_path / "bad.json"], "zones.0.kin"),
    ]:
        assert expected_message in expect_error("run", *arguments, "--out", output_directory)
    assert read_files(output_directory) == files_before


def test_sigint_leaves_valid_files(scene, tmp_path, output_directory):
    for number in range(5000):
        (tmp_path / f"{number}.jpg").symlink_to(scene / "input" / f"in{101 + number % FRAME_COUNT:06}.jpg")
    command = [*TOURWATCH_COMMAND, "run", tmp_path, "--out", output_directory, "--preset", "gate"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_for_masks(output_directory, 10)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert (
        len(read_json_lines(output_directory / "results.jsonl"))
        == len(read_masks(output_directory))
        == count_overlay_frames(output_directory)
        < 5000
    )
    assert (
        cv2.imread(
            output_directory / json.loads((output_directory / "presets.json").read_text())["presets"][0]["reference"]
        )
        is not None
    )


def test_a_live_source_has_a_default_output_limit_and_its_password_is_redacted(tmp_path, output_directory, monkeypatch):
    monkeypatch.setattr("tourwatch_server.cli.run.command._DEFAULT_LIVE_OUTPUT_MB", 0.1)
    with serve_rtsp_camera(tmp_path, tune="zerolatency") as (url, _):
        result = run_cli("run", url, "--out", output_directory, "--preset", "gate")
    assert (result.exit_status, result.stderr) == (0, "Stopped at 0.1 MB; --max-output-mb allows more.\n")
    assert 5 < len(read_masks(output_directory)) == count_overlay_frames(output_directory) < 25
    assert ESCAPED_PASSWORD.encode() not in b"".join([result.stdout.encode(), *read_files(output_directory).values()])


@pytest.mark.parametrize("reconnect_seconds", [0, 1])
def test_a_permanent_disconnection_is_an_error_that_leaves_valid_files(tmp_path, output_directory, reconnect_seconds):
    with serve_rtsp_camera(tmp_path, tune="zerolatency") as (url, disconnect_event):
        threading.Thread(
            target=lambda: (wait_for_masks(output_directory, 3), disconnect_event.set()), daemon=True
        ).start()
        line = expect_error("run", url, "--out", output_directory, "--preset", "gate", "--reconnect", reconnect_seconds)
    assert "disconnected" in line
    assert ESCAPED_PASSWORD not in line
    assert (
        len(read_json_lines(output_directory / "results.jsonl"))
        == len(read_masks(output_directory))
        == count_overlay_frames(output_directory)
    )
    assert (output_directory / "presets.json").exists()


def test_a_reconnected_stream_continues_after_a_timestamp_gap(tmp_path, output_directory):
    with serve_rtsp_camera(tmp_path, tune="zerolatency") as (url, disconnect_event):
        command = [*TOURWATCH_COMMAND, "run", url, "--out", output_directory, "--preset", "gate"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for_masks(output_directory, 3)
                disconnect_event.set()
                assert "retrying" in process.stderr.readline()
                with publish_stream(url.replace(f"{USERNAME}:{ESCAPED_PASSWORD}@", ""), tune="zerolatency"):
                    wait_for_masks(
                        output_directory, len(list(output_directory.glob("masks/*"))) + 30
                    )  # more than can have been in flight
            finally:
                process.terminate()
    intervals = np.diff([result["timestamp"] for result in read_json_lines(output_directory / "results.jsonl")])
    assert intervals.min() >= 0
    assert intervals.max() > 0.15


@pytest.mark.parametrize("interval", [40, 100])
def test_a_time_lapse_interval_that_resembles_milliseconds_is_accepted(scene, output_directory, interval):
    expect_success("run", scene / "input", "--out", output_directory, "--interval", interval, "--no-overlay")
    results = read_json_lines(output_directory / "results.jsonl")
    assert [result["timestamp"] for result in results] == [index * interval for index in range(FRAME_COUNT)]
    assert {result["status"] for result in results[5:]} == {"ok"}
