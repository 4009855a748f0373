import json
import re
import signal
import subprocess
import sys
import time
import urllib.request

import cv2

from tests.server.cli.commands import expect_success, read_json_lines
from tourwatch import Client


def test_demo_discovers_the_presets_and_beats_mog2_with_reproducible_scores(tmp_path):
    stdout = expect_success("demo", "--out", tmp_path, "--rounds", 2)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["tourwatch"]["f_measure"] > max(0.7, 2 * scores["MOG2"]["f_measure"])
    assert scores["MOG2"]["recall"] > 0.3
    assert json.loads(expect_success("score", tmp_path, tmp_path, "--json"))["mean"] == scores["tourwatch"]
    assert f"{scores['MOG2']['f_measure']:.3f}" in stdout
    assert "Presets: 4 " in stdout
    assert "motion" in {event["kind"] for event in read_json_lines(tmp_path / "events.jsonl")}
    assert [cv2.imread(path).shape for path in (tmp_path / "pictures").iterdir()] == 4 * [(720, 960, 3)]
    assert cv2.VideoCapture(tmp_path / "comparison.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 192
    alarm_kinds = [path.stem.partition("-")[2] for path in (tmp_path / "alarms").iterdir() if cv2.imread(path).any()]
    assert [alarm_kinds.count(kind) for kind in ("line_crossed", "object_left", "object_removed")] == [4, 1, 1]
    assert "fence, left_to_right" in stdout
    assert "line_crossed" not in stdout.split("disarmed")[1]
    assert re.search(r"entrance is scheduled .* is armed now\n.*dock is scheduled .* is not armed now", stdout)
    assert "motion (entrance, " in stdout
    assert "(dock" not in stdout
    assert "Yard is held" in stdout


def test_serve_option_prints_its_addresses_and_runs_until_sigint(tmp_path):
    command = [sys.executable, "-m", "tourwatch_server", "demo", "--serve"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            http_address, grpc_address = (
                re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0] for _ in range(2)
            )
            with Client(grpc_address) as client:
                deadline = time.monotonic() + 30
                while not client.list_presets("demo"):
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
            with urllib.request.urlopen(f"http://{http_address}/metrics") as response:
                assert b'camera="demo"' in response.read()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not list(tmp_path.iterdir())
