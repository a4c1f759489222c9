"""The Summary that users hold: the figures, with ways to show them."""

from typing import Any

from vktrace.analysis.summary import SummaryData, summary_data
from vktrace.report.summary import blocks_of
from vktrace.report.tables import as_html, as_text, plain
from vktrace.timeline.model import TimelineData


class Summary(SummaryData):
    """`str()` gives the report that `vktrace summary` prints."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: plain numbers, with None for what is not known."""
        return plain(self)

    def __repr__(self) -> str:
        return as_text(blocks_of(self))

    def _repr_html_(self) -> str:
        return as_html(blocks_of(self))


def summarise(timeline: TimelineData, by: str = "kernel", step: str | None = None) -> Summary:
    return Summary(**vars(summary_data(timeline, by, step)))
