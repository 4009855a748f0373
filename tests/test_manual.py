"""The manual as a whole, and the examples of pages that have no test of their own."""

import re
from urllib.parse import unquote

import pytest

from scripts.settings_page import render_page
from tests.server.cli.commands import expect_success
from tests.server.scenes import render_image
from tests.tools import REPOSITORY_ROOT, read_doc_examples
from tourwatch.v1 import background_subtraction_pb2
from tourwatch_server.config import load_config

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]


def read_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_settings_page_is_up_to_date():
    assert (REPOSITORY_ROOT / "docs/settings.md").read_text() == render_page()


def test_the_settings_page_gives_the_default_state_of_serve():
    assert f"| `state` | `{load_config([]).state}` |" in render_page()


def test_every_rpc_has_a_command_or_a_button_that_exists():
    table = (REPOSITORY_ROOT / "docs/api.md").read_text().partition("## Without a program")[2].partition("##")[0]
    (service,) = background_subtraction_pb2.DESCRIPTOR.services_by_name.values()
    assert sorted(re.findall(r"`([A-Z]\w+)`", table)) == sorted(service.methods_by_name)
    for command, option in re.findall(r"`tourwatch ([a-z ]+?)(?: (--[a-z]+))?`", table):
        assert option in expect_success(*command.split(), "--help")
    scripts = "".join(path.read_text() for path in REPOSITORY_ROOT.glob("server/**/console/static/*.js"))
    assert set(re.findall(r"\*\*(.+?)\*\*", table)) <= set(re.findall(r'createButton\("(.+?)"', scripts))


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    "path", [*PAGES, *sorted((REPOSITORY_ROOT / "docs/vms").glob("*.md"))], ids=lambda path: path.name
)
def test_links_resolve(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target_path = path.parent / unquote(target) if target else path
        assert target_path.exists()
        assert not anchor or anchor in read_anchors(target_path)


def test_the_zones_examples_register_their_zones_and_tripwire(server, client):
    for code in read_doc_examples("zones-and-events.md", "python"):
        exec(code.replace("127.0.0.1:50051", server.address))
    (preset,) = client.list_presets("gate")
    assert [zone.kind for zone in preset.zones] == ["include", "exclude"]
    assert [tripwire.direction for tripwire in preset.tripwires] == ["left_to_right"]


def test_the_library_example_detects_the_object():
    namespace = {"images": [render_image(noise=index) for index in range(30)] + [render_image((100, 100, 20, 50))]}
    exec(*read_doc_examples("architecture.md", "python"), namespace)
    assert [blob.box for blob in namespace["result"].blobs] == [pytest.approx((100, 100, 20, 50), abs=2)]
