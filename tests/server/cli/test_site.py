import json
import shutil
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.cli.commands import expect_error, expect_success, run_cli
from tests.server.scenes import FrameFeeder, render_image
from tests.tools import read_doc_examples
from tourwatch import Client, Period, Schedule, Tripwire, Zone
from tourwatch_server.cli.run.setup import Setup
from tourwatch_server.cli.site.toml_writer import format_toml

SQUARE = [(0.25, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75)]
CLOCK = [(0, 0), (0.3, 0), (0.3, 0.06), (0, 0.06)]
NIGHTS = Schedule("Europe/Paris", [Period(["monday", "sunday"], "22:00", "06:00")])
ZONES = [Zone("drive", SQUARE, anchor="foot", schedule=NIGHTS, min_object_area=1e-05), Zone("sky", CLOCK, "exclude")]
TRIPWIRES = [Tripwire("fence", [(1 / 3, 0.9), (0.5, 0.1)], "left_to_right")]


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def config(server, site):
    """Runs a subcommand on ``site``, checks its exit status, and returns its output."""

    def run_command(name, *options, exit_status=0, address=server.address):
        result = run_cli("config", name, site, "--server", address, *options)
        assert result.exit_status == exit_status, result
        return result.stdout + result.stderr

    return run_command


def write_camera(site, camera_id, views, **values):
    """``views`` maps each preset's id to the number of its view. Each preset gets one zone and one tripwire."""
    presets = []
    for preset_id, view in views.items():
        cv2.imwrite(site / f"{view}.png", render_image(view=view))
        geometry = {"zones": [{"name": "drive", "polygon": SQUARE}], "tripwires": [{"name": "a", "points": SQUARE[:2]}]}
        presets.append({"id": preset_id, "reference": f"{view}.png", **geometry})
    (site / f"{camera_id}.json").write_text(json.dumps({"presets": presets, **values}))


def send_tour(client, camera_id, views, start_time=0, right=0.0):
    """Returns the last verdict of a dwell on each of ``views``, which are sent without hints."""
    return [
        [
            client.submit_frame(
                camera_id,
                render_image(view=view, right=right, noise=step),
                timestamp=start_time + 5 * index + step / 10,
            )
            for step in range(12)
        ][-1]
        for index, view in enumerate(views)
    ]


def discover_views(client, views, right=0.0):
    client.configure_camera("gate", discover_presets=True)
    send_tour(client, "gate", views * 3, right=right)
    return client.list_presets("gate")


def read_configuration(client):
    return [Setup.from_camera(camera, client.list_presets(camera.id)) for camera in client.list_cameras()]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_42_cameras_go_to_an_empty_server_and_back(client, start_server, site, config, tmp_path):
    camera_ids = ["Gate", "gate", "../up", "a/b", 'quote " \\ é 门', ".", "x" * 128] + [f"c{n}" for n in range(35)]
    for index, camera_id in enumerate(camera_ids):
        algorithm = ["hybrid", "mode_tracking", "keypoint_density"][index % 3]
        client.configure_camera(
            camera_id, algorithm=algorithm, screen_masks=[CLOCK], schedule=NIGHTS if index % 2 else None
        )
        for view, preset_id in enumerate(["north", "North", "../3"]):
            options = {"zones": ZONES, "tripwires": TRIPWIRES, "name": "Gate #1", "sensitivity": 0.6} if view else {}
            client.register_pose(camera_id, preset_id, view / 3, reference=render_image(view=view), **options)
    client.register_pose("gate", "unvisited", analysis_pixels=0)
    config("export")
    assert config("diff") == ""
    assert len(list(site.glob("*.toml"))) == 42
    assert len(list(tmp_path.rglob("*.png"))) == len(list(site.glob("*/*.png"))) == 42 * 3

    empty_server = start_server()
    config("diff", address=empty_server.address, exit_status=1)
    config("apply", address=empty_server.address)
    assert config("diff", address=empty_server.address) == ""
    assert config("apply", address=empty_server.address) == "no changes\n"
    expect_success("config", "export", tmp_path / "again", "--server", empty_server.address)
    for path, data in read_files(site).items():
        if path.suffix == ".toml":
            assert (tmp_path / "again" / path).read_bytes() == data
        else:  # a model rounds its colours
            assert cv2.PSNR(cv2.imread(tmp_path / "again" / path), cv2.imread(site / path)) > 40
    with Client(empty_server.address) as other_client:
        assert read_configuration(other_client) == read_configuration(client)
        for camera_id in camera_ids[:3]:
            verdicts = send_tour(other_client, camera_id, [2, 0, 1], right=0.01)
            assert [verdict.preset for verdict in verdicts] == ["../3", "north", "North"]


