"""The tourwatch service and its command line."""
