"""The three background subtraction algorithms and their common interface."""
