"""The figures by which work can be proved slower. docs/gate.md lists them under the same names."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vktrace.analysis.diff.conditions import Conditions
from vktrace.analysis.diff.ratios import Times
from vktrace.analysis.diff.sides import Side
from vktrace.columns import F64, Mask

TOTAL = "total"
MEAN_CALL = "mean call"
_RUNS_TO_SPARE_ONE = 4
_STRAY = 1.5  # a run that took this many times the next slowest
_STRAY_UNDER_LOAD = 3  # where load that cannot be told may stretch a run as much
_TIME_SLICE_NS = 2_000_000  # how long a busy processor lets a thread run at a stretch


@dataclass(frozen=True)
class Check:
    basis: str
    base: Times
    new: Times
    chosen: Mask | bool = True  # the columns to which it applies
    backs: str = ""  # the real figure that it stands in for, and may not contradict
    measured: bool = True  # or else its times are estimates, and are never shown


def checks_of(base: Side, new: Side, kernels: Mask, conditions: Conditions) -> Iterator[Check]:
    """The real total comes first. `kernels` marks the columns that hold just one kernel."""
    total = Check(TOTAL, _total(base, conditions), _total(new, conditions))
    yield _doubting_load(total, conditions)
    yield from _checks_of_first_calls(total, base, new, conditions)

    # The mean call sees through counts that vary, and runs that stop after a fixed time.
    alike = kernels & _calls_are_alike(base, new, conditions.limit)
    call = Check(MEAN_CALL, _mean_call(base, conditions), _mean_call(new, conditions), alike)
    yield _doubting_load(call, conditions)
    yield _quick_calls(base, new, alike, conditions)

    for real in total, call:
        steadier = replace(real, backs=real.basis)
        if load := conditions.divisible_load:
            steadier = _allowing_for_load(steadier, base, load, conditions.software)
            yield steadier
        else:
            steadier = _doubting_load(steadier, conditions)
        if conditions.fewest_runs >= _RUNS_TO_SPARE_ONE:
            yield _without_stray_run(steadier, conditions)


def _checks_of_first_calls(
    total: Check, base: Side, new: Side, conditions: Conditions
) -> Iterator[Check]:
    if conditions.trusts_firsts:
        whole = _with_warm_up(total.base, base), _with_warm_up(total.new, new)
        left_out = new.warm_up_ns.sum(axis=0) > 0
        yield _doubting_load(Check("total with warm-up", *whole, left_out), conditions)

    # Where first calls stay in the total, their compilation would water a slowdown down.
    warmed = _warmed(total.base, base, conditions), _warmed(total.new, new, conditions)
    kept = new.kept_first_ns.sum(axis=0) > 0
    as_if_warm = Check("total with first calls like the others", *warmed, kept, measured=False)
    yield _doubting_load(as_if_warm, conditions)


def _quick_calls(base: Side, new: Side, alike: Mask, conditions: Conditions) -> Check:
    old, young = _quick_call(base, conditions), _quick_call(new, conditions)
    spared = alike & base.has_many_calls & new.has_many_calls
    if conditions.software:  # load spares no call that outlasts a time slice
        spared &= old.time_ns.min(axis=0) < _TIME_SLICE_NS
    return Check("quick calls", old, young, spared, backs=MEAN_CALL)


def _times(
    side: Side, time_ns: F64, calls: F64, scatter_ns2: F64 | float, launch_ns: float
) -> Times:
    error_ns = np.sqrt(scatter_ns2 + (calls * launch_ns) ** 2)
    # Calls may all start in step with the timer, so that its rounding never averages out.
    rounding_ns = calls * min(run.tick_ns for run in side.runs) / 2
    return Times(time_ns, error_ns, rounding_ns, doubtful_ns=np.broadcast_to(0.0, time_ns.shape))


def _total(side: Side, conditions: Conditions) -> Times:
    figures, launch_ns = side.figures, conditions.noise.launch_ns
    total_ns = figures.total_ns - side.warm_up_ns
    total = _times(side, total_ns, figures.calls, figures.scatter_ns2, launch_ns).divided(
        side.steps
    )
    return total if conditions.trusts_firsts else total._replace(doubtful_ns=side.kept_first_ns)


def _with_warm_up(total: Times, side: Side) -> Times:
    return total._replace(time_ns=side.figures.total_ns / side.steps)


def _warmed(total: Times, side: Side, conditions: Conditions) -> Times:
    doubtful_ns = side.figures.lone_first_ns * (not conditions.trusts_firsts)
    return total._replace(
        time_ns=side.figures.warmed_ns / side.steps, doubtful_ns=doubtful_ns / side.steps
    )


def _mean_call(side: Side, conditions: Conditions) -> Times:
    calls, launch_ns = side.later_calls, conditions.noise.launch_ns
    later = _times(side, side.later_ns, calls, side.figures.scatter_ns2, launch_ns)
    return later.divided(calls.clip(1))


def _quick_call(side: Side, conditions: Conditions) -> Times:
    calls, launch_ns = side.later_calls, conditions.noise.launch_ns
    return _times(side, side.figures.quick_ns, calls, 0, launch_ns).divided(calls.clip(1))


def _calls_are_alike(base: Side, new: Side, limit: float) -> Mask:
    """Not if the new calls are larger: the same work may have been cut into fewer of them."""
    old_size, new_size = (
        side.figures.size.sum(axis=0) / side.figures.calls.sum(axis=0).clip(1)
        for side in (base, new)
    )
    repeated = base.later_calls.all(axis=0) & new.later_calls.all(axis=0)
    return np.asarray(repeated & (new_size <= old_size * limit))


def _doubting_load(check: Check, conditions: Conditions) -> Check:
    if not any(conditions.busy_shares):
        return check
    old, young = (
        times._replace(doubtful_ns=times.doubtful_ns + times.time_ns * share)
        for times, share in zip((check.base, check.new), conditions.busy_shares, strict=True)
    )
    return replace(check, base=old, new=young)


def _allowing_for_load(check: Check, base: Side, load: tuple[F64, F64], software: bool) -> Check:
    chosen = check.chosen
    if software:  # load meets a brief kernel by chance, in a few lumps, and not by the run's factor
        chosen = chosen & (base.later_ns.min(axis=0) > 10 * _TIME_SLICE_NS)
    old, young = check.base.divided(load[0]), check.new.divided(load[1])
    basis = f"{check.basis}, allowing for load"
    return replace(check, basis=basis, base=old, new=young, chosen=chosen, measured=False)


def _without_stray_run(check: Check, conditions: Conditions) -> Check:
    """One very slow run widens an interval enough to hide what all the others agree on."""
    factor = _STRAY_UNDER_LOAD if conditions.software and not conditions.divisible_load else _STRAY

    def tamed(times: Times) -> Times:
        next_slowest_ns = np.sort(times.time_ns, axis=0)[-2]
        stray = times.time_ns > factor * next_slowest_ns
        return times._replace(time_ns=np.where(stray, next_slowest_ns, times.time_ns))

    basis = f"{check.basis}, without a stray run"
    return replace(check, basis=basis, base=tamed(check.base), new=tamed(check.new))
