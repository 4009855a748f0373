"""Injects random faults into two sites, one with SQLite and one with PostgreSQL, and checks the invariants.

Usage: python -m tests.benchmarks.faults [--faults 1000] [--seed 0]. The exit status is 1 after a violation.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import numpy as np

from tests.faults.deployment import Deployment
from tests.faults.injection import FaultInjector
from tests.postgres import PostgresCluster

CAMERA_COUNT = 8  # for each site


def run_site(injector, is_finished):
    with injector:
        injector.start()
        injector.run_episodes(takewhile(lambda _: not is_finished(), injector.generate_episodes()))


def print_results(name, injector):
    monitor = injector.monitor
    print(f"\n{name}: {injector.fault_counts.total()} faults, {monitor.published_counts.total()} events")
    for counts in (injector.fault_counts, monitor.published_counts, monitor.delivery_counts):
        print("  " + ", ".join(f"{key} {count}" for key, count in sorted(counts.items())))
    for has_hang in (False, True):
        if delays := [seconds for seconds, includes_hang in monitor.blind_intervals if includes_hang == has_hang]:
            median, tail, maximum = np.percentile(delays, [50, 99, 100])
            print(f"  {len(delays)} blind intervals {'with' if has_hang else 'without'} a hang, reported after", end="")
            print(f" {median:.1f} s (median), {tail:.1f} s (99%), {maximum:.1f} s (maximum)")
    print(f"  {len(monitor.violations)} violations")
    for violation in monitor.violations:
        print("  " + ": ".join(violation))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--margin", type=float, default=10, help="seconds allowed for a report beyond its timeout")
    parser.add_argument("--output-directory", type=Path, help="for the logs; by default a new temporary directory")
    arguments, start_time = parser.parse_args(), time.monotonic()
    output_directory = (arguments.output_directory or Path(tempfile.mkdtemp(prefix="tourwatch-faults-"))).resolve()
    print(f"The logs are in {output_directory}", flush=True)
    injectors, futures = {}, []

    def is_finished():
        fault_count = sum((injector.fault_counts.copy() for injector in injectors.values()), Counter()).total()
        return fault_count >= arguments.faults or any(future.done() for future in futures)

    with contextlib.ExitStack() as resources:
        cluster = PostgresCluster(Path(resources.enter_context(tempfile.TemporaryDirectory())))
        cluster.start()
        resources.callback(cluster.stop)
        for name, postgres in (("sqlite", None), ("postgres", cluster)):
            deployment = Deployment(output_directory / name, CAMERA_COUNT, postgres)
            injectors[name] = FaultInjector(deployment, f"{arguments.seed} {name}", arguments.margin)
        with ThreadPoolExecutor() as executor:
            futures += [executor.submit(run_site, injector, is_finished) for injector in injectors.values()]
    for name, injector in injectors.items():
        print_results(name, injector)
    print(f"\n{time.monotonic() - start_time:.0f} s")
    for future in futures:
        future.result()
    sys.exit(any(injector.monitor.violations for injector in injectors.values()))


if __name__ == "__main__":
    main()
