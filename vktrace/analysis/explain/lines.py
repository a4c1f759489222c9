"""The work of each source line, summed over some dispatches."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT, I64, Integers, expand_ranges, number_distinct
from vktrace.timeline.model import TimelineData

LINE_COUNTS = ("instructions", "flops", "bytes_read", "bytes_written")


@dataclass(frozen=True)
class Line:
    """A count that is not known is None."""

    file: str
    line: int
    instructions: int | None
    flops: int | None
    bytes_read: int | None
    bytes_written: int | None


def lines_by_group(timeline: TimelineData, rows: I64, groups: Integers) -> dict[int, list[Line]]:
    """For each group of some commands, the lines that ran, in the order of the source."""
    table, tallies = timeline.tally_lines, timeline.commands.tally[rows]
    groups, tallies = groups[tallies != ABSENT], tallies[tallies != ABSENT]
    if not len(table) or not len(tallies):
        return {}
    pair_of_row, pairs = number_distinct(groups, tallies)
    first, stop = (np.searchsorted(table.tally, tallies[pairs], side) for side in ("left", "right"))
    entries = table.take(expand_ranges(first, stop - first))
    runs = np.repeat(np.bincount(pair_of_row), stop - first)
    group = np.repeat(groups[pairs], stop - first)
    numbers, examples = number_distinct(group, entries.file, entries.line)

    def summed(counts: I64) -> list[int | None]:
        sums = np.bincount(numbers, np.where(counts == ABSENT, np.nan, counts) * runs).tolist()
        return [None if np.isnan(total) else int(total) for total in sums]

    columns = [column[examples].tolist() for column in (group, entries.file, entries.line)]
    columns += [summed(getattr(entries, name)) for name in LINE_COUNTS]
    found: dict[int, list[Line]] = {}
    for number, file, line, *counts in zip(*columns, strict=True):
        found.setdefault(number, []).append(Line(timeline.strings[file], line, *counts))
    return {n: sorted(lines, key=lambda at: (at.file, at.line)) for n, lines in found.items()}
