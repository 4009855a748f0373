"""End to end: a camera whose ONVIF positions are useless is still processed."""

from tests.server.connectors.onvif_simulator import OnvifSimulator, Quirks
from tests.server.connectors.rtsp_camera import CODECS, RtspCamera
from tests.server.connectors.test_watch import CREDENTIALS
from tourwatch import Client


def test_constant_position_and_status_fault_fall_back_to_discovery(server, mediamtx, start_watch, stop_on_teardown):
    domes = {
        name: stop_on_teardown(OnvifSimulator(Quirks(**{name: True}))) for name in ("constant_position", "status_fault")
    }
    dome = domes["constant_position"]
    stop_on_teardown(RtspCamera(mediamtx.get_url("dome"), dome.render_image, **CODECS["h264"]))
    watch = start_watch(
        f'[server]\ntarget = "{server.address}"\n[defaults]\n{CREDENTIALS}'
        + "".join(
            f'[cameras.{name}]\nurl = "{mediamtx.get_url("dome")}"\nonvif.url = "{simulator.url}"\n'
            for name, simulator in domes.items()
        )
    )
    with Client(server.address) as client:

        def list_processed_views():
            return {camera.id: camera.preset_in_view for camera in client.list_cameras() if camera.status == "ok"}

        watch.wait_until(lambda: list_processed_views().get("constant_position") == "1")
        dome.move_to_preset("2")
        watch.wait_until(lambda: "status_fault" in list_processed_views())
        watch.wait_until(lambda: list_processed_views().get("constant_position") == "view-1")
