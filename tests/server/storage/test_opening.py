import hashlib
import stat
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.server.storage.helpers import execute_sql
from tourwatch_server.config import load_config
from tourwatch_server.storage import tables
from tourwatch_server.storage.database import READ, StoreError, open_database


def test_the_migrations_create_the_declared_schema(state):
    with open_database(state) as database, database.begin_read(READ) as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_state_from_a_newer_version_is_rejected_and_not_modified(serve_state, state):
    def read_contents():
        files = sorted(Path(state).glob("*")) if Path(state).is_dir() else []
        return [(file, hashlib.sha256(file.read_bytes()).digest()) for file in files], execute_sql(
            state, "SELECT * FROM cameras"
        )

    server = serve_state(state)
    server.client.register_pose("gate", "north")
    server.stop()
    execute_sql(state, "UPDATE alembic_version SET version_num = '999'")
    before = read_contents()
    with pytest.raises(ValueError, match="newer tourwatch"):
        serve_state(state)
    assert read_contents() == before


def test_a_file_that_is_not_a_database_is_rejected_and_not_modified(serve_state, tmp_path):
    (tmp_path / "state.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(OSError, match="cannot open the state: file is not a database"):
        serve_state(tmp_path)
    assert (tmp_path / "state.sqlite").read_bytes() == b"not a database" * 100


def test_the_state_is_private_to_its_user(serve_state, tmp_path):
    directory = tmp_path / "a ?%b#" / "state"
    serve_state(directory).client.register_pose("gate", "north")
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (directory, *directory.glob("state.*"))] == [0] * 4


def test_only_the_serve_command_persists_state_by_default(start_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start_server().stop()
    assert list(tmp_path.iterdir()) == []
    assert load_config([]).state == "tourwatch-state"


def test_the_url_can_come_from_a_file(serve_state, postgres_url, tmp_path):
    (tmp_path / "url").write_text(postgres_url + "\r\n", encoding="utf-8-sig")
    serve_state(None, state_file=tmp_path / "url").client.configure_camera("gate")
    assert execute_sql(postgres_url, "SELECT camera_id FROM cameras") == [("gate",)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tourwatch:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://tourwatch:x@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://tourwatch@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://tourwatch:hunter2",
        "mysql://tourwatch:hunter2@127.0.0.1:{port}/postgres",
        "tourwatch:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_an_invalid_url_is_rejected_without_revealing_its_password(
    serve_state, postgres, url, caplog, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, OSError), match=r"password authentication failed|postgresql URL") as raised:
        serve_state(url.format(port=postgres.port))
    assert "hunter2" not in str(raised.value) + caplog.text
    assert list(tmp_path.iterdir()) == []


def test_a_call_after_the_store_has_closed_is_unavailable(tmp_path):
    with open_database(tmp_path / "state") as database:
        pass
    with pytest.raises(StoreError, match="closed"):
        database.run(list)
