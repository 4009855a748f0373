"""Code generated from proto/tourwatch/v1 by scripts/generate-api."""
