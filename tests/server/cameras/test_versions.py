import grpc
import pytest

from tests.server.scenes import FrameFeeder
from tourwatch import FailedPreconditionError, Zone
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch.v1.background_subtraction_pb2_grpc import BackgroundSubtractionStub

ABORTED = grpc.StatusCode.ABORTED


@pytest.fixture(params=["memory", "sqlite"])
def server(request, start_server, tmp_path):
    return start_server(**({"state": str(tmp_path)} if request.param == "sqlite" else {}))


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield BackgroundSubtractionStub(channel)


def register_preset(stub, **fields):
    """Return the preset's version, or the status code of the failure."""
    try:
        return stub.RegisterPose(pb.RegisterPoseRequest(camera_id="gate", preset_id="north", **fields)).preset.version
    except grpc.RpcError as error:
        return error.code()


def configure_camera(stub, **fields):
    """Return the camera's version, or the status code of the failure."""
    try:
        return stub.ConfigureCamera(pb.ConfigureCameraRequest(camera_id="gate", **fields)).camera.version
    except grpc.RpcError as error:
        return error.code()


@pytest.mark.parametrize("write", [register_preset, configure_camera])
def test_version_increases_only_on_change_and_stale_write_is_aborted(stub, client, write):
    assert write(stub, expected_version=1) == ABORTED
    assert client.list_cameras() == []
    assert write(stub, expected_version=0) == 1
    assert write(stub, expected_version=0) == ABORTED
    assert write(stub, settings={"sensitivity": 0.7}, expected_version=1) == 2
    assert write(stub, settings={"sensitivity": 0.2}, expected_version=1) == ABORTED
    assert write(stub, settings={"sensitivity": 0.7}) == 2
    assert write(stub, settings={"sensitivity": 0.2}) == 3


def test_deleted_preset_is_not_recreated_under_its_version(stub, client):
    version = register_preset(stub)
    client.delete_preset("gate", "north")
    assert register_preset(stub, name="Yard", expected_version=version) == ABORTED
    assert client.list_presets("gate") == []


def test_transfer_of_zones_increases_the_version(stub, client):
    feeder = FrameFeeder(client, zones=[Zone("lawn", [(0.3, 0.3), (0.7, 0.3), (0.5, 0.7)])])
    feeder.send_dwell(0.3)
    assert register_preset(stub) == 1
    client.reset_preset("gate", "north")
    feeder.time += 30
    feeder.send_dwell(0.5, right=0.05)
    assert register_preset(stub, expected_version=1) == ABORTED


def test_duplicate_with_tripwires_is_not_merged(stub, client):
    register_preset(stub, tripwires={"tripwires": [{"name": "fence", "points": [{"x": 0}, {"x": 1}]}]})
    client.register_pose("gate", "south")
    with pytest.raises(FailedPreconditionError, match="has tripwires"):
        client.merge_presets("gate", "south", "north")
