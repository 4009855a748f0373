"""A temporary PostgreSQL cluster on loopback. tests/conftest.py offers its fixtures to every test."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.programs import find_free_port, wait_until

PASSWORD = "s3cret-of-the-database"
_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


def _find_program_directory():
    pg_ctl = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return pg_ctl and Path(pg_ctl).parent


class PostgresCluster:
    """`stop()` and `start()` simulate an outage; the port stays the same."""

    def __init__(self, directory):
        self._data_directory = directory / "data"
        self.port = find_free_port()
        (directory / "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(directory, _USER)
            shutil.chown(directory / "password", _USER)
        options = (
            "--username=tourwatch",
            f"--pwfile={directory / 'password'}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
        )
        self._run_program("initdb", *options, "--no-locale", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync=off"
        self._run_program("pg_ctl", "start", "--wait", "--log", self._data_directory / "log", "--options", options)

    def stop(self):
        self._run_program("pg_ctl", "stop", "--wait", "--mode=fast")

    def create_database(self):
        """The URL of an empty database."""
        import psycopg

        name, base = f"test_{uuid.uuid4().hex}", f"postgresql://tourwatch:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"

    def _run_program(self, program, *arguments):
        command = [_find_program_directory() / program, *arguments, "--pgdata", self._data_directory]
        result = subprocess.run(command, user=_USER, cwd="/", capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    if not _find_program_directory():
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="tourwatch-postgres-") as directory:
        cluster = PostgresCluster(Path(directory))
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture
def pgbouncer_url(postgres, postgres_url):
    """An empty database behind PgBouncer in transaction mode, with fewer sessions than a server has connections."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("no PgBouncer")
    port = find_free_port()
    with tempfile.TemporaryDirectory(prefix="tourwatch-pgbouncer-") as directory:
        if _USER:
            shutil.chown(directory, _USER)
        Path(directory, "users").write_text(f'"tourwatch" "{PASSWORD}"\n')
        Path(directory, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=directory, user=_USER) as process:
            try:
                wait_until(lambda: _is_listening(port))
                yield postgres_url.replace(f":{postgres.port}/", f":{port}/")
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
