import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import CHART, find_deploy_tool, render_chart
from tests.tools import REPOSITORY_ROOT
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.config import ServerConfig
from tourwatch_server.events.health_states import FAULT_STATES

CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
METRICS_DOC = REPOSITORY_ROOT / "docs" / "metrics.md"


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    """The type of each metric of a real server."""
    with EmbeddedServer(ServerConfig(listen="127.0.0.1:0", state=tmp_path_factory.mktemp("state"))) as server:
        families = list(server.service.context.metrics.registry.collect())
    return {item.name + ("_total" if item.type == "counter" else ""): item.type for item in families}


def run_promtool(*arguments):
    process = subprocess.run([find_deploy_tool("promtool"), *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def test_alerts_fire_when_they_should(tmp_path):
    objects = render_chart(monitoring={"serviceMonitor": True, "rules": True})
    (relabelling,) = objects["ServiceMonitor/tourwatch"]["spec"]["endpoints"][0]["relabelings"]
    assert relabelling == {"targetLabel": "job", "replacement": "site/tourwatch"}
    (tmp_path / "rules.yaml").write_text(yaml.dump(objects["PrometheusRule/tourwatch"]["spec"]))
    run_promtool("test", "rules", shutil.copy(CASES, tmp_path))
    assert set(re.findall(r"Tourwatch\w+", CASES.read_text())) == {rule["alert"] for rule in RULES}


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "5m")} for n, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    run_promtool("check", "rules", tmp_path / "rules.yaml")


def test_alerts_and_dashboard_reference_existing_metrics(metrics):
    text = " ".join(QUERIES + [rule["expr"] for rule in RULES])
    assert {name.removesuffix("_bucket") for name in re.findall(r"(?:tourwatch|process)_\w+", text)} <= set(metrics)
    assert set("|".join(re.findall(r'state=~?"(.+?)"', text)).split("|")) == set(FAULT_STATES)


def test_the_docs_list_every_metric_and_alert(metrics):
    listed = dict(re.findall(r"^\| `(tourwatch_\w+)` \| (\w+) ", METRICS_DOC.read_text(), re.M))
    assert listed == {name: kind for name, kind in metrics.items() if name.startswith("tourwatch_")}
    assert re.findall(r"^\| `(Tourwatch\w+)`", METRICS_DOC.read_text(), re.M) == [rule["alert"] for rule in RULES]