def test_apply_reverts_drift_and_keeps_the_model(client, config):
    feeder = FrameFeeder(client).train_models()
    before = client.register_pose("gate", "north", zones=ZONES, tripwires=TRIPWIRES)
    config("export")
    feeder.send_dwell(1)
    assert config("apply") == "no changes\n"
    moved_zone = replace(ZONES[0], polygon=[(0.251, 0.25), *SQUARE[1:]])
    client.register_pose("gate", "north", name="Changed", sensitivity=0.9, zones=[moved_zone])
    assert [line.split(" = ")[0].split(": [[")[0] for line in config("diff", exit_status=1).splitlines()] == [
        "- gate/north: name",
        "- gate/north: settings.sensitivity",
        '~ gate/north: zones["drive"].polygon',
        '+ gate/north: zones["sky"]',
    ]
    config("apply")
    [after] = client.list_presets("gate")
    assert (after.name, after.settings, after.zones, after.tripwires) == ("", {}, ZONES, TRIPWIRES)
    assert after.frames_learnt > before.frames_learnt
    assert feeder.send_frame().status == "ok"
    config("diff")


def test_only_prune_deletes(client, site, config):
    client.configure_camera("gate", schedule=NIGHTS, screen_masks=[CLOCK], sensitivity=0.4)
    client.register_pose("gate", "north", zones=ZONES, name="North")
    client.register_pose("gate", "south")
    client.configure_camera("yard")
    before = read_configuration(client)
    assert "would delete every camera" in config("apply", "--prune", exit_status=1)
    (site / "gate.toml").write_text('[[presets]]\nid = "north"')
    assert "gate/south" in config("apply")
    assert read_configuration(client) == before
    config("diff", exit_status=1)
    config("apply", "--prune")
    [camera], [preset] = client.list_cameras(), client.list_presets("gate")
    assert (camera.schedule, camera.screen_masks, camera.settings, preset.zones, preset.name) == (None, [], {}, [], "")
    config("diff")


def test_a_discovered_preset_gives_its_model_to_the_files_preset(start_server, site, config, tmp_path):
    first_server = start_server(state=tmp_path / "state")
    with Client(first_server.address) as client:
        discovered = discover_views(client, [0, 1], right=0.04)
        write_camera(site, "gate", {"north": 1, "south": 0, "west": 2})
        config("apply", address=first_server.address)
    first_server.stop()
    server = start_server(state=tmp_path / "state")
    with Client(server.address) as client:
        north, south, west = client.list_presets("gate")
        assert [preset.frames_learnt for preset in (south, north, west)] == [*(p.frames_learnt for p in discovered), 1]
        # The camera points 4% to the right of the reference, so the scene is further left.
        assert np.subtract(north.zones[0].polygon, SQUARE).mean(0) == pytest.approx((-0.04, 0), abs=0.006)
        assert np.subtract(north.tripwires[0].points, SQUARE[:2]).mean(0) == pytest.approx((-0.04, 0), abs=0.01)
        verdicts = send_tour(client, "gate", [0, 1], start_time=100, right=0.04)
        assert [(verdict.preset, verdict.status) for verdict in verdicts] == [("south", "ok"), ("north", "ok")]
    assert config("apply", address=server.address).startswith("no changes")


