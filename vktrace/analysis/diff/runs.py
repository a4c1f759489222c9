"""Reduces one run to a few numbers for each kind of work."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vktrace.analysis.summary.overview import peak_memory
from vktrace.analysis.work import (
    Identity,
    Work,
    first_runs,
    identify_work,
    lost_timings,
    shape_columns,
    workgroup_counts,
)
from vktrace.columns import ABSENT, F64, I64, Mask, SortedGroups, among, number_distinct
from vktrace.timeline.model import Category, Commands, Device, Measure, TimelineData
from vktrace.timeline.window import counted_commands

QUANTITIES = ("dispatches", "draws", "workgroups", "bytes", "invocations")
_QUICK_SHARE = 1 / 3
_COARSEST_TICK_NS = 1100  # a timer of 1 MHz or 1,024 ns; a wider gap is only a lack of samples
_ROUNDING_NS = 2  # from turning ticks into host time


class Figures(NamedTuple):
    """Sums over the commands of each kind of work, so that the figures of several kinds add up.

    A call is a command that has a time of its own. A first call is the first of its kind on its
    device, which may hold compilation.
    """

    commands: F64
    calls: F64
    total_ns: F64
    size: F64  # the workgroups, bytes or members of its calls
    shader_clock_calls: F64
    first_calls: F64
    first_ns: F64
    lone_first_ns: F64  # of those that no later call matches in size, so that none stands for them
    warmed_ns: F64  # the total if every other first call took as long as the mean later call
    quick_ns: F64  # what the later calls would take if all were like their quickest third
    scatter_ns2: F64  # the later calls' squared distances from the mean call of their shape
    # The QUANTITIES. Each is NaN unless it is known for every command.
    dispatches: F64
    draws: F64
    workgroups: F64
    bytes: F64
    invocations: F64


@dataclass
class Run:
    source: str
    timing: str
    partial: bool
    lost_timings: int
    devices: list[Device]  # those that ran something
    tick_ns: int
    peak_memory_bytes: int | None
    works: list[Work]  # in order of appearance
    figures: Figures  # with an entry for each of `works`


def reduce_run(
    timeline: TimelineData, source: str = "", known: dict[Identity, Work] | None = None
) -> Run:
    """Runs that are given the same `known` share their descriptions of work, to save memory."""
    known = {} if known is None else known
    numbers, works = identify_work(timeline)
    counted = counted_commands(timeline)
    used = {timeline.queues[queue].device for queue in np.unique(timeline.submissions.queue)}
    peaks = [peak.peak_bytes for peak in peak_memory(timeline) if peak.kind == "allocated"]
    return Run(
        source=source,
        timing=timeline.timing,
        partial=timeline.partial or timeline.dropped_commands > 0,
        lost_timings=lost_timings(timeline),
        devices=[timeline.devices[device] for device in sorted(used)],
        tick_ns=_tick_ns(timeline.commands.duration_ns[timeline.commands.in_totals]),
        peak_memory_bytes=sum(peaks) if peaks else None,
        works=[known.setdefault(work.identity, work) for work in works],
        figures=_figures(timeline, numbers, works, counted),
    )


def _figures(timeline: TimelineData, numbers: I64, works: list[Work], chosen: Mask) -> Figures:
    """The figures of the `chosen` commands."""
    commands = timeline.commands
    rows = np.flatnonzero(chosen & commands.in_totals)
    work = numbers[rows]
    time_ns = commands.duration_ns[rows]
    size = _sizes(commands)[rows]
    first = np.zeros(len(rows), bool)
    first[first_runs(timeline, work, rows)] = True
    later = ~first

    def summed(values: F64 | I64 | Mask) -> F64:
        return np.bincount(work, values, len(works)).astype(float)

    largest_later = np.zeros(len(works), np.int64)
    np.maximum.at(largest_later, work[later], size[later])
    lone = first & (size > largest_later[work])
    later_call_ns = summed(time_ns * later) / summed(later).clip(1)
    later_times = SortedGroups(work[later], time_ns[later], len(works))
    quick_call_ns = np.nan_to_num(later_times.mean_of_least(_QUICK_SHARE))
    shapes, _ = number_distinct(work, first, *(c[rows] for c in shape_columns(commands)))
    shape_mean_ns = np.bincount(shapes, time_ns) / np.bincount(shapes)
    return Figures(
        commands=np.bincount(numbers[chosen], minlength=len(works)).astype(float),
        calls=summed(np.ones(len(rows))),
        total_ns=summed(time_ns),
        size=summed(size),
        shader_clock_calls=summed(commands.measure[rows] == Measure.SHADER_CLOCK),
        first_calls=summed(first),
        first_ns=summed(time_ns * first),
        lone_first_ns=summed(time_ns * lone),
        warmed_ns=summed(np.where(first & ~lone, later_call_ns[work], time_ns)),
        quick_ns=quick_call_ns * summed(later),
        scatter_ns2=summed(later * (time_ns - shape_mean_ns[shapes]) ** 2),
        **_amounts(commands, numbers, works, chosen),
    )


def _sizes(commands: Commands) -> I64:
    """How much each command was asked to do, as far as the trace tells; at least 1."""
    members = np.bincount(commands.parent[commands.parent != ABSENT], minlength=len(commands))
    *_, bytes_or_invocations = shape_columns(commands)
    measures = [workgroup_counts(commands), bytes_or_invocations, members]
    sizes: I64 = np.maximum(np.maximum.reduce(measures), 1)
    return sizes


def _amounts(commands: Commands, numbers: I64, works: list[Work], chosen: Mask) -> dict[str, F64]:
    # An indirect dispatch has no workgroup count, but its invocations may have been counted.
    groups = workgroup_counts(commands)
    local_sizes = np.array([np.prod(w.kernel.local_size or 0) if w.kernel else 0 for w in works])
    indirect = np.flatnonzero((groups == ABSENT) & (commands.invocations != ABSENT))
    indirect = indirect[local_sizes[numbers[indirect]] > 0]
    groups[indirect] = commands.invocations[indirect] // local_sizes[numbers[indirect]]

    def summed(values: I64, *categories: Category) -> F64:
        rows = chosen & among(commands.category, categories)
        known_or_nan = np.where(values[rows] == ABSENT, np.nan, values[rows])
        return np.bincount(numbers[rows], known_or_nan, len(works)).astype(float)

    dispatch, draw, ones = Category.GPU_DISPATCH, Category.GPU_DRAW, np.ones_like(groups)
    return {
        "dispatches": summed(ones, dispatch),
        "draws": summed(ones, draw),
        "workgroups": summed(groups, dispatch),
        "bytes": summed(commands.bytes, Category.GPU_TRANSFER),
        "invocations": summed(commands.invocations, dispatch, draw),
    }


def _tick_ns(time_ns: I64) -> int:
    """The step of the device's timer: the least difference between two times."""
    gaps_ns = np.diff(np.sort(time_ns), prepend=0)
    real_gaps_ns = gaps_ns[gaps_ns > _ROUNDING_NS]
    # Rounding spreads one tick over a few neighbouring values. A fine timer fills many more.
    values_of_a_tick = 2 * _ROUNDING_NS + 1
    if np.count_nonzero(gaps_ns) > values_of_a_tick * len(real_gaps_ns):
        return 1
    return int(real_gaps_ns.min(initial=_COARSEST_TICK_NS))
