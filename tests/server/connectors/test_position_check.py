import pytest

from tourwatch import Pose, Status
from tourwatch_server.connectors.position_check import PositionCheck
from tourwatch_server.connectors.ptz_presets import OnvifPreset

PRESETS = [OnvifPreset(str(pan), "", Pose(pan, 0, 0)) for pan in (0.1, 0.2)]
OK, MOVING, UNKNOWN = Status.OK, Status.MOVING, Status.UNKNOWN_VIEW


@pytest.mark.parametrize(
    ("readings", "expected_fault"),
    [
        ([(0.1, OK), (0.1, UNKNOWN), (0.1, OK), (0.1, UNKNOWN)], "does not change"),
        ([(0.2, OK), *[(0.1, OK), (0.1, MOVING), (0.1, UNKNOWN)] * 3], "does not change"),
        ([(0.5, UNKNOWN), (0.6, UNKNOWN), (0.7, UNKNOWN)], "none of the listed"),
        ([(0.1, OK), (0.5, MOVING), *[(0.5, UNKNOWN)] * 9], None),
    ],
    ids=["constant", "constant later", "placeholders", "operator"],
)
def test_useless_positions_are_detected_until_the_camera_reports_a_preset(readings, expected_fault):
    check = PositionCheck(timeout_seconds=15)
    for index, (pan, status) in enumerate(readings):
        check.record_pose(Pose(pan, 0, 0), PRESETS)
        check.record_status(status, 10 * index)
    assert expected_fault in check.fault if expected_fault else not check.fault
    check.record_pose(PRESETS[1].pose, PRESETS)
    assert not check.fault
