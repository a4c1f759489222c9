"""Judges the times of matched work.

The real total of each run gives the verdict. Each further check can prove a slowdown that the
total leaves open, but none can clear one. docs/ci.md describes them under the same names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from vktrace.analysis.diff.load import load_of_runs
from vktrace.analysis.diff.ratios import Ratio, Times, median_run, ratios_of
from vktrace.analysis.diff.sides import Side
from vktrace.columns import F64, Mask

TOTAL = "total"
MEAN_CALL = "mean call"
_WARMED = "total with first calls like the others"
_FOR_LOAD = ", allowing for load"
RUNS_TO_TRUST_FIRSTS = 3  # fewer cannot tell a slow first call from a cold shader cache
_LOAD_WITNESSES = 5  # kernels that must scatter alike for the cause to be load
_RUNS_TO_SPARE_ONE = 4
_STRAY = 3  # a run that took this many times the next slowest
_SOFTWARE = ("llvmpipe", "SwiftShader")


class _Noise(NamedTuple):
    """What is assumed of a device's noise."""

    common: float  # between whole runs, where they are too few to show it
    launch_ns: float  # of each call, likewise
    gross: float  # no run takes this many times the slowest of the base for no reason


_GPU_NOISE = _Noise(0.05, 100, 2)
_HOST_NOISE = _Noise(0.08, 100, 4)
# A launch wakes a thread, and a whole run may get half the cores that the last one got.
_SOFTWARE_NOISE = _Noise(0.22, 10_000, 4)


# Why a total that was measured as slower is no proof, and yet must not pass.
Doubt = Literal["first calls", "load", "unsteady"]


@dataclass(frozen=True)
class Judgement:
    total: Ratio
    proof: Ratio | None  # the first of its ratios that exceeds the limit
    blur: float  # the least of any of its ratios
    doubt: Doubt | None


class _Check(NamedTuple):
    basis: str
    base: Times
    new: Times
    chosen: Mask | bool = True
    backs: str = ""  # the real figure that an estimate stands in for, and may not contradict


