import asyncio
import contextlib
import time
from types import SimpleNamespace

import pytest

from tests.server.connectors.helpers import make_event, run_in_background, wait_until_async
from tests.server.connectors.onvif_simulator import OnvifSimulator, Quirks
from tests.server.connectors.test_ptz_poller import create_poller
from tourwatch import Status
from tourwatch_server.connectors.config import TourConfig
from tourwatch_server.connectors.tour_driver import TourDriver


class FakeClient:
    def __init__(self):
        self.events, self.holds = asyncio.Queue(), []

    async def hold_tour(self, camera, duration_seconds, timeout):
        self.holds.append(duration_seconds)

    def watch_events(self, camera):
        async def generate_events():
            while True:
                yield await self.events.get()

        return contextlib.aclosing(generate_events())


def list_moves(simulator):
    return [request.findtext("{*}PresetToken") for request in simulator.requests if "GotoPreset" in request.tag]


@contextlib.asynccontextmanager
async def drive_tour(simulator, presets, **options):
    config = TourConfig(stops=[{"preset": preset, "dwell_seconds": 1} for preset in presets], **options)
    client, poller = FakeClient(), create_poller(simulator.url)
    async with run_in_background(poller), run_in_background(TourDriver(client, "gate", config, poller)):
        yield client, poller


def test_stops_are_visited_in_order_and_a_missing_preset_is_skipped(stop_on_teardown, caplog):
    simulator = stop_on_teardown(OnvifSimulator())

    async def run_scenario():
        async with drive_tour(simulator, ["Patrol road", "Yard", "3"]) as (client, _):
            await wait_until_async(lambda: len(list_moves(simulator)) >= 3)
            assert (list_moves(simulator), client.holds) == (["2", "3", "2"], [])

    asyncio.run(run_scenario())
    assert "'Yard': the camera lists 0 presets" in caplog.text


@pytest.mark.parametrize("is_ended", [True, False])
def test_an_alarm_holds_the_tour_until_its_end_or_the_limit(stop_on_teardown, is_ended):
    simulator = stop_on_teardown(OnvifSimulator())

    async def run_scenario():
        async with drive_tour(simulator, "23", hold_seconds=600 if is_ended else 2) as (client, poller):
            await wait_until_async(lambda: list_moves(simulator) and poller.pose.pan == simulator.presets["2"].pan)
            poller.record_verdict(SimpleNamespace(status=Status.OK, preset="2"))
            client.events.put_nowait(make_event(preset="2"))
            await wait_until_async(lambda: client.holds)
            assert list_moves(simulator) == ["2"]
            if is_ended:
                client.events.put_nowait(make_event(preset="2", phase="ended"))
            await wait_until_async(lambda: list_moves(simulator) == ["2", "3"])
            assert client.holds == [20, 0]

    asyncio.run(run_scenario())


@pytest.mark.parametrize("has_positions", [True, False])
def test_the_tour_yields_until_the_operator_is_idle(stop_on_teardown, has_positions):
    simulator = stop_on_teardown(OnvifSimulator(Quirks(preset_positions=has_positions)))

    async def run_scenario():
        async with drive_tour(simulator, "12", operator_idle_seconds=2) as (client, poller):
            await wait_until_async(lambda: list_moves(simulator) and (poller.stationary_pose or not has_positions))
            await asyncio.sleep(0.2)
            simulator.move_to_preset("3")
            for status in [Status.OK, Status.MOVING] * 2 + [Status.UNKNOWN_VIEW]:
                poller.record_verdict(SimpleNamespace(status=status, preset=None))
            await wait_until_async(lambda: client.holds)
            hold_time = time.monotonic()
            await wait_until_async(lambda: list_moves(simulator) == ["1", "2"])
            assert time.monotonic() - hold_time > 1.5
            assert client.holds == [20, 0]

    asyncio.run(run_scenario())
