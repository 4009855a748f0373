"""Runs the examples of docs/sdk.md and docs/api.md."""

import base64
import json
import os
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from tests.server.scenes import render_image
from tests.tools import REPOSITORY_ROOT, TOOLS_DIRECTORY, read_doc_examples

LAST_BOX = [100 + 3 * 9, 100, 20, 50]
IMAGES = [render_image(noise=n) for n in range(30)] + [
    render_image((100 + 3 * n, 100, 20, 50), noise=n) for n in range(10)
]
PATH = f"{TOOLS_DIRECTORY}/nodejs/bin:{os.environ['PATH']}:{TOOLS_DIRECTORY}/grpcurl/bin"
NODE_MODULES = TOOLS_DIRECTORY / "node-example" / "node_modules"


@pytest.fixture
def run_shell(server, tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "examples").symlink_to(REPOSITORY_ROOT / "examples")
    for index, image in enumerate(IMAGES):
        cv2.imwrite(str(tmp_path / "frames" / f"{index:02}.jpg"), image)
    environment = os.environ | {"PATH": PATH, "SERVER": server.address, "NODE_PATH": str(NODE_MODULES)}
    return lambda script: subprocess.check_output(
        ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, text=True, timeout=120
    )


def test_the_sdk_examples(server, capsys):
    namespace = {"images": IMAGES}
    for code in read_doc_examples("sdk.md", "python"):
        exec(code.replace("127.0.0.1:50051", server.address), namespace)
    assert cv2.boundingRect(namespace["mask"]) == pytest.approx(LAST_BOX, abs=3)
    output = capsys.readouterr().out
    assert "motion started north drive" in output
    assert output.count("Verdict(camera='yard'") == len(IMAGES)


@pytest.mark.skipif(not shutil.which("grpcurl", path=PATH), reason="no grpcurl; .ci/install-api-tools installs it")
def test_the_grpcurl_session(run_shell, tmp_path):
    output = run_shell(read_doc_examples("api.md", "sh")[0])
    assert "tourwatch.v1.BackgroundSubtraction.SubmitFrame" in output
    assert output.count('"verdict"') == len(IMAGES)
    png = base64.b64decode(json.loads((tmp_path / "verdict.json").read_text())["verdict"]["mask"]["data"])
    assert cv2.boundingRect(cv2.imdecode(np.frombuffer(png, np.uint8), 0)) == pytest.approx(LAST_BOX, abs=3)


@pytest.mark.skipif(not NODE_MODULES.exists(), reason="no gRPC for Node.js; .ci/install-api-tools installs it")
def test_the_node_client(run_shell, client):
    first, *_, last = map(json.loads, run_shell(read_doc_examples("api.md", "sh")[1]).splitlines())
    assert (first["status"], last["status"]) == ("STATUS_LEARNING", "STATUS_OK")
    assert list(last["boxes"][0].values()) == pytest.approx(LAST_BOX, abs=3)
    assert last["foreground"] == np.count_nonzero(client.get_mask("yard", "fixed").array)
