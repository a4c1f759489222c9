"""The rows of a summary: the figures of each kernel, or of each other group of commands."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from vktrace.analysis.bounds.diagnosis import bound_columns
from vktrace.analysis.totals.grouping import Grouping, Heading, group_commands
from vktrace.analysis.totals.occupancy import tails_ns
from vktrace.analysis.workloads import Workload, first_runs, workgroup_counts
from vktrace.columns import ABSENT, I64, SortedGroups, number_distinct, optional, pick, sum_by
from vktrace.timeline.model import Category, Commands, Kernel, Measure, TimelineData, Trait
from vktrace.timeline.naming import module_file_name
from vktrace.timeline.window import counted_commands, inside_ns


@dataclass(slots=True)
class KernelSummary:
    """One row of a summary. A figure that is not known is None.

    `total_ns` holds every timed run, as far as it lies in the selection. The median, p95, maximum
    and rates are of whole runs, and leave out the first on each device, if there are others.
    """

    name: str
    title: str  # unique in the summary: the name, and the hash or shape where needed
    count: int
    enclosed: int  # of `count`, those that were timed only with their batch or pass
    untimed: int  # and those whose time is nowhere
    total_ns: int
    share: float | None  # of the GPU time of all commands; a draw's is in that of its render pass
    median_ns: float | None
    p95_ns: float | None
    max_ns: int | None
    first_ns: int | None  # the slowest first run, if there are several devices or processes
    workgroups: int | None
    bytes: int | None
    bytes_per_s: float | None
    invocations: int | None
    invocations_per_s: float | None
    workgroup_p5_ns: float | None = None
    workgroup_median_ns: float | None = None
    workgroup_p95_ns: float | None = None
    workgroup_max_ns: int | None = None
    workgroups_sampled: bool | None = None
    tail_share: float | None = None  # of its time, spent under half of its peak occupancy
    shape: str | None = None
    regions: int | None = None  # labels of this name
    region_median_ns: float | None = None  # from a label's start to its end, gaps included
    region_total_ns: int | None = None
    category: str | None = None
    hash: str | None = None
    named_by: str | None = None
    local_size: tuple[int, ...] = ()
    constants: dict[str, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()
    statistics: dict[str, float] = field(default_factory=dict)
    created_in: str | None = None
    recorded_in: str | None = None
    order: int | None = None  # among the kernels, by first run and queue by queue; from 1
    first_label: str | None = None  # the innermost label or span around its first run
    fallback: str | None = None
    recorded_at: str | None = None
    module: str | None = None  # its file under --save-shaders
    draws: int | None = None  # a pass's are those inside it
    vertices: int | None = None  # None if any of the draws is indirect
    # Under --inspect, and only if every one of its dispatches was counted.
    instructions: int | None = None
    flops: int | None = None
    bytes_read: int | None = None
    bytes_written: int | None = None
    bytes_distinct: int | None = None
    active_lanes: float | None = None  # the share of a subgroup that ran the average instruction
    # In a trace from `vktrace explain`.
    bound: str | None = None  # that of over half of its counted dispatches' time, or "unclear"
    roof_ns: float | None = None  # what `total_ns` would be with every run at the roof
    flops_per_s: float | None = None
    bytes_distinct_per_s: float | None = None


Columns = dict[str, list[Any]]  # for each of some fields of a row, its value in every group


def kernel_rows(timeline: TimelineData, by: str = "kernel") -> list[KernelSummary]:
    return as_rows(KernelSummary, *group_columns(timeline, group_commands(timeline, by)))


def as_rows(kind: type[KernelSummary], columns: Columns, groups: I64) -> list[KernelSummary]:
    of_groups = list(zip(*columns.values(), strict=True))
    return [kind(**dict(zip(columns, of_groups[g], strict=True))) for g in groups.tolist()]


def group_columns(timeline: TimelineData, grouping: Grouping) -> tuple[Columns, I64]:
    """The figures of all groups, and the groups that hold a command, costliest first."""
    commands, rows, groups = timeline.commands, grouping.rows, grouping.groups
    count = len(grouping.headings)
    sizes = partial(np.bincount, minlength=count)
    in_totals, all_ns = commands.in_totals, commands.end_ns - commands.start_ns
    timed = grouping.measured(commands)
    timed_rows, timed_groups = rows[timed], groups[timed]
    time_ns = all_ns[timed_rows]
    selected_ns = inside_ns(timeline, commands.start_ns, commands.end_ns)

    begun = counted = counted_commands(timeline)[rows]
    if count and grouping.headings[0].workload is None:  # a batch or pass is not one more command
        counted = begun & ~commands.is_holder[rows]
    measure = commands.measure[rows]
    part_ns = selected_ns[timed_rows]
    total_ns = sum_by(timed_groups, part_ns, count)
    shared = in_totals[timed_rows]
    shared_ns = total_ns if shared.all() else sum_by(timed_groups, part_ns * shared, count)
    has_share = sizes(timed_groups[shared]) > 0
    firsts = first_runs(timeline, timed_groups, timed_rows)
    later = np.ones(len(time_ns), bool)
    cold_groups = timed_groups[firsts]
    only_firsts = sizes(timed_groups) == sizes(cold_groups)
    later[firsts] = only_firsts[cold_groups]
    times = SortedGroups(timed_groups[later], time_ns[later], count)

    def summed(values: I64) -> list[int | None]:
        known = np.flatnonzero((values != ABSENT)[rows] & begun)
        sums = sum_by(groups[known], values[rows[known]], count).tolist()
        present = sizes(groups[known]).tolist()
        return [total if some else None for total, some in zip(sums, present, strict=True)]

    def per_time(values: I64, scale: float) -> list[float | None]:
        known = np.flatnonzero((values != ABSENT)[timed_rows] & later)
        amount = sum_by(timed_groups[known], values[timed_rows[known]], count)
        spent_ns = sum_by(timed_groups[known], time_ns[known], count)
        return optional(scale * amount / np.where(spent_ns > 0, spent_ns, np.nan))

    whole_ns = int(selected_ns[in_totals].sum()) or np.nan
    columns: Columns = {
        "count": sizes(groups[counted]).tolist(),
        "enclosed": sizes(groups[begun & (measure == Measure.ENCLOSED)]).tolist(),
        "untimed": sizes(groups[counted & commands.lost[rows]]).tolist(),
        "total_ns": total_ns.tolist(),
        "share": optional(np.where(has_share, shared_ns / whole_ns, np.nan)),
        "median_ns": optional(times.quantile(0.5)),
        "p95_ns": optional(times.quantile(0.95)),
        "max_ns": _largest(times),
        "first_ns": _largest(SortedGroups(cold_groups, time_ns[firsts], count)),
        "workgroups": summed(workgroup_counts(commands)),
        "bytes": summed(commands.bytes),
        "bytes_per_s": per_time(commands.bytes, 1e9),
        "invocations": summed(commands.invocations),
        "invocations_per_s": per_time(commands.invocations, 1e9),
    }
    columns |= _draw_columns(commands, rows[counted], groups[counted], count)
    if len(timeline.tallies):
        columns |= _tally_columns(timeline, rows[counted], groups[counted], count)
    if timeline.inspected:  # whose times are inflated
        columns["bytes_per_s"] = columns["invocations_per_s"] = [None] * count
    elif len(timeline.tallies):
        columns |= bound_columns(timeline, timed_rows, timed_groups, part_ns, count)
        for name in "flops", "bytes_distinct":
            amounts = pick(getattr(timeline.tallies, name), commands.tally)
            columns[f"{name}_per_s"] = per_time(amounts, 1e9)
    if len(timeline.labels) and count and grouping.headings[0].workload:
        columns["first_label"] = _first_labels(timeline, grouping)
    if len(timeline.workgroups) and grouping.headings[0].workload:
        columns |= _workgroup_columns(timeline, groups, count)
        columns["tail_share"] = per_time(tails_ns(timeline), 1)
    order = np.lexsort((-total_ns, -shared_ns))
    return columns | _heading_columns(grouping.headings), order[sizes(groups)[order] > 0]


def _largest(groups: SortedGroups) -> list[int | None]:
    return [None if value is None else int(value) for value in optional(groups.quantile(1))]


def _draw_columns(commands: Commands, rows: I64, groups: I64, count: int) -> Columns:
    is_draw = commands.category == Category.GPU_DRAW
    drawing = (is_draw | (commands.category == Category.GPU_PASS))[rows]
    if not drawing.any():
        return {}
    rows, groups = rows[drawing], groups[drawing]
    held = np.bincount(commands.parent[is_draw & (commands.parent != ABSENT)], None, len(commands))
    draws = sum_by(groups, (is_draw + held)[rows], count)
    vertices = sum_by(groups, commands.vertices[rows], count)
    has_draws = np.bincount(groups, minlength=count) > 0
    is_known = has_draws & (sum_by(groups, commands.vertices[rows] == ABSENT, count) == 0)
    return {
        name: [total if known else None for total, known in zip(sums.tolist(), where, strict=True)]
        for name, sums, where in (("draws", draws, has_draws), ("vertices", vertices, is_known))
    }


def _tally_columns(timeline: TimelineData, rows: I64, groups: I64, count: int) -> Columns:
    is_dispatch = timeline.commands.category[rows] == Category.GPU_DISPATCH
    tallies, groups = timeline.commands.tally[rows[is_dispatch]], groups[is_dispatch]
    has_dispatches = np.bincount(groups, minlength=count) > 0

    def summed(name: str) -> list[int | None]:
        amounts = pick(getattr(timeline.tallies, name), tallies)
        is_whole = has_dispatches & (sum_by(groups, amounts == ABSENT, count) == 0)
        sums = sum_by(groups, amounts, count).tolist()
        return [total if whole else None for total, whole in zip(sums, is_whole, strict=True)]

    names = ("instructions", "flops", "bytes_read", "bytes_written", "bytes_distinct")
    columns: Columns = {name: summed(name) for name in names}
    pairs = zip(columns["instructions"], summed("lane_slots"), strict=True)
    columns["active_lanes"] = [used / slots if used and slots else None for used, slots in pairs]
    return columns


def _first_labels(timeline: TimelineData, grouping: Grouping) -> list[str | None]:
    labels = timeline.labels
    firsts = np.sort(number_distinct(grouping.groups)[1])
    low = np.searchsorted(grouping.rows[firsts], labels.first_command)
    high = np.searchsorted(grouping.rows[firsts], labels.last_command, "right")
    around = np.flatnonzero(high > low)
    widths = labels.last_command[around] - labels.first_command[around]
    names = np.full(len(grouping.headings), ABSENT)
    for label in around[np.argsort(-widths, kind="stable")]:
        text = timeline.strings[labels.name[label]]
        for group in grouping.groups[firsts[low[label] : high[label]]].tolist():
            # llama.cpp labels each dispatch with its kernel's name and size, which says nothing.
            if not text.startswith(f"{grouping.headings[group].name} ("):
                names[group] = labels.name[label]
    return [None if name == ABSENT else timeline.strings[name] for name in names.tolist()]


def _workgroup_columns(timeline: TimelineData, groups: I64, count: int) -> Columns:
    kept = timeline.workgroups
    times = SortedGroups(groups[kept.command], kept.end_ns - kept.start_ns, count)
    sampled = sum_by(groups, timeline.commands.traits & Trait.SAMPLED, count) > 0
    return {
        "workgroup_p5_ns": optional(times.quantile(0.05)),
        "workgroup_median_ns": optional(times.quantile(0.5)),
        "workgroup_p95_ns": optional(times.quantile(0.95)),
        "workgroup_max_ns": _largest(times),
        "workgroups_sampled": [
            bool(some) if size else None for some, size in zip(sampled, times.sizes, strict=True)
        ],
    }


def _heading_columns(headings: list[Heading]) -> Columns:
    columns = dict(zip(Heading._fields, map(list, zip(*headings, strict=True)), strict=False))
    facts = [_facts(workload) for workload in columns.pop("workload", ()) if workload]
    return columns | {name: [each[name] for each in facts] for name in next(iter(facts), ())}


def _facts(workload: Workload) -> dict[str, Any]:
    kernel = workload.kernel or Kernel("", "", "")
    names = ("local_size", "constants", "identifiers", "statistics")
    texts = ("hash", "named_by", "created_in", "recorded_in", "recorded_at", "fallback")
    return {
        "category": workload.category.text,
        "module": module_file_name(kernel.code_sha256) if kernel.code_sha256 else None,
        **{name: getattr(kernel, name) for name in names},
        **{name: getattr(kernel, name) or None for name in texts},
    }
