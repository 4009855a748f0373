import base64
import re
import subprocess
import tomllib
from functools import cache

import cv2
import pytest
import yaml

from scripts.chart_schema import SCHEMA_PATH, render_schema
from tests.certificates import write_certificates
from tests.deploy.chart import MULTI_REPLICA_VALUES, render_chart, run_helm
from tests.programs import TOURWATCH_COMMAND
from tests.server.scenes import render_image
from tests.tools import REPOSITORY_ROOT, read_doc_examples
from tourwatch import Client, Tls
from tourwatch_server.config import ServerConfig
from tourwatch_server.connectors.config import load_config as load_watch_config

GATE = {"url": "rtsp://127.0.0.1/gate", "username": "viewer", "password": {"env": "GATE_PASSWORD"}, "fps": 5}
WATCH_VALUES = {
    "enabled": True,
    "secrets": ["cameras"],
    "config": {
        "cameras": {'the "gate"': GATE | {"onvif": {"url": "http://127.0.0.1", "tour": {"stops": [{"preset": 3}]}}}},
        "defaults": {"settings": {"analysis_pixels": 0}},
        "triggers": {"vms": {"profile": "zoneminder", "url": "http://127.0.0.1", "cameras": {'the "gate"': 7}}},
    },
    "extraVolumes": [{"name": "camera-ca", "configMap": {"name": "camera-ca"}}],
    "extraVolumeMounts": [{"name": "camera-ca", "mountPath": "/etc/camera-ca"}],
}
VARIANTS = {
    "default": {},
    "open": {
        "auth": {"tokens": False, "allowUnauthenticated": True},
        "persistence": {"existingClaim": "mine"},
        "site": {"image": "example/site:7"},
    },
    "everything": {
        **MULTI_REPLICA_VALUES,
        "config": {"max_queued_bytes": 2**30, "memory_budget": "2GB", "defaults": {"sensitivity": 0.6}},
        "tls": {"existingSecret": "certificate", "mutual": True},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "video"},
        "tolerations": [{"key": "video", "operator": "Exists"}],
        "podAnnotations": {"team": "security"},
        "service": {"type": "LoadBalancer", "grpcPort": 443, "annotations": {"internal": "true"}},
        "networkPolicy": {"allowFrom": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]},
        "watch": WATCH_VALUES,
        "site": {"volume": {"configMap": {"name": "site"}}, "prune": True},
        "extraVolumes": [{"name": "backups", "persistentVolumeClaim": {"claimName": "backups"}}],
        "extraVolumeMounts": [{"name": "backups", "mountPath": "/backups"}],
        "monitoring": {"serviceMonitor": True, "rules": True, "dashboard": True, "labels": {"release": "metrics"}},
    },
}
for_each_variant = pytest.mark.parametrize("variant", VARIANTS)


@cache
def render_variant(variant):
    return render_chart(**VARIANTS[variant])


def get_pods(objects):
    workloads = [item for item in objects.values() if item["kind"] in ("Pod", "Deployment", "StatefulSet", "Job")]
    return [item["spec"].get("template", item) for item in workloads]


def parse_server_config(objects):
    return ServerConfig(**tomllib.loads(objects["ConfigMap/tourwatch"]["data"]["serve.toml"]))


@for_each_variant
def test_lint(variant):
    process = run_helm("lint", "--strict", **VARIANTS[variant])
    assert process.returncode == 0, process.stdout


@for_each_variant
def test_objects_match_the_kubernetes_schemas(variant):
    validator = pytest.importorskip("kubernetes_validate", reason="the lint extra is not installed")
    for item in render_variant(variant).values():
        if not item["apiVersion"].startswith("monitoring.coreos.com"):
            validator.validate(item, "1.34", strict=True)


@for_each_variant
def test_pods_are_restricted_and_mounts_match_volumes(variant):
    for pod in (item["spec"] for item in get_pods(render_variant(variant))):
        (container,) = pod["containers"]
        assert (pod["enableServiceLinks"], pod["automountServiceAccountToken"]) == (False, False)
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert {item["name"] for item in container["volumeMounts"]} == {item["name"] for item in pod["volumes"]}


def test_one_replica_has_a_volume_and_tokens_and_no_proxy():
    objects = render_variant("default")
    config = parse_server_config(objects)
    assert (config.has_tokens, config.require_camera_header, config.state) == (True, False, "/var/lib/tourwatch/state")
    assert objects["PersistentVolumeClaim/tourwatch-state"]["metadata"]["annotations"]["helm.sh/resource-policy"]
    assert objects["Service/tourwatch"]["spec"]["selector"]["app.kubernetes.io/component"] == "server"
    assert len(set(objects["Secret/tourwatch-tokens"]["data"].values())) == 2
    assert not [name for name in objects if "proxy" in name]


