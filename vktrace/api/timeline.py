"""The Timeline that users hold: the model's columns, with ways to cut, sum up and save them."""

import os
from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from vktrace.analysis import By
from vktrace.columns import ABSENT
from vktrace.errors import VktraceError
from vktrace.timeline.model import Activity, Category, Measure, State, TimelineData
from vktrace.timeline.select import select
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import Phase, Steps
from vktrace.timeline.titles import kernel_titles

if TYPE_CHECKING:
    import pandas

    from vktrace.analysis.summary.summary import Summary

TableName = Literal["commands", "submissions", "labels", "host", "workgroups", "counters", "steps"]

_ENUMS: dict[str, type[IntEnum]] = {
    "category": Category,
    "measure": Measure,
    "state": State,
    "activity": Activity,
    "phase": Phase,
}


@dataclass(frozen=True, slots=True)
class Submission:
    """One batch of a submit call. Times compare with `time.monotonic_ns()`."""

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
        from_ns: int | None = None,
        to_ns: int | None = None,
    ) -> "Timeline":
        """The work that meets every given condition. Times compare with the columns' own."""
        return as_timeline(
            select(self, name=name, label=label, span=span, from_ns=from_ns, to_ns=to_ns)
        )

    def summary(self, by: By = "kernel") -> "Summary":
        """Where the time went. Print it, or read its `kernels`, `overview` and `findings`."""
        from vktrace.analysis.summary.summary import summarise

        return summarise(self, by)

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
        texts = [
            np.array([*self._texts(name, target), None], object)[getattr(table, name)].tolist()
            for name, target in (
                ("state", None),
                ("queue", "queues"),
                ("name", "strings"),
                ("span", "span_paths"),
            )
        ]
        return list(map(Submission, table.submit_ns.tolist(), *times, *texts))

    def dataframe(self, table: TableName = "commands") -> "pandas.DataFrame":
        """One table, with names in place of their numbers, and NA for what is not known."""
        try:
            import pandas
        except ImportError:
            raise VktraceError("A data frame needs pandas. Run: pip install pandas") from None
        if table not in get_args(TableName):
            choices = ", ".join(get_args(TableName))
            raise VktraceError(f"A timeline has no table {table!r}. Choose one of: {choices}.")
        source = getattr(self, table)
        columns: dict[str, Any] = {}
        for spec in fields(source):
            values = np.array(getattr(source, spec.name))
            target = spec.metadata["refers_to"]
            if spec.name in _ENUMS or isinstance(getattr(self, target or "timing"), list):
                codes, texts = pandas.factorize(np.array(self._texts(spec.name, target), object))
                named = pandas.Categorical.from_codes(np.append(codes, ABSENT)[values], texts)
                columns[spec.name] = named.remove_unused_categories()
            elif values.dtype.kind == "i":
                columns[spec.name] = pandas.arrays.IntegerArray(values, values == ABSENT)
            else:
                columns[spec.name] = values
        if "end_ns" in columns:
            columns["duration_ns"] = columns["end_ns"] - columns["start_ns"]
        return pandas.DataFrame(columns, copy=False)

    def _texts(self, column: str, target: str | None) -> list[str]:
        """What each number in a column stands for."""
        if target == "strings":
            return self.strings
        if target == "kernels":
            return kernel_titles(self)
        if target:
            return [item.name for item in getattr(self, target)]
        return [getattr(member, "text", member.name.lower()) for member in _ENUMS[column]]

    def __repr__(self) -> str:
        return (
            f"<{'partial ' * self.partial}Timeline of {len(self.commands):,} commands, "
            f"{len(self.submissions):,} submissions and {len(self.host):,} host slices>"
        )

    def _repr_html_(self) -> str:
        from vktrace.report.picture import notebook_html

        return notebook_html(self)


def as_timeline(data: TimelineData) -> Timeline:
    return Timeline(**{spec.name: getattr(data, spec.name) for spec in fields(data)})


def load(path: str | os.PathLike[str]) -> Timeline:
    """Read a trace in either format."""
    from vktrace.formats.stored.read import read_trace

    return as_timeline(read_trace(Path(path)))
