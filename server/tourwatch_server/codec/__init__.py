"""Conversion between the domain types and their wire formats: protobuf, JPEG and PNG."""
