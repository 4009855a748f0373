import tracemalloc

import cv2
import numpy as np
import psutil
import pytest

from tests.programs import wait_until
from tests.server.scenes import FrameFeeder, render_image
from tests.server.storage.helpers import compute_iou, get_metric, read_model_frame_counts
from tourwatch import InvalidArgumentError
from tourwatch_server.cameras.memory_limits import get_default_budget
from tourwatch_server.storage import memory

PRESETS = ("north", "east", "south", "west")
PERSON = (100, 100, 30, 60)


def test_an_evicted_model_gives_the_same_mask_as_a_resident_one(serve_state, state, client):
    server = serve_state(state, memory_budget=1)
    evicting, resident = (FrameFeeder(one, presets=PRESETS[:2]).train_models() for one in (server.client, client))
    for view in (0, 1, 0):
        wait_until(lambda: get_metric(server, "models") == 0)
        assert server.client.list_presets("gate")[view].frames_learnt == client.list_presets("gate")[view].frames_learnt
        restores = get_metric(server, "restores_total")
        verdict, expected = (feeder.send_frame(PERSON, view=view, with_mask=True) for feeder in (evicting, resident))
        assert compute_iou(verdict.mask, expected.mask) > 0.95
        assert get_metric(server, "restores_total") <= restores + 1


def test_stopping_does_not_copy_all_of_a_cameras_models_at_once(serve_state, tmp_path):
    server = serve_state(tmp_path)
    presets = [f"view-{number}" for number in range(40)]
    FrameFeeder(server.client, presets=presets)
    for number, preset in enumerate(presets):
        view = np.random.default_rng(number).integers(40, 200, (30, 40, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        server.client.submit_frame("gate", view, preset=preset, timestamp=number)
    model_bytes = get_metric(server, "model_bytes")
    tracemalloc.start()
    try:
        server.stop()
        assert tracemalloc.get_traced_memory()[1] < model_bytes / 2
    finally:
        tracemalloc.stop()
    assert read_model_frame_counts(tmp_path) == dict.fromkeys(presets, 1)


def test_eviction_starts_with_silent_cameras_and_then_the_preset_due_last(serve_state, tmp_path, clock):
    server = serve_state(tmp_path)
    FrameFeeder(server.client, "silent", presets=("idle",)).train_models()
    clock.skip(20)
    FrameFeeder(server.client, presets=PRESETS).train_models().send_dwell(0.5, view=0)
    cameras = server.service.cameras
    candidates = memory.list_eviction_candidates(cameras.values(), cameras["gate"].last_frame_time)
    order = memory.select_evictions(candidates, np.inf)
    assert [candidate.preset_id for candidate in order] == ["idle", "west", "south", "east", "north"]
    assert len(list(memory.select_evictions(candidates, 1))) == 1


def test_a_model_that_cannot_be_loaded_is_not_relearnt(serve_state, postgres, postgres_url):
    server = serve_state(postgres_url)
    feeder = FrameFeeder(server.client, presets=PRESETS[:2]).train_models()
    server.stop()
    feeder.client = serve_state(postgres_url).client
    feeder.send_frame(view=0)
    postgres.stop()
    try:
        evicted, loaded = feeder.send_frame(view=1), feeder.send_frame(view=0)
    finally:
        postgres.start()
    assert (evicted.status, loaded.status) == ("learning", "ok")
    assert "its model is in the store" in evicted.reason
    assert feeder.send_frame(view=1).status == "ok"


@pytest.mark.parametrize(
    ("cgroups", "files", "budget"),
    [
        ("0::/", {"memory.max": "400000000\n"}, 300_000_000),
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": "400000000\n"}, 300_000_000),
        ("5:cpu:/\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": "400000000\n"}, 300_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, psutil.virtual_memory().total // 2),
    ],
)
def test_the_default_budget_is_a_fraction_of_the_cgroup_limit(tmp_path, cgroups, files, budget):
    for name, text in {"cgroup": cgroups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert get_default_budget(tmp_path / "cgroup", tmp_path) == budget


def test_a_model_that_would_exceed_the_budget_is_rejected_with_the_cause(serve_state):
    client, image = serve_state(None, memory_budget="1GB").client, cv2.resize(render_image(), (3840, 2160))
    settings = {"algorithm": "mode_tracking", "analysis_pixels": 0, "buffer_samples": 64}
    message = "1924 MB to analyse 3840x2160 pixels.*memory_budget .1000 MB.*buffer_samples"
    with pytest.raises(InvalidArgumentError, match=message):
        client.register_pose("gate", "north", reference=image, **settings)
    assert client.list_cameras() == []
    client.register_pose("gate", "north", **settings)
    for preset in ("north", None):
        with pytest.raises(InvalidArgumentError, match=message):
            client.submit_frame("gate", image, preset=preset)
    client.register_pose("gate", "north", analysis_pixels=480 * 270)
    assert client.submit_frame("gate", image).status == "learning"
