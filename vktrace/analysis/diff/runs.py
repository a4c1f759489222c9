"""Reduces one run to a few numbers for each kind of work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vktrace.analysis.diff.figures import Adder, Figures
from vktrace.analysis.diff.lines import LineWork, in_a_dispatch
from vktrace.analysis.explain.lines import lines_by_group
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.totals.overview import peak_memory
from vktrace.analysis.workloads import Identity, Workload, identify_workloads, lost_timings
from vktrace.columns import ABSENT, F64, I64, Mask, number_distinct, pick
from vktrace.text import encodable
from vktrace.timeline.model import Device, TimelineData
from vktrace.timeline.owners import used_devices
from vktrace.timeline.span_arguments import group_by_arguments
from vktrace.timeline.steps.table import Phase
from vktrace.timeline.window import counted_commands

_COARSEST_TICK_NS = 1100  # a timer of 1 MHz or 1,024 ns; a wider gap is only a lack of samples
_ROUNDING_NS = 2  # from turning ticks into host time


@dataclass(frozen=True)
class Portion:
    """The figures of some of a run's commands."""

    figures: Figures
    steps: int = 1  # over how many steps their totals are to be shared out


@dataclass(frozen=True)
class RunSteps:
    found_by: str
    name: str | None
    noun: str
    count: int  # of every kind, warm-up included
    durations: Portion  # of the steady steps, as if they were calls
    parts_ns: F64  # of the mean steady step, for each Part
    # The work of the steady steps, of those of another kind, and of no step.
    steady: Portion
    other: Portion
    outside: Portion


@dataclass(frozen=True)
class Run:
    source: str
    timing: str
    inspected: bool
    partial: bool
    lost_timings: int
    devices: list[Device]  # those that ran something
    tick_ns: int
    peak_memory_bytes: int | None
    workloads: list[Workload]  # in order of appearance
    figures: Figures  # with an entry for each of `workloads`
    steps: RunSteps | None
    lines: dict[Identity, list[LineWork]]  # of the kernels that were inspected and have them
    shared_over: int = 1

    def only(self, portion: Portion) -> "Run":
        return replace(self, figures=portion.figures, shared_over=portion.steps)


class Known:
    """Holds once what many runs have in common: their kinds of work, and most of their counts."""

    def __init__(self) -> None:
        self._workloads: dict[Identity, Workload] = {}
        self._figures: dict[bytes, bytes] = {}

    def workloads(self, workloads: list[Workload]) -> list[Workload]:
        return [self._workloads.setdefault(workload.identity, workload) for workload in workloads]

    def figures(self, figures: Figures) -> Figures:
        raw = (values.tobytes() for values in figures)
        return Figures(*(np.frombuffer(self._figures.setdefault(each, each)) for each in raw))


def reduce_run(
    timeline: TimelineData,
    source: str = "",
    known: Known | None = None,
    step: str | None = None,
    by: str | None = None,
) -> Run:
    """Runs that are given the same `known` share their memory.

    `step` names the span or label that marks a step. `by` names span arguments, whose values then
    tell kinds of work apart; such a sweep has no steps that are alike.
    """
    known = known or Known()
    numbers, workloads = identify_workloads(timeline)
    if by:
        numbers, workloads = _split_by_arguments(timeline, by, numbers, workloads)
    adder, counted = Adder(timeline, numbers, workloads), counted_commands(timeline)
    peaks = [peak.peak_bytes for peak in peak_memory(timeline) if peak.kind == "allocated"]

    def figures_of(chosen: Mask) -> Figures:
        return known.figures(adder.figures(chosen))

    figures, rows = figures_of(counted), np.flatnonzero(counted)
    lines = lines_by_group(timeline, rows, numbers[rows])
    return Run(
        source=encodable(source),
        timing=timeline.timing,
        inspected=timeline.inspected,
        partial=timeline.partial or timeline.dropped_commands > 0,
        lost_timings=lost_timings(timeline),
        devices=[timeline.devices[device] for device in used_devices(timeline)],
        tick_ns=_tick_ns(timeline.commands.duration_ns[timeline.commands.in_totals]),
        peak_memory_bytes=sum(peaks) if peaks else None,
        workloads=known.workloads(workloads),
        figures=figures,
        steps=None if by else _steps(timeline, step, figures_of, counted),
        lines={
            workloads[n].identity: in_a_dispatch(lines[n], float(figures.commands[n]))
            for n in lines
        },
    )


def _split_by_arguments(
    timeline: TimelineData, by: str, numbers: I64, workloads: list[Workload]
) -> tuple[I64, list[Workload]]:
    values, titles = group_by_arguments(timeline, by)
    split, first_rows = number_distinct(numbers, values)
    in_order = np.argsort(first_rows)
    parts = []
    for row in first_rows[in_order].tolist():
        workload, arguments = workloads[numbers[row]], titles[values[row]]
        name, title = (
            f"{text} ({arguments})" for text in (workload.name, workload.title or workload.name)
        )
        parts.append(replace(workload, name=name, title=title, arguments=arguments))
    return np.argsort(in_order)[split], parts


def _steps(
    timeline: TimelineData, name: str | None, figures_of: Callable[[Mask], Figures], counted: Mask
) -> RunSteps | None:
    analysis = analyse_steps(timeline, name)
    found, table = analysis.found, analysis.found.table
    if not found.found_by or not table.steady.any():
        return None

    def work_of(steps: Mask) -> Portion:
        return Portion(figures_of(pick(steps, found.of_commands, False)), int(steps.sum()) or 1)

    durations_ns = table.duration_ns[table.steady]
    return RunSteps(
        found_by=found.found_by,
        name=found.name,
        noun=found.noun,
        count=len(table),
        durations=Portion(Figures.of_times(durations_ns), len(durations_ns)),
        parts_ns=analysis.parts_ns[table.steady].mean(axis=0),
        steady=work_of(table.steady),
        other=work_of(table.phase == Phase.OTHER),
        outside=Portion(figures_of(counted & (found.of_commands == ABSENT))),
    )


def _tick_ns(time_ns: I64) -> int:
    """The step of the device's timer: the least difference between two times."""
    gaps_ns = np.diff(np.sort(time_ns), prepend=0)
    real_gaps_ns = gaps_ns[gaps_ns > _ROUNDING_NS]
    # Rounding spreads one tick over a few neighbouring values. A fine timer fills many more.
    values_of_a_tick = 2 * _ROUNDING_NS + 1
    if np.count_nonzero(gaps_ns) > values_of_a_tick * len(real_gaps_ns):
        return 1
    return int(real_gaps_ns.min(initial=_COARSEST_TICK_NS))
