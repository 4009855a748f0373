"""Tests the poller against the simulator."""

import asyncio
from datetime import timedelta
from importlib.resources import files
from xml.etree import ElementTree

import pytest
import zeep
from lxml import etree
from onvif.transport import ASYNC_TRANSPORT
from pydantic import SecretStr

from tests.certificates import write_certificates
from tests.programs import find_free_port
from tests.server.connectors.helpers import run_in_background, wait_until_async
from tests.server.connectors.onvif_simulator import OnvifSimulator, Quirks
from tests.server.connectors.programs import PASSWORD, USERNAME
from tourwatch import Pose
from tourwatch_server.connectors.config_types import Endpoint
from tourwatch_server.connectors.ptz_poller import PtzPoller
from tourwatch_server.connectors.ptz_presets import parse_pose, parse_preset_entry, select_valid_presets
from tourwatch_server.video.tls import CameraTls


def create_poller(url, password=PASSWORD, **tls):
    return PtzPoller("gate", Endpoint(SecretStr(url), SecretStr(USERNAME), SecretStr(password)), None, CameraTls(**tls))


@pytest.mark.parametrize(
    "quirks",
    [
        Quirks(),
        Quirks(move_status="absent", old_firmware=True),
        Quirks(move_status="bare", clock_error=timedelta(days=-9000)),
        Quirks(move_status="stuck", behind_nat=True),
        Quirks(digest_only=True),
        Quirks(media2_only=True),
        *(Quirks(clock_query=name, clock_error=timedelta(hours=5)) for name in ("bare_401", "no_date", "invalid_date")),
    ],
)
def test_valid_presets_are_listed_and_position_is_tracked(stop_on_teardown, quirks):
    simulator = stop_on_teardown(OnvifSimulator(quirks))
    poses = {token: Pose(*pose) for token, pose in simulator.presets.items()}

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)) as poller:
            await wait_until_async(lambda: poller.stationary_pose == poses["1"])
            assert poller.presets == [(token, simulator.names[token], pose) for token, pose in poses.items()]
            simulator.move_to_preset("3")
            hints = set()
            await wait_until_async(lambda: hints.add(poller.stationary_pose) or poses["3"] in hints)
            assert hints <= {poses["1"], None, poses["3"]}

    asyncio.run(run_scenario())


def test_stationary_pose_is_the_second_reading_and_does_not_drift(stop_on_teardown, monkeypatch):
    simulator = stop_on_teardown(OnvifSimulator())
    target = simulator.presets["3"]
    approaching, drifted = target._replace(pan=target.pan - 0.0015), target._replace(pan=target.pan + 0.001)
    readings = iter([simulator.presets["1"], approaching, target])
    monkeypatch.setattr(simulator, "_get_pose_at", lambda now: next(readings, drifted))

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)) as poller:
            await wait_until_async(lambda: simulator.operations.count("GetStatus") > 4 and poller.stationary_pose)
            assert poller.stationary_pose == Pose(*target)

    asyncio.run(run_scenario())


@pytest.mark.parametrize(
    ("quirks", "cause"),
    [
        ({"status_position": False}, "GetStatus gives no usable position"),
        ({"status_fault": True}, "GetStatus gave a SOAP fault (Action)"),
        ({"preset_positions": False}, "no preset has a usable position"),
        ({"placeholder_positions": True}, "no preset has a usable position"),
        ({"degrees": True}, "no preset has a usable position"),
        ({"fixed": True}, "the camera has no PTZ"),
    ],
    ids=str,
)
def test_camera_without_usable_positions_falls_back_to_discovery(stop_on_teardown, monkeypatch, caplog, quirks, cause):
    monkeypatch.setattr("tourwatch_server.connectors.ptz_poller._FALLBACK_TIMEOUT_SECONDS", 1.5)
    simulator = stop_on_teardown(OnvifSimulator(Quirks(**quirks)))

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)) as poller:
            await wait_until_async(lambda: poller.presets is not None)
            assert (poller.presets, poller.stationary_pose) == ([], None)
            assert f"{cause}, so presets will be discovered" in caplog.text

    asyncio.run(run_scenario())


def test_presets_are_kept_if_position_is_missing_only_during_a_move(stop_on_teardown):
    simulator = stop_on_teardown(OnvifSimulator(Quirks(status_position=False)))

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)) as poller:
            await wait_until_async(lambda: simulator.operations.count("GetStatus") > 1 or poller.presets is not None)
            simulator.quirks.status_position = True
            await wait_until_async(lambda: poller.presets is not None)
            assert len(poller.presets) == 3

    asyncio.run(run_scenario())


