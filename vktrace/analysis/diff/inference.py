"""Intervals for many ratios at once, from a few runs a side.

The log of a time is its true value, plus noise common to its whole run, plus noise of its own.
Common noise cannot be divided out, since a slowdown of everything looks the same, but it is drawn
only once: just the kernels' own noise is widened for the number of comparisons.
docs/gate.md gives the method in words, and its measured error rates.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from vktrace.columns import F64

_FULL_DEGREES = 8  # five runs a side; with fewer, assumptions stand in for the runs that lack
_NEIGHBOURS = 9  # kernels of about the same time, which are about equally noisy
_NEIGHBOUR_DEGREES = 4  # the weight of their noise in the estimate of a kernel's own
_ASSUMED_OWN = 0.02
_ENOUGH_KERNELS = 8  # for the scatter of their ratios to measure noise
_SIGMA_PER_MAD = 1.4826 * 1.25  # with room for kernels that are noisier than most


@dataclass(frozen=True)
class Samples:
    """One side's times. Each array has a row for each run and a column for each thing compared."""

    time_ns: F64
    error_ns: F64  # the noise to expect of it, judging by its run alone


def t_quantile(tail: F64 | float, degrees: float) -> F64:
    """Student's t with `tail` above it (Abramowitz and Stegun, 26.7.5), for 8 degrees or more."""
    z = -np.vectorize(NormalDist().inv_cdf)(tail)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return np.asarray(sum(term / degrees**power for power, term in enumerate(terms)))


def log_ratios(
    base: Samples, new: Samples, cost_ns: F64, assumed_common: float, risk: float
) -> tuple[F64, F64]:
    """The log of each ratio of new to base, and a margin to either side of it.

    `risk` is the chance that any true ratio lies below its interval. `cost_ns` is what each column
    adds to a run. `assumed_common` is the relative noise of a whole run, for when there are too
    few runs to measure it.
    """
    logs = [np.log(side.time_ns) for side in (base, new)]
    ratios: F64 = logs[1].mean(axis=0) - logs[0].mean(axis=0)
    scale = 1 / len(logs[0]) + 1 / len(logs[1])  # from a run's variance to that of a ratio

    # Split each run's distance from its side's mean into the common part and the own parts.
    residuals = np.vstack([runs - runs.mean(axis=0) for runs in logs])
    common = np.median(residuals, axis=1, keepdims=True)
    measured_degrees = len(residuals) - 2
    common_variance = _variance(common, measured_degrees, assumed_common**2)
    assumed_own = _assumed_own_variance(base, new, ratios, scale)
    own_variance = _variance(residuals - common, measured_degrees, assumed_own)

    degrees = max(measured_degrees, _FULL_DEGREES)
    own_variance, own_degrees = _moderated(own_variance, degrees, cost_ns)
    common_margin = t_quantile(risk, degrees) * np.sqrt(common_variance * scale)
    own_error = np.sqrt(own_variance * scale)

    # The largest of the own errors has a median and an upper bound. The distance between them
    # and the common error add in squares (Zou and Donner, 2008).
    shares = _shares_of_risk(cost_ns)
    usual = t_quantile(1 - 0.5**shares, own_degrees)
    extreme = t_quantile(risk * shares, own_degrees)
    margins = usual * own_error + np.hypot(common_margin, (extreme - usual) * own_error)

    # Among a few kernels, one noisy kernel passes for common noise. A quiet one may stand alone.
    if len(ratios) < _ENOUGH_KERNELS:
        variance = _variance(residuals, measured_degrees, assumed_common**2 + assumed_own)
        alone = t_quantile(risk * shares, degrees) * np.sqrt(variance * scale)
        margins = np.minimum(margins, alone)
    return ratios, margins


def _variance(residuals: F64, degrees: int, assumed: F64 | float) -> F64:
    """Of each column. An assumption may raise what too few runs show, but never lowers it."""
    squares = (residuals**2).sum(axis=0)
    lacking = max(_FULL_DEGREES - degrees, 0)
    filled = (squares + lacking * assumed) / (degrees + lacking)
    return np.asarray(np.maximum(squares / max(degrees, 1), filled))


def _assumed_own_variance(base: Samples, new: Samples, ratios: F64, scale: float) -> F64:
    """A floor, or the scatter of many kernels' ratios, plus what each run's calls suggest."""
    between = _ASSUMED_OWN**2
    if len(ratios) >= _ENOUGH_KERNELS:
        deviation = _SIGMA_PER_MAD * np.median(np.abs(ratios - np.median(ratios)))
        between = max(between, deviation**2 / scale)
    within = np.vstack([(side.error_ns / side.time_ns) ** 2 for side in (base, new)])
    return np.asarray(between + within.mean(axis=0))


def _moderated(variance: F64, degrees: int, cost_ns: F64) -> tuple[F64, int]:
    """A kernel that looks quieter than its neighbours in cost may be so by luck (Smyth, 2004)."""
    count = len(variance)
    width = min(_NEIGHBOURS, count)
    by_cost = np.argsort(cost_ns)
    first_neighbour = np.clip(np.argsort(by_cost) - width // 2, 0, count - width)
    neighbours = by_cost[first_neighbour[:, None] + np.arange(width)]
    theirs = np.median(variance[neighbours], axis=1)
    weight = min(_NEIGHBOUR_DEGREES, count - 1)
    blended = (degrees * variance + weight * theirs) / (degrees + weight)
    return np.maximum(variance, blended), degrees + weight


def _shares_of_risk(cost_ns: F64) -> F64:
    """Half is shared out equally and half by cost, so that trifles do not blunt what matters."""
    return np.asarray((1 / len(cost_ns) + cost_ns / cost_ns.sum()) / 2)
