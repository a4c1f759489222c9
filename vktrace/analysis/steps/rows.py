"""The rows of a summary by step."""

from dataclasses import dataclass, field, fields

import numpy as np

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.summary.grouping import Grouping, Heading
from vktrace.analysis.summary.kernels import KernelSummary, summarise_groups
from vktrace.timeline.steps.table import Phase

_OUTSIDE = "(no step)"


@dataclass(slots=True)
class StepRow(KernelSummary):
    """The figures of a step's commands, and those of the step itself."""

    index: int | None = None
    phase: str | None = None
    kind: int | None = None
    start_ns: int | None = None
    duration_ns: int | None = None
    parts: dict[str, int] = field(default_factory=dict)  # they add up to `duration_ns`


def step_rows(analysis: StepAnalysis) -> list[KernelSummary]:
    """In time order, and then the commands that are in no step."""
    found, steps = analysis.found, analysis.found.table
    phases = [Phase(phase) for phase in steps.phase.tolist()]
    names = [*(f"{found.title(phase)} {index}" for index, phase in enumerate(phases)), _OUTSIDE]
    groups = found.of_commands.astype(np.int64) % len(names)
    grouping = Grouping(np.arange(len(groups)), groups, [Heading(name, name) for name in names])
    by_name = {row.name: row for row in summarise_groups(analysis.timeline, grouping)}
    keys, inherited = [part.key for part in Part], [spec.name for spec in fields(KernelSummary)]
    columns = steps.kind, steps.start_ns, steps.duration_ns, analysis.parts_ns
    rows: list[KernelSummary] = []
    for index, name in enumerate(names):
        if name not in by_name:
            continue
        rows.append(row := StepRow(*(getattr(by_name[name], key) for key in inherited)))
        if name != _OUTSIDE:
            row.index, row.phase = index, phases[index].name.lower()
            row.kind, row.start_ns, row.duration_ns, parts_ns = (c[index].tolist() for c in columns)
            row.parts = dict(zip(keys, parts_ns, strict=True))
    return rows
