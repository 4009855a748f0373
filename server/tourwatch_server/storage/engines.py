"""The differences between SQLite and PostgreSQL: how each is opened, locked and migrated."""

import contextlib
import fcntl
import os
import re
import sqlite3
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa
lazy from alembic import command  # slow to import, and seldom needed
lazy from alembic.config import Config

from tourwatch_server.config import ServerConfig
from tourwatch_server.storage.tables import REVISION

DATABASE_FILE = "state.sqlite"

_MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
_MIGRATION_LOCK_ID = 0x746F7572  # any number that other users of the database are unlikely to lock
_SQLITE_WAL_BYTES = 64 * 2**20  # disk space that the write-ahead log keeps after a burst; more avoids growing it again
_CHECKPOINT_TIMEOUT_SECONDS = 0.5  # longer outwaits slower readers, and blocks writers meanwhile
_SQLITE_PRAGMAS = ("synchronous=FULL", "secure_delete=ON", f"journal_size_limit={_SQLITE_WAL_BYTES}")
_POSTGRES_PORT = 5432
_POSTGRES_POOL_SIZE = 8  # about one per storage thread; more, times the replicas, exhausts max_connections
_POSTGRES_CONNECT_ARGS = {
    "connect_timeout": 3,  # for each host
    "prepare_threshold": None,  # behind PgBouncer in transaction mode, each transaction may get another session
    # Without these, an unreachable database blocks a thread for 15 minutes.
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}


def get_state_location(config: ServerConfig) -> str | Path:
    location = config.state_file.read_text(encoding="utf-8-sig").strip() if config.state_file else config.state
    if not location:
        raise ValueError(f"{config.state_file} is empty; put a directory or a postgresql URL in it")
    return location


def is_url(location: str | Path) -> bool:
    """Matches loosely, so that a mistyped URL does not become a directory with a password in its name."""
    return re.match(r"\s*[\"']?[\w+:]+:/|.*password=|[^/]*:.*@", str(location)) is not None


def lock_directory(directory: Path) -> BinaryIO:
    """Create the directory, private to this user, and lock it until the returned file is closed."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = (directory / "lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise OSError(
            f"another tourwatch is using the state directory {directory}; stop it, or choose another"
        ) from None
    return lock


def create_sqlite_engine(path: Path) -> sa.Engine:
    """Open the file, or create it private to this user: it holds the cameras' images."""
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), hide_parameters=True, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: object) -> None:
        connection.isolation_level = None  # the driver would leave reads and DDL outside transactions
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.executescript("PRAGMA page_size=16384; PRAGMA journal_mode=WAL")
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def disable_write_ahead_log(path: Path) -> None:
    """Make a SQLite file self-contained, so that it can be read from a read-only disk."""
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode=DELETE")


def copy_sqlite_file(source: Path, target: Path) -> None:
    """Write a consistent copy to the new file ``target``. Raises OSError."""
    try:
        with contextlib.closing(sqlite3.connect(source)) as connection:
            connection.execute("VACUUM INTO ?", (str(target),))
    except sqlite3.Error as error:
        raise OSError(f"cannot copy {source} to {target.parent}: {error}") from None


def truncate_write_ahead_log(directory: Path) -> bool:
    """Empty the log of the SQLite database in ``directory``. Returns False if a reader or an error prevented it."""
    try:
        with contextlib.closing(
            sqlite3.connect(directory / DATABASE_FILE, timeout=_CHECKPOINT_TIMEOUT_SECONDS)
        ) as connection:
            is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error:
        return False
    return not is_busy


def create_postgres_engine(url: str, idle_timeout_seconds: float) -> sa.Engine:
    """A transaction is ended after ``idle_timeout_seconds`` (0: never), so that a frozen replica holds no locks."""
    try:
        parsed = _parse_url(url.strip())
    except sa.exc.ArgumentError, ValueError:
        parsed = None
    # An unescaped @ would put part of the password where the driver's errors quote it.
    if not parsed or not parsed.drivername.startswith("postgres") or url.count("@") > 1:
        raise ValueError("state must be a directory or a postgresql URL, with the password percent-encoded")
    try:
        engine = sa.create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in _POSTGRES_CONNECT_ARGS.items() if name not in parsed.query},
            hide_parameters=True,
            pool_size=_POSTGRES_POOL_SIZE,
            pool_pre_ping=True,
        )
    except ImportError:
        raise ValueError("state in PostgreSQL needs its driver: pip install 'tourwatch[postgres]'") from None

    @sa.event.listens_for(engine, "begin")
    def configure_transaction(connection: sa.Connection) -> None:
        # A session's setting would stay on PgBouncer's connection, for its other clients.
        timeout_milliseconds = round(idle_timeout_seconds * 1000)
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {timeout_milliseconds}")

    return engine


def _parse_url(url: str) -> sa.URL:
    """Also parses libpq's HOST:PORT,HOST:PORT, which SQLAlchemy takes only as query parameters."""
    if match := re.fullmatch(r"(\w[\w+]*://(?:.*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?", url):
        addresses = [sa.make_url(f"postgresql://{address}") for address in match[2].split(",")]
        hosts = ",".join(address.host or "" for address in addresses)
        ports = ",".join(str(address.port or _POSTGRES_PORT) for address in addresses)
        parsed = sa.make_url(match[1] + (match[3] or "")).update_query_dict({"host": hosts, "port": ports})
        return parsed.set(query={"target_session_attrs": "read-write", **parsed.query})  # skips standby servers
    return sa.make_url(url)


def upsert_rows(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    statement = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    updates = {column.name: statement.excluded[column.name] for column in table.columns if not column.primary_key}
    connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=updates), rows)


def read_schema_revision(connection: sa.Connection) -> str | None:
    """None for an empty database. State from a newer version raises ``ValueError``."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
    if not revision.isdecimal() or int(revision) > int(REVISION):
        raise ValueError(
            f"the state was written by a newer tourwatch (schema {revision}; this one knows {REVISION}) and was left "
            "untouched; upgrade tourwatch, or import a backup into new state"
        )
    return revision


def upgrade_schema(connection: sa.Connection) -> None:
    if read_schema_revision(connection) == REVISION:
        return
    if connection.dialect.name == "postgresql":  # replicas start together
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK_ID)))
    options = Config(attributes={"connection": connection})
    options.set_main_option("script_location", str(_MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(options, REVISION)
