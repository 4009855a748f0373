"""The server's clock, for silence detection, snapshots and retention. Tests substitute their own."""

import time


class Clock:
    def wall(self) -> float:
        """Return the Unix time in seconds."""
        return time.time()

    def monotonic(self) -> float:
        """Return seconds from an arbitrary origin, unaffected by changes to the wall clock."""
        return time.monotonic()
