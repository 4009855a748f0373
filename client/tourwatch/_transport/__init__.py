"""Connections, retries and stream state: the non-blocking logic that both clients share."""
