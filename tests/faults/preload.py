"""Imported once by the fork server, so that a restart does not spend seconds on imports and kernels."""

import importlib

from tourwatch_server.app.process_tuning import tune_process
from tourwatch_server.app.warmup import warm_up

for _name in ("app.lifecycle", "storage.registry", "connectors.site", "connectors.sinks.mqtt"):
    importlib.import_module(f"tourwatch_server.{_name}")
for _name in ("psycopg", "sqlalchemy.dialects.postgresql", "tests.faults.tracing"):
    importlib.import_module(_name)
tune_process()  # first, since the threads that OpenCV would start do not survive a fork
warm_up()