def test_several_replicas_take_grpc_calls_only_through_the_proxy():
    objects = render_variant("everything")
    assert parse_server_config(objects).require_camera_header
    assert objects["Service/tourwatch"]["spec"]["selector"]["app.kubernetes.io/component"] == "proxy"
    own, others = objects["NetworkPolicy/tourwatch-server"]["spec"]["ingress"]
    assert own["from"][0]["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "tourwatch"
    assert others == {"ports": [{"port": "http"}], "from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}


def test_options_reach_the_server():
    config = parse_server_config(render_variant("everything"))
    assert (config.max_queued_bytes, config.memory_budget, config.defaults.sensitivity) == (2**30, 2 * 10**9, 0.6)


def test_the_schema_is_up_to_date():
    assert SCHEMA_PATH.read_text() == render_schema(), "run python scripts/chart_schema.py"


def test_extra_volumes_reach_only_their_own_pods():
    objects = render_variant("everything")
    for name, expected_volume in (("StatefulSet/tourwatch", "backups"), ("Deployment/tourwatch-watch", "camera-ca")):
        volume_names = {item["name"] for item in objects[name]["spec"]["template"]["spec"]["volumes"]}
        assert volume_names & {"backups", "camera-ca"} == {expected_volume}


def test_the_site_job_applies_a_config_map_over_mutual_tls(tmp_path, start_server):
    certificates = write_certificates(tmp_path, ["tourwatch.site.svc"], loopback=False)
    (tmp_path / "write-token").write_text("token\n")
    server = start_server(
        write_token="token", tls_cert=certificates.certificate, tls_key=certificates.key, tls_client_ca=certificates.ca
    )
    # The kubelet's layout of a ConfigMap volume.
    data_directory = tmp_path / "site" / "..2030_01_02"
    data_directory.mkdir(parents=True)
    (data_directory / "gate.toml").write_text('[[presets]]\nid = "north"\nreference = "north.png"')
    cv2.imwrite(data_directory / "north.png", render_image())
    (tmp_path / "site" / "..data").symlink_to(data_directory.name)
    for name in ("gate.toml", "north.png"):
        (tmp_path / "site" / name).symlink_to(f"..data/{name}")
    (container,) = render_variant("everything")["Job/tourwatch-site"]["spec"]["template"]["spec"]["containers"]
    arguments = [
        re.sub(r"/etc/tourwatch/\w+|^(?=/site)", str(tmp_path), argument).replace("tourwatch:443", server.address)
        for argument in container["args"]
    ]
    with Client(server.address, token="token", tls=Tls(*certificates, "tourwatch.site.svc")) as client:
        client.register_pose("omitted", "view")
        subprocess.run([*TOURWATCH_COMMAND, *arguments], check=True)
        assert [camera.id for camera in client.list_cameras()] == ["gate"]
        assert [preset.id for preset in client.list_presets("gate")] == ["north"]


def test_a_site_image_replaces_only_the_image_of_the_job():
    objects = render_variant("open")
    assert {
        pod["spec"]["containers"][0]["name"]: pod["spec"]["containers"][0]["image"] for pod in get_pods(objects)
    } == {
        "server": "example/tourwatch:0.2.0",
        "check": "example/tourwatch:0.2.0",
        "apply": "example/site:7",
    }
    (container,) = objects["Job/tourwatch-site"]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["config", "apply", "/site", "--server=tourwatch:50051"]
    assert "Job/tourwatch-site" not in render_variant("default")


@pytest.mark.parametrize(("budget", "size"), [("4GB", 4 * 10**9), ("3.5 GiB", 7 * 2**29), (2 * 10**9, 2 * 10**9)])
def test_a_budget_below_the_limit_reaches_the_server(budget, size):
    assert parse_server_config(render_chart(config={"memory_budget": budget})).memory_budget == size


def test_the_rendered_watch_config_loads(tmp_path, monkeypatch):
    write_certificates(tmp_path)
    text = base64.b64decode(render_variant("everything")["Secret/tourwatch-watch"]["data"]["watch.toml"]).decode()
    (tmp_path / "watch.toml").write_text(text.replace("/etc/tourwatch/tls", str(tmp_path)))
    monkeypatch.setenv("WRITE_TOKEN", "token")
    monkeypatch.setenv("GATE_PASSWORD", "password")
    config = load_watch_config(tmp_path / "watch.toml")
    assert (config.server.target, config.server.tls.server_name) == ("tourwatch:443", "tourwatch.site.svc")
    assert list(config.cameras) == ['the "gate"']
    assert config.cameras['the "gate"'].onvif.tour.stops[0].preset == "3"
    assert config.triggers["vms"].cameras['the "gate"'].get_secret_value() == "7"


def test_the_schema_accepts_the_documented_watch_configs():
    pages = ["onvif-and-vms.md", "cameras.md", *(REPOSITORY_ROOT / "docs" / "vms").glob("*.md")]
    examples = [example for page in pages for example in read_doc_examples(page, "toml")]
    assert len(examples) >= 10
    for example in [*examples, (REPOSITORY_ROOT / "examples" / "watch.toml").read_text()]:
        config = tomllib.loads(example)
        config.pop("server", None)
        for camera in config.get("cameras", {}).values():
            camera.setdefault("url", GATE["url"])
        render_chart(watch={"config": config})


def test_the_longest_release_name_gives_valid_names():
    assert max(len(name.partition("/")[2]) for name in render_chart("a" * 53, **VARIANTS["everything"])) <= 63


def test_the_documented_values_render():
    for example in read_doc_examples("kubernetes.md", "yaml"):
        assert "StatefulSet/tourwatch" in render_chart(**yaml.safe_load(example))


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"image": {"repository": "example/tourwatch", "tag": 20270104}}, "put it in quotes"),
        ({"config": {"memory_budget": "4.5GB"}}, "below resources.limits.memory"),
        ({"config": {"memory_budget": 2**30}, "resources": {"limits": {"memory": "900M"}}}, "below resources"),
        ({"config": {"defaults": {"sensitivty": 0.6}}}, "sensitivty"),
        ({"replicas": 2}, "set postgres.existingSecret"),
        ({"replicas": 0}, "replicas"),
        ({"replica": 2}, "replica"),
        ({**MULTI_REPLICA_VALUES, "persistence": {"existingClaim": "mine"}}, "choose one"),
        ({"tls": {"mutual": True}}, "set tls.existingSecret"),
        ({"auth": {"tokens": False}}, "anyone could see"),
        ({"auth": {"tokens": False, "allowUnauthenticated": True, "existingSecret": "mine"}}, "auth.tokens=true"),
        ({"networkPolicy": {"enabled": False, "allowFrom": [{"podSelector": {}}]}}, "networkPolicy.enabled=true"),
        ({"service": {"grpcPort": 8080}}, "must differ"),
        ({"monitoring": {"rules": True}}, "monitoring.serviceMonitor"),
        ({"watch": {"enabled": True}}, "at least one camera"),
        ({"watch": {"config": {"server": {}}}}, "leave it out"),
        ({"config": {"write_token": "in a ConfigMap"}}, "write_token"),
        ({"config": {"defaults": {"sensitivity": 6}}}, "/config/defaults/sensitivity"),
        ({"config": {"defaults": {"algorithm": "mog2"}}}, "/config/defaults/algorithm"),
        ({"config": {"defaults": {"analysis_pixels": 5}}}, "/config/defaults/analysis_pixels"),
        ({"config": {"history_bytes": 0}}, "/config/history_bytes"),
        ({"config": {"history_bytes": "2 gigs"}}, "/config/history_bytes"),
        ({"watch": {"config": {"mqqt": {}}}}, "mqqt"),
        ({"watch": {"config": {"cameras": {"gate": GATE | {"fps": 500}}}}}, "/cameras/gate/fps"),
        ({"watch": {"config": {"cameras": {"gate": GATE | {"settings": {"lern": False}}}}}}, "lern"),
        ({"watch": {"config": {"cameras": {"gate": GATE | {"password": {"environment": "A"}}}}}}, "environment"),
        ({"watch": {"config": {"cameras": {"gate": GATE | {"screen_masks": [[[0, 0], [9, 0], [1, 1]]]}}}}}, "/0/1/0"),
        ({"watch": {"config": {"cameras": {"gate": {"fps": 5}}}}}, "url"),
        ({"watch": {"config": {"triggers": {"vms": {"url": "http://vms", "profile": "frigat"}}}}}, "/vms/profile"),
        ({"watch": {"config": {"triggers": {"vms": {"url": "http://vms"}}}}}, "start"),
        ({"watch": {"extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}]}}, "add it to the extraVolumes"),
        ({"extraVolumes": [{"name": "state", "emptyDir": {}}]}, "/extraVolumes/0/name"),
        ({"site": {"image": "example/site:7", "volume": {"emptyDir": {}}}}, "choose one"),
        ({"site": {"prune": True}}, "set site.image or site.volume"),
    ],
)
def test_invalid_values_are_rejected(values, reason):
    process = run_helm("template", "tourwatch", **values)
    assert process.returncode != 0
    assert reason in process.stderr
