"""Puts slices in lanes, since Perfetto misreads two that partly overlap on one track.

Every function here takes slices in the order that `drawing_order` gives.
"""

import numpy as np

from vktrace.timeline.table import I32, I64, Mask
from vktrace.timeline.tracks import stable_order

MAX_DEPTH = 500  # Perfetto loses track of slices below 512
_CHUNK_ROWS = 1 << 16


def drawing_order(start_ns: I64, end_ns: I64) -> I64:
    """By start, then longest first, then as given."""
    order = np.argsort(start_ns, kind="stable")
    starts = start_ns[order]
    same = starts[1:] == starts[:-1]
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        rows = order[tied]
        order[tied] = rows[np.lexsort((-end_ns[rows], starts[tied]))]
    return order


def flat_lanes(start_ns: I64, end_ns: I64) -> I32:
    """As few lanes as keep every slice clear of the others. An empty slice takes a nanosecond."""
    end_ns = np.maximum(end_ns, start_ns + 1)
    if _disjoint(start_ns, end_ns):
        return np.zeros(len(start_ns), np.int32)
    by_end = np.argsort(end_ns, kind="stable")
    depth, opening, closing = _pair_as_stack(start_ns, end_ns[by_end])
    # A slice takes the lane that was last freed at its depth. After a moment with nothing
    # open, lanes are numbered afresh.
    run = np.cumsum(depth == 0, dtype=np.int32)
    before, after = by_end[closing[:-1]], opening[1:]
    follows = (depth[opening[:-1]] == depth[after]) & (run[before] == run[after])
    first = np.arange(len(depth), dtype=np.int32)
    first[after[follows]] = before[follows]
    for row in range(0, len(first), _CHUNK_ROWS):  # links point back, so chunks keep this linear
        links = first[row : row + _CHUNK_ROWS]
        while not np.array_equal(further := first[links], links):
            links[:] = further
    return depth[first]


def nested_lanes(start_ns: I64, end_ns: I64, loose: Mask | None = None) -> I32:
    """Lane 0 for slices that nest, and flat lanes for the rest. `loose` ones give way first."""
    lanes = np.zeros(len(start_ns), np.int32)
    if _disjoint(start_ns, end_ns):
        return lanes
    kept = end_ns > start_ns
    # Moving every slice that a stack pairs wrongly always works, but moves both of two that
    # cross. So first move the loose ones, then those that outlive their place.
    for attempt in range(4):
        wrong, outlives, too_deep = _faults_on_stack(start_ns[kept], end_ns[kept])
        if attempt == 3 or not wrong.any():
            kept[kept.copy()] = ~(wrong | too_deep)
            break
        yielding = wrong & loose[kept] if loose is not None else outlives
        kept[kept.copy()] = ~(yielding if yielding.any() else outlives)
    moved = ~kept & (end_ns > start_ns)
    lanes[moved] = 1 + flat_lanes(start_ns[moved], end_ns[moved])
    return lanes


def _disjoint(start_ns: I64, end_ns: I64) -> bool:
    return bool((start_ns[1:] >= end_ns[:-1]).all())


def _faults_on_stack(start_ns: I64, end_ns: I64) -> tuple[Mask, Mask, Mask]:
    """If each end closes the latest open slice: which get a wrong end, an early one, or too deep."""
    sorted_ends = np.sort(end_ns)
    depth, opening, closing = _pair_as_stack(start_ns, sorted_ends)
    stacked = np.empty_like(end_ns)
    stacked[opening] = sorted_ends[closing]
    return stacked != end_ns, stacked < end_ns, depth >= MAX_DEPTH


def _pair_as_stack(start_ns: I64, sorted_ends: I64) -> tuple[I32, I32, I32]:
    """Each start's depth, and the starts and ends by depth, in which order they pair up."""
    count = np.arange(len(start_ns), dtype=np.int32)
    depth = count - np.searchsorted(sorted_ends, start_ns, "right").astype(np.int32)
    depth_after = np.searchsorted(start_ns, sorted_ends).astype(np.int32) - count - 1
    return depth, stable_order(depth), stable_order(depth_after)
