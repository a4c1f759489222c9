"""Array operations that stand in for loops over records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vktrace.table import ABSENT, I32, I64, Mask

Integers = NDArray[Any]


def starts_of(counts: Integers) -> I64:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def expand_ranges(first: Integers, counts: Integers) -> I64:
    """Every number of each range, in order."""
    starts = starts_of(counts)
    numbers = np.repeat(first.astype(np.int64) - starts[:-1], counts)
    numbers += np.arange(starts[-1])
    return numbers


def changes(*columns: Integers) -> Mask:
    """The rows that differ from the one before in any column, and the first row."""
    changed = np.zeros(len(columns[0]), np.bool_)
    changed[:1] = True
    for values in columns:
        changed[1:] |= values[1:] != values[:-1]
    return changed


def translate(keys: Integers, known: Integers, rows: Integers) -> I32:
    """For each key, the entry of `rows` at its place in `known`, or ABSENT."""
    if not len(known):
        return np.full(len(keys), ABSENT, np.int32)
    # Ids are dense, so a table is usual; a search serves sparse or corrupt ones.
    largest = int(known.max())
    if largest <= 4 * len(keys) + 4096:
        table = np.full(largest + 2, ABSENT, np.int32)
        table[known] = rows
        found: I32 = table[np.minimum(keys, largest + 1)]
        return found
    order = np.argsort(known)
    place = order[np.minimum(np.searchsorted(known, keys, sorter=order), len(known) - 1)]
    return np.where(known[place] == keys, rows[place], ABSENT).astype(np.int32)


def pick(values: Integers, rows: Integers, absent: int = ABSENT) -> Integers:
    """`values[rows]`, where a row may be ABSENT."""
    picked: Integers = np.append(values, np.array(absent).astype(values.dtype))[rows]
    return picked


def range_times(start_ns: I64, end_ns: I64, first: Integers, stop: Integers) -> tuple[I64, I64]:
    """The earliest start and latest end in each range of rows; ABSENT if none has a time."""
    # As an unsigned number, ABSENT is later than any time.
    earliest, latest = start_ns.view(np.uint64), end_ns
    starts, ends = np.full(len(first), ABSENT), np.full(len(first), ABSENT)
    lengths = stop - first
    # Entry i covers `width` rows from i on; two such windows cover any range up to twice that.
    width, longest = 1, int(lengths.max(initial=0))
    while width <= longest:
        ranges = np.flatnonzero((lengths >= width) & (lengths < 2 * width))
        left, right = first[ranges], stop[ranges] - width
        starts[ranges] = np.minimum(earliest[left], earliest[right]).view(np.int64)
        ends[ranges] = np.maximum(latest[left], latest[right])
        if 2 * width <= longest:
            earliest = np.minimum(earliest[:-width], earliest[width:])
            latest = np.maximum(latest[:-width], latest[width:])
        width *= 2
    return starts, ends
