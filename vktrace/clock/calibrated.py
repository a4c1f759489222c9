"""A clock map through the tightest calibrations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vktrace.clock.clock_map import ClockMap, Knots, Run, Tails, tail_lengths_ns
from vktrace.clock.model import Readings
from vktrace.clock.samples import Period, Samples, Segments, floors, split
from vktrace.columns import F64, I64, Mask, firsts_of, lasts_of

# How a clock's rate may change unseen. An H200's moved by 0.1 ppm in 45 s.
_WANDER_PER_NS = 0.2e-6 / 1e9
_MOST_WANDER = 400e-6
_UNCHECKED_WANDER = 20  # times as much
_WORTH_OF_NEARNESS = 0.3e-6  # a reading this much looser for each ns nearer is as good
_CALM_SLOPE = 50e-6  # knots stand so far apart that their errors tilt the map by no more
_STEEPEST_SLOPE = 1e-3  # the same, for knots that the map cannot do without
_TAIL_BASELINE_NS = 2e9
_REFITS = 3
_AS_TIGHT = 1.1  # errors within this factor of each other count as equal
_AS_TIGHT_NS = 100  # and so do those this close
_MUCH_LOOSER = 1.2
_ENOUGH_FOR_SCATTER = 8


def reading_samples(readings: Readings, origin_ns: int) -> Samples:
    """Each reading's time: the driver's, within its deviation, or else the call's bracket."""
    readings = readings.take(readings.before_ns <= readings.after_ns)
    before, after, host = (
        (times - origin_ns).astype(np.float64)
        for times in (readings.before_ns, readings.after_ns, readings.host_ns)
    )
    stated = (readings.host_ns != 0) & (before <= host) & (host <= after)
    best = np.where(stated, host, (before + after) / 2)
    deviation = np.where(stated, readings.deviation_ns, np.inf)
    exact = deviation <= 1
    deviation[exact] = _scatter_ns(readings.ticks[exact].view(np.int64), best[exact])
    early, late = np.maximum(before, best - deviation), np.minimum(after, best + deviation)
    return Samples.of(len(best), ticks=readings.ticks, early_ns=early, late_ns=late, best_ns=best)


def _scatter_ns(ticks: I64, host_ns: F64) -> float:
    """How far readings that claim to be exact stray from the line between their neighbours."""
    if len(ticks) < _ENOUGH_FOR_SCATTER:
        return np.inf
    # Where each reading stands between its two neighbours, from 0 to 1.
    share = (ticks[1:-1] - ticks[:-2]) / np.maximum(ticks[2:] - ticks[:-2], 1)
    strays = host_ns[1:-1] - host_ns[:-2] - share * (host_ns[2:] - host_ns[:-2])
    return 1 + 6 * float(np.median(np.abs(strays)))  # five standard deviations of normal noise


def fit_readings(samples: Samples, bits: int, period: Period, run: Run) -> ClockMap:
    segments = split(samples, bits, period)
    samples, segment = segments.samples, segments.segment
    host_ns = samples.best_ns
    error_ns = np.maximum(host_ns - samples.early_ns, samples.late_ns - host_ns) + period.ns

    def through(rows: I64) -> ClockMap:
        return _join(segments, rows, error_ns[rows], period, run)

    def tightest(worth_of_nearness: float) -> Mask:
        """The readings that no other beats, once that other's distance is counted against it."""
        best_ns: F64 = -np.maximum(*floors(-error_ns, host_ns, segment, worth_of_nearness))
        return error_ns <= _AS_TIGHT * best_ns + _AS_TIGHT_NS

    tight, no_outlier = tightest(_WORTH_OF_NEARNESS), tightest(2 * _CALM_SLOPE)
    # Wild times cost the floats their precision, and every segment needs a knot all the same.
    any_tight = np.logical_or.reduceat(tight, segments.first)
    tight |= ~any_tight[segment]
    rows = _spread(np.flatnonzero(tight), segment, host_ns, error_ns, _CALM_SLOPE)
    clock = through(rows)

    # A reading left out comes back if the map misses it, or is much less sure than it is.
    for _ in range(_REFITS):
        near = clock.position_at(host_ns, segment)
        position = clock.position_of(samples.ticks, segment, near, bits)
        mapped_ns, mapped_error_ns = clock.times(position, segment)[:2]
        map_is_surer = error_ns > _AS_TIGHT * mapped_error_ns
        allowed_ns = error_ns + np.where(map_is_surer, mapped_error_ns, 0)
        missed = np.abs(mapped_ns - host_ns) > allowed_ns
        reading_is_surer = mapped_error_ns > _MUCH_LOOSER * error_ns
        needed = (missed | reading_is_surer) & no_outlier
        if not needed.any():
            break
        needed[rows] = True
        rows = _spread(np.flatnonzero(needed), segment, host_ns, error_ns, _STEEPEST_SLOPE)
        clock = through(rows)
    return clock


