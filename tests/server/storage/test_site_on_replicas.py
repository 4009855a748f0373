from tests.programs import wait_until
from tests.server.cli.commands import expect_success
from tests.server.cli.test_site import discover_views, send_tour, write_camera


def test_apply_through_another_replica_renames_a_preset_with_its_stored_model(serve_state, postgres_url, tmp_path):
    owner, other = serve_state(postgres_url), serve_state(postgres_url)
    discovered = discover_views(owner.client, [0, 1])
    wait_until(lambda: len(other.client.list_presets("gate")) == 2)  # discoveries are stored within about 2 s
    (site := tmp_path / "site").mkdir()
    write_camera(site, "gate", {"north": 0, "south": 1}, settings={"discover_presets": True})
    expect_success("config", "apply", site, "--server", other.address)
    for replica in (owner, other):
        assert expect_success("config", "diff", site, "--server", replica.address) == ""
    assert [(preset.id, preset.frames_learnt) for preset in other.client.list_presets("gate")] == [
        ("north", discovered[0].frames_learnt),
        ("south", discovered[1].frames_learnt),
    ]
    verdicts = send_tour(other.client, "gate", [0, 1], start_time=100)
    assert [(verdict.preset, verdict.status) for verdict in verdicts] == [("north", "ok"), ("south", "ok")]
