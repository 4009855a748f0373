"""Leases and call forwarding between replicas that share a database."""
