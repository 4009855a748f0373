import asyncio
import contextlib
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from tests.server.connectors.helpers import WebhookListener, make_event, run_in_background, wait_until_async
from tests.server.connectors.programs import PASSWORD, USERNAME
from tests.server.connectors.vms_mocks import MOCKS
from tourwatch_server.connectors.config import TriggerConfig
from tourwatch_server.connectors.messages import StateMessage
from tourwatch_server.connectors.triggers.profiles import PROFILES
from tourwatch_server.connectors.triggers.sink import TriggerSink
from tourwatch_server.connectors.triggers.templates import RequestTemplate

ZONE = '<"süd" & ${password}\\ #1>'


@contextlib.asynccontextmanager
async def run_trigger(profile, other_cameras=None, **overrides):
    async with MOCKS[profile]() as vms:
        table = {"profile": profile, "url": vms.url, "username": USERNAME, "password": PASSWORD, "off_delay_seconds": 0}
        config = TriggerConfig(**table | overrides, cameras={"gate": vms.target, **(other_cameras or {})})
        async with run_in_background(TriggerSink("vms", config)) as sink:
            yield vms, sink


async def send_event(sink, *arguments, age_seconds=0, drain=True, **fields):
    sink.enqueue_message(make_event(*arguments, time=datetime.now(UTC) - timedelta(seconds=age_seconds), **fields))
    if drain:
        await sink.drain_queue(20)


def list_states(vms):
    return [state for _, state in vms.changes]


@pytest.mark.parametrize("profile", PROFILES)
def test_profile_merges_overlapping_events_and_renews_its_login(profile):
    async def run_scenario():
        async with run_trigger(profile) as (vms, sink):
            for _ in range(2):
                await send_event(sink, "e1", zone=ZONE, preset_name="North gate")
                await send_event(sink, "e2", preset="south")
                await send_event(sink, "e1", phase="ended")
                assert vms.changes[-1] == (vms.target, "on")
                await send_event(sink, "e2", phase="ended")
                vms.token = None
            return vms

    vms = asyncio.run(run_scenario())
    states = ["on"] if profile in ("milestone", "blue_iris") else ["on", "off"]
    assert vms.changes == [(vms.target, state) for state in states * 2]
    assert vms.login_count == (2 if profile in ("frigate", "nx_witness", "zoneminder") else 0)
    assert set(vms.descriptions) <= {f"motion at gate, North gate, {ZONE}"}


@pytest.mark.parametrize("profile", ["frigate", "milestone", "synology"])
def test_rejected_camera_is_logged_and_does_not_delay_the_others(profile, caplog):
    async def run_scenario():
        async with run_trigger(profile, {"yard": "s3cr3t-mistyped"}) as (vms, sink):
            await send_event(sink, "e1", camera="yard", drain=False)
            await send_event(sink, "e2", drain=False)
            await wait_until_async(lambda: vms.changes and "camera 'yard'" in caplog.text)
            assert (vms.changes, sink.get_settled_count()) == ([(vms.target, "on")], 0)

    asyncio.run(run_scenario())
    assert "s3cr3t" not in caplog.text


def test_instant_event_is_a_pulse_and_other_kinds_and_cameras_are_ignored():
    async def run_scenario():
        async with run_trigger("zoneminder") as (vms, sink):
            await send_event(sink, "e1", "obscured")
            await send_event(sink, "e2", camera="unlisted")
            assert not vms.request_count
            await send_event(sink, "e3", "line_crossed", "happened")
            assert list_states(vms) == ["on", "off"]

    asyncio.run(run_scenario())


@pytest.mark.parametrize(("age_seconds", "has_ended", "expected_count"), [(5, True, 1), (60, True, 0), (60, False, 1)])
def test_backlog_triggers_only_if_recent_or_still_open(age_seconds, has_ended, expected_count):
    async def run_scenario():
        async with run_trigger("zoneminder") as (vms, sink):
            await send_event(sink, age_seconds=age_seconds, drain=not has_ended)
            if has_ended:
                await send_event(sink, phase="ended")
            assert list_states(vms).count("on") == expected_count

    asyncio.run(run_scenario())


def test_start_expires_during_an_outage_but_an_end_does_not():
    async def run_scenario():
        async with run_trigger("synology", max_age_seconds=0.5) as (vms, sink):
            await send_event(sink, "e1")
            vms.outage_status = 503
            await send_event(sink, "e1", phase="ended", drain=False)
            await wait_until_async(lambda: vms.request_count > 1)
            await send_event(sink, "e2", "line_crossed", "happened", drain=False)
            await asyncio.sleep(1)
            vms.outage_status = None
            await sink.drain_queue(20)
            assert list_states(vms) == ["on", "off"]

    asyncio.run(run_scenario())


def test_alarm_of_an_earlier_process_is_ended_and_shutdown_ends_an_open_one():
    async def run_scenario():
        async with run_trigger("nx_witness") as (vms, sink):
            await send_event(sink, "e1", phase="ended")
            await send_event(sink, "e2")
            sink.enqueue_message(StateMessage("gate", None, "unavailable", "stopped"))
            await sink.drain_queue(20)
            assert list_states(vms) == ["off", "on", "off"]

    asyncio.run(run_scenario())


def test_a_changed_target_takes_over_an_open_alarm_and_its_pending_start(stop_on_teardown):
    listener = stop_on_teardown(WebhookListener(statuses=[404]))
    requests = {"start": {"path": "/${target}/on"}, "end": {"path": "/${target}/off"}}

    async def run_scenario():
        async with run_in_background(TriggerSink("vms", TriggerConfig(url=listener.url, **requests))) as sink:
            await send_event(sink, drain=False)
            await wait_until_async(lambda: not listener.statuses)
            sink.set_targets({"gate": SecretStr("7")}, ())
            await wait_until_async(lambda: len(listener.requests) == 2)
            assert {request.path for request in listener.requests} == {"/gate/off", "/7/on"}

    asyncio.run(run_scenario())


def test_off_delay_bridges_consecutive_events():
    async def run_scenario():
        async with run_trigger("zoneminder", off_delay_seconds=30) as (vms, sink):
            await send_event(sink, "e1")
            await send_event(sink, "e1", phase="ended", drain=False)
            await asyncio.sleep(0.2)
            await send_event(sink, "e2")
            assert list_states(vms) == ["on"]

    asyncio.run(run_scenario())


def test_start_is_repeated_while_an_event_is_open():
    async def run_scenario():
        async with run_trigger("blue_iris", repeat_seconds=1) as (vms, sink):
            await send_event(sink)
            await wait_until_async(lambda: list_states(vms) == ["on", "on"])

    asyncio.run(run_scenario())


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1))
def test_values_stay_text_in_every_context(value):
    def render_request(**fields):
        return RequestTemplate(**fields).render_request({"zone": value})

    path, query, headers, body = render_request(
        path="/a/${zone}/b", query={"q": "${zone}"}, headers={"X-Zone": "${zone}"}, body='{"z": "${zone}"}'
    )
    assert [unquote(segment) for segment in path.split("/")] == ["", "a", value, "b"]
    assert parse_qsl(query) == [("q", value)]
    assert not {"\r", "\n", "\0"} & set(headers["X-Zone"])
    assert json.loads(body) == {"z": value}
    assert parse_qsl(render_request(format="form", body="z=${zone}").body.decode()) == [("z", value)]
    element = ElementTree.fromstring(render_request(format="xml", body='<a b="${zone}">${zone}</a>').body)
    assert len(element) == 0
    assert element.text == element.get("b")
    assert element.text == value or not value.isprintable()
