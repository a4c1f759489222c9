"""Sorts counted dispatches into cohorts: those of one kernel that did about the same work.

One kernel may wait for its launch at one size and for memory at another, so each cohort is judged
apart. Its figures are those of one real dispatch: the one with the median time.
"""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.workloads import (
    first_runs,
    identify_workloads,
    queue_of_commands,
    titles,
    workgroup_counts,
)
from vktrace.columns import ABSENT, I64, number_distinct, pick, sum_by
from vktrace.timeline.model import Device, Kernel, Measure, TimelineData
from vktrace.timeline.window import counted_commands, inside_ns

_SIZES_IN_A_DOUBLING = 4  # so the dispatches of a cohort differ by less than a fifth


@dataclass(frozen=True)
class Cohort:
    title: str  # of its kernel
    kernel: Kernel
    device: Device
    count: int
    total_ns: int
    # The rest describe its typical dispatch.
    time_ns: int | None  # None if no dispatch has a time of its own
    groups: tuple[int, ...]  # empty for an indirect dispatch
    work: dict[str, int]  # its tally, without what could not be counted
    includes_launch: bool  # it was timed by timestamps
    overlapped: bool  # other commands ran for most of its time
    is_first_run: bool


def find_cohorts(timeline: TimelineData) -> tuple[list[Cohort], I64]:
    """The cohorts, and each command's place among them or ABSENT."""
    commands, tallies = timeline.commands, timeline.tallies
    rows = np.flatnonzero((commands.tally != ABSENT) & (commands.kernel != ABSENT))
    workload_of, workloads = identify_workloads(timeline)
    device_of_queue = np.array([queue.device for queue in timeline.queues], np.int32)
    devices = pick(device_of_queue, queue_of_commands(timeline))
    amounts = (tallies.instructions, tallies.flops, tallies.bytes_distinct)
    sizes = [_size_class(amount)[commands.tally[rows]] for amount in amounts]
    sizes.append(_size_class(workgroup_counts(commands)[rows]))
    numbers, examples = number_distinct(workload_of[rows], devices[rows], *sizes)
    count = len(examples)

    timed = commands.timed & (commands.end_ns > commands.start_ns)
    is_first = np.zeros(len(commands), bool)
    timed_rows = np.flatnonzero(timed)
    is_first[timed_rows[first_runs(timeline, workload_of[timed_rows], timed_rows)]] = True
    # A first run may hold compilation, so it stands for its cohort only if no other can.
    unfitness = np.where(timed, is_first, 2)[rows]
    typical = rows[_median_of_fittest(numbers, unfitness, commands.duration_ns[rows], count)]

    own_ns = inside_ns(timeline, commands.start_ns, commands.end_ns) * timed
    totals_ns = sum_by(numbers, own_ns[rows], count).tolist()
    counts = np.bincount(numbers[counted_commands(timeline)[rows]], minlength=count).tolist()
    others_ns = _time_of_others_ns(timeline, typical, devices)
    names, columns, cohorts = titles(workloads), tallies.columns(), []
    for number, row in enumerate(typical.tolist()):
        time_ns = int(commands.end_ns[row] - commands.start_ns[row])
        groups = (
            int(commands.groups_x[row]),
            int(commands.groups_y[row]),
            int(commands.groups_z[row]),
        )
        work = {name: int(values[commands.tally[row]]) for name, values in columns.items()}
        cohorts.append(
            Cohort(
                title=names[workload_of[row]],
                kernel=timeline.kernels[commands.kernel[row]],
                device=timeline.devices[devices[row]],
                count=counts[number],
                total_ns=totals_ns[number],
                time_ns=time_ns if timed[row] else None,
                groups=() if ABSENT in groups else groups,
                work={name: amount for name, amount in work.items() if amount != ABSENT},
                includes_launch=bool(commands.measure[row] != Measure.SHADER_CLOCK),
                overlapped=bool(2 * others_ns[number] > time_ns),
                is_first_run=bool(is_first[row]),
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


def _time_of_others_ns(timeline: TimelineData, rows: I64, devices: np.ndarray) -> I64:
    """For each of `rows`, the summed time that other commands ran on its device meanwhile."""
    commands = timeline.commands
    others_ns = np.zeros(len(rows), np.int64)
    for device in np.unique(devices[rows]):
        running = commands.in_totals & (devices == device)
        own = np.flatnonzero(running[rows])
        start_ns, end_ns = commands.start_ns[rows[own]], commands.end_ns[rows[own]]
        # A command has run for as long as has passed since its start, less that since its end.
        for edges_ns, sign in (commands.start_ns[running], 1), (commands.end_ns[running], -1):
            others_ns[own] += sign * (_passed_ns(edges_ns, end_ns) - _passed_ns(edges_ns, start_ns))
        others_ns[own] -= end_ns - start_ns
    return others_ns


def _passed_ns(edges_ns: I64, at_ns: I64) -> I64:
    """The sum of the times since each earlier edge. Sums may wrap; their differences are right."""
    edges_ns = np.sort(edges_ns)
    earlier = np.searchsorted(edges_ns, at_ns)
    passed_ns: I64 = earlier * at_ns - np.append(0, np.cumsum(edges_ns))[earlier]
    return passed_ns
