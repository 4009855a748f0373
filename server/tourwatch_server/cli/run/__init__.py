"""``tourwatch run``: sends frames to a server through the SDK, and writes the results. ``demo`` reuses its parts."""
