"""The rows of a summary by step."""

from dataclasses import dataclass, field

import numpy as np

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.totals.grouping import Grouping, Heading
from vktrace.analysis.totals.kernels import KernelSummary, as_rows, group_columns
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
    phases = steps.phase.tolist()
    titles, phase_keys = [found.title(p) for p in Phase], [p.name.lower() for p in Phase]
    names = [*(f"{titles[phase]} {index}" for index, phase in enumerate(phases)), _OUTSIDE]
    groups = found.of_commands.astype(np.int64) % len(names)
    grouping = Grouping(np.arange(len(groups)), groups, [Heading(name, name) for name in names])
    columns, present = group_columns(analysis.timeline, grouping)
    keys = [part.key for part in Part]
    columns |= {
        "index": [*range(len(steps)), None],
        "phase": [*(phase_keys[phase] for phase in phases), None],
        "kind": [*steps.kind.tolist(), None],
        "start_ns": [*steps.start_ns.tolist(), None],
        "duration_ns": [*steps.duration_ns.tolist(), None],
        "parts": [*(dict(zip(keys, ns, strict=True)) for ns in analysis.parts_ns.tolist()), {}],
    }
    return as_rows(StepRow, columns, np.sort(present))
