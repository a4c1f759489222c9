"""Tells where a run's time went."""

from dataclasses import dataclass
from typing import Any

from vktrace.analysis.explain.bounds import Diagnosis, costliest_first, diagnose
from vktrace.analysis.findings.find import find
from vktrace.analysis.findings.finding import Finding
from vktrace.analysis.memory import HeapSummary, summarise_heaps
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.steps.rows import step_rows
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.steady import StepSummary, summarise_steps
from vktrace.analysis.summary.barriers import BarrierSummary, summarise_barriers
from vktrace.analysis.summary.grouping import group_commands
from vktrace.analysis.summary.kernels import KernelSummary, summarise_groups
from vktrace.analysis.summary.overview import Overview, PeakMemory, overview_of, peak_memory
from vktrace.report import bound_blocks, step_blocks, summary_blocks
from vktrace.report.count_blocks import counts_block
from vktrace.report.memory_blocks import memory_blocks
from vktrace.report.tables import SHOWN_ROWS, Block, as_html, as_text, plain
from vktrace.timeline import notices
from vktrace.timeline.model import Device, Notice, TimelineData

_SPAN_NOTE = (
    "Work counts under the spans that were open at its submit. If the library submits later than "
    "it records, use --by label, which goes by the spans that were open at its recording."
)


@dataclass(repr=False)
class Summary:
    """`str()` gives the report that `vktrace summary` prints."""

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

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: plain numbers, with None for what is not known."""
        return plain(self)

    def __repr__(self) -> str:
        return as_text(blocks_of(self))

    def _repr_html_(self) -> str:
        return as_html(blocks_of(self))


def blocks_of(summary: Summary) -> list[Block]:
    steps = step_blocks.step_blocks(summary.steps)
    bounds = bound_blocks.bound_blocks(summary.bounds)
    return [*opening_blocks(summary), *steps, *whole_run_blocks(summary), *bounds]


def opening_blocks(summary: Summary) -> tuple[Block, Block, Block]:
    """The devices, the steady step with its verdict, and the findings."""
    devices = dict.fromkeys(f"{device.name}, {device.driver}" for device in summary.devices)
    kinds = {notice.kind for notice in summary.notices}
    timing = summary.timing + ", inflated by --inspect" * summary.inspected
    return (
        Block(sentences=[f"{device}; timing: {timing}" for device in devices]),
        Block() if notices.SUBSET.name in kinds else step_blocks.lead_block(summary.steps),
        summary_blocks.findings_block(summary.findings),
    )


def whole_run_blocks(summary: Summary) -> list[Block]:
    by, kernels = summary.by, summary.kernels
    heading = f"GPU time by {by} (median, p95 and max leave out the first run)"
    return [
        summary_blocks.wall_block(summary.overview, summary.barriers, summary.memory),
        Block("Notices", sentences=summary_blocks.caveats(summary.partial, summary.notices)),
        step_blocks.each_step_block(kernels)
        if by == "step"
        else summary_blocks.kernel_block(kernels, by, SHOWN_ROWS, heading),
        Block(sentences=[_SPAN_NOTE] if by == "span" else []),
        *(summary_blocks.detail_blocks(kernels, by) if by != "step" else ()),
        counts_block(kernels, by) if by != "step" else Block(),
        *memory_blocks(summary.heaps),
    ]


def summarise(timeline: TimelineData, by: str = "kernel", step: str | None = None) -> Summary:
    """Sum a timeline up. `step` names the span or label that marks a step."""
    scope = Scope(analyse_steps(timeline, step))
    steps = summarise_steps(scope)
    rows = kernels = kernel_rows(timeline)
    if by != "kernel":
        rows = step_rows(scope.analysis) if by == "step" else kernel_rows(timeline, by)
    overview = overview_of(timeline)
    return Summary(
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
        kernels=rows,
        findings=find(scope, steps, overview, kernels),
        bounds=costliest_first(diagnose(timeline)[0]),
    )


def kernel_rows(timeline: TimelineData, by: str = "kernel") -> list[KernelSummary]:
    return summarise_groups(timeline, group_commands(timeline, by))


def costliest_kernels(timeline: TimelineData, limit: int = 8) -> str:
    """A short table, as text."""
    return as_text([summary_blocks.kernel_block(kernel_rows(timeline), "kernel", limit)])
