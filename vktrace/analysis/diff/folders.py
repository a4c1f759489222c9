"""Finds the runs that each side of a comparison names, and compares them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vktrace.analysis.diff.comparison import RISK, Diff, Gate, compare
from vktrace.analysis.diff.runs import Run, reduce_run
from vktrace.errors import VktraceError
from vktrace.report.diff_blocks import cases_blocks, diff_blocks
from vktrace.report.tables import Block, plain
from vktrace.timeline.model import TimelineData

_SUFFIXES = (".pftrace", ".pftrace.gz", ".perfetto-trace", ".json", ".json.gz")


@dataclass
class Comparison:
    """The cases that both sides have. A trace, or a folder of runs, is one case called ""."""

    cases: dict[str, Diff]
    added: list[str]
    removed: list[str]

    @property
    def status(self) -> int:
        # A case that crashed may have left no trace at all.
        return 2 if self.removed else max(diff.status for diff in self.cases.values())

    def to_dict(self) -> dict[str, Any]:
        cases = {name: {"status": diff.status, **plain(diff)} for name, diff in self.cases.items()}
        whole = {
            "status": self.status,
            "cases": cases,
            "added": self.added,
            "removed": self.removed,
        }
        return cases.get("", whole)

    def blocks(self) -> list[Block]:
        if "" in self.cases:
            return diff_blocks(self.cases[""])
        missing = [
            f"NEW has no run of {name}. If it is gone, delete it in BASE." for name in self.removed
        ]
        return [
            *cases_blocks(self.cases),
            Block("Only in NEW", sentences=self.added),
            Block("Missing", sentences=missing),
        ]


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise VktraceError(f"cannot read {folder}: {error.strerror}") from error


def _traces(folder: Path) -> list[Path]:
    return [p for p in _visible(folder) if p.name.lower().endswith(_SUFFIXES) and not p.is_dir()]


def find_cases(side: Path) -> dict[str, list[Path]]:
    """A trace is one run; a folder's traces are repeated runs; its subfolders are cases."""
    if not os.path.exists(side):  # noqa: PTH110 (Path.exists can raise)
        raise VktraceError(f"Cannot find {side}. Give a trace, or a folder of traces.")
    if not side.is_dir():
        return {"": [side]}
    cases = {
        path.name: runs for path in _visible(side) if path.is_dir() and (runs := _traces(path))
    }
    runs = _traces(side)
    if runs and cases:
        raise VktraceError(
            f"{side} holds traces and also subfolders of traces. Keep either repeated runs in it, "
            "or one subfolder for each program."
        )
    if not runs and not cases:
        raise VktraceError(f"{side} holds no trace; their names end in {', '.join(_SUFFIXES)}")
    return cases or {"": runs}


def compare_paths(
    base: Path, new: Path, gate: Gate, load: Callable[[Path], TimelineData]
) -> Comparison:
    def reduced(paths: list[Path]) -> list[Run]:
        return [reduce_run(load(path), str(path)) for path in paths]

    olds, news = find_cases(base), find_cases(new)
    shared = [name for name in olds if name in news]
    if not shared:
        raise VktraceError(
            f"{base} and {new} have no subfolder of traces in common. Give two traces, two "
            "folders of runs, or two folders whose subfolders have the same names."
        )
    risk = RISK / len(shared)
    cases = {name: compare(reduced(olds[name]), reduced(news[name]), gate, risk) for name in shared}
    return Comparison(cases, [n for n in news if n not in olds], [n for n in olds if n not in news])
