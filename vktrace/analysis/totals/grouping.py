"""The ways in which a summary groups commands."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vktrace.analysis.workloads import Workload, identify_workloads, titles
from vktrace.columns import (
    ABSENT,
    I64,
    Mask,
    SortedGroups,
    expand_ranges,
    number_distinct,
    optional,
    pick,
    sum_by,
)
from vktrace.errors import VktraceError
from vktrace.text import printable, some
from vktrace.timeline.model import Category, Commands, TimelineData
from vktrace.timeline.owners import queue_of_commands
from vktrace.timeline.shapes import shapes_of
from vktrace.timeline.span_arguments import argument_names, group_by_arguments
from vktrace.timeline.titles import span_titles
from vktrace.timeline.window import begins_inside, inside_ns


class Heading(NamedTuple):
    name: str
    title: str
    workload: Workload | None = None
    shape: str | None = None
    regions: int | None = None
    region_median_ns: float | None = None
    region_total_ns: int | None = None
    order: int | None = None


@dataclass(frozen=True)
class Grouping:
    """Command `rows[i]` is in group `groups[i]`. Only labels hold a command more than once."""

    rows: I64
    groups: I64
    headings: list[Heading]

    def measured(self, commands: Commands) -> Mask:
        """Which of `rows` have a time that their group does not already have from their pass."""
        measured: Mask = commands.timed[self.rows]
        draws = np.flatnonzero(measured & ~commands.in_totals[self.rows])
        if len(draws):
            offsets = self.groups * (len(commands) + 1)
            passes = commands.category[self.rows] == Category.GPU_PASS
            own_pass = offsets[draws] + commands.parent[self.rows[draws]]
            measured[draws] = ~np.isin(own_pass, offsets[passes] + self.rows[passes])
        return measured


def _by_kernel(timeline: TimelineData) -> Grouping:
    numbers, workloads = identify_workloads(timeline)
    orders = accumulate(int(workload.kernel is not None) for workload in workloads)
    headings = [
        Heading(workload.name, title, workload, order=order if workload.kernel else None)
        for workload, title, order in zip(workloads, titles(workloads), orders, strict=True)
    ]
    return Grouping(np.arange(len(numbers)), numbers, headings)


def _by_shape(timeline: TimelineData) -> Grouping:
    kernels = _by_kernel(timeline)
    shape_of, shapes = shapes_of(timeline)
    numbers, first_rows = number_distinct(kernels.groups, shape_of)
    headings = []
    for row in first_rows.tolist():
        whole, shape = kernels.headings[kernels.groups[row]], shapes[shape_of[row]]
        title = f"{whole.title} ({shape})" if shape else whole.title
        headings.append(whole._replace(title=title, shape=shape))
    return Grouping(kernels.rows, numbers, headings)


def _by_label(timeline: TimelineData) -> Grouping:
    labels, total = timeline.labels, len(timeline.commands)
    numbers, first_labels = number_distinct(labels.name)
    count = len(first_labels)
    # With each name on a stretch of its own, one pass trims labels that nest in their namesakes.
    begin = numbers * (total + 1) + labels.first_command
    end = numbers * (total + 1) + labels.last_command + 1
    order = np.argsort(begin)
    begin, end = begin[order], np.maximum.accumulate(end[order])
    begin = np.maximum(begin, np.append(0, end[:-1]))
    groups, rows = np.divmod(expand_ranges(begin, end - begin), total + 1)

    timed = labels.start_ns != ABSENT
    region_ns = (labels.end_ns - labels.start_ns)[timed]
    selected_ns = inside_ns(timeline, labels.start_ns, labels.end_ns)[timed]
    figures = zip(
        [timeline.strings[name] for name in labels.name[first_labels].tolist()],
        np.bincount(numbers[begins_inside(timeline, labels.start_ns)], minlength=count).tolist(),
        optional(SortedGroups(numbers[timed], region_ns, count).quantile(0.5)),
        sum_by(numbers[timed], selected_ns, count).tolist(),
        strict=True,
    )
    headings = [Heading(name, name, None, None, *regions) for name, *regions in figures]
    outside = np.flatnonzero(np.bincount(rows, minlength=total) == 0)
    headings.append(Heading("(no label)", "(no label)"))
    groups = np.append(groups, np.full(len(outside), count))
    return Grouping(np.append(rows, outside), groups, headings)


def _by_names(numbers: I64, names: list[str]) -> Grouping:
    """The last name is that of commands whose number is ABSENT."""
    headings = [Heading(name, name) for name in names]
    return Grouping(np.arange(len(numbers)), numbers % len(names), headings)


def _by_span(timeline: TimelineData) -> Grouping:
    paths = span_titles(timeline)
    places = {text: place for place, text in enumerate(dict.fromkeys(paths))}
    place_of = np.array([places[text] for text in paths], np.int64)
    spans = pick(pick(place_of, timeline.submissions.span), timeline.commands.submission)
    return _by_names(spans, [*places, "(no span)"])


def queue_titles(timeline: TimelineData) -> list[str]:
    uses = Counter(queue.name for queue in timeline.queues)
    return [
        q.name if uses[q.name] == 1 else f"{q.name} (device {q.device}, {q.family}.{q.index})"
        for q in timeline.queues
    ]


def _by_queue(timeline: TimelineData) -> Grouping:
    queues = queue_of_commands(timeline).astype(np.int64)
    return _by_names(queues, [*queue_titles(timeline), "(no queue)"])


GROUPINGS: dict[str, Callable[[TimelineData], Grouping]] = {
    "kernel": _by_kernel,
    "shape": _by_shape,
    "label": _by_label,
    "span": _by_span,
    "queue": _by_queue,
}


def group_commands(timeline: TimelineData, by: str) -> Grouping:
    """Any `by` that is not a way of vktrace's own names span arguments."""
    if by in GROUPINGS:
        return GROUPINGS[by](timeline)
    if by.isidentifier() and by not in (known := argument_names(timeline)):
        ways = f"{', '.join(GROUPINGS)}, step, or a span's argument: {some(known) or 'none here'}"
        raise VktraceError(printable(f"cannot group by {by!r}; choose one of {ways}"))
    return _by_names(*group_by_arguments(timeline, by))
