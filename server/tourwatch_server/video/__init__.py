"""Video input and output. The entry points are ``sources.open_source`` and ``writer.VideoWriter``."""
