import re

import pytest

from tests.client.scene import render_image
from tourwatch import Client, ConflictError, InvalidArgumentError, Period, Schedule, Tripwire, Zone

TRIANGLE = [(0.0, 0.0), (0.5, 0.0), (0.5, 1.0)]
LINE = [(0.5, 1.0), (0.5, 0.0)]
NIGHTS = Schedule("Europe/Paris", [Period(["monday", "sunday"], "22:00", "06:00")])


def test_tripwires_anchors_and_schedules_round_trip(sdk):
    zones = [
        Zone("fence", TRIANGLE, anchor="foot", schedule=NIGHTS),
        Zone("tree", [(1, 1), (1, 0), (0.9, 1)], "exclude"),
    ]
    tripwires = [Tripwire("entry", LINE, "left_to_right"), Tripwire("any", LINE)]
    sdk.register_pose("gate", "north", zones=zones, tripwires=tripwires)
    sdk.configure_camera("gate", schedule=NIGHTS)
    preset = sdk.register_pose("gate", "north", name="North")
    assert (preset.zones, preset.tripwires) == (zones, tripwires)
    assert sdk.configure_camera("gate", sensitivity=0.4).schedule == NIGHTS
    assert sdk.register_pose("gate", "north", tripwires=[]).tripwires == []
    assert sdk.configure_camera("gate", schedule=Schedule()).schedule is None


def test_a_stale_version_raises_conflict_error(sdk):
    version = sdk.register_pose("gate", "north").version
    sdk.register_pose("gate", "north", name="North", expected_version=version)
    with pytest.raises(ConflictError):
        sdk.register_pose("gate", "north", name="South", expected_version=version)


def test_the_server_rejects_invalid_schedules_and_tripwires(client):
    for expected_message, schedule in {
        "'Europe/Pariss'.*IANA": Schedule("Europe/Pariss", NIGHTS.periods),
        "'Europe'.*IANA": Schedule("Europe", NIGHTS.periods),
        "''.*IANA": Schedule("", NIGHTS.periods),
        "start is '9am'.*HH:MM": Schedule("UTC", [Period(["monday"], "9am", "10:00")]),
        "end is '24:01'": Schedule("UTC", [Period(["monday"], "09:00", "24:01")]),
        "days": Schedule("UTC", [Period([], "09:00", "10:00")]),
        "65 periods": Schedule("UTC", list(NIGHTS.periods) * 65),
    }.items():
        with pytest.raises(InvalidArgumentError, match=expected_message):
            client.configure_camera("gate", schedule=schedule)
    for expected_message, options in {
        "all equal": {"tripwires": [Tripwire("a", [(0, 0), (0, 0)])]},
        "fractions": {"tripwires": [Tripwire("a", [(0, 0), (320, 240)])]},
        "two tripwires": {"tripwires": [Tripwire("a", LINE)] * 2},
        "exclude zone": {"zones": [Zone("a", TRIANGLE, "exclude", schedule=NIGHTS)]},
    }.items():
        with pytest.raises(InvalidArgumentError, match=expected_message):
            client.register_pose("gate", "north", **options)
    assert client.list_cameras() == []


def test_argument_errors_name_the_parameter(sdk):
    image = render_image()
    for expected_message, call in {
        "preset must be text, not 3": lambda: sdk.submit_frame("gate", image, preset=3),
        "camera must be text, not 7": lambda: sdk.list_presets(7),
        "duplicate must be text, not 2": lambda: sdk.merge_presets("gate", "1", 2),
        "frame_id must be text, not 12": lambda: sdk.submit_frame("gate", image, frame_id=12),
        "pose must be a Pose, not (0, 0, 0)": lambda: sdk.submit_frame("gate", image, pose=(0, 0, 0)),
        "pan must be a number, not (0, 0, 0)": lambda: sdk.register_pose("gate", "north", (0, 0, 0)),
        "zones must be a list, not Zone": lambda: sdk.register_pose("gate", "north", zones=Zone("a", TRIANGLE)),
        "zones[0]: a zone must be a Zone": lambda: sdk.register_pose("gate", "north", zones=[{"name": "a"}]),
        "tripwires[0]: points must be": lambda: sdk.register_pose("gate", "north", tripwires=[Tripwire("a", [1, 2])]),
        "days must be a list": lambda: sdk.configure_camera("a", schedule=Schedule("UTC", [Period("monday", "", "")])),
        "armed must be True or False, not 'no'": lambda: sdk.set_armed("gate", "no"),
        "duration_seconds must be a number": lambda: sdk.hold_tour("gate", "60"),
        "kinds[0]: unknown event kind 'moton'": lambda: sdk.list_events(kinds=["moton"]),
        "since (seconds or a datetime)": lambda: sdk.list_events(since="yesterday"),
        "limit must be a 32-bit integer": lambda: sdk.list_events(limit=1.5),
        "timeout must be a number": lambda: sdk.list_cameras(timeout="5"),
        "consumer must be text": lambda: next(sdk.watch_events(consumer=1)),
        "max_in_flight is '4'": lambda: sdk.open_stream("gate", max_in_flight="4"),
        "target must be a str": lambda: Client(50051),
    }.items():
        with pytest.raises(InvalidArgumentError, match=re.escape(expected_message)):
            call()
