"""Cameras, their registry, and the commands that configure them."""
