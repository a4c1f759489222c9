"""Sorts counted dispatches into cohorts: those of one kernel that did about the same work.

One kernel may wait for its launch at one size and for memory at another, so each cohort is judged
apart. Its figures are those of one real dispatch: the one with the median time.
"""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.slow_start import slow_starts
from vktrace.analysis.workloads import first_runs, identify_workloads, titles, workgroup_counts
from vktrace.columns import ABSENT, I32, I64, SortedGroups, number_distinct, pick, sum_by
from vktrace.timeline.model import Device, Kernel, Measure, TimelineData
from vktrace.timeline.owners import device_of_commands
from vktrace.timeline.window import counted_commands, inside_ns

_SIZES_IN_A_DOUBLING = 4  # so the dispatches of a cohort differ by less than a fifth
_QUICK_SHARE = 0.1


@dataclass(frozen=True)
class Cohort:
    title: str  # of its kernel
    kernel: Kernel
    device: Device
    count: int
    total_ns: int
    quick_ns: float  # the time that a tenth of its dispatches stay within
    # The rest describe its typical dispatch.
    time_ns: int | None  # None if no dispatch has a time of its own
    groups: tuple[int, ...]  # empty for an indirect dispatch
    work: dict[str, int]  # its tally, without what could not be counted
    includes_launch: bool  # it was timed by timestamps
    overlapped: bool  # other commands ran for most of its time
    others_bytes: float  # the distinct bytes that other dispatches moved meanwhile
    is_first_run: bool
    in_slow_start: bool


def find_cohorts(timeline: TimelineData) -> tuple[list[Cohort], I64]:
    """The cohorts, and each command's place among them or ABSENT."""
    commands, tallies = timeline.commands, timeline.tallies
    rows = np.flatnonzero((commands.tally != ABSENT) & (commands.kernel != ABSENT))
    workload_of, workloads = identify_workloads(timeline)
    devices = device_of_commands(timeline)
    amounts = (tallies.instructions, tallies.flops, tallies.bytes_distinct)
    sizes = [_size_class(amount)[commands.tally[rows]] for amount in amounts]
    sizes.append(_size_class(workgroup_counts(commands)[rows]))
    numbers, examples = number_distinct(workload_of[rows], devices[rows], *sizes)
    count = len(examples)

    timed = commands.timed & (commands.end_ns > commands.start_ns)
    is_first = np.zeros(len(commands), bool)
    timed_rows = np.flatnonzero(timed)
    is_first[timed_rows[first_runs(timeline, workload_of[timed_rows], timed_rows)]] = True
    in_slow_start = np.zeros(len(commands), bool)
    for start in slow_starts(timeline, workload_of):
        in_slow_start[start.rows] = True
    # A first run may hold compilation, and a slow start says more of the device than of the kernel.
    # Either stands for its cohort only if no other dispatch can.
    unfitness = np.select([~timed, is_first, in_slow_start], [3, 2, 1])[rows]
    times = SortedGroups(numbers[timed[rows]], commands.duration_ns[rows][timed[rows]], count)
    quick_ns = times.quantile(_QUICK_SHARE).tolist()
    typical = rows[_median_of_fittest(numbers, unfitness, commands.duration_ns[rows], count)]

    own_ns = inside_ns(timeline, commands.start_ns, commands.end_ns) * timed
    totals_ns = sum_by(numbers, own_ns[rows], count).tolist()
    counts = np.bincount(numbers[counted_commands(timeline)[rows]], minlength=count).tolist()
    neighbours = _Neighbours(timeline, devices)
    names, columns, cohorts = titles(workloads), tallies.columns(), []
    axes = commands.groups_x, commands.groups_y, commands.groups_z
    for number, row in enumerate(typical.tolist()):
        time_ns = int(commands.end_ns[row] - commands.start_ns[row])
        groups = tuple(int(axis[row]) for axis in axes)
        work = {name: int(values[commands.tally[row]]) for name, values in columns.items()}
        others_ns, others_bytes = neighbours.during(row)
        cohorts.append(
            Cohort(
                title=names[workload_of[row]],
                kernel=timeline.kernels[commands.kernel[row]],
                device=timeline.devices[devices[row]],
                count=counts[number],
                total_ns=totals_ns[number],
                quick_ns=quick_ns[number],
                time_ns=time_ns if timed[row] else None,
                groups=() if ABSENT in groups else groups,
                work={name: amount for name, amount in work.items() if amount != ABSENT},
                includes_launch=bool(commands.measure[row] != Measure.SHADER_CLOCK),
                overlapped=2 * others_ns > time_ns,
                others_bytes=others_bytes,
                is_first_run=bool(is_first[row]),
                in_slow_start=bool(in_slow_start[row]),
            )
        )
    of_commands = np.full(len(commands), ABSENT)
    of_commands[rows] = numbers
    return cohorts, of_commands


def _size_class(amounts: I64) -> I64:
    return np.asarray(np.log2(amounts + 2.0) * _SIZES_IN_A_DOUBLING, np.int64)


def _median_of_fittest(groups: I64, unfitness: I64, time_ns: I64, count: int) -> I64:
    """For each group, the member with the median time among those that are least unfit."""
    order = np.lexsort((time_ns, unfitness, groups))
    starts = np.searchsorted(groups[order], np.arange(count))
    least = unfitness[order[starts]]
    fittest = np.bincount(groups[unfitness == least[groups]], minlength=count)
    medians: I64 = order[starts + (fittest - 1) // 2]
    return medians


class _Neighbours:
    """Finds what else a device ran during a dispatch."""

    def __init__(self, timeline: TimelineData, devices: I32) -> None:
        self._commands, self._devices = timeline.commands, devices
        rows = np.flatnonzero(timeline.commands.in_totals)
        self._rows = rows[np.argsort(timeline.commands.start_ns[rows])]
        self._start_ns = timeline.commands.start_ns[self._rows]
        self._latest_end_ns = np.maximum.accumulate(timeline.commands.end_ns[self._rows])
        self._bytes = pick(timeline.tallies.bytes_distinct, timeline.commands.tally).clip(0)

    def during(self, row: int) -> tuple[int, float]:
        """The others' summed time, and their distinct bytes if each moves its own evenly."""
        commands = self._commands
        start_ns, end_ns = commands.start_ns[row], commands.end_ns[row]
        first = np.searchsorted(self._latest_end_ns, start_ns, "right")
        near = self._rows[first : np.searchsorted(self._start_ns, end_ns)]
        near = near[(near != row) & (self._devices[near] == self._devices[row])]
        starts_ns, ends_ns = commands.start_ns[near], commands.end_ns[near]
        shared_ns = ends_ns.clip(start_ns, end_ns) - starts_ns.clip(start_ns, end_ns)
        shares = shared_ns / (ends_ns - starts_ns).clip(1)
        return int(shared_ns.sum()), float(shares @ self._bytes[near])
