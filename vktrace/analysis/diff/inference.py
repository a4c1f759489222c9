"""Intervals for many ratios at once, from a few runs a side.

The log of a time is its true value, plus noise common to its whole run, plus noise of its own.
Common noise cannot be divided out, since a slowdown of everything looks the same, but it is drawn
only once: just the kernels' own noise is widened for the number of comparisons.
docs/ci.md gives the method in words, and its measured error rates.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from vktrace.columns import F64

_FULL_DEGREES = 8  # five runs a side; with fewer, assumptions stand in for the runs that lack
_POOLED_DEGREES = 4  # the weight of other kernels' noise in the estimate of one's own
_ASSUMED_OWN = 0.02
_ENOUGH_KERNELS = 8  # for the scatter of their ratios to measure noise
_SIGMA_PER_MAD = 1.4826 * 1.25  # with room for kernels that are noisier than most


@dataclass(frozen=True)
class Side:
    """Each array has a row for each run and a column for each thing compared."""

    time_ns: F64
    error_ns: F64  # the noise to expect of it, judging by its run alone


def t_quantile(tail: float, degrees: float) -> float:
    """Student's t with `tail` above it (Abramowitz and Stegun, 26.7.5), for 8 degrees or more."""
    z = -NormalDist().inv_cdf(tail)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / degrees**power for power, term in enumerate(terms))


def log_ratios(base: Side, new: Side, assumed_common: float, risk: float) -> tuple[F64, F64]:
    """The log of each ratio of new to base, and a margin to either side of it.

    `risk` is the chance that any true ratio lies below its interval. `assumed_common` is the
    relative noise of a whole run, for when there are too few runs to measure it.
    """
    logs = [np.log(side.time_ns) for side in (base, new)]
    ratios: F64 = logs[1].mean(axis=0) - logs[0].mean(axis=0)
    count = len(ratios)
    scale = 1 / len(logs[0]) + 1 / len(logs[1])
    residuals = np.vstack([runs - runs.mean(axis=0) for runs in logs])
    common = np.median(residuals, axis=1, keepdims=True)
    degrees = len(residuals) - 2
    lacking = max(_FULL_DEGREES - degrees, 0)

    def filled(squares: F64, assumed: F64 | float) -> F64:
        """A variance. An assumption may raise what the runs show, but never lowers it."""
        shown = squares / max(degrees, 1)
        return np.maximum(shown, (squares + lacking * assumed) / (degrees + lacking))

    common_variance = float(filled((common**2).sum(), assumed_common**2))

    within = np.vstack([(side.error_ns / side.time_ns) ** 2 for side in (base, new)]).mean(axis=0)
    assumed_own = _ASSUMED_OWN**2
    if count >= _ENOUGH_KERNELS:
        deviation = _SIGMA_PER_MAD * np.median(np.abs(ratios - np.median(ratios)))
        assumed_own = max(assumed_own, deviation**2 / scale)
    variances = filled(((residuals - common) ** 2).sum(axis=0), assumed_own + within)
    degrees += lacking
    # A moderated variance, after Smyth (2004): a kernel that looks quiet by luck is not believed.
    pooled = min(_POOLED_DEGREES, count - 1)
    own_variance = (degrees * variances + pooled * np.median(variances)) / (degrees + pooled)

    # The largest of `count` own errors has a median and an upper bound. The distance between them
    # and the common error add in squares (Zou and Donner, 2008).
    usual = t_quantile(1 - 0.5 ** (1 / count), degrees + pooled)
    extreme = t_quantile(risk / count, degrees + pooled)
    common_margin = t_quantile(risk, degrees) * math.sqrt(common_variance * scale)
    own_error = np.sqrt(own_variance * scale)
    return ratios, usual * own_error + np.hypot(common_margin, (extreme - usual) * own_error)
