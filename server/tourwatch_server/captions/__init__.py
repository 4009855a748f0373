"""Finds the clock and the names that a camera draws into its frames, so that they raise no events."""
