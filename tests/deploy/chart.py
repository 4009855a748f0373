"""Renders the chart with the real Helm."""

import json
import subprocess

import yaml

from tests.programs import find_program
from tests.tools import REPOSITORY_ROOT

CHART = REPOSITORY_ROOT / "helm" / "tourwatch"
MULTI_REPLICA_VALUES = {"replicas": 2, "postgres": {"existingSecret": "database"}}


def find_deploy_tool(name):
    return find_program(name, "install-deploy-tools")


def run_helm(*arguments, **values):
    values_json = json.dumps({"image": {"repository": "example/tourwatch"}, **values})
    command = [find_deploy_tool("helm"), *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=values_json, capture_output=True, text=True)


def render_chart(release="tourwatch", **values):
    """Return the rendered objects, keyed by "Kind/name"."""
    process = run_helm("template", release, "--namespace", "site", **values)
    assert process.returncode == 0, process.stderr
    objects = [item for item in yaml.safe_load_all(process.stdout) if item]
    objects_by_name = {f"{item['kind']}/{item['metadata']['name']}": item for item in objects}
    assert len(objects_by_name) == len(objects)
    return objects_by_name
