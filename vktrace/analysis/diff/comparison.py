"""Tells whether a change made a program's GPU work slower: the steps of `diff`, in order."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vktrace.analysis.diff.fairness import check_fairness
from vktrace.analysis.diff.gate import gate_amounts, gate_times
from vktrace.analysis.diff.matching import Match, match_work
from vktrace.analysis.diff.ratios import median_run
from vktrace.analysis.diff.results import RISK, VERDICTS, Diff, Gate, KernelDiff, Pair, Row
from vktrace.analysis.diff.runs import QUANTITIES, Run
from vktrace.analysis.diff.sides import Side, groups_of, line_up
from vktrace.analysis.diff.timing import Judge, Judgement
from vktrace.analysis.work import Work, titles
from vktrace.columns import F64, optional

_TOTAL_SHARE_OF_RISK = 0.2


def compare(base_runs: list[Run], new_runs: list[Run], gate: Gate, risk: float = RISK) -> Diff:
    matches = match_work(base_runs, new_runs)
    kernel_sides = line_up(base_runs, new_runs, matches)
    kernel_titles = titles([match.work for match in matches])
    notices, problems = check_fairness(*kernel_sides, matches, kernel_titles, gate)

    # Kernels and groups are judged together. All work is judged apart, with a risk of its own.
    groups = groups_of(*kernel_sides, matches)
    columns = [[column] for column in range(len(matches))] + list(groups.values())
    base, new = (side.summed(columns) for side in kernel_sides)
    whole_base, whole_new = (side.summed([list(range(len(matches)))]) for side in kernel_sides)
    judge = Judge(*kernel_sides, 1 + gate.tolerance)
    is_kernel = np.arange(len(columns)) < len(matches)
    judged = judge.judge(base, new, risk * (1 - _TOTAL_SHARE_OF_RISK), is_kernel)
    whole = judge.judge(whole_base, whole_new, risk * _TOTAL_SHARE_OF_RISK, np.zeros(1, bool))

    rows = _rows([*kernel_titles, *groups], base, new, judged, gate.tolerance)
    (all_work,) = _rows(["total"], whole_base, whole_new, whole, gate.tolerance)
    kernels = list(_kernels(rows[: len(matches)], *kernel_sides, matches))
    diff = Diff(
        runs=Pair(len(base_runs), len(new_runs)),
        gate=gate,
        verdict=all_work.verdict,
        total=all_work.time,
        all_work=all_work,
        amounts={name: pairs[0] for name, pairs in _amounts(whole_base, whole_new).items()},
        peak_memory_bytes=Pair(_peak_bytes(base_runs), _peak_bytes(new_runs)),
        kernels=sorted(kernels, key=_importance),
        groups=rows[len(matches) :],
        notices=notices,
        problems=problems,
    )
    gate_amounts(diff)
    gate_times(diff)
    return diff


def _pairs(base: F64, new: F64) -> list[Pair]:
    """NaN becomes None."""
    return list(map(Pair, optional(base), optional(new)))


def _rows(
    row_titles: list[str], base: Side, new: Side, judged: dict[int, Judgement], tolerance: float
) -> list[Row]:
    ever_timed = [side.figures.calls.any(axis=0) for side in (base, new)]

    def times(of_runs: Callable[[Side], F64]) -> list[Pair]:
        sides = zip(ever_timed, (base, new), strict=True)
        return _pairs(*(np.where(timed, of_runs(side), np.nan) for timed, side in sides))

    totals = times(lambda side: median_run(side.time_ns))
    warm_ups = times(lambda side: median_run(side.warm_up_ns))
    slowest = times(lambda side: side.time_ns.max(axis=0))
    any_lost = any(run.lost_timings for run in (*base.runs, *new.runs))
    rows = []
    for column, title in enumerate(row_titles):
        unjudged = "untimed" if any_lost else "enclosed"
        row = Row(title, unjudged, totals[column], warm_ups[column], slowest[column])
        if judgement := judged.get(column):
            row.time, row.proof, row.doubt = judgement.total, judgement.proof, judgement.doubt
            row.blur = judgement.blur if math.isfinite(judgement.blur) else None
            row.verdict = "slower" if row.proof else row.time.verdict(tolerance)
            if not row.proof and None in (row.time.low, row.time.high):
                row.note = "too few calls or ticks"
        elif row.total_ns != Pair():
            row.verdict, row.note = "inconclusive", "not timed in every run"
        rows.append(row)
    return rows


def _kernels(rows: list[Row], base: Side, new: Side, matches: list[Match]) -> Iterator[KernelDiff]:
    counts = _pairs(median_run(base.figures.commands), median_run(new.figures.commands))
    varies = np.isnan(_steady(base.figures.commands) + _steady(new.figures.commands)).tolist()
    calls = _pairs(_mean_call_ns(base), _mean_call_ns(new))
    rates = _pairs(_invocations_per_s(base), _invocations_per_s(new))
    amounts = _amounts(base, new)
    for column, (row, match) in enumerate(zip(rows, matches, strict=True)):
        if not match.by:
            row.verdict, row.note = "removed" if match.base else "added", ""
        old, young = _statistics(match.base), _statistics(match.new)
        yield KernelDiff(
            **vars(row),
            name=match.work.name,
            base_name=match.base.name if match.base else None,
            category=match.work.category.text,
            matched_by=match.by,
            count=_whole(counts[column]),
            count_varies=varies[column],
            call_ns=calls[column],
            amounts={name: amounts[name][column] for name in QUANTITIES},
            statistics={name: Pair(old.get(name), young.get(name)) for name in old | young},
            invocations_per_s=rates[column],
        )


def _statistics(work: Work | None) -> dict[str, float]:
    return work.kernel.statistics if work and work.kernel else {}


def _steady(values: F64) -> F64:
    """Each column's value if all runs agree on it, or else NaN."""
    return np.where((values == values[0]).all(axis=0), values[0], np.nan)


def _whole(pair: Pair) -> Pair:
    """Whole numbers print without a fraction."""

    def number(value: Any) -> Any:
        return int(value) if value is not None and value.is_integer() else value

    return Pair(number(pair.base), number(pair.new))


def _amounts(base: Side, new: Side) -> dict[str, list[Pair]]:
    return {
        name: list(map(_whole, _pairs(*(_steady(getattr(s.figures, name)) for s in (base, new)))))
        for name in QUANTITIES
    }


def _mean_call_ns(side: Side) -> F64:
    repeated = side.later_calls > 0
    time_ns = np.where(repeated, side.later_ns, side.figures.total_ns)
    calls = np.where(repeated, side.later_calls, side.figures.calls)
    return median_run(time_ns / np.where(calls > 0, calls, np.nan))


def _invocations_per_s(side: Side) -> F64:
    figures = side.figures
    known = (figures.invocations > 0) & (figures.calls == figures.commands)
    in_a_call = median_run(np.where(known, figures.invocations / figures.calls.clip(1), np.nan))
    return np.asarray(1e9 * in_a_call / _mean_call_ns(side).clip(1))


def _peak_bytes(runs: list[Run]) -> int | None:
    peaks = [run.peak_memory_bytes for run in runs if run.peak_memory_bytes is not None]
    return max(peaks, default=None)


def _importance(kernel: KernelDiff) -> tuple[bool, int, float]:
    """What fails the gate comes first; then by verdict, and by the time that changed."""
    change_ns = (kernel.total_ns.new or 0) - (kernel.total_ns.base or 0)
    return kernel.proof is None, VERDICTS.index(kernel.verdict), -abs(change_ns)
