"""Compares the times of matched work, like shape with like, and of the whole."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vktrace.analysis.diff.inference import Side, log_ratios
from vktrace.analysis.diff.runs import QUICKEST_SHARE, Cell, Run, Shape, WorkRun
from vktrace.analysis.work import Identity
from vktrace.timeline.model import Category

_LEAST_CHANGE = 1.01  # less than this is never called a change
_RUNS_TO_REPEAT = 3  # fewer cannot tell a slow call from an interruption or a cold shader cache
_SOFTWARE = ("llvmpipe", "SwiftShader")
_MOST_ASSUMED = 0.25


class _Noise(NamedTuple):
    """What is assumed of the differences between runs that are too few to show them."""

    common: float
    launch_ns: float


_GPU_NOISE = _Noise(0.05, 100)
# A launch wakes a thread, and a whole run may get half the cores that the last one got.
_SOFTWARE_NOISE = _Noise(0.18, 10_000)


@dataclass(frozen=True)
class Ratio:
    """New time over base time. An end of the interval that the data leaves open is None."""

    base_ns: float
    new_ns: float
    ratio: float
    low: float | None
    high: float | None
    basis: str  # "typical", by the quickest third of the calls; or "all", with slow calls too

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


class _Part(NamedTuple):
    """A cell's part in a time, and by what its slow calls multiply its typical time."""

    cell: Cell
    weight: float
    factor: float
    proved_factor: float


@dataclass(frozen=True)
class Paired:
    """The parts of one time, for each side and run."""

    sides: list[list[list[_Part]]]
    note: str = ""


