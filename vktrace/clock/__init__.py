"""Device ticks to host nanoseconds, with an error bound. docs/clock.md has the model."""

from vktrace.clock.aligner import align
from vktrace.clock.model import Alignment, Bounds, Readings

__all__ = ["Alignment", "Bounds", "Readings", "align"]
