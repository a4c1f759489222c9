"""Sums a run's commands up into a few numbers for each kind of work."""

import math
from typing import NamedTuple

import numpy as np

from vktrace.analysis.workloads import Workload, first_runs, workgroup_counts
from vktrace.columns import ABSENT, F64, I64, Mask, SortedGroups, among, number_distinct, pick
from vktrace.timeline.model import Category, Commands, Measure, Tallies, TimelineData
from vktrace.timeline.shapes import shape_columns

# Those that only an inspected run has.
TALLIED = ("instructions", "flops", "bytes_read", "bytes_written", "bytes_distinct", "atomics")
QUANTITIES = ("dispatches", "draws", "workgroups", "bytes", "invocations", *TALLIED)
_QUICK_SHARE = 1 / 3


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
    instructions: F64
    flops: F64
    bytes_read: F64
    bytes_written: F64
    bytes_distinct: F64
    atomics: F64

    @classmethod
    def of_times(cls, times_ns: I64) -> "Figures":
        """As if these were the calls of one kind of work, and none of them its first."""
        count, total_ns = len(times_ns), times_ns.sum()
        quick_ns = SortedGroups(np.zeros(count, int), times_ns, 1).mean_of_least(_QUICK_SHARE)[0]
        sums = dict.fromkeys(("commands", "calls", "size"), float(count))
        sums |= {"total_ns": total_ns, "warmed_ns": total_ns, "quick_ns": count * quick_ns}
        sums["scatter_ns2"] = count * times_ns.var()
        return cls(*np.array([[sums.get(name, 0.0)] for name in cls._fields]))


class Adder:
    """Gives the figures of any part of a run. Command i is of the kind `workloads[numbers[i]]`."""

    def __init__(self, timeline: TimelineData, numbers: I64, workloads: list[Workload]) -> None:
        self._commands, self._numbers, self._workloads = timeline.commands, numbers, workloads
        self._tallies = timeline.tallies
        # An inspected run's times are inflated, so none of its commands is a call.
        self._rows = rows = np.flatnonzero(timeline.commands.in_totals & (not timeline.inspected))
        workload = numbers[rows]
        self._size = _sizes(timeline.commands)[rows]
        self._first = np.zeros(len(rows), bool)
        self._first[first_runs(timeline, workload, rows)] = True
        shapes = (column[rows] for column in shape_columns(timeline.commands))
        self._shape, _ = number_distinct(workload, self._first, *shapes)

    def figures(self, chosen: Mask) -> Figures:
        commands, count = self._commands, len(self._workloads)
        if not chosen.any():
            return Figures(*np.zeros((len(Figures._fields), count)))
        calls = chosen[self._rows]
        rows, first, size = self._rows[calls], self._first[calls], self._size[calls]
        workload, time_ns, later = self._numbers[rows], commands.duration_ns[rows], ~first

        def summed(values: F64 | I64 | Mask) -> F64:
            return np.bincount(workload, values, count).astype(float)

        largest_later = np.zeros(count, np.int64)
        np.maximum.at(largest_later, workload, size * later)
        lone = first & (size > largest_later[workload])
        later_call_ns = summed(time_ns * later) / summed(later).clip(1)
        quick_call_ns = SortedGroups(workload[later], time_ns[later], count).mean_of_least(
            _QUICK_SHARE
        )
        shape = self._shape[calls]
        shape_mean_ns = np.bincount(shape, time_ns) / np.bincount(shape).clip(1)
        return Figures(
            commands=np.bincount(self._numbers[chosen], minlength=count).astype(float),
            calls=summed(np.ones(len(rows))),
            total_ns=summed(time_ns),
            size=summed(size),
            shader_clock_calls=summed(commands.measure[rows] == Measure.SHADER_CLOCK),
            first_calls=summed(first),
            first_ns=summed(time_ns * first),
            lone_first_ns=summed(time_ns * lone),
            warmed_ns=summed(np.where(first & ~lone, later_call_ns[workload], time_ns)),
            quick_ns=np.nan_to_num(quick_call_ns) * summed(later),
            scatter_ns2=summed(later * (time_ns - shape_mean_ns[shape]) ** 2),
            **_amounts(commands, self._tallies, self._numbers, self._workloads, chosen),
        )


def _sizes(commands: Commands) -> I64:
    """How much each command was asked to do, as far as the trace tells; at least 1."""
    members = np.bincount(commands.parent[commands.parent != ABSENT], minlength=len(commands))
    *_, bytes_or_invocations = shape_columns(commands)
    measures = [workgroup_counts(commands), bytes_or_invocations, members]
    sizes: I64 = np.maximum(np.maximum.reduce(measures), 1)
    return sizes


def _amounts(
    commands: Commands, tallies: Tallies, numbers: I64, workloads: list[Workload], chosen: Mask
) -> dict[str, F64]:
    # An indirect dispatch has no workgroup count, but its invocations may have been counted.
    groups = workgroup_counts(commands)
    local_sizes = np.array(
        [math.prod(w.kernel.local_size or [0]) if w.kernel else 0 for w in workloads]
    )
    indirect = np.flatnonzero((groups == ABSENT) & (commands.invocations != ABSENT))
    indirect = indirect[local_sizes[numbers[indirect]] > 0]
    groups[indirect] = commands.invocations[indirect] // local_sizes[numbers[indirect]]

    def summed(values: I64, *categories: Category) -> F64:
        rows = chosen & among(commands.category, categories)
        known_or_nan = np.where(values[rows] == ABSENT, np.nan, values[rows])
        return np.bincount(numbers[rows], known_or_nan, len(workloads)).astype(float)

    def tallied(counts: I64) -> F64:
        if not len(tallies):
            return np.full(len(workloads), np.nan)
        return summed(pick(counts, commands.tally), Category.GPU_DISPATCH)

    dispatch, draw, ones = Category.GPU_DISPATCH, Category.GPU_DRAW, np.ones_like(groups)
    return {
        "dispatches": summed(ones, dispatch),
        "draws": summed(ones, draw),
        "workgroups": summed(groups, dispatch),
        "bytes": summed(commands.bytes, Category.GPU_TRANSFER),
        "invocations": summed(commands.invocations, dispatch, draw),
        **{name: tallied(getattr(tallies, name)) for name in TALLIED},
    }