class Judge:
    """Judges columns of two sides, or sums of them, against a `limit` such as 1.1."""

    def __init__(self, base: Side, new: Side, limit: float, *, with_host: bool = False) -> None:
        """`with_host` says that the times to be judged hold the host's work too."""
        self._limit = limit
        self._fewest_runs = min(len(base.runs), len(new.runs))
        devices = [device for run in (*base.runs, *new.runs) for device in run.devices]
        self._software = any(device.name.startswith(_SOFTWARE) for device in devices)
        on_hardware = _HOST_NOISE if with_host else _GPU_NOISE
        self._noise = _SOFTWARE_NOISE if self._software else on_hardware
        # In one or two runs on a processor, even a lone kernel's slow calls may be just load.
        unsure = self._software and self._fewest_runs < RUNS_TO_TRUST_FIRSTS
        self._load = load_of_runs(base, new, 1 if unsure else _LOAD_WITNESSES)
        self._matters_ns = (limit - 1) * np.median(base.time_ns.sum(axis=1))

    def judge(self, base: Side, new: Side, risk: float, kernels: Mask) -> dict[int, Judgement]:
        """Each column that every run timed. `kernels` marks those that hold just one kernel."""
        timed = base.always_timed & new.always_timed
        cost_ns = (base.time_ns.mean(axis=0) + new.time_ns.mean(axis=0)) / 2

        def compare(check: _Check) -> dict[int, Ratio]:
            chosen = timed & check.chosen
            return ratios_of(*check[:3], chosen, cost_ns, self._noise.common, risk)

        checks = [*self._checks_of_totals(base, new), *self._checks_of_calls(base, new, kernels)]
        results: dict[str, dict[int, Ratio]] = {}
        for check in checks:
            ratios = compare(check)
            if check.backs:
                real = results[check.backs]
                ratios = {c: r for c, r in ratios.items() if not real[c].below(self._limit)}
            results[check.basis] = ratios
        at_face_value = compare(_Check(TOTAL, self._total(base), self._total(new)))
        doubts = self._doubts(base, new, at_face_value)

        judgements = {}
        for column, total in results[TOTAL].items():
            own = [ratios[column] for ratios in results.values() if column in ratios]
            proof = next((ratio for ratio in own if ratio.exceeds(self._limit)), None)
            if proof and proof.basis.endswith((_FOR_LOAD, _WARMED)):  # no such time was measured
                proof = replace(proof, base_ns=None, new_ns=None)
            blur = min(ratio.blur for ratio in own)
            judgements[column] = Judgement(
                total, proof, blur, None if proof else doubts.get(column)
            )
        return judgements

    def _doubts(self, base: Side, new: Side, at_face_value: dict[int, Ratio]) -> dict[int, Doubt]:
        """`at_face_value` has the ratios of the totals, with first calls and load trusted."""
        base_ns, new_ns = base.time_ns, new.time_ns
        mostly_cold = self._cold_ns(new).sum(axis=0) > self._busy_ns(new_ns, 1).sum(axis=0)
        matters = median_run(new_ns) - median_run(base_ns) > self._matters_ns
        slowest_ns = base_ns.max(axis=0)
        gross = new_ns > np.maximum(self._noise.gross * slowest_ns, slowest_ns + self._matters_ns)
        often_gross = gross.sum(axis=0) >= min(2, len(new.runs))  # once may be an accident

        doubts: dict[int, Doubt] = {}
        for column, ratio in at_face_value.items():
            if ratio.exceeds(self._limit) and mostly_cold[column]:
                doubts[column] = "first calls"
            elif ratio.exceeds(self._limit) and matters[column]:
                doubts[column] = "load"
            elif often_gross[column]:
                doubts[column] = "unsteady"
        return doubts

    def _checks_of_totals(self, base: Side, new: Side) -> Iterator[_Check]:
        old = self._total(base)._replace(doubtful_ns=self._cold_ns(base))
        young = self._total(new)._replace(doubtful_ns=self._cold_ns(new))
        yield _Check(TOTAL, *self._doubting_load(old, young))
        if self._fewest_runs >= RUNS_TO_TRUST_FIRSTS:
            whole = (
                t._replace(time_ns=s.figures.total_ns / s.steps)
                for t, s in ((old, base), (young, new))
            )
            left_out = np.asarray(new.warm_up_ns.any(axis=0))
            yield _Check("total with warm-up", *self._doubting_load(*whole), left_out)
        kept = np.asarray((new.figures.first_ns > new.warm_up_ns).any(axis=0))
        yield _Check(_WARMED, *self._doubting_load(self._warmed(base), self._warmed(new)), kept)
        if self._fewest_runs >= _RUNS_TO_SPARE_ONE:
            tamed = self._doubting_load(_without_stray_run(old), _without_stray_run(young))
            yield _Check("total without a stray run", *tamed)
        yield from self._allowing_for_load(_Check(TOTAL, old, young))

    def _checks_of_calls(self, base: Side, new: Side, kernels: Mask) -> Iterator[_Check]:
        """These see through counts that vary, and runs that stop after a fixed time."""
        alike = kernels & _calls_are_alike(base, new, self._limit)
        old, young = self._mean_call(base), self._mean_call(new)
        yield _Check(MEAN_CALL, *self._doubting_load(old, young), alike)
        many = alike & base.has_many_calls & new.has_many_calls
        yield _Check("quick calls", self._quick_call(base), self._quick_call(new), many, MEAN_CALL)
        yield from self._allowing_for_load(_Check(MEAN_CALL, old, young, alike))

    def _allowing_for_load(self, real: _Check) -> Iterator[_Check]:
        if self._load:
            old, young = real.base.divided(self._load[0]), real.new.divided(self._load[1])
            yield _Check(real.basis + _FOR_LOAD, old, young, real.chosen, real.basis)

    def _times(self, side: Side, time_ns: F64, calls: F64, scatter_ns2: F64 | float) -> Times:
        error_ns = np.sqrt(scatter_ns2 + (calls * self._noise.launch_ns) ** 2)
        # Calls may all start in step with the timer, so that its rounding never averages out.
        rounding_ns = calls * min(run.tick_ns for run in side.runs) / 2
        return Times(time_ns, error_ns, rounding_ns, np.zeros_like(time_ns))

    def _total(self, side: Side) -> Times:
        figures = side.figures
        total_ns = figures.total_ns - side.warm_up_ns
        return self._times(side, total_ns, figures.calls, figures.scatter_ns2).divided(side.steps)

    def _warmed(self, side: Side) -> Times:
        """Where first calls stay in the total, their compilation would water a slowdown down."""
        doubtful_ns = side.figures.lone_first_ns * (self._fewest_runs < RUNS_TO_TRUST_FIRSTS)
        return self._total(side)._replace(
            time_ns=side.figures.warmed_ns / side.steps, doubtful_ns=doubtful_ns / side.steps
        )

    def _mean_call(self, side: Side) -> Times:
        later = self._times(side, side.later_ns, side.later_calls, side.figures.scatter_ns2)
        return later.divided(side.later_calls.clip(1))

    def _quick_call(self, side: Side) -> Times:
        quick = self._times(side, side.figures.quick_ns, side.later_calls, 0)
        return quick.divided(side.later_calls.clip(1))

    def _cold_ns(self, side: Side) -> F64:
        """The first calls that stay in its total, if they may be just a cold shader cache."""
        untrusted = self._fewest_runs < RUNS_TO_TRUST_FIRSTS
        return (side.figures.first_ns - side.warm_up_ns) / side.steps * untrusted

    def _busy_ns(self, time_ns: F64, side: int) -> F64:
        """What a software driver may have lost because this side's machine was the busier one."""
        if not (self._software and self._load):
            return np.zeros_like(time_ns)
        busier = self._load[side].mean() / self._load[1 - side].mean()
        return np.asarray(time_ns * (1 - 1 / max(busier, 1)))

    def _doubting_load(self, base: Times, new: Times) -> tuple[Times, Times]:
        old, young = (
            times._replace(doubtful_ns=times.doubtful_ns + self._busy_ns(times.time_ns, side))
            for side, times in enumerate((base, new))
        )
        return old, young


def _calls_are_alike(base: Side, new: Side, limit: float) -> Mask:
    """Not if the new calls are larger: the same work may have been cut into fewer of them."""
    old_size, new_size = (
        side.figures.size.sum(axis=0) / side.figures.calls.sum(axis=0).clip(1)
        for side in (base, new)
    )
    repeated = base.later_calls.all(axis=0) & new.later_calls.all(axis=0)
    return np.asarray(repeated & (new_size <= old_size * limit))


def _without_stray_run(times: Times) -> Times:
    """One very slow run widens an interval enough to hide what all the others agree on."""
    next_slowest_ns = np.sort(times.time_ns, axis=0)[-2]
    stray = times.time_ns > _STRAY * next_slowest_ns
    return times._replace(time_ns=np.where(stray, next_slowest_ns, times.time_ns))