class Timings:
    """The runs of one side, and what they show together of each cell's slow calls."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.tick_ns = min(run.tick_ns for run in runs)
        software = any(d.name.startswith(_SOFTWARE) for run in runs for d in run.devices)
        self.noise = _SOFTWARE_NOISE if software else _GPU_NOISE
        repeats: dict[tuple[Identity, Shape], list[Cell]] = defaultdict(list)
        for run in runs:
            for identity, work in run.works.items():
                for shape, cell in work.cells.items():
                    repeats[identity, shape].append(cell)
        self._factors = {key: _slow_call_factors(cells) for key, cells in repeats.items()}

    def parts(self, run: WorkRun, weights: dict[Shape, float] | None = None) -> list[_Part]:
        """By default, every call of the run."""
        weights = weights or {shape: cell.calls for shape, cell in run.cells.items()}
        return [
            _Part(run.cells[shape], weight, *self._factors[run.work.identity, shape])
            for shape, weight in weights.items()
        ]


def _slow_call_factors(cells: list[Cell]) -> tuple[float, float]:
    """Mean over typical time: the best estimate, and as much of it as is surely the program's.

    A call that has more to do is slow at the same place in every run. An interrupted one is not.
    """
    seen = sum(cell.mean_ns / max(cell.typical_ns, 1) for cell in cells) / len(cells)
    if len(cells) < _RUNS_TO_REPEAT or len({cell.calls for cell in cells}) > 1:
        return max(seen, 1), 1
    least_ns = np.sort(np.min([cell.times_ns for cell in cells], axis=0))
    typical_ns = least_ns[: math.ceil(QUICKEST_SHARE * len(least_ns))].mean()
    repeated = max(float(least_ns.mean() / max(typical_ns, 1)), 1)
    return repeated, max(repeated - 2 * abs(seen - repeated), 1)


def pair_shapes(timings: list[Timings], base: list[WorkRun], new: list[WorkRun]) -> Paired | None:
    """Weigh the shapes that every run has alike, so that a new mix of sizes changes nothing."""
    runs = [*base, *new]
    if not all(run.cells for run in runs):
        return None
    shared = [shape for shape in runs[0].cells if all(shape in run.cells for run in runs)]
    if base[0].work.category == Category.GPU_BATCH and base[0].work.name != new[0].work.name:
        shared = []
    calls = {shape: min(run.cells[shape].calls for run in runs) for shape in shared}
    all_calls = sum(calls.values())
    weights = {shape: count / all_calls for shape, count in calls.items()}
    note = ""
    if not shared:  # the same work may have been cut into fewer, larger calls
        note = "all calls together, as no shape is in common"
    elif any(len(run.cells) > len(shared) for run in runs):
        note = "only shapes that both sides ran"
    sides = zip(timings, (base, new), strict=True)
    return Paired([[timing.parts(run, weights) for run in side] for timing, side in sides], note)


def _figures(parts: list[_Part], slow_calls: bool, trust_firsts: bool) -> tuple[float, ...]:
    time_ns = proved_ns = variance = spread_ns = calls = 0.0
    for cell, weight, factor, proved_factor in parts:
        scale = weight * (factor if slow_calls else 1)
        time_ns += scale * cell.typical_ns
        if trust_firsts or not cell.cold:
            proved_ns += weight * (proved_factor if slow_calls else 1) * cell.typical_ns
        variance += (scale * cell.spread_ns) ** 2 / cell.calls
        spread_ns += scale * cell.spread_ns
        calls += weight
    return max(time_ns, 0.5), proved_ns, math.sqrt(variance), spread_ns, calls


def _ratios(timings: list[Timings], items: list[Paired], basis: str, risk: float) -> list[Ratio]:
    sides, assumed, bounds = [], [], []
    for side, timing in enumerate(timings):
        repeated = len(timing.runs) >= _RUNS_TO_REPEAT
        figures = [
            [_figures(run, basis == "all", repeated) for run in i.sides[side]] for i in items
        ]
        time_ns, proved_ns, error_ns, spread_ns, calls = np.array(figures).T
        sides.append(Side(time_ns, np.hypot(error_ns, calls * timing.noise.launch_ns)))
        # A whole run may shift as much as its single calls scatter.
        assumed += [timing.noise.common, min(float(np.median(spread_ns / time_ns)), _MOST_ASSUMED)]
        # No number of calls averages away the timer's step, if they all start in step with it.
        rounding_ns = calls.mean(axis=0) * timing.tick_ns / 2
        middle_ns = np.exp(np.log(time_ns).mean(axis=0))
        least_ns = middle_ns * (proved_ns / time_ns).mean(axis=0) - rounding_ns
        bounds.append((least_ns, middle_ns, middle_ns + rounding_ns))
    logs, margins = log_ratios(sides[0], sides[1], max(assumed), risk)
    (base_least, base_ns, base_most), (new_least, new_ns, new_most) = bounds
    lows = new_least / base_most * np.exp(-margins)
    inverse_highs = base_least / new_most * np.exp(-margins)
    results = np.column_stack([base_ns, new_ns, np.exp(logs), lows, inverse_highs]).tolist()
    return [
        Ratio(old, young, ratio, low if low > 0 else None, 1 / high if high > 0 else None, basis)
        for old, young, ratio, low, high in results
    ]


def compare_kernels(
    timings: list[Timings], items: list[Paired], risk: float, limit: float
) -> list[Ratio]:
    """By typical times, unless a kernel's slow calls prove a change that its quick ones hide."""
    if not items:
        return []

    def proof(ratio: Ratio) -> tuple[bool, ...]:
        return ratio.above(limit), ratio.above(_LEAST_CHANGE), ratio.below(1 / _LEAST_CHANGE)

    # The two share their noise, and so need not share out the risk.
    both = (_ratios(timings, items, basis, risk) for basis in ("typical", "all"))
    return [max(pair, key=proof) for pair in zip(*both, strict=True)]


def compare_totals(timings: list[Timings], risk: float) -> Ratio | None:
    """All GPU time, matched or not, with each first run counted as an ordinary one."""
    sides = [
        [[part for work in run.works.values() for part in side.parts(work)] for run in side.runs]
        for side in timings
    ]
    if not all(parts for side in sides for parts in side):
        return None
    return _ratios(timings, [Paired(sides)], "all", risk)[0]
