import cv2
import numpy as np

from tests.server.scenes import render_image
from tourwatch import Client
from tourwatch_server.app.embedded import EmbeddedServer
from tourwatch_server.codec.levels import LevelMapper
from tourwatch_server.config import ServerConfig

THERMAL_SCENE = render_image()[..., 0].astype(np.uint16) + 7700


def test_window_follows_a_change_of_the_whole_scene():
    mapper = LevelMapper()
    expected = mapper.convert_to_uint8(THERMAL_SCENE)
    mapper.convert_to_uint8(np.zeros_like(THERMAL_SCENE))
    assert np.array_equal(mapper.convert_to_uint8(THERMAL_SCENE + 3000), expected)
    assert expected.std() > 0.7 * THERMAL_SCENE.std()


def test_server_detects_a_warm_object_in_16_bit_png():
    rng = np.random.default_rng(0)
    with EmbeddedServer(ServerConfig(listen="127.0.0.1:0")) as server, Client(server.address) as client:
        client.register_pose("gate", "north")
        for index in range(14):
            image = THERMAL_SCENE + rng.integers(0, 3, THERMAL_SCENE.shape, np.uint16)
            if index >= 12:
                image[100:160, 100:130] = 7930
            verdict = client.submit_frame("gate", cv2.imencode(".png", image)[1].tobytes(), timestamp=index)
    assert (verdict.status, len(verdict.blobs)) == ("ok", 1)
