"""Device ticks to host nanoseconds, with an error bound."""

from vktrace.clock.aligner import align
from vktrace.clock.model import Alignment, Bounds, Readings

__all__ = ["Alignment", "Bounds", "Readings", "align"]
