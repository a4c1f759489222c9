"""Writes Perfetto's protobuf format."""
