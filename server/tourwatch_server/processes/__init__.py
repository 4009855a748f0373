"""Worker processes, each with its own GIL, and synchronous calls into them."""
