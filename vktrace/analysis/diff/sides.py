"""Lines the runs of both sides up, as arrays with a row for each run and a column for each match.

It also decides which first calls are warm-up, and which kernels are judged together as well.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from vktrace.analysis.diff.figures import Figures
from vktrace.analysis.diff.matching import Match, lasting_name
from vktrace.analysis.diff.runs import Run
from vktrace.analysis.workloads import Workload
from vktrace.columns import F64, Mask

REPLACED = "added, removed and displaced work, together"
_MANY_CALLS = 6
_MOST_BIAS = 0.02  # how much more of its calls one side may lose as warm-up than the other
_DISPLACED = 0.95  # a kernel with less than this of its calls left may have passed them on


@dataclass(frozen=True)
class Side:
    runs: list[Run]
    figures: Figures
    warm_up_ns: F64  # the part of `figures.first_ns` that is left out

    @property
    def time_ns(self) -> F64:
        """The real total of each run or of its mean step, less the warm-up."""
        return (self.figures.total_ns - self.warm_up_ns) / self.steps

    @property
    def kept_first_ns(self) -> F64:
        """The part of `time_ns` that is first calls."""
        return (self.figures.first_ns - self.warm_up_ns) / self.steps

    @property
    def steps(self) -> F64:
        """Over how many steps each run's totals are shared out; 1 for a whole run."""
        return np.array([[run.shared_over] for run in self.runs], float)

    @property
    def columns(self) -> int:
        return int(self.warm_up_ns.shape[1])

    @property
    def later_calls(self) -> F64:
        return self.figures.calls - self.figures.first_calls

    @property
    def later_ns(self) -> F64:
        return self.figures.total_ns - self.figures.first_ns

    @property
    def always_timed(self) -> Mask:
        return np.asarray((self.figures.calls > 0).all(axis=0))

    @property
    def has_many_calls(self) -> Mask:
        """Enough in every run for the quick ones to mean something."""
        return np.asarray((self.later_calls >= _MANY_CALLS).all(axis=0))

    def summed(self, groups: list[list[int]]) -> "Side":
        """With a column for each group of columns."""
        members = np.array([column for group in groups for column in group], int)
        if len(groups) == len(members) and np.array_equal(members, np.arange(self.columns)):
            return self
        group_of_member = np.repeat(np.arange(len(groups)), [len(group) for group in groups])

        def sums(values: F64) -> F64:
            return _stacked(
                np.bincount(group_of_member, row[members], len(groups)) for row in values
            )

        return Side(self.runs, Figures(*map(sums, self.figures)), sums(self.warm_up_ns))


def line_up(base_runs: list[Run], new_runs: list[Run], matches: list[Match]) -> tuple[Side, Side]:
    base = _side(base_runs, [match.base for match in matches])
    new = _side(new_runs, [match.new for match in matches])
    warms_up = _first_call_is_warm_up(base.figures, new.figures)
    return (
        replace(base, warm_up_ns=base.figures.first_ns * warms_up),
        replace(new, warm_up_ns=new.figures.first_ns * warms_up),
    )


def side_of_one(runs: list[Run]) -> Side:
    """For runs whose figures have a single entry, which is not one of their kinds of work."""
    figures = Figures(*np.stack([run.figures for run in runs], axis=1))
    return Side(runs, figures, np.zeros_like(figures.total_ns))


def _side(runs: list[Run], workloads: list[Workload | None]) -> Side:
    column_of = {workload.identity: column for column, workload in enumerate(workloads) if workload}
    columns = [np.array([column_of[w.identity] for w in run.workloads], np.int32) for run in runs]

    def lined_up(of_runs: tuple[F64, ...]) -> F64:
        pairs = zip(columns, of_runs, strict=True)
        return _stacked(np.bincount(own, values, len(workloads)) for own, values in pairs)

    figures = map(lined_up, zip(*(run.figures for run in runs), strict=True))
    return Side(runs, Figures(*figures), np.broadcast_to(0.0, (len(runs), len(workloads))))


def _stacked(rows: Iterable[ArrayLike]) -> F64:
    """Most counts are the same in every run, and then take the memory of one."""
    values = np.array(list(rows), float)
    first = np.broadcast_to(values[0].copy(), values.shape)
    return first if np.array_equal(values, first, equal_nan=True) else values


def _first_call_is_warm_up(base: Figures, new: Figures) -> Mask:
    """Only if later calls stand for it in every run, and leaving it out favours neither side."""
    repeated = ~(base.lone_first_ns.any(axis=0) | new.lone_first_ns.any(axis=0))
    base_share, new_share = (
        side.first_calls.sum(axis=0) / side.calls.sum(axis=0).clip(min=1) for side in (base, new)
    )
    return np.asarray(repeated & (np.abs(base_share - new_share) <= _MOST_BIAS))


def groups_of(base: Side, new: Side, matches: list[Match]) -> dict[str, list[int]]:
    """The columns between which work may have moved, under a title.

    Work that moves to a new variant or a new kernel has nothing to be compared with, while the
    kernel that it left only looks faster. Their sum shows whether the move cost time.
    """
    unpaired = ~(base.always_timed & new.always_timed)
    base_calls, new_calls = (side.figures.calls.mean(axis=0) for side in (base, new))
    unpaired &= base_calls + new_calls > 0
    displaced = new_calls < _DISPLACED * base_calls

    namesakes = defaultdict(list)
    for column, match in enumerate(matches):
        if name := lasting_name(match.workload):
            namesakes[f"{name}, all variants"].append(column)
    groups = {title: columns for title, columns in namesakes.items() if len(columns) > 1}
    moved = np.flatnonzero(unpaired | displaced).tolist()
    if len(moved) > 1 and not any(set(moved) <= set(columns) for columns in groups.values()):
        groups[REPLACED] = moved

    def both_sides_ran(columns: list[int]) -> bool:
        return all(side.figures.calls[:, columns].any(axis=1).all() for side in (base, new))

    return {
        title: columns
        for title, columns in groups.items()
        if unpaired[columns].any() and both_sides_ran(columns)
    }
