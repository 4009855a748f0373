"""Limits on the size of a configuration. They bound the cost of validating and rasterising it."""

MAX_ZONES = 64  # per preset; also the maximum number of tripwires per preset, and of screen masks per camera
MAX_SCHEDULE_PERIODS = 64
MAX_POLYGON_VERTICES = 256
