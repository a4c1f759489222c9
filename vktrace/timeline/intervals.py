"""Unions of intervals of time, and how much they cover."""

from typing import Literal

import numpy as np

from vktrace.columns import I64, Mask, pick, starts_of


def union(start_ns: I64, end_ns: I64) -> tuple[I64, I64]:
    """The starts and ends, in order, of the stretches that at least one interval covers."""
    if not len(start_ns):
        return start_ns, end_ns
    starts, ends = _sorted(start_ns), _sorted(end_ns)
    gap = starts[1:] > ends[:-1]
    if gap.all():
        return starts, ends
    return starts[np.append(True, gap)], ends[np.append(gap, True)]


def _sorted(times_ns: I64) -> I64:
    """Times are mostly in order. A merge sort is then far faster than the default, else slower."""
    descents = np.count_nonzero(times_ns[1:] < times_ns[:-1])
    kind: Literal["stable"] | None = "stable" if descents < len(times_ns) // 8 else None
    return np.sort(times_ns, kind=kind) if descents else times_ns


def covered_ns(start_ns: I64, end_ns: I64) -> int:
    """The length of the union of intervals."""
    starts, ends = union(start_ns, end_ns)
    return int((ends - starts).sum())


def covered_before_ns(start_ns: I64, end_ns: I64, times_ns: I64) -> I64:
    """How much of a union lies before each time."""
    begun = np.searchsorted(start_ns, times_ns)
    still_to_run_ns = np.maximum(pick(end_ns, begun - 1, 0) - times_ns, 0)
    before_ns: I64 = starts_of(end_ns - start_ns)[begun] - still_to_run_ns
    return before_ns


def holds_any(start_ns: I64, end_ns: I64, sorted_ns: I64) -> Mask:
    """Which of the intervals have one of the times inside."""
    return np.searchsorted(sorted_ns, end_ns) > np.searchsorted(sorted_ns, start_ns)
