import json
import re
from datetime import datetime

import pytest

from tests.server.cli.commands import run_cli
from tests.server.connectors.programs import PASSWORD
from tests.tools import REPOSITORY_ROOT
from tourwatch_server.connectors.config import load_config
from tourwatch_server.connectors.messages import StateMessage

MANUAL = (REPOSITORY_ROOT / "docs/onvif-and-vms.md").read_text()
CAMERA_TABLE = '[cameras.gate]\nurl = "rtsp://gate.example/1"\n'
TRIGGER_TABLE = CAMERA_TABLE + '[triggers.a]\nurl = "http://vms.example"\n'


@pytest.fixture
def write_config(tmp_path):
    def write_config(text, encoding="utf-8"):
        (tmp_path / "watch.toml").write_text(text, encoding)
        return tmp_path / "watch.toml"

    return write_config


def run_check(path):
    exit_status, stdout, stderr = run_cli("watch", path, "--check")
    return exit_status, stdout + stderr


@pytest.mark.parametrize(
    "text",
    [
        (REPOSITORY_ROOT / "examples/watch.toml").read_text(),
        *re.findall(r"```toml\n(.*?)```", MANUAL, re.S),
        *(
            example if "[cameras.gate]" in example else CAMERA_TABLE + example
            for page in sorted((REPOSITORY_ROOT / "docs/vms").glob("*.md"))
            for example in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)
        ),
    ],
    ids=len,
)
def test_documented_examples_pass_the_check(write_config, text, monkeypatch):
    for name in ("CAMERA_PASSWORD", "MQTT_PASSWORD", "VMS_TOKEN", "VMS_PASSWORD"):
        monkeypatch.setenv(name, PASSWORD)
    exit_status, output = run_check(write_config(text))
    assert exit_status == 0
    assert output.startswith("gate: rtsp://gate.example at 5 fps")


def test_documented_state_message_matches_serialization():
    example = json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.S)[1])
    assert (
        StateMessage("gate", "3", "unavailable", "no_server", datetime.fromisoformat(example["time"])).to_dict()
        == example
    )


def test_byte_order_mark_and_crlf_are_accepted(write_config, tmp_path):
    (tmp_path / "secret.txt").write_bytes(f"{PASSWORD} \r\n".encode("utf-8-sig"))
    text = f'{CAMERA_TABLE}username = "a@b"\npassword = {{ file = "secret.txt" }}\n'
    endpoint = load_config(write_config(text.replace("\n", "\r\n"), "utf-8-sig")).cameras["gate"].endpoint
    assert (endpoint.username, endpoint.password) == ("a@b", f"{PASSWORD} ")
    with pytest.raises(ValueError, match="not in UTF-8"):
        load_config(write_config(text, "utf-16"))


