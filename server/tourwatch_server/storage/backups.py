"""Export and import. A backup is a SQLite file with the store's own schema, so the same migrations apply to it."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from tourwatch_server.storage import engines, tables
from tourwatch_server.storage.database import WRITE, convert_to_os_error, open_database
from tourwatch_server.storage.history_rows import recount_bytes
from tourwatch_server.storage.replication.leases import STANDALONE_TOKEN, LeaseManager

# The event log is not copied, since a cursor from after the backup must not be accepted. Consumers are told of a miss.
_COPIED_TABLES = (
    tables.cameras,
    tables.presets,
    tables.snapshots,
    tables.open_events,
    tables.consumers,
    tables.event_history,
    tables.event_images,
)
_BATCH_ROWS = 32


class BackupSummary(NamedTuple):
    camera_count: int
    preset_count: int


def export_state(location: str | Path, backup_path: Path) -> BackupSummary:
    """Write a consistent copy of the store at ``location``, which may be in use, to the new file ``backup_path``."""
    if backup_path.exists():
        raise ValueError(f"{backup_path} exists; name a new file")
    if not backup_path.parent.is_dir():
        raise ValueError(f"there is no directory {backup_path.parent}")
    url_or_file = str(location) if engines.is_url(location) else Path(location).expanduser() / engines.DATABASE_FILE
    with convert_to_os_error("export the state"), tempfile.TemporaryDirectory(dir=backup_path.parent) as directory:
        with (
            _open_source(url_or_file, Path(directory)) as source,
            open_database(Path(directory)) as database,
            database.begin_write(WRITE) as target,
        ):
            summary = _copy_tables(source, target)
        engines.disable_write_ahead_log(temporary_path := Path(directory) / engines.DATABASE_FILE)
        temporary_path.rename(backup_path)
    return summary


def import_state(backup_path: Path, location: str | Path) -> BackupSummary:
    """Copy a backup, atomically, into the store at ``location``, which must be empty and not in use."""
    with (
        convert_to_os_error("import the state"),
        _open_source(backup_path, None) as source,
        open_database(location) as database,
        database.begin_write(WRITE) as target,
    ):
        if tables.count_rows(target, tables.cameras):
            raise ValueError("the state already has cameras; import into a new directory or an empty database")
        if len(LeaseManager(database, "", 0).read_live_tokens(target)) > 1:
            raise ValueError("a server is using the database; stop every replica first")
        for table in _COPIED_TABLES:
            target.execute(table.delete())
        return _copy_tables(source, target)


@contextlib.contextmanager
def _open_source(source: str | Path, temporary_parent: Path | None) -> Iterator[sa.Connection]:
    """Open a URL or a SQLite file. An older schema is migrated inside a transaction that is never committed.

    An older file, which may be read-only or in use, is first copied to ``temporary_parent``; None is the system's.
    """
    if isinstance(source, Path) and not source.is_file():
        raise ValueError(f"there is no file {source}")
    with contextlib.ExitStack() as resources:

        def open_connection(engine: sa.Engine) -> sa.Connection:
            resources.callback(engine.dispose)
            return resources.enter_context(engine.connect())

        if isinstance(source, Path):
            connection = open_connection(engines.create_sqlite_engine(source))
        else:
            engine = engines.create_postgres_engine(source, 0)
            connection = open_connection(engine.execution_options(isolation_level="REPEATABLE READ"))
        if (revision := engines.read_schema_revision(connection)) is None:
            raise ValueError(f"{source if isinstance(source, Path) else 'the database'} holds no tourwatch state")
        if isinstance(source, Path) and revision != tables.REVISION:
            directory = resources.enter_context(tempfile.TemporaryDirectory(dir=temporary_parent))
            copy_path = Path(directory) / engines.DATABASE_FILE
            engines.copy_sqlite_file(source, copy_path)
            connection = open_connection(engines.create_sqlite_engine(copy_path))
        engines.upgrade_schema(connection)
        yield connection


def _copy_tables(source: sa.Connection, target: sa.Connection) -> BackupSummary:
    for table in _COPIED_TABLES:
        result = source.execute(sa.select(table), execution_options={"yield_per": _BATCH_ROWS})
        for rows in result.mappings().partitions(_BATCH_ROWS):
            target.execute(table.insert(), list(map(dict, rows)))
    recount_bytes(target)
    target.execute(tables.cameras.update().values(owner=STANDALONE_TOKEN, wanted=False))
    return BackupSummary(tables.count_rows(target, tables.cameras), tables.count_rows(target, tables.presets))
