"""The destinations of messages. Each sink has its own queue, so that a slow one does not block the others."""
