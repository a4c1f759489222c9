"""Gives each moment to one of several slices that may overlap, and cuts intervals to match."""

from typing import NamedTuple

import numpy as np

from vktrace.columns import ABSENT, I64, Integers, expand_ranges, starts_of
from vktrace.units import LATEST_NS


class Tiling(NamedTuple):
    """Tile i lasts from `edges_ns[i]` to the next edge, and belongs to `owner[i]`, or is ABSENT."""

    edges_ns: I64
    owner: Integers

    def cut(self, start_ns: I64, end_ns: I64) -> tuple[I64, I64, I64, I64]:
        """Pieces that lie in one tile each: their interval, their tile, their start and end."""
        first = np.searchsorted(self.edges_ns, start_ns, "right") - 1
        crossing = np.flatnonzero((end_ns > self.edges_ns[first + 1]) | (end_ns <= start_ns))
        if not len(crossing):
            return np.arange(len(first)), first, start_ns, end_ns
        counts = np.ones(len(first), np.int64)
        stop = np.searchsorted(self.edges_ns, end_ns[crossing])
        counts[crossing] = (stop - first[crossing]).clip(0)
        interval, tile = np.repeat(np.arange(len(first)), counts), expand_ranges(first, counts)
        # Each piece is a whole tile, but for the first and the last of its interval.
        from_ns, to_ns = self.edges_ns[tile], self.edges_ns[1:][tile]
        some, places = np.flatnonzero(counts), starts_of(counts)
        from_ns[places[some]], to_ns[places[some + 1] - 1] = start_ns[some], end_ns[some]
        return interval, tile, from_ns, to_ns


def side_by_side(start_ns: I64, end_ns: I64, owner: Integers) -> Tiling:
    """From slices that are in order and do not overlap."""
    edges_ns = np.empty(2 * len(owner) + 2, np.int64)
    edges_ns[0], edges_ns[-1] = -LATEST_NS, LATEST_NS
    edges_ns[1:-1:2], edges_ns[2::2] = start_ns, end_ns
    owners = np.full(2 * len(owner) + 1, ABSENT, np.int32)
    owners[1::2] = owner
    return Tiling(edges_ns, owners)


def last_to_end(start_ns: I64, end_ns: I64, rows: I64) -> Tiling:
    """Of the slices that run at once, the one that ends last is the one that others wait for."""
    start_ns, end_ns = start_ns[rows], end_ns[rows]
    if (end_ns[1:] < end_ns[:-1]).any():
        order = np.argsort(end_ns, kind="stable")
        start_ns, end_ns, rows = start_ns[order], end_ns[order], rows[order]
    from_ns = np.minimum.accumulate(start_ns[::-1])[::-1]
    return side_by_side(from_ns, np.minimum(end_ns, np.append(from_ns[1:], LATEST_NS)), rows)


def innermost(start_ns: I64, end_ns: I64, rows: I64) -> Tiling:
    """Of nested slices, the deepest. Where they overlap only partly, a moment may get none."""
    rows = rows[end_ns[rows] > start_ns[rows]]
    rows = rows[np.lexsort((-end_ns[rows], start_ns[rows]))]
    starts, ends = start_ns[rows], np.sort(end_ns[rows])
    edges_ns = np.sort(np.append(starts, ends), kind="stable")
    opened = np.searchsorted(starts, edges_ns, "right")
    depth = opened - np.searchsorted(ends, edges_ns, "right")
    # At each edge, the owner is the slice that was last opened at the depth that holds there.
    number = np.arange(len(rows))
    own_depth = number + 1 - np.searchsorted(ends, starts, "right")
    keys = np.sort(own_depth * len(rows) + number)
    latest = keys[np.searchsorted(keys, depth * len(rows) + opened) - 1]
    owner = rows[latest % max(len(rows), 1)]
    owner[(depth == 0) | (end_ns[owner] <= edges_ns)] = ABSENT
    return Tiling(np.concatenate([[-LATEST_NS], edges_ns, [LATEST_NS]]), np.append(ABSENT, owner))
