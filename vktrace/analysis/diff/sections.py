"""Compares all the work of two sides, or a portion of it: each kernel, each group, and the sum."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vktrace.analysis.diff.conditions import conditions_of
from vktrace.analysis.diff.figures import QUANTITIES
from vktrace.analysis.diff.lines import LineWork, changed_lines
from vktrace.analysis.diff.matching import Match
from vktrace.analysis.diff.ratios import median_run
from vktrace.analysis.diff.results import VERDICTS, KernelDiff, Pair, Row, Section
from vktrace.analysis.diff.sides import Side, groups_of
from vktrace.analysis.diff.timing import Judgement, judge
from vktrace.analysis.workloads import Workload, titles
from vktrace.columns import F64, optional

_TOTAL_SHARE_OF_RISK = 0.2


def compare_section(
    of: str, sides: tuple[Side, Side], matches: list[Match], tolerance: float, risk: float
) -> Section:
    # Kernels and groups are judged together. Their sum is judged apart, with a risk of its own.
    groups = groups_of(*sides, matches)
    columns = [[column] for column in range(len(matches))] + list(groups.values())
    base, new = (side.summed(columns) for side in sides)
    sum_base, sum_new = (side.summed([list(range(len(matches)))]) for side in sides)
    conditions = conditions_of(*sides, 1 + tolerance)
    is_kernel = np.arange(len(columns)) < len(matches)
    judged = judge(base, new, is_kernel, conditions, risk * (1 - _TOTAL_SHARE_OF_RISK))
    sum_judged = judge(
        sum_base, sum_new, np.zeros(1, bool), conditions, risk * _TOTAL_SHARE_OF_RISK
    )

    rows = rows_of([*titles([m.workload for m in matches]), *groups], base, new, judged, tolerance)
    (all_work,) = rows_of(["total"], sum_base, sum_new, sum_judged, tolerance)
    return Section(
        of=of,
        all_work=all_work,
        groups=rows[len(matches) :],
        kernels=sorted(_kernels(rows[: len(matches)], *sides, matches), key=_importance),
        amounts={name: pairs[0] for name, pairs in _amounts(sum_base, sum_new).items()},
    )


def _pairs(base: F64, new: F64) -> list[Pair]:
    """NaN becomes None."""
    return list(map(Pair, optional(base), optional(new)))


def rows_of(
    row_titles: list[str], base: Side, new: Side, judged: dict[int, Judgement], tolerance: float
) -> list[Row]:
    ever_timed = [side.figures.calls.any(axis=0) for side in (base, new)]

    def times(of_runs: Callable[[Side], F64]) -> list[Pair]:
        sides = zip(ever_timed, (base, new), strict=True)
        return _pairs(*(np.where(timed, of_runs(side), np.nan) for timed, side in sides))

    totals = times(lambda side: median_run(side.time_ns))
    warm_ups = times(lambda side: median_run(side.warm_up_ns / side.steps))
    slowest = times(lambda side: side.time_ns.max(axis=0))
    any_lost = any(run.lost_timings or run.inspected for run in (*base.runs, *new.runs))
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
    base_counts, new_counts = (side.figures.commands / side.steps for side in (base, new))
    counts = _pairs(median_run(base_counts), median_run(new_counts))
    varies = np.isnan(_steady(base_counts) + _steady(new_counts)).tolist()
    ran = base_counts.sum(axis=0) + new_counts.sum(axis=0) > 0
    calls = _pairs(_mean_call_ns(base), _mean_call_ns(new))
    rates = _pairs(_invocations_per_s(base), _invocations_per_s(new))
    amounts = _amounts(base, new)
    for column, (row, match) in enumerate(zip(rows, matches, strict=True)):
        if not ran[column]:  # it belongs to another portion of the runs
            continue
        if not match.by:
            row.verdict, row.note = "removed" if match.base else "added", ""
        old, young = _statistics(match.base), _statistics(match.new)
        yield KernelDiff(
            **vars(row),
            name=match.workload.name,
            base_name=match.base.name if match.base else None,
            category=match.workload.category.text,
            matched_by=match.by,
            count=_whole(counts[column]),
            count_varies=varies[column],
            call_ns=calls[column],
            amounts={name: amounts[name][column] for name in QUANTITIES},
            lines=changed_lines(_lines(base, match.base), _lines(new, match.new)),
            statistics={name: Pair(old.get(name), young.get(name)) for name in old | young},
            invocations_per_s=rates[column],
        )


def _lines(side: Side, workload: Workload | None) -> list[LineWork]:
    return side.runs[0].lines.get(workload.identity, []) if workload else []


def _statistics(workload: Workload | None) -> dict[str, float]:
    return workload.kernel.statistics if workload and workload.kernel else {}


def _steady(values: F64) -> F64:
    """Each column's value if all runs agree on it, or else NaN."""
    return np.where((values == values[0]).all(axis=0), values[0], np.nan)


def _whole(pair: Pair) -> Pair:
    """Whole numbers print without a fraction."""

    def number(value: Any) -> Any:
        return int(value) if value is not None and value.is_integer() else value

    return Pair(number(pair.base), number(pair.new))


def _amounts(base: Side, new: Side) -> dict[str, list[Pair]]:
    def pairs(name: str) -> list[Pair]:
        return _pairs(*(_steady(getattr(s.figures, name) / s.steps) for s in (base, new)))

    return {name: list(map(_whole, pairs(name))) for name in QUANTITIES}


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


def _importance(kernel: KernelDiff) -> tuple[bool, int, float, float]:
    """What fails the gate comes first; then by verdict, by the time that changed, and by cost."""
    base_ns, new_ns = kernel.total_ns.base or 0, kernel.total_ns.new or 0
    return kernel.proof is None, VERDICTS.index(kernel.verdict), -abs(new_ns - base_ns), -new_ns
