"""Matches each frame to a preset, and rejects the frames that no model should process."""
