"""Persistent state: SQLite in a directory, or PostgreSQL shared by replicas. docs/state.md lists its guarantees."""
