"""An open database: transactions, timeouts, and the health of each operation."""

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

from tourwatch_server.errors import UnavailableError
from tourwatch_server.storage import engines
from tourwatch_server.storage.tables import event_log

TIMEOUT_SECONDS = 5.0  # how long a call waits for the database before it fails
READ, WRITE = "read the state", "write the state"  # operation names, which complete "cannot ..." in the log

_EXECUTOR_THREADS = 4  # concurrent transactions that callers wait for; each holds a connection
_REACH = "reach the database"
_TIMEOUT_CAUSE = f"no response for {TIMEOUT_SECONDS:.0f} s"

_log = logging.getLogger(__name__)


class StoreError(UnavailableError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the store is unavailable ({cause}); try again")
        self.cause = cause


class WaitFunction(Protocol):
    """Blocks until a future is done and returns its result, or raises ``TimeoutError``."""

    def __call__[T](self, future: Future[T], timeout_seconds: float, /) -> T: ...


class Database:
    def __init__(self, engine: sa.Engine, executor: ThreadPoolExecutor, wait: WaitFunction) -> None:
        self.is_shared = engine.dialect.name != "sqlite"
        self.directory = None if self.is_shared else Path(str(engine.url.database)).parent
        self.failures: dict[str, str] = {}  # operation name -> cause, if its last transaction failed
        self.on_failure: Callable[[], None] = lambda: None
        self._engine, self._executor, self._wait = engine, executor, wait
        self._start_times: dict[object, float] = {}  # of the open transactions
        # SQLite allows one writer at a time, and would make the others sleep and poll.
        self._write_lock = contextlib.nullcontext() if self.is_shared else threading.Lock()

    @contextlib.contextmanager
    def begin_read(self, operation: str) -> Iterator[sa.Connection]:
        """A transaction with a consistent snapshot. Driver errors become ``StoreError``."""
        with self._track_transaction(operation), self._engine.connect() as connection:
            if self.is_shared:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextlib.contextmanager
    def begin_write(self, operation: str) -> Iterator[sa.Connection]:
        """A transaction that commits on exit. Driver errors become ``StoreError``."""
        with self._track_transaction(operation), self._write_lock, self._engine.begin() as connection:
            yield connection

    def truncate_write_ahead_log(self) -> bool:
        """Return False if a reader or an error prevented it. Only for SQLite."""
        assert self.directory
        with self._write_lock:  # otherwise a transaction that reads and then writes fails with "database is locked"
            return engines.truncate_write_ahead_log(self.directory)

    def run[T](self, function: Callable[[], T]) -> T:
        """Run ``function`` on another thread, so that the caller can time out if the database hangs."""
        self.raise_if_stalled()
        return self.wait_for(self._submit(function))

    async def run_async[T](self, function: Callable[[], T]) -> T:
        return await self.wait_for_async(self._submit(function))

    def wait_for[T](self, future: Future[T]) -> T:
        """Raises ``StoreError`` after ``TIMEOUT_SECONDS``."""
        try:
            return self._wait(future, TIMEOUT_SECONDS)
        except TimeoutError:
            future.cancel()
            raise StoreError(_TIMEOUT_CAUSE) from None

    async def wait_for_async[T](self, future: Future[T]) -> T:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), TIMEOUT_SECONDS)
        except TimeoutError:
            raise StoreError(_TIMEOUT_CAUSE) from None

    def detect_stall(self) -> None:
        """Record a failure while any transaction is overdue, since a database that hangs raises no error."""
        if time.monotonic() - min(self._start_times.copy().values(), default=math.inf) > TIMEOUT_SECONDS:
            self._record_failure(_REACH, _TIMEOUT_CAUSE)
        else:
            self._record_success(_REACH)

    def raise_if_stalled(self) -> None:
        if _REACH in self.failures:
            raise StoreError(_TIMEOUT_CAUSE)

    def probe_failed_operations(self) -> None:
        """Clear the failures of operations that are not retried, if a write succeeds."""
        for operation in self.failures.copy().keys() - {_REACH}:
            with self.begin_write(operation) as connection:
                connection.execute(event_log.update().values(position=event_log.c.position))

    def _submit[T](self, function: Callable[[], T]) -> Future[T]:
        try:
            return self._executor.submit(function)
        except RuntimeError:  # the listener outlives the store, to deliver the last events
            raise StoreError("it is closed") from None

    @contextlib.contextmanager
    def _track_transaction(self, operation: str) -> Iterator[None]:
        self._start_times[transaction := object()] = time.monotonic()
        try:
            yield
        except sa.exc.DBAPIError as error:
            self.on_failure()
            self._record_failure(operation, _get_cause(error))
            raise StoreError(_get_cause(error)) from None
        finally:
            del self._start_times[transaction]
        self._record_success(operation)

    def _record_failure(self, operation: str, cause: str) -> None:
        if self.failures.get(operation) != cause:
            _log.error("cannot %s: %s", operation, cause)
        self.failures[operation] = cause

    def _record_success(self, operation: str) -> None:
        if self.failures.pop(operation, None):
            _log.info("can %s again", operation)


@contextlib.contextmanager
def open_database(
    location: str | Path, idle_timeout_seconds: float = 0, wait: WaitFunction = Future.result
) -> Iterator[Database]:
    """Open a directory or a URL for writing, and create or migrate its tables.

    PostgreSQL ends a transaction that is idle for ``idle_timeout_seconds`` (0: never). Callers of ``Database.run`` and
    ``Database.wait_for`` block in ``wait``.
    """
    with contextlib.ExitStack() as resources:
        if engines.is_url(location):
            engine = engines.create_postgres_engine(str(location), idle_timeout_seconds)
        else:
            directory = Path(location).expanduser()
            resources.enter_context(engines.lock_directory(directory))
            engine = engines.create_sqlite_engine(directory / engines.DATABASE_FILE)
        resources.callback(engine.dispose)
        with convert_to_os_error("open the state"), engine.begin() as connection:
            engines.upgrade_schema(connection)
        executor = ThreadPoolExecutor(_EXECUTOR_THREADS, "store")
        resources.callback(executor.shutdown, wait=False, cancel_futures=True)
        yield Database(engine, executor, wait)


@contextlib.contextmanager
def convert_to_os_error(operation: str) -> Iterator[None]:
    """For the command line and start-up, where a database error ends the program with a one-line message."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise OSError(f"cannot {operation}: {_get_cause(error)}") from None
    except StoreError as error:
        raise OSError(f"cannot {operation}: {error.cause}") from None


def _get_cause(error: sa.exc.DBAPIError) -> str:
    """The first line of the driver's message; the others may quote a row."""
    return str(error.orig).partition("\n")[0]
