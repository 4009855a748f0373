"""Injects faults into a deployment. Each camera has its own sequence, concurrent with that of the infrastructure.

The seed determines every sequence and its durations. Their interleaving depends on the machine's timing.
"""

import contextlib
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.faults.deployment import SILENCE_SECONDS
from tests.faults.invariants import InvariantMonitor

_POLL_SECONDS = 0.05
_RECOVERY_TIMEOUT_SECONDS = 90  # `watch` reconnects to a camera after up to 30 s
_SQLITE_INDEX_BYTES = 32768  # the size of the WAL index, without which SQLite cannot open a database
_SERVER_FAULTS = ("server_kill", "server_restart", "server_suspension")
_WATCH_FAULTS = ("watch_kill", "watch_restart")
_SINK_FAULTS = ("webhook_outage", "sink_disk_full")
# Each group is one component, with the probability that an episode affects it.
_SQLITE_GROUPS = {_SERVER_FAULTS: 0.4, ("store_disk_full",): 0.6, _WATCH_FAULTS: 0.35, _SINK_FAULTS: 0.5}
_POSTGRES_GROUPS = {
    _SERVER_FAULTS: 0.4,
    ("database_partition", "database_hang", "database_restart"): 0.7,
    ("replica_switch",): 0.4,
    _WATCH_FAULTS: 0.35,
    _SINK_FAULTS: 0.5,
}


