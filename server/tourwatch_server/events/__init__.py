"""Derives events from frame results, and delivers them to watchers."""
