"""Tells whether something other than their work sets the pace of the steady steps.

A trace does not show whether the program's own code works or sleeps. But work takes the time that
it takes, whereas a wait for a tick ends on time. Either of two signs shows such a wait. Without
them a program may still be asleep, as when it sleeps for the same time in each step.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.scope import Scope
from vktrace.columns import I64, among
from vktrace.timeline.intervals import covered_before_ns, union

_Floats = NDArray[np.float64]

_MAY_WAIT = (Part.OWN_CODE, Part.PRESENTING)
_LEAST_WAIT_SHARE = 0.05
_LEAST_STEPS = 10
_LEAST_SLACK_RATIO = 3
# Over 64 steps, independent delays spread √64 = 8 times as far as over one. Work that repeats in a
# cycle can bring that ratio down to about 2, and chance can raise a schedule's to about 1.5.
_LONGEST_LAG = 64
_LEAST_STEPS_FOR_DRIFT = 4 * _LONGEST_LAG
_MOST_DRIFT_RATIO = 1.6
# Work is hardly ever so even that it drifts by under 1% of one step. More is then put to chance.
_EVEN_SHARE, _MOST_EVEN_DRIFT_RATIO = 0.01, 3


def is_paced(scope: Scope) -> bool:
    """Each step's longest stretch outside Vulkan, or in presenting, is taken as its wait."""
    path, steps = scope.analysis.path, scope.analysis.found.table
    pieces = among(path.part, _MAY_WAIT) & (scope.piece_ns > 0)
    start_ns, end_ns = union(path.start_ns[pieces], path.end_ns[pieces])
    length_ns, step = end_ns - start_ns, np.searchsorted(steps.end_ns, end_ns)
    order = np.lexsort((length_ns, step))
    longest = order[np.diff(step[order], append=len(steps)) > 0]
    step_ns = scope.total_ns / scope.steps
    waits = longest[length_ns[longest] >= _LEAST_WAIT_SHARE * step_ns]
    if len(waits) < max(_LEAST_STEPS, 0.75 * scope.steps):
        return False

    def by_step(values_ns: I64) -> _Floats:
        """NaN for the steps that have no wait, so that no difference reaches across them."""
        filled_ns = np.full(len(steps), np.nan)
        filled_ns[step[waits]] = values_ns - values_ns[0]
        return filled_ns

    woke_ns = by_step(end_ns[waits])
    outside_ns = np.diff(by_step(covered_before_ns(start_ns, end_ns, end_ns[waits])))
    return _fills_slack(woke_ns, by_step(length_ns[waits]), outside_ns) or (
        len(waits) >= _LEAST_STEPS_FOR_DRIFT and _never_drifts(woke_ns, step_ns)
    )


def _fills_slack(woke_ns: _Floats, wait_ns: _Floats, outside_ns: _Floats) -> bool:
    """The waits vary in length, yet end at even intervals.

    All the time outside Vulkan must vary too. Otherwise this may be a fixed amount of work, which
    a Vulkan call splits at another place in each step.
    """
    slack_ns = min(_spread(wait_ns), _spread(outside_ns))
    return slack_ns > _LEAST_SLACK_RATIO * _spread(np.diff(woke_ns))


def _never_drifts(woke_ns: _Floats, step_ns: float) -> bool:
    """Delays in work add up from step to step, whereas a schedule makes up for each.

    This is the variance ratio test of a random walk (Lo and MacKinlay, 1988), with quartiles.
    """

    def spreads_alike(lags: Iterable[int]) -> bool:
        spreads_ns = [_spread(woke_ns[lag:] - woke_ns[:-lag]) for lag in lags]
        least_ns, most_ns = np.min(spreads_ns), np.max(spreads_ns)
        is_even = most_ns < _EVEN_SHARE * step_ns
        return bool(most_ns < (_MOST_EVEN_DRIFT_RATIO if is_even else _MOST_DRIFT_RATIO) * least_ns)

    # Most programs drift, and the shortest and longest lag show it at a fraction of the cost.
    return spreads_alike((1, _LONGEST_LAG)) and spreads_alike(range(1, _LONGEST_LAG + 1))


def _spread(times_ns: _Floats) -> float:
    """The interquartile range, which a few missed ticks do not move. NaN if too few are known."""
    known_ns = times_ns[~np.isnan(times_ns)]
    if len(known_ns) < _LEAST_STEPS - 1:
        return np.nan
    low_ns, high_ns = np.quantile(known_ns, (0.25, 0.75))
    return float(high_ns - low_ns)
