"""The ratio of two sides' times, with its interval and its verdict."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vktrace.analysis.diff.inference import Samples, log_ratios
from vktrace.columns import F64, Mask, optional

_LEAST_CHANGE = 1.01  # less than this is never called a change
_LEAST_NS = 0.5  # stands in for a time of zero, which has no logarithm


@dataclass(frozen=True)
class Ratio:
    """New time over base time. An end of the interval that the data leaves open is None."""

    basis: str  # what was compared
    base_ns: float | None  # of the side's median run; None where the basis is no measured time
    new_ns: float | None
    ratio: float
    low: float | None
    high: float | None

    def above(self, limit: float) -> bool:
        return self.low is not None and self.low > limit

    def below(self, limit: float) -> bool:
        return self.high is not None and self.high < limit

    def exceeds(self, limit: float) -> bool:
        """Surely slower, and as measured by more than `limit`."""
        return self.above(_LEAST_CHANGE) and self.ratio > limit

    @property
    def blur(self) -> float:
        """The least ratio that this much noise would have let it prove."""
        return self.ratio / self.low if self.low else math.inf

    def verdict(self, tolerance: float) -> str:
        if self.above(_LEAST_CHANGE):
            return "slower"
        if self.below(1 / _LEAST_CHANGE):
            return "faster"
        within = self.above(1 / (1 + tolerance)) and self.below(1 + tolerance)
        return "same" if within else "inconclusive"


class Times(NamedTuple):
    """One side of many ratios. Each array has a row for each run and a column for each ratio."""

    time_ns: F64
    error_ns: F64  # the noise to expect of it, judging by its run alone
    rounding_ns: F64  # how far the timer's step may have moved it, either way
    doubtful_ns: F64  # how much of it may not be the program's own

    def divided(self, by: F64) -> "Times":
        return Times(*(values / by for values in self))


def median_run(values: F64) -> F64:
    """Of each column. It is one run's own figure: with an even number, the lower middle one."""
    return np.array(np.sort(values, axis=0)[(len(values) - 1) // 2])


def ratios_of(
    basis: str, base: Times, new: Times, chosen: Mask, cost_ns: F64, noise: float, risk: float
) -> dict[int, Ratio]:
    """For each `chosen` column. The last three arguments are those of `log_ratios`."""
    if not chosen.any():
        return {}
    columns = slice(None) if chosen.all() else chosen  # which spares a copy
    base, new = (Times(*(values[:, columns] for values in side)) for side in (base, new))
    old, young = (Samples(side.time_ns.clip(_LEAST_NS), side.error_ns) for side in (base, new))
    logs, margins = log_ratios(old, young, cost_ns[chosen].clip(1), noise, risk)

    # No number of runs removes rounding or doubt, so they widen the interval by their full size.
    (base_least, base_most), (new_least, new_most) = _bounds(base), _bounds(new)
    lows = np.exp(logs - margins) * new_least / base_most
    inverse_highs = np.exp(-logs - margins) * base_least / new_most

    base_ns, new_ns = median_run(base.time_ns), median_run(new.time_ns)
    ratios = new_ns.clip(_LEAST_NS) / base_ns.clip(_LEAST_NS)
    lows, inverse_highs = np.minimum(lows, ratios), np.minimum(inverse_highs, 1 / ratios)
    highs = 1 / np.where(inverse_highs > 0, inverse_highs, np.nan)
    figures = map(optional, (base_ns, new_ns, ratios, np.where(lows > 0, lows, np.nan), highs))
    rows = zip(np.flatnonzero(chosen).tolist(), *figures, strict=True)
    return {column: Ratio(basis, *row) for column, *row in rows}


def _bounds(side: Times) -> tuple[F64, F64]:
    """The least and the most that the true time may be, as multiples of the measured one."""
    time_ns = side.time_ns.clip(_LEAST_NS)
    rounding = (side.rounding_ns / time_ns).mean(axis=0)
    doubt = (side.doubtful_ns / time_ns).mean(axis=0)
    return (1 - rounding - doubt).clip(0), 1 + rounding
