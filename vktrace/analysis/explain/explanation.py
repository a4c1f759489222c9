"""All that `vktrace explain` tells. `--json` prints it."""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.barriers.audit import BarrierAudit, audit_barriers
from vktrace.analysis.bounds.diagnosis import Diagnosis, costliest_first, diagnose
from vktrace.analysis.explain.join import Join
from vktrace.analysis.explain.lines import Line, lines_by_group
from vktrace.analysis.findings.finding import Finding
from vktrace.analysis.findings.gpu_work import slow_start
from vktrace.analysis.findings.host_memory import host_memory
from vktrace.analysis.memory import HeapSummary, summarise_heaps
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.workloads import identify_workloads, titles
from vktrace.errors import VktraceError
from vktrace.text import some
from vktrace.timeline.model import Device, Notice, TimelineData
from vktrace.timeline.window import counted_commands


@dataclass(frozen=True)
class Listing:
    title: str
    code_sha256: str
    lines: list[Line]  # empty if its SPIR-V has no line information, or it was not counted


@dataclass
class Explanation:
    devices: list[Device]
    partial: bool
    notices: list[Notice]
    findings: list[Finding]  # those that bear on the bounds; largest gain first
    bounds: list[Diagnosis]  # costliest first
    barriers: BarrierAudit
    listings: list[Listing]  # of the kernels that were asked for
    heaps: list[HeapSummary]  # the highest peak first


def explain(timeline: TimelineData, join: Join | None, kernel: str | None = None) -> Explanation:
    """`join` is None for a trace that was joined earlier. `kernel` narrows it to one name."""
    listings = _listings(timeline, kernel) if kernel is not None else []
    bounds = costliest_first(diagnose(timeline)[0])
    if listings:
        bounds = [each for each in bounds if any(each.title == own.title for own in listings)]
    findings = _findings(timeline) if kernel is None else []
    return Explanation(
        devices=timeline.devices,
        partial=timeline.partial,
        notices=timeline.notices,
        findings=findings,
        bounds=bounds,
        barriers=audit_barriers(timeline),
        listings=listings,
        heaps=summarise_heaps(timeline) if kernel is None else [],
    )


def _findings(timeline: TimelineData) -> list[Finding]:
    scope = Scope(analyse_steps(timeline))
    findings = [*host_memory(scope), *(each for each in slow_start(scope) if each.gain_ns)]
    return sorted(findings, key=lambda finding: -finding.gain_ns)


def _listings(timeline: TimelineData, name: str) -> list[Listing]:
    numbers, workloads = identify_workloads(timeline)
    names = titles(workloads)
    kernels = {n: workload.kernel for n, workload in enumerate(workloads) if workload.kernel}
    chosen = [n for n, kernel in kernels.items() if name in (names[n], kernel.name, kernel.hash)]
    if not chosen:
        alike = [names[n] for n in kernels if name.lower() in names[n].lower()]
        known = some(alike or [names[n] for n in kernels]) or "none"
        raise VktraceError(f"No kernel is called {name!r}. This run has: {known}.")
    rows = np.flatnonzero(np.isin(numbers, chosen) & counted_commands(timeline))
    lines = lines_by_group(timeline, rows, numbers[rows])
    return [Listing(names[n], kernels[n].code_sha256, lines.get(n, [])) for n in chosen]
