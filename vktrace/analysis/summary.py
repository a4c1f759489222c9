"""Tells where a run's time went."""

from dataclasses import dataclass

from vktrace.analysis.bounds.diagnosis import Diagnosis, costliest_first, diagnose
from vktrace.analysis.findings.find import find
from vktrace.analysis.findings.finding import Finding
from vktrace.analysis.memory import HeapSummary, summarise_heaps
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.steady import StepSummary, summarise_steps
from vktrace.analysis.totals.barriers import BarrierSummary, summarise_barriers
from vktrace.analysis.totals.kernels import KernelSummary, kernel_rows
from vktrace.analysis.totals.overview import Overview, PeakMemory, overview_of, peak_memory
from vktrace.analysis.totals.step_rows import step_rows
from vktrace.timeline.model import Device, Notice, TimelineData


@dataclass
class SummaryData:
    by: str
    timing: str
    inspected: bool  # so its times are inflated
    partial: bool
    devices: list[Device]
    notices: list[Notice]
    steps: StepSummary | None  # None if nothing repeats
    overview: Overview
    barriers: BarrierSummary
    memory: list[PeakMemory]
    heaps: list[HeapSummary]  # under --inspect; the highest peak first
    kernels: list[KernelSummary]  # one for each group, whatever `by` is; costliest first
    findings: list[Finding]  # largest gain first
    bounds: list[Diagnosis]  # in a trace from `vktrace explain`; costliest first


def summary_data(
    timeline: TimelineData, by: str = "kernel", step: str | None = None
) -> SummaryData:
    """Sum a timeline up. `step` names the span or label that marks a step."""
    # These come first, since each needs much memory for a moment, and the scope holds on to much.
    kernels, overview = kernel_rows(timeline), overview_of(timeline)
    rows = kernels if by in ("kernel", "step") else kernel_rows(timeline, by)
    scope = Scope(analyse_steps(timeline, step))
    steps = summarise_steps(scope)
    return SummaryData(
        by=by,
        timing=timeline.timing,
        inspected=timeline.inspected,
        partial=timeline.partial,
        devices=timeline.devices,
        notices=timeline.notices,
        steps=steps,
        overview=overview,
        barriers=summarise_barriers(timeline),
        memory=peak_memory(timeline),
        heaps=summarise_heaps(timeline),
        kernels=step_rows(scope.analysis) if by == "step" else rows,
        findings=find(scope, steps, overview, kernels),
        bounds=costliest_first(diagnose(timeline)[0]),
    )
