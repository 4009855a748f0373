"""Gives each object in a preset's view an identity, across frames and visits."""
