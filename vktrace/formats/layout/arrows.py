"""Arrows from each submit call to its work, and on to the end of the wait that saw it end."""

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, expand_ranges
from vktrace.formats.layout.scene import Arrows
from vktrace.timeline.model import TimelineData


class _Fan:
    """The arrows between submissions and the host slices at one of their ends."""

    def __init__(self, host_rows: I32, drawn: Mask, chainable: Mask, host_count: int) -> None:
        self.drawn = drawn
        self.chained_with = np.full(host_count, ABSENT, np.int32)
        candidates = np.flatnonzero(drawn & chainable)
        self.chained_with[host_rows[candidates]] = candidates
        self.chained = np.zeros(len(drawn), np.bool_)
        self.chained[self.chained_with[self.chained_with != ABSENT]] = True
        others = np.flatnonzero(drawn & ~self.chained)
        self._others = others[np.argsort(host_rows[others], kind="stable")]
        self._other_hosts = host_rows[self._others]

    def others_at(self, host_rows: I64) -> tuple[I64, I64]:
        """Positions among `host_rows`, and the submission that each has an unchained arrow with."""
        keys = host_rows.astype(np.int32)
        first = np.searchsorted(self._other_hosts, keys)
        count = np.searchsorted(self._other_hosts, keys, "right") - first
        positions = np.repeat(np.arange(len(keys)), count)
        return positions, self._others[expand_ranges(first, count)]


class ArrowPlan:
    def __init__(self, timeline: TimelineData) -> None:
        submissions, host = timeline.submissions, timeline.host
        call, wait, start_ns = submissions.call, submissions.wait, submissions.start_ns
        called = (start_ns != ABSENT) & (call != ABSENT)
        waited = (start_ns != ABSENT) & (wait != ABSENT)
        later = np.zeros(len(submissions), np.bool_)
        if len(host):  # Perfetto would reverse an arrow that points back in time
            called &= host.start_ns[call] <= start_ns
            waited &= host.end_ns[wait] >= start_ns
            later = host.start_ns[call] < start_ns  # in JSON, a tie would reorder the chain
        self._calls = _Fan(call, called, later, len(host))
        self._waits = _Fan(wait, waited, waited, len(host))
        # Perfetto numbers JSON's other arrows itself, from 0, in the same space as the chains.
        self._first_chain = 2 * len(submissions) + 1

    def ended_waits(self, host_rows: I64) -> Mask:
        ended: Mask = self._waits.chained_with[host_rows] != ABSENT
        return ended

    def at_calls(self, host_rows: I64) -> Arrows:
        return self._at_host(self._calls, host_rows, leaving=True)

    def at_wait_ends(self, host_rows: I64) -> Arrows:
        return self._at_host(self._waits, host_rows, leaving=False)

    def at_submissions(self, rows: I64) -> Arrows:
        arrives, leaves = self._calls.chained[rows], self._waits.chained[rows]
        others = np.stack(
            [self._calls.drawn[rows] & ~arrives, self._waits.drawn[rows] & ~leaves], 1
        )
        positions, leaving = np.nonzero(others)
        chain = np.where(arrives | leaves, self._first_chain + rows, ABSENT)
        return Arrows(
            chain, arrives, leaves, positions, 2 * rows[positions] + 1 + leaving, leaving == 1
        )

    def _at_host(self, fan: _Fan, host_rows: I64, leaving: bool) -> Arrows:
        chained = fan.chained_with[host_rows].astype(np.int64)
        bound = chained != ABSENT
        positions, others = fan.others_at(host_rows)
        return Arrows(
            chain=np.where(bound, self._first_chain + chained, ABSENT),
            arrives=bound & (not leaving),
            leaves=bound & leaving,
            other_rows=positions,
            other_ids=2 * others + (1 if leaving else 2),
            other_leaves=np.full(len(positions), leaving),
        )
