"""`tourwatch` processes that can be killed, restarted and denied disk space."""

import contextlib
import multiprocessing
import os
import resource
import signal
import threading

from tests.faults.tracing import run_traced_command
from tests.programs import wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["__main__", "tests.faults.preload"])


class Process:
    """Its output goes through pipes, so that it survives a full disk. The handlers get one line at a time."""

    def __init__(self, name, arguments, write_log, handle_trace, *, has_defects=False):
        self.name, self._arguments, self._has_defects = name, arguments, has_defects
        self._write_log, self._handle_trace = write_log, handle_trace
        self._process, self._max_file_bytes, self._is_ready = None, resource.RLIM_INFINITY, False

    def start(self):
        self._is_ready = False
        readers, writers = zip(*(_CONTEXT.Pipe(duplex=False) for _ in range(2)), strict=True)
        process = _CONTEXT.Process(target=run_traced_command, args=[self._arguments, *writers, self._has_defects])
        process.start()
        self._process = process
        self.limit_file_size(self._max_file_bytes)
        for reader, writer, handler in zip(readers, writers, (self._handle_trace, self._handle_log), strict=True):
            writer.close()
            threading.Thread(target=_read_lines, args=[reader, handler], daemon=True).start()

    def wait_until_ready(self):
        """Start a server that has exited, as a supervisor would. It exits at start-up while the database is down."""

        def poll_server():
            if self.has_exited():
                self.start()
            return self._is_ready

        wait_until(poll_server, timeout=120)

    @property
    def exit_code(self):
        return self._process.exitcode

    def has_exited(self):
        return self.exit_code is not None

    def send_signal(self, signal_number):
        if self._process and not self.has_exited():
            os.kill(self._process.pid, signal_number)

    def stop(self, signal_number=signal.SIGKILL):
        self.send_signal(signal_number)
        if self._process:
            wait_until(self.has_exited, get_diagnostics=lambda: f"{self.name} ignores signal {signal_number}")

    def limit_file_size(self, max_bytes=resource.RLIM_INFINITY):
        """Simulate a full disk: a write beyond offset ``max_bytes`` fails, in this process and after its restarts."""
        self._max_file_bytes = max_bytes
        with contextlib.suppress(ProcessLookupError):
            if not self.has_exited():
                resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))

    def _handle_log(self, line):
        self._is_ready |= "ready: gRPC" in line
        self._write_log(f"{self.name}: {line.rstrip()}")


def _read_lines(reader, handler):
    with reader, open(reader.fileno(), closefd=False) as lines:
        for line in lines:
            handler(line)
