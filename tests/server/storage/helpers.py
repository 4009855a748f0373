"""Server subprocesses, and functions that inspect a store."""

import contextlib
import re
import subprocess
import uuid
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import sqlalchemy as sa

from tests.programs import TOURWATCH_COMMAND, wait_until
from tourwatch import Client
from tourwatch_server.storage import engines


def get_metric(server, name):
    return server.service.context.metrics.registry.get_sample_value(f"tourwatch_{name}")


def compute_iou(mask, other):
    """Intersection over union. A model may round what it stores, so a restored one need not agree in every pixel."""
    return np.count_nonzero(mask & other) / np.count_nonzero(mask | other)


def execute_sql(state, statement, **values):
    """Run a statement directly on the database."""
    if engines.is_url(state):
        engine = engines.create_postgres_engine(state, 0)
    else:
        engine = engines.create_sqlite_engine(Path(state) / engines.DATABASE_FILE)
    with contextlib.ExitStack() as cleanup, engine.begin() as connection:
        cleanup.callback(engine.dispose)
        result = connection.execute(sa.text(statement), values)
        return [tuple(row) for row in result] if result.returns_rows else None


def read_model_frame_counts(state):
    """`frames_learnt` of each stored model, by preset id."""
    return dict(execute_sql(state, "SELECT preset_id, frames_learnt FROM snapshots WHERE part = 'model'"))


class ServerProcess:
    def __init__(self, directory, *arguments):
        self._log = Path(directory) / f"{uuid.uuid4().hex}.log"
        command = [
            *TOURWATCH_COMMAND,
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
            *map(str, arguments),
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def __enter__(self):
        try:
            wait_until(lambda: "ready" in self.log or self.process.poll() is not None, timeout=300)
            ready = re.search(r"ready: gRPC on (\S+), (\S+)", self.log)
            assert ready, self.log
        except BaseException:
            self.kill()
            raise
        self.address, self.http_url = ready.groups()
        self.client = Client(self.address, retry=False, timeout=20)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def metrics(self):
        """The metrics that have no labels."""
        with urlopen(f"{self.http_url}/metrics") as page:
            lines = re.findall(r"^(?:tourwatch_)?(\w+) (\S+)$", page.read().decode(), re.MULTILINE)
        return {name: float(value) for name, value in lines}
