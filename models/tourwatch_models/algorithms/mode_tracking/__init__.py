"""Adaptive mode tracking, after Ianasi et al."""