def test_late_camera_is_connected_and_pose_expires_after_disconnection(stop_on_teardown, caplog):
    port = find_free_port()

    async def run_scenario():
        async with run_in_background(create_poller(f"http://127.0.0.1:{port}")) as poller:
            await wait_until_async(lambda: "cannot connect" in caplog.text)
            assert poller.presets is None
            simulator = stop_on_teardown(OnvifSimulator(port=port))
            await wait_until_async(lambda: poller.stationary_pose)
            simulator.stop()
            await wait_until_async(lambda: poller.stationary_pose is None)
            assert len(poller.presets) == 3

    asyncio.run(run_scenario())


def test_wrong_password_is_reported_without_leaking_it(stop_on_teardown, caplog):
    simulator = stop_on_teardown(OnvifSimulator())

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url, "mistyped")):
            await wait_until_async(lambda: "the username or the password is wrong" in caplog.text)

    asyncio.run(run_scenario())
    assert "mistyped" not in caplog.text


def test_unreachable_camera_falls_back_until_it_responds(stop_on_teardown, monkeypatch):
    monkeypatch.setattr("tourwatch_server.connectors.ptz_poller._FALLBACK_TIMEOUT_SECONDS", 0.5)
    port = find_free_port()

    async def run_scenario():
        async with run_in_background(create_poller(f"http://127.0.0.1:{port}")) as poller:
            await wait_until_async(lambda: poller.presets == [])
            stop_on_teardown(OnvifSimulator(port=port))
            await wait_until_async(lambda: poller.presets)

    asyncio.run(run_scenario())


def test_https_needs_a_trusted_certificate_or_an_opt_out(stop_on_teardown, tmp_path, caplog):
    certificates = write_certificates(tmp_path)
    simulator = stop_on_teardown(OnvifSimulator(certificates=certificates))

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)):
            await wait_until_async(lambda: "tls.ca" in caplog.text and "tls.verify = false" in caplog.text)
        assert simulator.operations == []
        for tls in ({"ca": certificates.ca}, {"verify": False}):
            async with run_in_background(create_poller(simulator.url, **tls)) as poller:
                await wait_until_async(lambda: poller.stationary_pose)

    asyncio.run(run_scenario())


def test_requests_equal_those_that_the_onvif_wsdl_files_generate(stop_on_teardown):
    simulator = stop_on_teardown(OnvifSimulator(Quirks(old_firmware=True)))

    async def run_scenario():
        async with run_in_background(create_poller(simulator.url)) as poller:
            await wait_until_async(lambda: poller.presets)
            assert all(operation.startswith("Get") for operation in simulator.operations)
            await poller.service.move_to_preset("2")

    asyncio.run(run_scenario())
    clients = {
        name: zeep.Client(str(files("onvif") / f"wsdl/{wsdl}.wsdl"), transport=ASYNC_TRANSPORT)
        for name, wsdl in (("device", "devicemgmt"), ("media", "media"), ("ptz", "ptz"))
    }
    assert len(set(simulator.operations)) == 7
    for request in simulator.requests:
        element, parent = clients[request.tag.split("/")[-2]].get_element(request.tag), etree.Element("parent")
        element.render(parent, element(**{child.tag.partition("}")[2]: child.text for child in request}))
        assert [child.tag for child in parent[0]] == [child.tag for child in request]


@pytest.mark.parametrize(
    ("pan", "expected"), [("1.00001", Pose(1, 0)), ("-1.001", Pose(-1, 0)), ("1.5", None), ("", None)]
)
def test_rounding_errors_are_clamped(pan, expected):
    assert parse_pose(ElementTree.fromstring(f'<Position><PanTilt x="{pan}" y="0"/></Position>')) == expected


@pytest.mark.parametrize(
    ("entries", "expected_names"),
    [
        ([("Home", 0), ("Preset 2", 0), ("", 0)], ["Home"]),
        ([("Preset 1", 0), ("Preset 2", 0.2)], ["Preset 2"]),
        ([("Gate", 0), ("Yard", 0)], []),
        ([("Preset 1", 0.2), ("Gate", 0.2)], ["Gate"]),
        ([("Night mode", 0.1), ("Stop a scan", 0.2), ("Night entrance", 0.3)], ["Night entrance"]),
        ([("Gate", 135.0), ("Yard", float("nan")), (" Loading\n bay ", 0.1)], ["Loading bay"]),
    ],
)
def test_empty_slots_commands_and_invalid_positions_are_filtered(entries, expected_names):
    def make_entry(name, pan):
        fields = f'<Name>{name}</Name><PTZPosition><PanTilt x="{pan}" y="0"/></PTZPosition>'
        return parse_preset_entry(ElementTree.fromstring(f'<Preset token="1">{fields}</Preset>'))

    assert [preset.name for preset in select_valid_presets(make_entry(*entry) for entry in entries)] == expected_names