def test_views_that_two_servers_numbered_differently_get_the_files_ids(client, site, config):
    assert [preset.id for preset in discover_views(client, [0, 1, 2])] == ["view-1", "view-2", "view-3"]
    write_camera(site, "gate", {"view-1": 1, "view-2": 0, "view-3": 3})
    config("apply")
    verdicts = send_tour(client, "gate", [1, 0, 2, 3], start_time=100)
    assert [verdict.preset for verdict in verdicts] == ["view-1", "view-2", "displaced-3", "view-3"]
    assert [preset.frames_learnt > 20 for preset in client.list_presets("gate")] == [True, True, True, False]
    assert config("apply").startswith("no changes")


def test_prune_renames_a_preset_whose_id_changed_in_the_file(client, site, config):
    FrameFeeder(client).train_models()
    before = client.register_pose("gate", "north", zones=ZONES)
    write_camera(site, "gate", {"entrance": 0})
    config("apply", "--prune")
    assert [(preset.id, preset.frames_learnt) for preset in client.list_presets("gate")] == [
        ("entrance", before.frames_learnt)
    ]


def test_a_change_of_algorithm_relearns_from_the_reference(client, site, config):
    FrameFeeder(client).train_models()
    write_camera(site, "gate", {"north": 0}, settings={"algorithm": "mode_tracking"})
    config("apply")
    assert client.list_presets("gate")[0].frames_learnt == 1
    config("diff")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[settings]\nsensitivty = 1", "sensitivty"),
        ("[settings]\nmax_object_area = 0.01", "min_object_area is 0.02"),  # with the server's default
        ("screen_masks = [[[0, 0], [320, 0], [0, 20]]]", "fractions"),
        ("presets = [{id = 1}, {id = 2}, {id = 3}]", "max_presets (2)"),
        ("presets = [{id = 1}, {id = '1'}]", "2 presets have the id '1'"),
        ("presets = [{id = 1, settings = {discover_presets = true}}]", "whole camera"),
        ("presets = [{id = 1, reference = 'absent.png'}]", "absent.png"),
        ("presets = [{id = 1, reference = 'gate.json'}]", "gate.json"),
        ("zones = [{name = 'a', polygon = [[0, 0], [1, 0], [1, 1]]}]", "top level"),
        ("", "has no keys"),
        ("id = 'gate'", "both camera 'gate'"),
    ],
)
def test_an_error_in_the_last_file_changes_nothing(start_server, site, config, text, expected_message):
    server = start_server(max_presets=2, defaults={"min_object_area": 0.02})
    write_camera(site, "gate", {"north": 0})
    (site / "yard.toml").write_text(text)
    assert expected_message in config("apply", address=server.address, exit_status=1)
    with Client(server.address) as client:
        assert client.list_cameras() == []


def test_too_many_cameras_change_nothing(start_server, site, config):
    server = start_server(max_cameras=1)
    for camera_id in ("gate", "yard"):
        write_camera(site, camera_id, {})
    assert "max_cameras (1); nothing was changed" in config("apply", address=server.address, exit_status=1)


def test_a_model_over_the_memory_budget_changes_nothing(start_server, site, config):
    server = start_server(memory_budget="300MB")
    write_camera(site, "gate", {})
    write_camera(site, "yard", {"north": 0}, settings={"algorithm": "mode_tracking", "analysis_pixels": 0})
    cv2.imwrite(site / "0.png", cv2.resize(render_image(), (2560, 1920)))
    output = config("apply", address=server.address, exit_status=1)
    assert "memory_budget (300 MB)" in output
    assert "nothing was changed" in output


