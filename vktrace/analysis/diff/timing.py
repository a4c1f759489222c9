"""Judges the times of matched work.

The real total of each run gives the verdict. Each further check can prove a slowdown that the
total leaves open, but none can clear one.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vktrace.analysis.diff.checks import MEAN_CALL, TOTAL, Check, checks_of
from vktrace.analysis.diff.conditions import ADVISED_RUNS, Conditions
from vktrace.analysis.diff.ratios import Ratio, median_run, ratios_of
from vktrace.analysis.diff.sides import Side
from vktrace.columns import F64, Mask

# On a software driver, waking a thread takes this much longer in some minutes than in others.
_LAUNCH_DRIFT_NS = 50_000
_STRIKING = 1.5  # a ratio that must not pass just because there were too few runs to prove it

# Why a total that was measured as slower is no proof, and yet must not pass.
Doubt = Literal["first calls", "load", "unsteady", "few runs"]


@dataclass(frozen=True)
class Judgement:
    total: Ratio
    proof: Ratio | None  # the first of its ratios that exceeds the limit
    blur: float  # the least of any of its ratios
    doubt: Doubt | None


def judge(
    base: Side, new: Side, kernels: Mask, conditions: Conditions, risk: float
) -> dict[int, Judgement]:
    """Each column that every run timed. `kernels` marks those that hold just one kernel."""
    timed = base.always_timed & new.always_timed
    cost_ns = (base.time_ns.mean(axis=0) + new.time_ns.mean(axis=0)) / 2

    def compare(check: Check) -> dict[int, Ratio]:
        chosen, noise = timed & check.chosen, conditions.noise.common
        return ratios_of(check.basis, check.base, check.new, chosen, cost_ns, noise, risk)

    checks: dict[str, Check] = {}  # only those that are needed again, since each is large
    results: dict[str, dict[int, Ratio]] = {}
    for check in checks_of(base, new, kernels, conditions):
        if check.basis in (TOTAL, MEAN_CALL):
            checks[check.basis] = check
        results[check.basis] = {
            column: ratio if check.measured else replace(ratio, base_ns=None, new_ns=None)
            for column, ratio in compare(check).items()
            if not (check.backs and results[check.backs][column].below(conditions.limit))
        }

    matters = median_run(new.time_ns) - median_run(base.time_ns) > conditions.matters_ns
    limits = np.full(len(timed), conditions.limit)
    if conditions.software:
        limits += np.where(matters, 0, _launch_drift(checks[MEAN_CALL]))
    doubts = _doubts(base, new, compare(_at_face_value(checks[TOTAL])), matters, conditions)

    judgements = {}
    for column, total in results[TOTAL].items():
        own = [ratios[column] for ratios in results.values() if column in ratios]
        proof = next((ratio for ratio in own if ratio.exceeds(limits[column])), None)
        doubt = None if proof else doubts.get(column)
        judgements[column] = Judgement(total, proof, min(ratio.blur for ratio in own), doubt)
    return judgements


def _launch_drift(mean_call: Check) -> F64:
    """How much of each ratio may be nothing but slower launches."""
    old_ns, new_ns = median_run(mean_call.base.time_ns), median_run(mean_call.new.time_ns)
    return np.where(old_ns > 0, (new_ns - old_ns).clip(0, _LAUNCH_DRIFT_NS) / old_ns.clip(1), 0)


def _at_face_value(total: Check) -> Check:
    """With no doubt about first calls or load."""
    old, young = (side._replace(doubtful_ns=0 * side.time_ns) for side in (total.base, total.new))
    return replace(total, base=old, new=young)


def _doubts(
    base: Side, new: Side, at_face_value: dict[int, Ratio], matters: Mask, conditions: Conditions
) -> dict[int, Doubt]:
    cold_ns = new.kept_first_ns.sum(axis=0) * (not conditions.trusts_firsts)
    busy_ns = new.time_ns.sum(axis=0) * conditions.busy_shares[1]
    slowest_ns = base.time_ns.max(axis=0)
    gross_ns = np.maximum(conditions.noise.gross * slowest_ns, slowest_ns + conditions.matters_ns)
    gross_runs = (new.time_ns > gross_ns).sum(axis=0)
    has_few_runs = conditions.fewest_runs < ADVISED_RUNS

    doubts: dict[int, Doubt] = {}
    for column, ratio in at_face_value.items():
        would_fail = ratio.exceeds(conditions.limit)
        if would_fail and cold_ns[column] > busy_ns[column]:
            doubts[column] = "first calls"
        elif would_fail and matters[column]:
            doubts[column] = "load"
        elif gross_runs[column] >= min(2, len(new.runs)):  # once may be an accident
            doubts[column] = "unsteady"
        elif has_few_runs and matters[column] and ratio.ratio > max(_STRIKING, conditions.limit):
            doubts[column] = "few runs"
    return doubts
