"""The composition root: start-up, warm-up and shutdown."""