def test_camera_values_override_defaults(write_config):
    cameras = load_config(
        write_config(
            '[defaults]\nusername = "all"\npassword = "shared"\nfps = 2\n'
            "settings = { sensitivity = 0.7, analysis_pixels = 0 }\n"
            f"{CAMERA_TABLE}fps = 8\nsettings.sensitivity = 0.5\n"
            'onvif = { url = "http://gate.example", password = "own" }\n'
            '[cameras.yard]\nurl = "rtsp://me:p@ss%23@yard.example/1?a=b"\n'
        )
    ).cameras
    gate, yard = cameras["gate"], cameras["yard"]
    assert (gate.fps, gate.get_setting_overrides()) == (8, {"sensitivity": 0.5, "analysis_pixels": 0})
    assert (gate.onvif_endpoint.username, gate.onvif_endpoint.password) == ("all", "own")
    assert (yard.fps, yard.endpoint.format_url_with_credentials()) == (2, "rtsp://me:p%40ss%23@yard.example/1?a=b")


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "cameras: this key is required"),
        (CAMERA_TABLE + 'pasword = "s3cr3t"', "cameras.gate.pasword: there is no such key"),
        (CAMERA_TABLE + "password = s3cr3t", "is not TOML"),
        (CAMERA_TABLE + "password = 53837", 'cameras.gate.password: give "text" in quotes'),
        (CAMERA_TABLE + 'password = "s3cr3t"', "cameras.gate: a password needs a username"),
        (CAMERA_TABLE + 'password = { env = "NOT_SET_ANYWHERE" }', "NOT_SET_ANYWHERE is not set"),
        (CAMERA_TABLE + 'password = { file = "absent" }', "absent: No such file"),
        (CAMERA_TABLE + f'username = "me"\npassword = "s3cr3t{"#" * 40}"', "the limit is 127"),
        (CAMERA_TABLE + "fps = 0", "cameras.gate.fps: Input should be greater"),
        (CAMERA_TABLE + "settings.sensitivity = 3", "cameras.gate.settings.sensitivity"),
        (CAMERA_TABLE + "settings.min_object_area = 0.5\n[defaults.settings]\nmax_object_area = 0.1", "object_area"),
        (CAMERA_TABLE + 'onvif.url = "gate.example"', "cameras.gate.onvif.url: give a URL like http://"),
        ('[cameras.gate]\nurl = "rtsp://me:12/s3cr3t@gate.example"', "belongs in `password`"),
        ('[cameras.gate]\nurl = "rtsp://me:s3cr3t#@gate.example"', "belongs in `password`"),
        ('[cameras.""]\nurl = "rtsp://gate.example"', "the camera id is empty"),
        (CAMERA_TABLE + '[server]\ntoken = "s3cr3t\\nline"', "the token must be one line"),
        (CAMERA_TABLE + '[server.tls]\nca = "absent.pem"', "server.tls.ca: there is no file"),
        (CAMERA_TABLE + '[server.tls]\nca = "watch.toml"', "server.tls: give PEM files"),
        (CAMERA_TABLE + '[server.tls]\nkey = """-----BEGIN KEY-----\ns3cr3t"""', "not its content"),
        (CAMERA_TABLE + '[json_lines]\npath = "absent/out.jsonl"', "in a directory that exists"),
        (CAMERA_TABLE + '[mqtt]\nurl = "mqtt://broker.example"\nprefix = "a/#"', "mqtt.prefix"),
        (CAMERA_TABLE + '[mqtt]\nurl = "mqtt://me:s3cr3t@broker.example"\ntls = {}', "must start with mqtts"),
        (CAMERA_TABLE + '[webhooks.a]\nurl = "http://me@vms.example"\ntoken = "s3cr3t"', "not both"),
        (TRIGGER_TABLE + 'profile = "Nx"', "triggers.a: profile must be one of frigate, nx_witness"),
        (TRIGGER_TABLE + 'profile = "zoneminder"', "needs cameras"),
        (TRIGGER_TABLE + 'profile = "zoneminder"\ncameras.gat = 7', "triggers.a.cameras.gat: there is no such camera"),
        (TRIGGER_TABLE + 'profile = "nx_witness"\ncameras.gate = "s3cr3t"', "the login needs a username"),
        (TRIGGER_TABLE + 'profile = "frigate"\nkinds = ["moton"]', "triggers.a.kinds"),
        (TRIGGER_TABLE + 'start.path = "/${camra}"', "start has no variable camra"),
        (TRIGGER_TABLE + 'start.path = "/a?s3cr3t"', "put parameters in query"),
        (TRIGGER_TABLE + 'start.body = "s3cr3t"', "body is not JSON"),
        (TRIGGER_TABLE + 'start.query.a = "s3cr3t$"', "a dollar sign as $$"),
        (TRIGGER_TABLE, "triggers.a.start: this key is required"),
    ],
)
def test_invalid_config_is_reported_without_leaking_secrets(write_config, text, expected_error):
    exit_status, output = run_check(write_config(text))
    assert exit_status == 1
    assert expected_error in output
    assert not re.search("s3cr3t|53837", output)
