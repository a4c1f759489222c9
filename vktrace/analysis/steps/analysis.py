"""A run's steps together with their critical path."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vktrace.analysis.steps.chain import find_chain
from vktrace.analysis.steps.parts import Part, parts_of_commands
from vktrace.analysis.steps.path import Path, trace_path
from vktrace.analysis.workloads import Workload, identify_workloads
from vktrace.columns import ABSENT, I64, U8, number_distinct, sum_by
from vktrace.timeline.model import Activity, TimelineData
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import FoundSteps
from vktrace.timeline.window import bounds_ns


@dataclass(eq=False)
class StepAnalysis:
    """The path covers the whole run, also where nothing repeats."""

    timeline: TimelineData
    found: FoundSteps
    path: Path
    bounds_ns: tuple[int, int]  # of the path
    blocked_ns: tuple[I64, I64]  # the stretches in which the host waited for the GPU

    @cached_property
    def parts_ns(self) -> I64:
        """A row for each step and a column for each Part. A row adds up to its step's duration."""
        cells = (self.path.step.astype(np.int64) + 1) * len(Part) + self.path.part
        sums = sum_by(cells, self.path.duration_ns, (len(self.found.table) + 1) * len(Part))
        return sums.reshape(-1, len(Part))[1:]

    @cached_property
    def command_parts(self) -> U8:
        return parts_of_commands(self.timeline)

    @cached_property
    def first_runs(self) -> I64:
        """The first command of each kernel that was compiled in the trace."""
        kernels, host = self.timeline.commands.kernel, self.timeline.host
        calls = host.take(host.activity == Activity.COMPILE)
        rows = number_distinct(kernels if len(calls) else kernels[:0])[1]
        # A call that compiles several pipelines names only the first.
        compiled = np.isin(kernels[rows], calls.kernel) | (calls.count > 1).any()
        firsts: I64 = rows[compiled & (kernels[rows] != ABSENT)]
        return firsts

    @cached_property
    def workloads(self) -> tuple[I64, list[Workload]]:
        return identify_workloads(self.timeline)


def analyse_steps(timeline: TimelineData, name: str | None = None) -> StepAnalysis:
    """`name` is that of the span or label that marks a step."""
    found, (first_ns, last_ns) = find_steps(timeline, name), bounds_ns(timeline)
    chain = find_chain(timeline, found, last_ns)
    path = trace_path(timeline, found, chain, (first_ns, last_ns))
    return StepAnalysis(timeline, found, path, (first_ns, last_ns), chain.blocked_ns)
