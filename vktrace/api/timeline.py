"""The Timeline that users hold: the model's columns, with ways to cut, sum up and save them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from vktrace.api.frames import frame_of, texts_of
from vktrace.columns import ABSENT, pick
from vktrace.errors import VktraceError
from vktrace.timeline.gpu_time import GpuTime, gpu_time
from vktrace.timeline.model import TABLES, State, TimelineData
from vktrace.timeline.select import select
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import Steps

if TYPE_CHECKING:
    import pandas

    from vktrace.api.summary import Summary


@dataclass(frozen=True, slots=True)
class Submission:
    """One `VkSubmitInfo` of a submit call. Times compare with `time.monotonic_ns()`."""

    submit_ns: int
    start_ns: int | None  # None until it has finished, and if it held nothing that could be timed
    end_ns: int | None
    state: Literal["finished", "untimed", "unfinished", "device_lost"]
    queue: str
    name: str | None  # of its first named command buffer
    span: str | None  # the innermost that was open around its submit call


class Timeline(TimelineData):
    """A trace as tables of NumPy columns, and the lists that those index."""

    @property
    def steps(self) -> Steps:
        """The run's frames, tokens or iterations, found afresh. Empty if nothing repeats."""
        return find_steps(self).table

    def select(
        self,
        *,
        name: str | None = None,
        label: str | None = None,
        span: str | None = None,
        where: Mapping[str, object] | None = None,
        from_ns: int | None = None,
        to_ns: int | None = None,
    ) -> "Timeline":
        """The work that meets every given condition. Times compare with the columns' own."""
        return as_timeline(
            select(
                self, name=name, label=label, span=span, where=where, from_ns=from_ns, to_ns=to_ns
            )
        )

    def summary(self, by: str = "kernel", step: str | None = None) -> "Summary":
        """Where the time went. Print it, or read its `steps`, `kernels` and `findings`."""
        from vktrace.api.summary import summarise

        return summarise(self, by, step)

    def gpu_time(self) -> GpuTime:
        """The wall time in three parts: running commands, between them, and idle."""
        return gpu_time(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome JSON for `.json` and `.json.gz`, and a Perfetto trace for any other name."""
        from vktrace.formats.target import check_writable
        from vktrace.formats.write import write_trace

        check_writable(Path(path))
        write_trace(self, Path(path))

    def list_submissions(self) -> list[Submission]:
        """The `submissions` table as plain objects, in the order in which they were made."""
        table = self.submissions.take(np.argsort(self.submissions.submit_ns, kind="stable"))
        unknown = (table.start_ns == ABSENT) | (table.state == State.UNFINISHED)
        times = [np.where(unknown, None, ns).tolist() for ns in (table.start_ns, table.end_ns)]  # type: ignore[call-overload]
        specs = table.specs()
        texts = [
            pick(np.array(texts_of(self, specs[name]), object), getattr(table, name), None).tolist()
            for name in ("state", "queue", "name", "span")
        ]
        return list(map(Submission, table.submit_ns.tolist(), *times, *texts))

    def dataframe(self, table: str = "commands") -> "pandas.DataFrame":
        """One table, with names in place of their numbers, and NA for what is not known."""
        if table not in (names := (*TABLES, "steps")):
            choices = ", ".join(names)
            raise VktraceError(f"A timeline has no table {table!r}. Choose one of: {choices}.")
        return frame_of(self, getattr(self, table))

    def __repr__(self) -> str:
        return (
            f"<{'partial ' * self.partial}Timeline of {len(self.commands):,} commands, "
            f"{len(self.submissions):,} submissions and {len(self.host):,} host slices>"
        )

    def _repr_html_(self) -> str:
        from vktrace.report.page import notebook_html

        return notebook_html(self)


def as_timeline(data: TimelineData) -> Timeline:
    return Timeline(**{spec.name: getattr(data, spec.name) for spec in fields(data)})


def load(path: str | os.PathLike[str]) -> Timeline:
    """Read a trace in either format."""
    from vktrace.formats.stored.read import read_trace

    return as_timeline(read_trace(Path(path)))
