"""Puts the blocks of a summary in their order."""

from vktrace.analysis.summary import SummaryData
from vktrace.report import bound_blocks, step_blocks, summary_blocks
from vktrace.report.count_blocks import counts_block
from vktrace.report.memory_blocks import memory_blocks
from vktrace.report.tables import SHOWN_ROWS, Block
from vktrace.timeline import notices

_SPAN_NOTE = (
    "Work counts under the spans that were open at its submit. If the library submits later than "
    "it records, use --by label, which goes by the spans that were open at its recording."
)


def blocks_of(summary: SummaryData) -> list[Block]:
    steps = step_blocks.step_blocks(summary.steps)
    bounds = bound_blocks.bound_blocks(summary.bounds)
    return [*opening_blocks(summary), *steps, *whole_run_blocks(summary), *bounds]


def opening_blocks(summary: SummaryData) -> tuple[Block, Block, Block]:
    """The devices, the steady step with its verdict, and the findings."""
    devices = dict.fromkeys(f"{device.name}, {device.driver}" for device in summary.devices)
    kinds = {notice.kind for notice in summary.notices}
    timing = summary.timing + ", inflated by --inspect" * summary.inspected
    noun = summary.steps.noun if summary.steps else "step"
    return (
        Block(sentences=[f"{device}; timing: {timing}" for device in devices]),
        Block() if notices.SUBSET.name in kinds else step_blocks.lead_block(summary.steps),
        summary_blocks.findings_block(summary.findings, noun),
    )


def whole_run_blocks(summary: SummaryData) -> list[Block]:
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
