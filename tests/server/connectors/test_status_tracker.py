from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.server.connectors.helpers import make_event
from tourwatch import EndReason, Health, HealthState, Zone
from tourwatch_server.connectors.status_tracker import StatusTracker


def make_health(state):
    return Health(HealthState(state), "", datetime(2030, 1, 2, tzinfo=UTC))


class TrackerHarness:
    """A tracker with two quiet presets and a fake clock."""

    def __init__(self):
        self.now, self.history = 0.0, []
        self.tracker = StatusTracker("gate", self.history.append, lambda: self.now)
        self.tracker.set_failure("events", None)
        self.tracker.set_failure("frames", None)
        self.set_listing()
        assert self.states == {None: "available", "north": "quiet", "south": "quiet"}

    @property
    def states(self):
        return {state.preset_id: state.reason or state.state for state in self.history}

    def set_listing(
        self, camera="watching", north="watching", armed=True, disarmed_zones=(), presets=("north", "south")
    ):
        self.now += 1
        zones = [Zone(name, [], armed=name not in disarmed_zones) for name in ("door", "path")]
        zones.append(Zone("tree", [], "exclude"))
        self.tracker.set_listing(
            SimpleNamespace(health=make_health(camera), armed=armed),
            [
                SimpleNamespace(id="north", name="", health=make_health(north), zones=zones),
                SimpleNamespace(id="south", name="", health=make_health("watching"), zones=[]),
            ][: len(presets)],
        )


@pytest.fixture
def harness():
    return TrackerHarness()


def test_motion_lasts_until_every_zone_is_clear(harness):
    for name in ("door", "path"):
        harness.tracker.record_event(make_event(name, zone=name))
    for name, expected in (("door", "motion"), ("path", "quiet")):
        harness.tracker.record_event(make_event(name, phase="ended", end_reason=EndReason.CLEARED))
        harness.set_listing()
        assert (harness.states["north"], harness.history[-1].zone_states[name]) == (expected, "quiet")


def test_new_intruder_does_not_interrupt_the_motion_state(harness):
    harness.history.clear()
    harness.tracker.record_event(make_event("e1", zone="door"))
    harness.tracker.record_event(make_event("e1", phase="ended", end_reason=EndReason.CLEARED))
    harness.tracker.record_event(make_event("e2", zone="door"))
    assert [state.zone_states for state in harness.history] == [{"door": "motion", "path": "quiet"}]


def test_disarming_during_motion_never_shows_quiet(harness):
    harness.tracker.record_event(make_event(zone="door"))
    harness.tracker.record_event(make_event(phase="ended", end_reason=EndReason.NO_LONGER_OBSERVED))
    harness.set_listing()  # from before the disarming
    assert harness.states["north"] == "motion"
    harness.set_listing(armed=False)
    assert harness.states == {None: "available", "north": "disarmed", "south": "disarmed"}


def test_preset_is_disarmed_once_all_of_its_zones_are(harness):
    harness.set_listing(disarmed_zones=["door"])
    assert (harness.states["north"], harness.history[-1].zone_states) == (
        "quiet",
        {"door": "disarmed", "path": "quiet"},
    )
    harness.set_listing(disarmed_zones=["door", "path"])
    assert harness.states["north"] == "disarmed"


@pytest.mark.parametrize(
    ("health", "expected_camera", "expected_preset"),
    [
        ("learning", "available", "learning"),
        ("held", "available", "held"),
        ("stalled", "detection_stalled", "detection_stalled"),
        ("silent", "stream_silent", "stream_silent"),
        ("frozen", "stream_frozen", "stream_frozen"),
        ("obscured", "obscured", "obscured"),
        ("view_lost", "view_lost", "view_lost"),
        ("zones_suspended", "zones_suspended", "zones_suspended"),
        ("unknown_99", "unknown_99", "unknown_99"),
    ],
)
def test_server_health_is_reported(harness, health, expected_camera, expected_preset):
    harness.set_listing(health, health)
    assert harness.states == {None: expected_camera, "north": expected_preset, "south": "quiet"}
    assert harness.history[-1].to_dict()["health"]["state"] == health


def test_time_alone_changes_no_state(harness):
    harness.now += 86_400
    harness.set_listing()
    assert harness.states == {None: "available", "north": "quiet", "south": "quiet"}


@pytest.mark.parametrize("component", ["events", "listing"])
def test_unreachable_server_overrides_the_last_listing(harness, component):
    harness.tracker.set_failure(component, "no_server")
    assert set(harness.states.values()) == {"no_server"}
    assert harness.history[-1].health is None


def test_deleted_preset_and_removed_camera(harness):
    harness.set_listing(presets=["north"])
    assert harness.states == {None: "available", "north": "quiet", "south": "deleted"}
    harness.tracker.publish_removal()
    assert set(harness.states.values()) == {"deleted"}
