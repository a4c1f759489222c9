"""Leaves rows out of a timeline, and keeps its tables' references true. It names no table."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from vktrace.columns import ABSENT, I32, Mask, Table, is_uniform, pick
from vktrace.timeline.model import TABLES, TimelineData


def keep_only(timeline: TimelineData, wanted: Mapping[str, Mask]) -> TimelineData:
    """Keep the marked rows of some tables and lists, numbered afresh.

    A reference to a row that goes becomes ABSENT or, if it is required, takes its own row with it.
    A range of rows (columns `first_x` and `last_x`) shrinks, and goes once it is empty.
    """
    kept = {name: mask for name, mask in wanted.items() if not mask.all()}
    while smaller := _without_orphans(timeline, kept):
        kept |= smaller
    lists = {n: list(compress(getattr(timeline, n), kept[n])) for n in kept if n not in TABLES}
    tables = {name: _renumbered(getattr(timeline, name), kept.get(name), kept) for name in TABLES}
    return replace(timeline, **lists, **tables)  # type: ignore[arg-type]


def new_rows(kept: Mask, rows: I32) -> I32:
    """Where each of `rows` stands among those that are kept, or ABSENT."""
    if is_uniform(rows):
        return np.broadcast_to(new_rows(kept, rows[:1].copy()), len(rows))
    return pick(np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, np.int32(ABSENT)), rows)


def _new_first(kept: Mask, first: I32) -> I32:
    """The first row that is kept at or after each."""
    return np.append(np.int32(0), np.cumsum(kept, dtype=np.int32)).take(first)


def _new_last(kept: Mask, last: I32) -> I32:
    """The last row that is kept at or before each."""
    return _new_first(kept, last + 1) - 1


def _without_orphans(timeline: TimelineData, kept: Mapping[str, Mask]) -> dict[str, Mask]:
    """Smaller masks for the tables that still keep a row which needs one that goes."""
    smaller = {}
    for name in TABLES:
        table = getattr(timeline, name)
        before = sound = kept.get(name, np.ones(len(table), bool))
        for column, spec in table.specs().items():
            if spec.refers_to not in kept:
                continue
            target, rows = kept[spec.refers_to], getattr(table, column)
            if column.startswith("first_"):
                last = getattr(table, column.replace("first_", "last_", 1))
                sound = sound & (_new_first(target, rows) <= _new_last(target, last))
            elif spec.required:
                sound = sound & pick(target, rows, False)
        if not np.array_equal(sound, before):
            smaller[name] = sound
    return smaller


def _renumbered(table: Table, own: Mask | None, kept: Mapping[str, Mask]) -> Table:
    table = table if own is None else table.view_of(own)
    columns = {}
    for column, spec in table.specs().items():
        if spec.refers_to in kept:
            prefix = column.partition("_")[0]
            renumber = {"first": _new_first, "last": _new_last}.get(prefix, new_rows)
            columns[column] = renumber(kept[spec.refers_to], getattr(table, column))
    return replace(table, **columns)
