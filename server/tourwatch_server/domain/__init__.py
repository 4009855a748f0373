"""Plain data types for requests, responses and events. ``codec`` converts them to and from protobuf."""