class FaultInjector(contextlib.ExitStack):
    """Starts ``deployment`` and monitors it.

    Args:
        margin_seconds: As in ``InvariantMonitor``.
        delivery_timeout: Seconds after an episode in which each event must be delivered or reported as lost.
    """

    def __init__(self, deployment, seed, margin_seconds, delivery_timeout=40):
        super().__init__()
        self.deployment, self.monitor = deployment, InvariantMonitor(deployment, margin_seconds)
        self.fault_counts = Counter()
        self._seed, self._rng, self._delivery_timeout = seed, random.Random(seed), delivery_timeout
        self._stop_event, self._hang_counts = threading.Event(), Counter()

    def start(self):
        self.enter_context(self.deployment).start()
        monitor_future = self.enter_context(ThreadPoolExecutor(1)).submit(self._run_monitor)
        self.callback(monitor_future.result)
        self.callback(self._stop_event.set)
        for camera_id in self.deployment.camera_ids:
            self._wait_for_recovery(camera_id)

    def generate_episodes(self):
        """Yield random lists of infrastructure faults, without end."""
        groups = _POSTGRES_GROUPS if self.deployment.postgres else _SQLITE_GROUPS
        while True:
            yield [self._rng.choice(group) for group, probability in groups.items() if self._rng.random() < probability]

    def run_episodes(self, episodes, durations=(0.3, 2, 4, 8)):
        """Inject each list of overlapping faults in ``episodes``, and random camera faults throughout.

        Each fault lasts for one of ``durations``, in seconds.
        """
        is_finished, camera_ids = threading.Event(), self.deployment.camera_ids
        with ThreadPoolExecutor(len(camera_ids) + len(_POSTGRES_GROUPS)) as executor:
            camera_futures = [
                executor.submit(self._run_camera_faults, key, durations, is_finished) for key in camera_ids
            ]
            try:
                for faults in episodes:
                    time.sleep(self._rng.uniform(1, 3) * SILENCE_SECONDS)  # or outages would mask most camera faults
                    schedule = [(fault, self._rng.uniform(0, 3), self._rng.choice(durations)) for fault in faults]
                    list(executor.map(lambda entry: self._inject_fault(*entry), schedule))
                    self.check_delivery()
            finally:
                is_finished.set()
            for future in camera_futures:
                future.result()
        self.check_delivery()

    def check_delivery(self):
        end_time = time.monotonic()
        time.sleep(2 * _POLL_SECONDS)  # for the monitor to read the trace
        self._wait_until(lambda: not self.monitor.count_pending_events(end_time), self._delivery_timeout)
        for process in (*self.deployment.servers, self.deployment.watch):
            assert not process.has_exited(), f"{process.name} has exited with {process.exit_code}"
        self.monitor.settle_events(end_time)

    def inject_camera_fault(self, camera_id, fault, extra_seconds=0.0):
        """The fault lasts until it is reported or overdue, and then for ``extra_seconds``."""
        camera, monitor = self.deployment.cameras[camera_id], self.monitor
        self._record_fault(f"{'tour' if camera.is_touring else 'camera'}_{fault}", camera_id)
        with self._mark_hang([camera_id] if fault == "hung" else []):
            camera.set_fault(fault)
            self._wait_until(lambda: not monitor.is_shown_as_watching(camera_id) or monitor.is_overdue(camera_id))
            time.sleep(extra_seconds)
            camera.set_fault(None)
        self.deployment.write_log(f"REPAIR {camera_id}")
        self._wait_for_recovery(camera_id)

    def _run_camera_faults(self, camera_id, durations, is_finished):
        rng, camera = random.Random(f"{self._seed} {camera_id}"), self.deployment.cameras[camera_id]
        while not is_finished.wait(rng.uniform(0.5, 1.5) * SILENCE_SECONDS):
            self._wait_for_recovery(camera_id)
            self.inject_camera_fault(camera_id, rng.choice(camera.faults), rng.choice((0, 0, *durations)))

    def _inject_fault(self, fault, delay, duration):
        time.sleep(delay)
        self._record_fault(fault, f"for {duration} s, with server-{self.deployment.active_index} active")
        with self.apply_fault(fault):
            time.sleep(duration)
        self.deployment.write_log(f"REPAIR {fault}")

    @contextlib.contextmanager
    def apply_fault(self, fault):
        """Apply a fault of the infrastructure, and repair it on exit."""
        deployment = self.deployment
        server, watch = deployment.servers[deployment.active_index], deployment.watch
        stop_signal = signal.SIGKILL if fault.endswith("kill") else signal.SIGTERM
        with contextlib.ExitStack() as repairs:
            match fault:
                case "server_kill" | "server_restart":
                    server.stop(stop_signal)
                    repairs.callback(server.wait_until_ready)
                    if deployment.postgres:
                        deployment.switch_replica()
                case "server_suspension":
                    repairs.enter_context(self._mark_hang(deployment.camera_ids))
                    server.send_signal(signal.SIGSTOP)
                    repairs.callback(server.send_signal, signal.SIGCONT)
                case "watch_kill" | "watch_restart":
                    watch.stop(stop_signal)
                    repairs.callback(watch.start)
                case "store_disk_full" | "sink_disk_full":
                    process, max_bytes = (server, _SQLITE_INDEX_BYTES) if fault == "store_disk_full" else (watch, 0)
                    process.limit_file_size(max_bytes)
                    repairs.callback(process.limit_file_size)
                case "database_partition":
                    proxy = deployment.database_proxies[deployment.active_index]
                    repairs.callback(setattr, proxy, "upstream", proxy.upstream)
                    proxy.upstream = None
                    proxy.drop_connections()
                case "database_hang":  # requests still arrive, so a commit can succeed without its acknowledgement
                    repairs.enter_context(self._mark_hang(deployment.camera_ids))
                    proxy = deployment.database_proxies[deployment.active_index]
                    proxy.drop_responses = True
                    repairs.callback(proxy.drop_connections)
                case "database_restart":
                    deployment.postgres.stop()
                    repairs.callback(deployment.postgres.start)
                case "replica_switch":
                    deployment.switch_replica()
                case "webhook_outage":
                    deployment.webhook.statuses += [503] * 1000
                    repairs.callback(deployment.webhook.statuses.clear)
                case _:
                    raise ValueError(f"unknown fault {fault!r}")
            yield

    @contextlib.contextmanager
    def _mark_hang(self, camera_ids):
        self._hang_counts.update(camera_ids)
        yield
        self._hang_counts.subtract(camera_ids)

    def _record_fault(self, fault, detail):
        self.fault_counts[fault] += 1
        self.deployment.write_log(f"FAULT {fault} {detail}")

    def _wait_for_recovery(self, camera_id):
        """Without this check, a site that always reports a fault would satisfy both invariants."""
        if not self._wait_until(lambda: self.monitor.is_watching(camera_id)):
            self.monitor.add_violation("no_recovery", f"{camera_id} after {_RECOVERY_TIMEOUT_SECONDS} s")

    def _run_monitor(self):
        while not self._stop_event.wait(_POLL_SECONDS):
            self.monitor.hang_times.update(dict.fromkeys(+self._hang_counts.copy(), time.monotonic()))
            self.monitor.update()

    def _wait_until(self, condition, timeout=_RECOVERY_TIMEOUT_SECONDS):
        """Return False on a timeout."""
        deadline = time.monotonic() + timeout
        while not (is_met := condition()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return is_met
