"""A short run of the fault injector, which `python -m tests.benchmarks.faults` runs at length."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.deployment import SINKS, Deployment
from tests.faults.injection import FaultInjector
from tests.programs import wait_until

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to keep a process from writing")


def check_invariants_hold(deployment, faults):
    with FaultInjector(deployment, seed=0, margin_seconds=30) as injector:
        injector.start()
        injector.run_episodes([faults], durations=[2])
    assert injector.monitor.violations == [], deployment.log_path
    assert injector.fault_counts.total() >= len(faults) + len(deployment.camera_ids)
    assert injector.monitor.published_counts["motion started"] > 0


def check_each_invariant_fails(deployment):
    with FaultInjector(deployment, seed=0, margin_seconds=4, delivery_timeout=1) as injector:
        injector.start()
        monitor, (camera_id,) = injector.monitor, deployment.camera_ids
        injector.inject_camera_fault(camera_id, "frozen")
        with injector.apply_fault("store_disk_full"), injector.apply_fault("watch_kill"):
            monitor.published_counts.clear()
            wait_until(lambda: monitor.published_counts["stream_silent started"])
            with injector.apply_fault("server_kill"):
                pass
        wait_until(lambda: monitor.is_watching(camera_id))
        injector.check_delivery()
    details = "\n".join(violation.detail for violation in monitor.violations)
    assert f"{camera_id} is frozen, and shown as watching" in details
    for sink in SINKS:
        assert f"{sink} lacks {camera_id} stream_silent started" in details


def test_lost_events_and_blind_intervals_are_reported_unless_the_server_has_a_defect(tmp_path, postgres):
    sqlite_faults = ["server_kill", "store_disk_full", "watch_restart", "sink_disk_full"]
    postgres_faults = ["server_restart", "database_partition", "watch_kill", "webhook_outage"]
    with ThreadPoolExecutor(3) as executor:  # the sites mostly wait for timeouts
        futures = [
            executor.submit(check_invariants_hold, Deployment(tmp_path / "sqlite", 4), sqlite_faults),
            executor.submit(check_invariants_hold, Deployment(tmp_path / "postgres", 4, postgres), postgres_faults),
            executor.submit(check_each_invariant_fails, Deployment(tmp_path / "defects", 1, has_defects=True)),
        ]
    for future in futures:
        future.result()
