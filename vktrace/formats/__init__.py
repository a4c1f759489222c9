"""Traces on disk: Perfetto protobuf and Chrome JSON, each carrying its timeline."""
