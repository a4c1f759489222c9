"""Builds a timeline from a capture."""

from vktrace.timeline.builder.assemble import build_timeline

__all__ = ["build_timeline"]
