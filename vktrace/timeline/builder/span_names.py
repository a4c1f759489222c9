"""Names nameless kernels after the `vktrace.span`s in which they were recorded or submitted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import OperationKind
from vktrace.columns import ABSENT, I32, Integers, Mask, number_distinct
from vktrace.timeline.builder.draft import Contexts
from vktrace.timeline.builder.spans import find_entries
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Kernel, SpanPath


@dataclass(frozen=True)
class _Dispatches:
    """Dispatches, each with the thread's context when it was recorded, or when it was submitted."""

    pipeline: I32
    context: Integers
    paths: list[SpanPath]
    contexts: Contexts

    def spans_by_pipeline(self, rows: Mask | slice = slice(None)) -> Iterator[tuple[int, str, int]]:
        """Each pipeline, innermost span's name and count of dispatches, in order of appearance."""
        pipeline, path = self.pipeline[rows], self.contexts.spans(self.context["span_path"][rows])
        pair, first_rows = number_distinct(pipeline, path)
        counts = np.bincount(pair)
        for row in np.sort(first_rows[path[first_rows] != ABSENT]):
            yield int(pipeline[row]), self.paths[path[row]].name, int(counts[pair[row]])

    def alone_in_span(self) -> Mask:
        """Which are the only dispatch of their innermost span, its inner spans included."""
        path = self.contexts.spans(self.context["span_path"])
        alone = np.zeros(len(path), np.bool_)
        one_group = np.zeros(len(path), np.int8)
        for entries in find_entries(self.paths, self.contexts, self.context, one_group):
            is_innermost = path[entries.first] == entries.path
            alone[entries.first[(entries.stop - entries.first == 1) & is_innermost]] = True
        # One entry may also have recorded into other command buffers, whose rows are elsewhere.
        entry, _ = number_distinct(self.context["span_serial"])
        alone &= np.bincount(entry)[entry] == 1
        return alone


def name_after_spans(
    kernels: dict[int, Kernel], work: Work, pipeline: I32, paths: list[SpanPath], contexts: Contexts
) -> None:
    """Rename the nameless of `kernels`, which are by pipeline. `pipeline` is each command's."""
    executed = np.flatnonzero(work.kind == OperationKind.DISPATCH)
    record = work.submitted.record[work.submission[work.execution[executed]]]
    at_submit = work.capture.recent(records.Submission)["context"][record]
    submitted = _Dispatches(pipeline[executed], at_submit, paths, contexts)
    once_each = executed[np.unique(work.source[executed], return_index=True)[1]]
    recorded = _Dispatches(pipeline[once_each], work.field("context", once_each), paths, contexts)

    _name_lone_dispatches(kernels, recorded, submitted)
    _name_in_turn(kernels, recorded, submitted)


def _name_lone_dispatches(
    kernels: dict[int, Kernel], recorded: _Dispatches, submitted: _Dispatches
) -> None:
    """A pipeline takes the name of a span that held it alone, or else its only named twin's."""
    around_submits: dict[int, set[str]] = defaultdict(set)
    for row, name, _ in submitted.spans_by_pipeline(submitted.alone_in_span()):
        around_submits[row].add(name)
    names: dict[int, str] = {}
    for row, name, _ in recorded.spans_by_pipeline(recorded.alone_in_span()):
        names.setdefault(row, name)
    # Steps of a loop may each have a name of their own, which says nothing about the kernel.
    names = {row: min(found) for row, found in around_submits.items() if len(found) == 1} | names

    nameless = _nameless(kernels)
    of_twins = defaultdict(set)
    for row in nameless.keys() & names.keys():
        of_twins[nameless[row]].add(names[row])
    for row, short_hash in nameless.items():
        choices = {names[row]} if row in names else of_twins[short_hash]
        if len(choices) == 1:
            kernels[row] = replace(kernels[row], name=min(choices), named_by="span")


def _name_in_turn(
    kernels: dict[int, Kernel], recorded: _Dispatches, submitted: _Dispatches
) -> None:
    """The kernels that share a span become `conv #1`, `conv #2` and so on, as they first appear."""
    nameless = _nameless(kernels)

    def uses_by_hash(dispatches: _Dispatches) -> dict[str, Counter[str]]:
        uses: dict[str, Counter[str]] = defaultdict(Counter)
        for row, name, count in dispatches.spans_by_pipeline():
            if row in nameless:
                uses[nameless[row]][name] += count
        return uses

    # The span that recorded it most, so that a warm-up's does not outrank the loop's.
    homes = {hash_: uses.most_common(1)[0][0] for hash_, uses in uses_by_hash(recorded).items()}
    for short_hash, uses in uses_by_hash(submitted).items():
        if len(uses) == 1:
            homes.setdefault(short_hash, min(uses))

    sharers = Counter(homes.values())
    turns: Counter[str] = Counter()
    names = {}
    for short_hash, span in homes.items():
        turns[span] += 1
        names[short_hash] = f"{span} #{turns[span]}" if sharers[span] > 1 else span
    for row, short_hash in nameless.items():
        if short_hash in names:
            kernels[row] = replace(kernels[row], name=names[short_hash], named_by="turn")


def _nameless(kernels: dict[int, Kernel]) -> dict[int, str]:
    """Their hashes, by pipeline."""
    return {row: kernel.hash for row, kernel in kernels.items() if kernel.named_by == "hash"}
