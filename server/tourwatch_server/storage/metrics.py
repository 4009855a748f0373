"""The store's metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class StoreMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def create_counter(name: str, description: str) -> Counter:
            return Counter(f"tourwatch_{name}", description, registry=registry)

        def create_gauge(name: str, description: str) -> Gauge:
            return Gauge(f"tourwatch_{name}", description, registry=registry)

        self.up = create_gauge("store_up", "0 while the store cannot be read or written. The log says why.")
        self.errors = create_counter("store_errors", "Transactions that failed.")
        self.backlog_bytes = create_gauge("store_backlog_bytes", "Snapshots that wait to be written.")
        self.snapshots = create_counter("snapshots", "Models written to the store.")
        self.snapshot_bytes = create_counter("snapshot_bytes", "The size of the snapshots that were written.")
        self.quarantined_snapshots = create_counter(
            "snapshots_set_aside", "Unusable snapshots that were quarantined, so a preset relearnt."
        )
        self.restores = create_counter("restores", "Models loaded from the store.")
        self.evictions = create_counter("evictions", "Models evicted from memory to stay within the budget.")
        self.memory_budget_bytes = create_gauge("memory_budget_bytes", "The memory that the server stays within.")
        self.handovers = create_counter("handovers", "Cameras handed over to a replica that requested them.")
        self.leases_lost = create_counter(
            "leases_lost", "Cameras that another replica acquired after this one's lease expired."
        )
