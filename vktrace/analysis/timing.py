"""Compares the times of matched work, like shape with like, and of the whole."""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.inference import Side, log_ratios
from vktrace.analysis.runs import (
    CALLS,
    COLD,
    MEAN_ERROR_NS,
    MEAN_NS,
    SCATTER,
    TYPICAL_ERROR_NS,
    TYPICAL_NS,
    Run,
    WorkRun,
)
from vktrace.timeline.table import F64

_LEAST_CHANGE = 1.01  # less than this is never called a change
_RUNS_TO_TRUST_FIRSTS = 3  # the first of them may have filled a shader cache


@dataclass(frozen=True)
class Ratio:
    """New time over base time. An end of the interval that the data leaves open is None."""

    base_ns: float
    new_ns: float
    ratio: float
    low: float | None
    high: float | None
    basis: str  # "typical": the mean of the middle half of the calls; "mean"; or "sum"

    def above(self, limit: float) -> bool:
        return self.low is not None and self.low > limit

    def below(self, limit: float) -> bool:
        return self.high is not None and self.high < limit

    def verdict(self, tolerance: float) -> str:
        if self.above(_LEAST_CHANGE):
            return "slower"
        if self.below(1 / _LEAST_CHANGE):
            return "faster"
        within = self.above(1 / (1 + tolerance)) and self.below(1 + tolerance)
        return "same" if within else "inconclusive"


@dataclass(frozen=True)
class Paired:
    """For each side and run, the cells of one kind of work and the weight of each."""

    sides: list[list[tuple[F64, F64]]]
    note: str


def pair_shapes(base: list[WorkRun], new: list[WorkRun]) -> Paired | None:
    """Weigh the shapes that every run has alike, so that a new mix of sizes changes nothing."""
    runs = [*base, *new]
    if not all(run.cells for run in runs):
        return None
    shared = [shape for shape in runs[0].cells if all(shape in run.cells for run in runs)]
    tables = [np.array([run.cells[shape] for shape in shared or run.cells]) for run in runs]
    if shared:
        weights = [np.min([table[:, CALLS] for table in tables], axis=0)] * len(runs)
        other = any(len(run.cells) > len(shared) for run in runs)
        note = "only shapes that both sides ran" if other else ""
    else:
        weights = [table[:, CALLS] for table in tables]
        note = "no shape in common"
    cells = [(table, weight / weight.sum()) for table, weight in zip(tables, weights, strict=True)]
    return Paired([cells[: len(base)], cells[len(base) :]], note)


def _ratios(
    items: list[Paired], columns: tuple[int, int], basis: str, tick_ns: int, risk: float
) -> list[Ratio]:
    sides, slacks_ns, scatters = [], [], []
    for side in (0, 1):
        figures = np.array(
            [[_figures(*run, *columns) for run in item.sides[side]] for item in items]
        )
        time_ns, error_ns, cold_ns, calls, scatter = figures.T
        sides.append(Side(np.maximum(time_ns, 0.5), error_ns))
        # What no number of samples averages away: the timer's step, and perhaps compilation.
        unsure_ns = cold_ns * (len(time_ns) < _RUNS_TO_TRUST_FIRSTS) + calls * tick_ns / 2
        slacks_ns.append(unsure_ns.mean(axis=0))
        scatters.append(float(np.median(scatter)))
    logs, margins = log_ratios(sides[0], sides[1], max(scatters), risk)
    base_ns, new_ns = (np.exp(np.log(side.time_ns).mean(axis=0)) for side in sides)
    ticks_ns = calls.mean(axis=0) * tick_ns / 2
    lows = (new_ns - slacks_ns[1]) / (base_ns + ticks_ns) * np.exp(-margins)
    inverse_highs = (base_ns - slacks_ns[0]) / (new_ns + ticks_ns) * np.exp(-margins)
    results = np.column_stack([base_ns, new_ns, np.exp(logs), lows, inverse_highs]).tolist()
    return [
        Ratio(old, young, ratio, low if low > 0 else None, 1 / high if high > 0 else None, basis)
        for old, young, ratio, low, high in results
    ]


def _figures(cells: F64, weights: F64, value: int, error: int) -> tuple[float, ...]:
    times_ns = weights * cells[:, value]
    return (
        times_ns.sum(),
        float(np.linalg.norm(weights * cells[:, error])),
        float(times_ns @ cells[:, COLD]),
        weights.sum(),
        float(times_ns @ cells[:, SCATTER]) / max(times_ns.sum(), 1),
    )


def compare_kernels(items: list[Paired], tick_ns: int, risk: float, limit: float) -> list[Ratio]:
    """By typical times, which resist interruptions, unless the mean proves more than they do.

    The mean sees a change in the few slow calls of a kernel whose other calls are quick.
    """
    if not items:
        return []
    typical = _ratios(items, (TYPICAL_NS, TYPICAL_ERROR_NS), "typical", tick_ns, 0.8 * risk)
    means = _ratios(items, (MEAN_NS, MEAN_ERROR_NS), "mean", tick_ns, 0.2 * risk)

    def proof(ratio: Ratio) -> tuple[bool, ...]:
        return ratio.above(limit), ratio.above(_LEAST_CHANGE), ratio.below(1 / _LEAST_CHANGE)

    return [max(pair, key=proof) for pair in zip(typical, means, strict=True)]


def compare_totals(base: list[Run], new: list[Run], tick_ns: int, risk: float) -> Ratio | None:
    """All GPU time, matched or not, with each first run counted as an ordinary one."""
    tables = [
        [np.array([c for work in run.works.values() for c in work.cells.values()]) for run in side]
        for side in (base, new)
    ]
    if not all(len(table) for side in tables for table in side):
        return None
    whole = Paired([[(table, table[:, CALLS]) for table in side] for side in tables], "")
    return _ratios([whole], (MEAN_NS, MEAN_ERROR_NS), "sum", tick_ns, risk)[0]
