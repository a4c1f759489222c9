"""Puts slices in lanes, since Perfetto misreads two that partly overlap on one track.

Lanes are given to slices in the order that `sort_for_drawing` leaves them in.
"""

from itertools import pairwise

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, among, changes, stable_order
from vktrace.threads import in_parallel
from vktrace.timeline.model import TIMED, Commands

MAX_DEPTH = 500  # Perfetto nests no deeper than 512
_CHUNK_ROWS = 1 << 16


def sort_for_drawing(rows: I64, start_ns: I64, end_ns: I64) -> tuple[I64, I64]:
    """Sort rows in place by start, then longest first, then as given. Return their times."""
    starts = start_ns[rows]
    if (starts[1:] < starts[:-1]).any():
        rows[:] = rows[np.argsort(starts, kind="stable")]
        starts = start_ns[rows]
    ends = end_ns[rows]
    same = starts[1:] == starts[:-1]
    if (same & (ends[1:] > ends[:-1])).any():
        tied = np.append(same, False) | np.append(False, same)
        order = np.lexsort((-ends[tied], starts[tied]))
        rows[tied] = rows[tied][order]
        ends[tied] = ends[tied][order]
    return starts, ends


def flat(start_ns: I64, end_ns: I64) -> I32:
    """As few lanes as keep every slice clear of the others. An empty slice takes a nanosecond."""
    if (empty := end_ns == start_ns).any():
        end_ns = end_ns + empty
    if _disjoint(start_ns, end_ns):
        return np.zeros(len(start_ns), np.int32)
    # Lanes are numbered afresh after a moment with nothing open, so threads can start there.
    fresh = np.flatnonzero(np.append(True, start_ns[1:] >= np.maximum.accumulate(end_ns[:-1])))
    cuts = fresh[changes(fresh // _CHUNK_ROWS)]
    pieces = [slice(*edges) for edges in pairwise([*cuts, len(start_ns)])]
    return np.concatenate(in_parallel(lambda own: _flat(start_ns[own], end_ns[own]), pieces))


def _flat(start_ns: I64, end_ns: I64) -> I32:
    by_end = np.argsort(end_ns, kind="stable").astype(np.int32)
    depth, opening, closing = _pair_as_stack(start_ns, end_ns[by_end])
    # A slice takes the lane that was last freed at its depth. After a moment with nothing
    # open, lanes are numbered afresh.
    before, after = by_end[closing[:-1]], opening[1:]
    del by_end, closing
    run = np.cumsum(depth == 0, dtype=np.int32)
    follows = (np.diff(depth[opening]) == 0) & (run[before] == run[after])
    first = np.arange(len(depth), dtype=np.int32)
    first[after[follows]] = before[follows]
    for row in range(0, len(first), _CHUNK_ROWS):  # links point back, so chunks keep this linear
        links = first[row : row + _CHUNK_ROWS]
        while not np.array_equal(further := first[links], links):
            links[:] = further
    return depth[first]


def nested(start_ns: I64, end_ns: I64, loose: Mask | None = None) -> I32:
    """Lane 0 for slices that nest, and flat lanes for the rest. `loose` ones give way first."""
    lanes = np.zeros(len(start_ns), np.int32)
    if _disjoint(start_ns, end_ns):
        return lanes
    kept = end_ns > start_ns  # an empty slice fits anywhere
    # Moving every slice that a stack pairs wrongly always works, but moves both of two that
    # cross. So first move the loose ones, then those that outlive their place.
    for attempts_left in 3, 2, 1, 0:
        among = slice(None) if kept.all() else kept.copy()
        wrong, outlives, too_deep = _faults_on_stack(start_ns[among], end_ns[among])
        if not attempts_left or not wrong.any():
            kept[among] = ~(wrong | too_deep)
            break
        yielding = outlives if loose is None else wrong & loose[among]
        kept[among] = ~(yielding if yielding.any() else outlives)
    moved = ~kept & (end_ns > start_ns)
    lanes[moved] = 1 + flat(start_ns[moved], end_ns[moved])
    return lanes


def of_commands(commands: Commands, rows: I64, start_ns: I64, end_ns: I64) -> I32:
    """A command nests only in its own pass or batch, never in one that it merely overlaps."""
    inner = commands.parent[rows] != ABSENT
    if not inner.any():
        return flat(start_ns, end_ns)
    inner &= among(commands.measure[commands.parent[rows]], TIMED)
    outer = flat(start_ns[~inner], end_ns[~inner])
    parents = commands.parent[rows[inner]]
    start_ns, end_ns = start_ns[inner], end_ns[inner]
    nests = flat(start_ns, end_ns) == 0
    nests &= (commands.start_ns[parents] <= start_ns) & (end_ns <= commands.end_ns[parents])
    lane_by_row = np.full(len(commands), ABSENT, np.int32)
    lane_by_row[rows[~inner]] = outer
    inner_lanes = lane_by_row[parents]
    del lane_by_row, parents
    apart = ~nests | (inner_lanes == ABSENT)
    start_ns, end_ns = start_ns[apart], end_ns[apart]
    inner_lanes[apart] = outer.max(initial=0) + 1 + flat(start_ns, end_ns)
    lanes = np.empty(len(rows), np.int32)
    lanes[~inner], lanes[inner] = outer, inner_lanes
    return lanes


def _disjoint(start_ns: I64, end_ns: I64) -> bool:
    return bool((start_ns[1:] >= end_ns[:-1]).all())


def _faults_on_stack(start_ns: I64, end_ns: I64) -> tuple[Mask, Mask, Mask]:
    """If each end closes the latest open slice, which end wrongly, end early, or lie too deep."""
    sorted_ends = np.sort(end_ns)
    depth, opening, closing = _pair_as_stack(start_ns, sorted_ends)
    partner = np.empty_like(closing)
    partner[opening] = closing
    stacked = sorted_ends[partner]
    return stacked != end_ns, stacked < end_ns, depth >= MAX_DEPTH


def _pair_as_stack(start_ns: I64, sorted_ends: I64) -> tuple[I32, I32, I32]:
    """Each start's depth, and the starts and ends by depth, in which order they pair up."""
    depth = np.arange(len(start_ns), dtype=np.int32)
    depth_after = np.searchsorted(start_ns, sorted_ends).astype(np.int32) - depth - 1
    closing = stable_order(depth_after)
    del depth_after
    depth -= np.searchsorted(sorted_ends, start_ns, "right").astype(np.int32)
    return depth, stable_order(depth), closing
