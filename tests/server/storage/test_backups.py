import stat

from tests.server.cli import commands
from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import EventsMissed


def run_state_command(*arguments):
    status, stdout, stderr = commands.run_cli("state", *arguments)
    return status, stdout + stderr


def test_state_moves_from_sqlite_to_postgresql_and_back(serve_state, tmp_path, postgres_url, monkeypatch):
    server = serve_state(tmp_path / "first")
    feeder, collector = (
        FrameFeeder(server.client, presets=("north", "south")).train_models(),
        EventCollector(server.client),
    )
    for number, target in enumerate((postgres_url, tmp_path / "second")):
        presets, backup = server.client.list_presets("gate"), tmp_path / f"{number}.backup"
        server.stop()
        monkeypatch.setenv("TOURWATCH_STATE", str(server.service.context.config.state))
        assert run_state_command("export", backup) == (0, f"exported to {backup}: cameras 1, presets 2\n")
        assert stat.S_IMODE(backup.stat().st_mode) == 0o600
        assert run_state_command("import", backup, "--state", target)[0] == 0

        server = serve_state(target)
        feeder.client = collector.client = server.client
        assert server.client.list_presets("gate") == presets
        assert [feeder.send_frame(view=view).status for view in (0, 1)] == ["ok", "ok"]
        assert [type(item) for item in collector.read_events()] == [EventsMissed]


def test_a_running_server_can_be_backed_up_but_not_overwritten(serve_state, state, tmp_path):
    server, backup = serve_state(state), tmp_path / "backup"
    assert run_state_command("export", tmp_path / "empty", "--state", state)[0] == 0
    assert " is using the " in run_state_command("import", tmp_path / "empty", "--state", state)[1]
    server.client.register_pose("gate", "north")
    assert "cameras 1, presets 1" in run_state_command("export", backup, "--state", state)[1]
    assert "exists" in run_state_command("export", backup, "--state", state)[1]
    server.stop()
    assert "already has cameras" in run_state_command("import", backup, "--state", state)[1]


def test_invalid_arguments_are_reported_and_create_no_files(tmp_path):
    (tmp_path / "junk").write_text("junk" * 100)
    (tmp_path / "empty").touch()
    for arguments, message in [
        (("export", tmp_path / "backup"), "there is no file"),
        (("import", tmp_path / "missing"), "there is no file"),
        (("import", tmp_path / "junk"), "not a database"),
        (("import", tmp_path / "empty"), "holds no tourwatch state"),
    ]:
        status, output = run_state_command(*arguments, "--state", tmp_path / "state")
        assert status == 1
        assert message in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "junk"]
