"""What the `vktrace.span`s around a recording or a submit say about its commands."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.capture import records
from vktrace.capture.records import OperationKind
from vktrace.columns import ABSENT, I32, I64, Integers, changes, pick
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.work import Work

_LINEAGE_BITS = 4


class _Ranges(NamedTuple):
    first: I64
    stop: I64
    path: Integers


def span_ranges(draft: Draft, work: Work, contexts: Contexts) -> Iterator[tuple[I64, I64, I32]]:
    """The first row, the row after the last, and the name of each span's part of an execution."""
    if not len(contexts.span_rows):
        return
    names = draft.strings.add_all(path.name for path in draft.timeline.span_paths)
    context = work.field("context")
    for ranges in _nest(draft, contexts, context, work.execution):
        yield ranges.first, ranges.stop, names[ranges.path]


def names_from_spans(draft: Draft, work: Work, contexts: Contexts, pipeline: I32) -> dict[int, str]:
    """For each pipeline that was alone in a span, that span's name."""
    dispatches = np.flatnonzero(work.kind == OperationKind.DISPATCH)
    batches = work.batches.record[work.submission[work.execution[dispatches]]]
    submitted = work.capture.recent(records.Submission)["context"][batches]
    around_submits = _lone_names(draft, contexts, submitted, pipeline[dispatches])
    # Steps of a loop may each have a name of their own, which says nothing about the kernel.
    names = {row: found[0] for row, found in around_submits.items() if len(found) == 1}

    recorded = dispatches[np.unique(work.source[dispatches], return_index=True)[1]]
    context = work.field("context", recorded)
    around_recordings = _lone_names(draft, contexts, context, pipeline[recorded])
    return names | {row: found[0] for row, found in around_recordings.items()}


def _lone_names(
    draft: Draft, contexts: Contexts, context: Integers, pipeline: I32
) -> dict[int, list[str]]:
    """The names of the spans that hold just one of these dispatches, by pipeline."""
    path = contexts.spans(context["span_path"])
    _, entry, sizes = np.unique(context["span_serial"], return_inverse=True, return_counts=True)
    lone = np.zeros(len(path), np.bool_)
    for ranges in _nest(draft, contexts, context, np.zeros(len(path), np.int8)):
        single = ranges.stop - ranges.first == 1
        lone[ranges.first[single & (path[ranges.first] == ranges.path)]] = True
    lone &= sizes[entry] == 1
    names: dict[int, list[str]] = {}
    for row, span in dict.fromkeys(zip(pipeline[lone].tolist(), path[lone].tolist(), strict=True)):
        name = draft.timeline.span_paths[span].name
        if name not in names.setdefault(row, [])[:2]:
            names[row].append(name)
    return names


def _nest(
    draft: Draft, contexts: Contexts, context: Integers, group: Integers
) -> Iterator[_Ranges]:
    """The runs of rows of one group that share an entry into a span, innermost depth first."""
    paths = draft.timeline.span_paths
    parents = np.array([path.parent for path in paths], np.int32)
    depths = np.zeros(len(paths), np.int32)
    for row, path in enumerate(paths):
        depths[row] = 1 if path.parent == ABSENT else depths[path.parent] + 1

    first = np.flatnonzero(changes(group, context["span_path"], context["span_serial"]))
    edges = np.append(first, len(group))
    span = contexts.spans(context["span_path"][first])
    lineage, group = context["span_lineage"][first], group[first]
    serial, own_depth = context["span_serial"][first], pick(depths, span, 0)
    for depth in range(pick(depths, span, 0).max(initial=0), 0, -1):
        here = pick(depths, span, 0) == depth
        entries = lineage & np.uint32((1 << min(depth * _LINEAGE_BITS, 32)) - 1)
        begins = changes(group, span, entries)
        # A lineage repeats after 16 entries. Where the span is the innermost, its serial tells.
        own = np.flatnonzero(own_depth == depth)
        begins[own[changes(serial[own]) & ~changes(np.cumsum(begins)[own])]] = True
        starts = np.flatnonzero(begins)
        inside = here[starts]
        stops = np.append(starts[1:], len(span))
        yield _Ranges(edges[starts[inside]], edges[stops[inside]], span[starts[inside]])
        span = np.where(here, pick(parents, span), span)
