"""Reduces one run to the few numbers that a comparison needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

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
from vktrace.columns import ABSENT, I64, Mask, SortedGroups, number_distinct, sum_by
from vktrace.timeline.model import Category, Device, TimelineData
from vktrace.timeline.tracks import stable_order

Shape = tuple[int, ...]

QUANTITIES = ("dispatches", "workgroups", "bytes", "invocations")
# Interruptions only ever add time, so the quickest calls say most about the work itself.
QUICKEST_SHARE = 1 / 3
_COARSEST_TICK_NS = 1100  # a timer of 1 MHz or 1,024 ns; a wider gap is only a lack of samples
_ROUNDING_NS = 2  # from turning ticks into host time


@dataclass(slots=True)
class Cell:
    """The timed calls of one kind of work and one shape.

    A first run, which may hold compilation, counts for no more than the mean of the others.
    """

    calls: int
    times_ns: I64  # in order
    typical_ns: float  # the mean of the quickest
    mean_ns: float
    spread_ns: float  # a standard deviation, judged by the quicker half
    cold: bool  # there were only first runs


@dataclass
class WorkRun:
    """What one kind of work did in one run."""

    work: Work
    count: int
    amounts: dict[str, int | None]  # for each of QUANTITIES; None unless every command's is known
    cells: dict[Shape, Cell] = field(default_factory=dict)

    @property
    def invocations_per_s(self) -> float | None:
        invocations = self.amounts["invocations"]
        if not invocations or sum(cell.calls for cell in self.cells.values()) != self.count:
            return None
        time_ns = float(sum(cell.calls * cell.mean_ns for cell in self.cells.values()))
        return 1e9 * invocations / time_ns if time_ns else None


@dataclass
class Run:
    source: str
    timing: str
    partial: bool
    lost_timings: int
    devices: list[Device]  # those that ran something
    tick_ns: int
    peak_memory_bytes: int | None
    works: dict[Identity, WorkRun]  # in order of appearance


def reduce_run(timeline: TimelineData, source: str = "") -> Run:
    commands = timeline.commands
    numbers, works = identify_work(timeline)
    counts = np.bincount(numbers, minlength=len(works)).tolist()
    amounts = _amounts(timeline, numbers, works, counts)
    runs = [
        WorkRun(work, counts[i], {name: amounts[name][i] for name in QUANTITIES})
        for i, work in enumerate(works)
    ]

    rows = np.flatnonzero(commands.in_totals)
    time_ns = (commands.end_ns - commands.start_ns)[rows]
    columns = [column[rows] for column in (numbers, *shape_columns(commands))]
    cells, first_of_cell = number_distinct(*columns)
    cold = np.zeros(len(rows), bool)
    cold[first_runs(timeline, numbers[rows], rows)] = True
    keys = zip(*(column[first_of_cell].tolist() for column in columns), strict=True)
    figures = _cells(cells, time_ns, cold, len(first_of_cell))
    for (number, *shape), cell in zip(keys, figures, strict=True):
        runs[number].cells[tuple(shape)] = cell

    used = {timeline.queues[queue].device for queue in np.unique(timeline.submissions.queue)}
    peaks = [peak.peak_bytes for peak in peak_memory(timeline) if peak.kind == "allocated"]
    return Run(
        source=source,
        timing=timeline.timing,
        partial=timeline.partial or timeline.dropped_commands > 0,
        lost_timings=lost_timings(timeline),
        devices=[timeline.devices[device] for device in sorted(used)],
        tick_ns=_tick_ns(time_ns),
        peak_memory_bytes=sum(peaks) if peaks else None,
        works={run.work.identity: run for run in runs},
    )


def _amounts(
    timeline: TimelineData, numbers: I64, works: list[Work], counts: list[int]
) -> dict[str, list[int | None]]:
    commands = timeline.commands
    groups = workgroup_counts(commands)
    indirect = np.flatnonzero((groups == ABSENT) & (commands.invocations != ABSENT))
    sizes = np.array([np.prod(w.kernel.local_size or 0) if w.kernel else 0 for w in works], int)
    indirect = indirect[sizes[numbers[indirect]] > 0]
    groups[indirect] = commands.invocations[indirect] // sizes[numbers[indirect]]

    def summed(values: I64, *categories: Category) -> list[int | None]:
        sums = sum_by(numbers, values, len(works)).tolist()
        unknown = np.bincount(numbers[values == ABSENT], minlength=len(works))
        return [
            0 if work.category not in categories else None if missing else total
            for work, total, missing in zip(works, sums, unknown, strict=True)
        ]

    dispatch = Category.GPU_DISPATCH
    return {
        "dispatches": [n * (w.category == dispatch) for w, n in zip(works, counts, strict=True)],
        "workgroups": summed(groups, dispatch),
        "bytes": summed(commands.bytes, Category.GPU_TRANSFER),
        "invocations": summed(commands.invocations, dispatch, Category.GPU_DRAW),
    }


def _cells(cells: I64, time_ns: I64, cold: Mask, count: int) -> Iterator[Cell]:
    calls = np.bincount(cells, minlength=count)
    warm_calls = calls - np.bincount(cells[cold], minlength=count)
    warm_ns = sum_by(cells, time_ns, count) - sum_by(cells[cold], time_ns[cold], count)
    capped = np.flatnonzero(cold)[warm_calls[cells[cold]] > 0]
    time_ns = time_ns.copy()
    usual_ns = warm_ns[cells[capped]] // warm_calls[cells[capped]]
    time_ns[capped] = np.minimum(time_ns[capped], usual_ns)
    times = SortedGroups(cells, time_ns, count)
    return map(
        Cell,
        calls.tolist(),
        np.split(time_ns[stable_order(cells)], times.starts[1:]),
        times.mean_of_least(QUICKEST_SHARE).tolist(),
        times.mean_of_least(1).tolist(),
        (times.quantile(0.5) - times.quantile(0.16)).tolist(),
        (warm_calls == 0).tolist(),
    )


def _tick_ns(time_ns: I64) -> int:
    """The step of the device's timer: the least difference between two times."""
    steps = np.diff(np.sort(time_ns), prepend=0)
    least = int(steps[steps > _ROUNDING_NS].min(initial=_COARSEST_TICK_NS))
    # A fine timer leaves no gaps where times are dense.
    fine = np.count_nonzero(steps > 0) > (2 * _ROUNDING_NS + 1) * np.count_nonzero(
        steps > _ROUNDING_NS
    )
    return 1 if fine else least