def test_apply_does_not_reactivate_suspended_zones(client, site, config):
    feeder = FrameFeeder(client, presets=("north", "north"))
    write_camera(site, "gate", {"north": 0})
    config("apply")
    client.register_pose("gate", "north", pan=0)
    client.register_pose("gate", "north", pan=0.5)
    feeder.send_dwell(2, view=1)
    assert client.list_presets("gate")[0].zones_suspended
    assert "its zones are suspended" in config("apply")
    assert client.list_presets("gate")[0].zones_suspended


def test_diff_exits_with_2_on_an_error(site, config):
    (site / "gate.toml.txt").touch()
    assert "gate.toml.txt" in config("diff", exit_status=2)
    shutil.rmtree(site)
    assert "No such file" in config("diff", exit_status=2)


def test_export_needs_only_the_read_token_and_writes_no_token(start_server, site, config, monkeypatch):
    server = start_server(write_token="write-secret", read_token="read-secret")
    with Client(server.address, token="write-secret") as client:
        client.register_pose("gate", "north", reference=render_image())
    config("diff", address=server.address, exit_status=2)
    monkeypatch.setenv("TOURWATCH_TOKEN", "read-secret")
    config("export", address=server.address)
    config("diff", address=server.address)
    assert [b"secret" in data for data in read_files(site).values()] == [False, False]


def test_a_second_export_rewrites_only_what_changed(client, site, config):
    feeder = FrameFeeder(client).train_models()
    client.configure_camera("yard")
    config("export")
    (site / "yard.toml").write_text("# a comment\n" + (site / "yard.toml").read_text())
    before = read_files(site)
    feeder.send_dwell(1)
    client.register_pose("gate", "north", zones=ZONES)
    config("export")
    assert [str(path) for path, data in read_files(site).items() if data != before[path]] == ["gate.toml"]
    config("diff")


def test_the_example_in_the_docs_serves_apply_and_run(client, site, config, tmp_path):
    (site / "gate.toml").write_text(read_doc_examples("site-configuration.md", "toml")[0])
    (site / "gate").mkdir()
    cv2.imwrite(site / "gate" / "north.png", render_image())
    config("apply")
    config("diff")
    assert client.list_cameras()[0].schedule.periods[1] == Period(["saturday", "sunday"], "00:00", "24:00")
    expect_success("run", site / "gate", "--out", tmp_path / "run", "--setup", site / "gate.toml")
    assert Setup.from_file(tmp_path / "run" / "presets.json").presets[0].tripwires[0].name == "fence"


def test_hand_typed_spellings_are_normalized(site):
    text = """\ufeffschedule = {time_zone = "UTC", periods = [{days = ["Mon", "SUNDAY"], start = 22:00, end = "6:00"}]}
        [[presets]]
        id = 3
        reference = 'gate\\3.png'"""
    (site / "gate.toml").write_text(text, newline="\r\n")
    setup = Setup.from_file(site / "gate.toml")
    assert dict(setup.schedule.periods[0]) == {"days": ("monday", "sunday"), "start": "22:00", "end": "06:00"}
    assert (setup.presets[0].id, setup.presets[0].reference) == ("3", site / "gate" / "3.png")
    (site / "gate.toml").unlink()
    (site / "gate.json").write_text('{"presets": [{"id": "a"}], "presets": []}')
    assert "'presets' has two values" in expect_error("config", "apply", site)
    (site / "gate.json").write_text('{"settings": {"sensitivity": NaN}}')
    assert "finite number" in expect_error("config", "apply", site)


KEYS = st.sampled_from("abc")
SCALARS = (
    st.text(st.characters(exclude_categories=["Cc", "Cs"]))
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.booleans()
)
TABLES = st.recursive(
    st.dictionaries(KEYS, SCALARS | st.lists(st.lists(st.integers(0, 9)))),
    lambda tables: st.dictionaries(KEYS, SCALARS | tables | st.lists(tables, max_size=2)),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(TABLES)
def test_toml_round_trips(values):
    assert tomllib.loads(format_toml(values)) == values
