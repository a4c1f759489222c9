"""A timeline under construction, which each process adds to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vktrace.capture.reader import ProcessCapture
from vktrace.columns import ABSENT, I32, Integers, StringTable, Table, translate
from vktrace.timeline.model import Kernel, Process, SpanPath, Thread, TimelineData


@dataclass(eq=False)
class Contexts:
    """What the numbers in one process's ThreadContext records stand for."""

    span_numbers: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    span_rows: I32 = field(default_factory=lambda: np.empty(0, np.int32))  # for each number
    add_paths: Callable[[Integers], dict[int, int]] | None = None
    function: Callable[[int], str] | None = None
    file: Callable[[int], str] | None = None  # of a function
    # Each entry into a span, if any has arguments: its serial, its parent's row and its arguments.
    entry_serials: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    entry_parents: I32 = field(default_factory=lambda: np.empty(0, np.int32))
    entry_args: I32 = field(default_factory=lambda: np.empty(0, np.int32))

    def entries(self, serials: Integers) -> I32:
        """Rows of the `entry_` columns. A span that was entered while tracing was off has none."""
        return translate(serials, self.entry_serials, np.arange(len(self.entry_serials)))

    def spans(self, paths: Integers) -> I32:
        """Rows of the timeline's `span_paths`."""
        return translate(paths, self.span_numbers, self.span_rows)

    def added_spans(self, paths: Integers) -> I32:
        """Likewise, for paths that may hold no work, and so have no row yet."""
        rows = self.add_paths(paths.clip(0)) if self.add_paths else {}
        return np.array([rows.get(path, ABSENT) for path in paths.tolist()], np.int32)


class Draft:
    """Lists are shared, so their rows are final at once. Tables are joined at the end."""

    def __init__(self, timing: str) -> None:
        self.timeline = TimelineData(timing)
        self.strings = StringTable()
        self.timeline.strings = self.strings.strings
        self._rows: dict[tuple[str, Any], int] = {}
        self.counts_invocations = False  # some device was set up to
        self._parts: dict[str, list[Table]] = {}

    def process(self, pid: int, name: str) -> int:
        """A process keeps one row through exec, under its last name."""
        row = self._row("processes", pid, Process(pid, name))
        self.timeline.processes[row] = Process(pid, name)
        return row

    def thread(self, process: int, tid: int, name: str) -> int:
        return self._row("threads", (process, tid), Thread(process, tid, name))

    def kernel(self, kernel: Kernel) -> int:
        return self._row("kernels", (kernel.hash, kernel.name), kernel)

    def span_path(self, path: SpanPath) -> int:
        return self._row("span_paths", path, path)

    def texts(self, capture: ProcessCapture, offsets: Integers) -> I32:
        """The string numbers of texts in a capture's blob."""
        distinct, which = np.unique(offsets, return_inverse=True)
        return self.strings.add_all(map(capture.text, distinct.tolist()))[which]

    def add_tables(self, **tables: Table) -> None:
        """Add tables whose row numbers refer to each other."""
        before = {name: sum(map(len, self._parts.get(name, []))) for name in tables}
        for name, table in tables.items():
            shifted = {}
            for column, spec in table.specs().items():
                if offset := before.get(spec.refers_to):
                    rows = getattr(table, column)
                    shifted[column] = np.where(rows == ABSENT, rows, rows + offset)
            self._parts.setdefault(name, []).append(replace(table, **shifted))

    def finish(self) -> TimelineData:
        while self._parts:
            name, parts = self._parts.popitem()
            setattr(self.timeline, name, type(parts[0]).concatenate(parts))
        return self.timeline

    def _row(self, list_name: str, key: Any, item: Any) -> int:
        items = getattr(self.timeline, list_name)
        row = self._rows.setdefault((list_name, key), len(items))
        if row == len(items):
            items.append(item)
        return row