def _spread(rows: I64, segment: I64, host_ns: F64, error_ns: F64, slope: float) -> I64:
    """Drop the looser of two neighbours until their errors cannot tilt a piece past `slope`."""
    parity = 0
    while True:
        errors = error_ns[rows]
        close = errors[1:] + errors[:-1] > slope * np.diff(host_ns[rows])
        close &= np.diff(segment[rows]) == 0
        if not close.any():
            return rows
        # Each round takes every other pair, so that no reading is in two.
        left = 2 * np.flatnonzero(close[parity::2]) + parity
        looser = np.where(errors[left + 1] >= errors[left], left + 1, left)
        rows = np.delete(rows, looser)
        parity ^= 1


class _Chords(NamedTuple):
    """Straight lines between pairs of knots."""

    period_ns: F64
    doubt: F64  # the fraction by which the knots' errors may have put that period wrong


def _join(segments: Segments, rows: I64, error_ns: F64, period: Period, run: Run) -> ClockMap:
    """The map that has a knot at each of these readings."""
    segment, host_ns = segments.segment[rows], segments.samples.best_ns[rows]
    knots = Knots(segment, segments.position[rows], host_ns, error_ns, np.zeros(len(rows)))
    each = np.arange(len(rows))
    previous, following = np.maximum(each - 1, 0), np.minimum(each + 1, each[-1])
    before, after = _chords(knots, previous, each, period), _chords(knots, each, following, period)
    bend = _turn(before, after, period)

    # Between two knots, the rate may stray as far as it is seen to at either, and then wander.
    # With two knots alone, a segment cannot show how much its rate changes.
    unchecked = np.where(np.bincount(segment)[segment] == 2, _UNCHECKED_WANDER, 1)
    wander = _wander((host_ns[following] - host_ns) * unchecked)
    knots = replace(knots, growth=np.maximum(bend, bend[following]) + wander)
    tails = _tails(knots, bend, tail_lengths_ns(segments, knots, run), period)
    return ClockMap(segments, knots, tails, run)


def _tails(knots: Knots, bend: F64, lengths_ns: F64, period: Period) -> Tails:
    """Past its edge, a segment keeps the rate of the baseline just inside, if that is known."""
    first, last = firsts_of(knots.segment), lasts_of(knots.segment)
    edges = np.array([first, last])
    baseline_ends = [
        np.searchsorted(knots.host_ns, knots.host_ns[first] + _TAIL_BASELINE_NS),
        np.searchsorted(knots.host_ns, knots.host_ns[last] - _TAIL_BASELINE_NS) - 1,
    ]
    baseline = _chords(knots, edges, np.clip(baseline_ends, first, last), period)

    # The rate is in doubt by the knots' errors, the changes seen near the edge, and wander.
    neighbours = np.clip([first + 1, last - 1], first, last)
    edge_turn = _turn(baseline, _chords(knots, edges, neighbours, period), period)
    doubt = baseline.doubt + 2 * (edge_turn + bend[neighbours])
    doubt += _wander(lengths_ns + _TAIL_BASELINE_NS)
    measured = doubt < period.slack
    return Tails(np.where(measured, baseline.period_ns, period.ns), np.minimum(doubt, period.slack))


def _chords(knots: Knots, one: I64, other: I64, period: Period) -> _Chords:
    """A pair across a restart, or of one knot twice, shows nothing: its doubt is infinite."""
    ticks = knots.position[other] - knots.position[one]
    real = (knots.segment[one] == knots.segment[other]) & (ticks != 0)
    elapsed_ns = np.where(real, knots.host_ns[other] - knots.host_ns[one], period.ns)
    doubt = (knots.error_ns[one] + knots.error_ns[other]) / np.abs(elapsed_ns)
    return _Chords(elapsed_ns / np.where(real, ticks, 1), np.where(real, doubt, np.inf))


def _turn(one: _Chords, other: _Chords, period: Period) -> F64:
    """The change of rate between two chords that their errors do not explain."""
    change = np.abs(one.period_ns - other.period_ns) / period.ns
    return np.maximum(change - one.doubt - other.doubt, 0)


def _wander(duration_ns: F64) -> F64:
    """The fraction by which a rate may change unseen in so long."""
    return np.clip(duration_ns * _WANDER_PER_NS, 0, _MOST_WANDER)
