"""The length of a tick: the driver's figure, checked against the host's clock."""

import math

import numpy as np

from vktrace.clock.samples import MAX_DRIFT, Period, Samples, signed
from vktrace.columns import F64

_PAIRS = 256  # compared at each distance
_QUORUM = 0.6  # of the pairs; the rest may straddle a restart or hold garbage
_WIDEST_RATIO = 1.5  # a period known less well than this gives no times worth showing
UNKNOWN = (0.0, math.inf)


def plausible(period_ns: float) -> bool:
    return 1e-3 <= period_ns <= 1e7


def measure(samples: Samples, bits: int, guess_ns: float) -> tuple[float, float]:
    """The least and greatest mean period that the samples allow.

    Ever more distant pairs narrow the range, until most straddle a restart or a wrap.
    """
    low, high = UNKNOWN
    wrap_ns = 2.0**bits * (guess_ns if plausible(guess_ns) else 1.0)
    lag = 1
    while lag < len(samples):
        lows, highs, telling = _ranges_of_pairs(samples, lag, bits, wrap_ns)
        lag *= 2
        if not telling:
            continue
        if not len(lows):  # time passed, and the counter did not
            break
        # Medians, since a pair with a bad tick would put an extreme anywhere.
        middle = (len(lows) - 1) // 2
        new_low = max(low, float(np.sort(lows)[middle]))
        new_high = min(high, float(np.sort(highs)[-1 - middle]))
        agree = (lows <= new_high * (1 + MAX_DRIFT)) & (highs >= new_low * (1 - MAX_DRIFT))
        if new_low > new_high or agree.sum() < _QUORUM * telling:
            break
        low, high = new_low, new_high
        if high < 2 * low:
            wrap_ns = 2.0**bits * low
    return low, high


def _ranges_of_pairs(samples: Samples, lag: int, bits: int, wrap_ns: float) -> tuple[F64, F64, int]:
    """The least and greatest period for pairs `lag` apart over which the counter advanced.

    Also the number of pairs that tell anything, with those over which it failed to.
    """
    pairs = len(samples) - lag
    earlier = np.arange(0, pairs, pairs // _PAIRS + 1)
    later = earlier + lag
    shortest_ns = samples.early_ns[later] - samples.late_ns[earlier]
    longest_ns = samples.late_ns[later] - samples.early_ns[earlier]
    steps = signed(samples.ticks[later] - samples.ticks[earlier], bits)
    telling = (longest_ns < wrap_ns / 2) & ((steps > 1) | (shortest_ns > 0))
    advanced = telling & (steps > 1)
    # Either tick may have been about to change, so the count is unsure by one.
    lows = shortest_ns[advanced] / (steps[advanced] + 1.0)
    highs = longest_ns[advanced] / (steps[advanced] - 1.0)
    return lows, highs, int(telling.sum())


def choose(reported_ns: float, low: float, high: float) -> Period | None:
    """The reported period if the measured range allows it, or else the measured one."""
    allowed = low <= reported_ns * (1 + MAX_DRIFT) and reported_ns * (1 - MAX_DRIFT) <= high
    if allowed and plausible(reported_ns):
        return Period(reported_ns)
    middle = (low + high) / 2
    if high <= low * _WIDEST_RATIO and plausible(middle):
        return Period(middle, (high - middle) / middle + MAX_DRIFT)
    return None
