"""A clock map through the tightest calibrations."""

import numpy as np

from vktrace.clock.clock_map import ClockMap, Knots, Run, Tails, tail_lengths_ns
from vktrace.clock.model import Readings
from vktrace.clock.samples import Period, Samples, Segments, ends_of, floors, split, starts_of
from vktrace.columns import F64, I64, Mask

# How a clock's rate may change unseen. An H200's moved by 0.1 ppm in 45 s.
_WANDER_PER_NS = 0.2e-6 / 1e9
_MOST_WANDER = 400e-6
_UNCHECKED_WANDER = 20  # times as much
_WORTH_OF_NEARNESS = 0.3e-6  # a reading this much looser for each ns nearer is as good
_CALM_SLOPE = 50e-6  # knots stand so far apart that their errors tilt the map by no more
_STEEPEST_SLOPE = 1e-3  # the same, for knots that the map cannot do without
_TAIL_BASELINE_NS = 2e9
_REFITS = 3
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
        best_ns: F64 = -np.maximum(*floors(-error_ns, host_ns, segment, worth_of_nearness))
        return error_ns <= 1.1 * best_ns + 100

    tight, no_outlier = tightest(_WORTH_OF_NEARNESS), tightest(2 * _CALM_SLOPE)
    # Wild times cost the floats their precision, and every segment needs a knot all the same.
    tight |= ~np.logical_or.reduceat(tight, segments.first)[segment]
    rows = _spread(np.flatnonzero(tight), segment, host_ns, error_ns, _CALM_SLOPE)
    clock = through(rows)

    # A reading left out comes back if the map misses it, or is much less sure than it is.
    for _ in range(_REFITS):
        near = clock.position_at(host_ns, segment)
        position = clock.position_of(samples.ticks, segment, near, bits)
        mapped_ns, mapped_error_ns = clock.times(position, segment)[:2]
        allowed_ns = error_ns + np.where(error_ns > 1.1 * mapped_error_ns, mapped_error_ns, 0)
        needed = (np.abs(mapped_ns - host_ns) > allowed_ns) | (mapped_error_ns > 1.2 * error_ns)
        needed &= no_outlier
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
        pairs = 2 * np.flatnonzero(close[parity::2]) + parity
        rows = np.delete(rows, pairs + (errors[pairs + 1] >= errors[pairs]))
        parity ^= 1


def _join(segments: Segments, rows: I64, error_ns: F64, period: Period, run: Run) -> ClockMap:
    segment, position = segments.segment[rows], segments.position[rows]
    host_ns = segments.samples.best_ns[rows]

    def chord(one: I64, other: I64) -> tuple[F64, F64]:
        """The period between knots, and the fraction by which it may be wrong."""
        ticks = position[other] - position[one]
        real = (segment[one] == segment[other]) & (ticks != 0)
        elapsed_ns = np.where(real, host_ns[other] - host_ns[one], period.ns)
        doubt = (error_ns[one] + error_ns[other]) / np.abs(elapsed_ns)
        return elapsed_ns / np.where(real, ticks, 1), np.where(real, doubt, np.inf)

    def turn(one: tuple[F64, F64], other: tuple[F64, F64]) -> F64:
        """The change of rate between two chords that their errors do not explain."""
        return np.maximum(np.abs(one[0] - other[0]) / period.ns - one[1] - other[1], 0)

    knot = np.arange(len(rows))
    previous, following = np.maximum(knot - 1, 0), np.minimum(knot + 1, knot[-1])
    bend = turn(chord(previous, knot), chord(knot, following))
    # With two knots alone, a segment cannot show how much its rate changes.
    unchecked = np.where(np.bincount(segment)[segment] == 2, _UNCHECKED_WANDER, 1)
    wander = _wander((host_ns[following] - host_ns) * unchecked)
    growth = np.maximum(bend, bend[following]) + wander
    knots = Knots(segment, position, host_ns, error_ns, growth)

    first, last = starts_of(segment), ends_of(segment)
    edges = np.array([first, last])
    inwards = np.array([[1], [-1]])
    baseline_end = np.searchsorted(host_ns, host_ns[edges] + inwards * _TAIL_BASELINE_NS)
    tail = chord(edges, np.clip(baseline_end - [[0], [1]], first, last))
    neighbour = np.clip(edges + inwards, first, last)
    doubt = tail[1] + 2 * (turn(tail, chord(edges, neighbour)) + bend[neighbour])
    doubt += _wander(tail_lengths_ns(segments, knots, run) + _TAIL_BASELINE_NS)
    measured = doubt < period.slack
    tails = Tails(np.where(measured, tail[0], period.ns), np.minimum(doubt, period.slack))
    return ClockMap(segments, knots, tails, run)


def _wander(duration_ns: F64) -> F64:
    return np.clip(duration_ns * _WANDER_PER_NS, 0, _MOST_WANDER)
