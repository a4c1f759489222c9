"""Compares each case that both sides have."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vktrace.analysis.diff.cases import find_cases
from vktrace.analysis.diff.comparison import compare
from vktrace.analysis.diff.results import RISK, Diff, Gate
from vktrace.analysis.diff.runs import Known, Run, reduce_run
from vktrace.errors import VktraceError
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import TimelineData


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


def compare_paths(
    base: Path, new: Path, gate: Gate, select: Callable[[TimelineData], TimelineData]
) -> Comparison:
    def reduced(paths: list[Path]) -> list[Run]:
        known, runs = Known(), []
        for path in paths:
            timeline = read_trace(path)
            try:
                runs.append(reduce_run(select(timeline), str(path), known, gate.step, gate.by))
            except VktraceError as error:
                raise VktraceError(f"{path}: {error}") from error
        return runs

    olds, news = find_cases(base, new)
    shared = [name for name in olds if name in news]
    if not shared:
        raise VktraceError(
            f"{base} and {new} have no subfolder of traces in common. Give two traces, two "
            "folders of runs, or two folders whose subfolders have the same names."
        )
    risk = RISK / len(shared)
    cases = {name: compare(reduced(olds[name]), reduced(news[name]), gate, risk) for name in shared}
    for name, diff in cases.items():
        old_files, new_files = ({path.resolve() for path in side[name]} for side in (olds, news))
        if old_files == new_files and gate.is_set and not gate.force:
            diff.problems.append(
                "BASE and NEW are the same files, so the gate could not have failed. "
                "Record each side by itself, or add --force."
            )
        elif old_files & new_files:
            diff.notices.append("The same file is on both sides, so it is compared with itself.")
    return Comparison(cases, [n for n in news if n not in olds], [n for n in olds if n not in news])
