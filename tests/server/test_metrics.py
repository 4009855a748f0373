from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server.scenes import FrameFeeder
from tourwatch import Client, NotFoundError


def scrape_metrics(server):
    families = text_string_to_metric_families(urlopen(f"http://{server.http_address}/metrics").read().decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_describe_a_camera_and_are_removed_with_it(start_server, clock):
    server, name = start_server(http="127.0.0.1:0"), 'gate "1"\\'
    with Client(server.address) as client:
        verdict = FrameFeeder(client, name).train_models().send_frame((100, 100, 32, 48))
        with pytest.raises(NotFoundError):
            client.list_presets("unknown-camera")
        clock.skip(20)
        values = scrape_metrics(server)
        client.delete_camera(name)
    assert values["tourwatch_frames_total", name, "ok"] + values["tourwatch_frames_total", name, "learning"] == 31
    assert values["tourwatch_stage_seconds_count", "decode"] == 31
    buckets = {
        key[1]: value for key, value in values.items() if key[::2] == ("tourwatch_stage_seconds_bucket", "subtract")
    }
    assert list(buckets.values()) == sorted(buckets.values())
    assert buckets["0.0001"] < buckets["1.0"] <= buckets["+Inf"] == 31
    assert values["tourwatch_stage_seconds_sum", "subtract"] > values["tourwatch_stage_seconds_sum", "reply"] > 0
    assert values["tourwatch_foreground_share", name] == pytest.approx(0.02, rel=0.2)
    assert values["tourwatch_registration_quality", name] == verdict.registration.quality
    assert values["tourwatch_preset_frame_age_seconds", name, "north"] == pytest.approx(22, abs=2)
    assert values["tourwatch_errors_total", "not_found", "ListPresets"] == 1
    assert values[("tourwatch_models",)] == 1
    assert values[("tourwatch_model_bytes",)] > 320 * 240
    assert not [key for key in scrape_metrics(server) if name in key or "unknown-camera" in key]
