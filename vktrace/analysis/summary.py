"""Tells where a run's time went."""

from dataclasses import dataclass
from typing import Any

import msgspec

from vktrace.analysis import summary_blocks
from vktrace.analysis.findings import Finding, find
from vktrace.analysis.grouping import GROUPINGS
from vktrace.analysis.kernels import KernelSummary, summarise_groups
from vktrace.analysis.overview import Overview, PeakMemory, overview_of, peak_memory
from vktrace.analysis.tables import Block, as_html, as_text
from vktrace.errors import VktraceError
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
    partial: bool
    devices: list[Device]
    notices: list[Notice]
    overview: Overview
    memory: list[PeakMemory]
    kernels: list[KernelSummary]  # one for each group, whatever `by` is; costliest first
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: plain numbers, with None for what is not known."""
        return plain(self)

    def warnings(self) -> list[str]:
        partial = ["This trace is partial: it lacks some of the run."] if self.partial else []
        return partial + [notice.message for notice in self.notices]

    def blocks(self) -> list[Block]:
        devices = dict.fromkeys(f"{device.name}, {device.driver}" for device in self.devices)
        first = "median, p95 and max leave out the first run"
        heading = f"GPU time by {self.by} ({first})"
        spans = [_SPAN_NOTE] if self.by == "span" else []
        return [
            Block(sentences=[f"{device}; timing: {self.timing}" for device in devices]),
            summary_blocks.wall_block(self.overview, self.memory),
            Block("Notices", sentences=self.warnings()),
            summary_blocks.kernel_block(self.kernels, self.by, summary_blocks.SHOWN_ROWS, heading),
            Block(sentences=spans),
            *summary_blocks.detail_blocks(self.kernels, self.by),
            summary_blocks.findings_block(self.findings),
        ]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def plain(report: object) -> dict[str, Any]:
    """A dataclass as the dicts, lists and numbers of JSON."""
    return msgspec.json.decode(msgspec.json.encode(report), type=dict[str, Any])


def summarise(timeline: TimelineData, by: str = "kernel") -> Summary:
    """Sum a timeline up by `kernel`, `shape`, `label`, `span` or `queue`."""
    if by not in GROUPINGS:
        raise VktraceError(f"cannot group by {by!r}; choose one of {', '.join(GROUPINGS)}")
    kernels = kernel_rows(timeline)
    overview = overview_of(timeline)
    return Summary(
        by=by,
        timing=timeline.timing,
        partial=timeline.partial,
        devices=timeline.devices,
        notices=timeline.notices,
        overview=overview,
        memory=peak_memory(timeline),
        kernels=kernels if by == "kernel" else kernel_rows(timeline, by),
        findings=find(timeline, overview, kernels),
    )


def kernel_rows(timeline: TimelineData, by: str = "kernel") -> list[KernelSummary]:
    return summarise_groups(timeline, GROUPINGS[by](timeline))


def costliest_kernels(timeline: TimelineData, limit: int = 8) -> str:
    """A short table, as text."""
    return as_text([summary_blocks.kernel_block(kernel_rows(timeline), "kernel", limit)])
