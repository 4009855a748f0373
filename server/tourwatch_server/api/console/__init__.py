"""The web console: static files, and the HTTP API that they call."""
