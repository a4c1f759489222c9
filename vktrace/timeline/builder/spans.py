"""Finds which commands each entry into a `vktrace.span` holds.

A command's record knows only its innermost span: the path of names that leads to it, a serial
number for that entry into it, and a lineage, which counts the entries at each depth in a few bits.
The outer spans' extents are rebuilt from those.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.capture.annotations import LINEAGE_BITS, LINEAGE_DEPTHS
from vktrace.columns import ABSENT, I32, I64, Integers, Mask, changes, firsts_of, pick
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import SpanPath


class Entries(NamedTuple):
    """Entries into spans of one depth, each with the rows that it holds."""

    first: I64
    stop: I64
    path: Integers


def span_ranges(draft: Draft, work: Work, contexts: Contexts) -> Iterator[tuple[I64, I64, I32]]:
    """The first row, the row after the last, and the name of each span's part of an execution."""
    if not len(contexts.span_rows):
        return
    paths = draft.timeline.span_paths
    names = draft.strings.add_all(path.name for path in paths)
    for entries in find_entries(paths, contexts, work.field("context"), work.execution):
        yield entries.first, entries.stop, names[entries.path]


def find_entries(
    paths: list[SpanPath], contexts: Contexts, context: Integers, group: Integers
) -> Iterator[Entries]:
    """The entries at each depth, deepest first. None runs on from one group of rows to the next."""
    parents = np.array([path.parent for path in paths], np.int32)
    depths = _depths(paths)

    # Neighbouring rows of one innermost entry form a stretch, and are dealt with as one.
    first_rows = firsts_of(group, context["span_path"], context["span_serial"])
    row_edges = np.append(first_rows, len(group))
    group, context = group[first_rows], context[first_rows]
    path = contexts.spans(context["span_path"])
    innermost_depth = pick(depths, path, 0)

    for depth in range(innermost_depth.max(initial=0), 0, -1):
        # By now `path` is each stretch's span at this depth, or a shallower one if it has none.
        begins = changes(group, path, _lineage_down_to(depth, context["span_lineage"]))
        begins[_hidden_beginnings(begins, innermost_depth == depth, context["span_serial"])] = True
        starts = np.flatnonzero(begins)
        stops = np.append(starts[1:], len(path))
        is_this_deep = pick(depths, path, 0) == depth
        starts, stops = starts[is_this_deep[starts]], stops[is_this_deep[starts]]
        yield Entries(row_edges[starts], row_edges[stops], path[starts])
        path = np.where(is_this_deep, pick(parents, path), path)


def _depths(paths: list[SpanPath]) -> I32:
    depths = np.zeros(len(paths), np.int32)
    for row, path in enumerate(paths):
        depths[row] = 1 if path.parent == ABSENT else depths[path.parent] + 1
    return depths


def _lineage_down_to(depth: int, lineage: Integers) -> Integers:
    """The counts of entries at this depth and all shallower ones."""
    bits = min(depth, LINEAGE_DEPTHS) * LINEAGE_BITS
    return lineage & np.uint32((1 << bits) - 1)


def _hidden_beginnings(begins: Mask, is_innermost: Mask, serial: Integers) -> I64:
    """The stretches that begin a new entry although their lineage is that of the one before.

    A count comes round again after 16 entries, and very deep spans have none. Where the span is a
    stretch's innermost, its serial still tells.
    """
    stretches = np.flatnonzero(is_innermost)
    entry_by_lineage = np.cumsum(begins)[stretches]
    seems_to_go_on = ~changes(entry_by_lineage)
    has_new_serial = changes(serial[stretches])
    return stretches[seems_to_go_on & has_new_serial]
