"""A clock map from one fact: work runs between its submit and the wait that saw it end."""

import numpy as np

from vktrace.clock.clock_map import ClockMap, Knots, Run, Tails
from vktrace.clock.corridor import Corridor, Points
from vktrace.clock.model import Bounds
from vktrace.clock.samples import MAX_DRIFT, Period, Samples, Segments, signed, split
from vktrace.columns import ABSENT, F64, I32, I64, U64, Mask, firsts_of

_MOST_SAMPLES = 1 << 14
_WANDERS = (5e-6, 20e-6, 80e-6, 320e-6)  # changes of rate, tried until the bounds agree
_WANDER_SAFETY = 4  # the least wander that fits says only what the rate did at least
_POINTS_OF_REACH = 48  # a bound should still count this many points away
_STEADY_COST = 1.25  # the factor by which the error may grow for the sake of exact durations
# Ticks to pass over at the start and at the end of a submission, in case they are bad.
_INSETS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 2), (4, 4), (16, 16), (256, 256))


def spread_rows(bounds: Bounds, rows: slice) -> I64:
    """A queue's rows; of very many, those evenly spread by number and by time."""
    count = rows.stop - rows.start
    if count <= _MOST_SAMPLES:
        return np.arange(rows.start, rows.stop)
    submit_ns = bounds.submit_ns[rows]
    moments = np.linspace(submit_ns[0], submit_ns[-1], _MOST_SAMPLES).astype(np.int64)
    picked = np.zeros(count + 1, np.bool_)
    picked[np.searchsorted(submit_ns, moments)] = True
    picked[:: count // _MOST_SAMPLES] = picked[count - 1] = True
    spread: I64 = np.arange(rows.start, rows.stop)[picked[:count]]
    return spread


def submission_samples(
    ticks: U64, submission: I32, bounds: Bounds, rows: I64, least_period_ns: float, origin_ns: int
) -> Samples:
    """The first and last believable tick of each row that has them, in the order submitted."""
    rows = rows[np.argsort(bounds.submit_ns[rows], kind="stable")].astype(submission.dtype)
    start, stop = np.searchsorted(submission, rows), np.searchsorted(submission, rows, "right")
    bits = int(bounds.valid_bits[rows[0]])
    early_ns, late_ns = bounds.submit_ns[rows] - origin_ns, bounds.seen_ns[rows] - origin_ns
    room_ticks = (late_ns - early_ns) / least_period_ns + 1
    first, length = np.zeros(len(rows), np.uint64), np.full(len(rows), ABSENT)
    for head, tail in _INSETS:
        todo = np.flatnonzero((length == ABSENT) & (stop - start > head + tail))
        one, other = ticks[start[todo] + head], ticks[stop[todo] - 1 - tail]
        apart = signed(other - one, bits)
        # Two ticks are believed if both were written, and the bounds have room for them.
        fits = (one != 0) & (other != 0) & (np.abs(apart.astype(np.float64)) <= room_ticks[todo])
        first[todo[fits]] = np.where(apart < 0, other, one)[fits]
        length[todo[fits]] = np.abs(apart[fits])
    samples = Samples.of(
        len(rows),
        ticks=first,
        early_ns=early_ns,
        late_ns=late_ns,
        length_ticks=length,
        queue=bounds.queue[rows],
    )
    return samples.take(length != ABSENT)


def fit_submissions(samples: Samples, bits: int, period: Period, run: Run) -> ClockMap | None:
    if not len(samples):
        return None
    segments = split(samples, bits, period)
    garbage = _garbage(segments)
    if garbage.all():
        return None
    if garbage.any():
        segments = split(segments.samples.take(~garbage), bits, period)
    return _between_bounds(segments, period, run)


def _garbage(segments: Segments) -> Mask:
    """Samples that would each be a segment alone, and are more likely bad than a restart.

    Such a one is a single instant, or repeats the ticks of a sound sample just before it.
    """
    samples = segments.samples
    is_alone = np.bincount(segments.segment)[segments.segment] == 1
    is_stale = np.zeros(len(samples), np.bool_)
    is_stale[1:] = (samples.ticks[1:] == samples.ticks[:-1]) & ~is_alone[:-1]
    garbage: Mask = is_alone & ((samples.length_ticks == 0) | is_stale)
    return garbage


def _between_bounds(segments: Segments, period: Period, run: Run) -> ClockMap:
    """Bound the offset between the clocks at every point, and take the middle."""
    steepest = period.slack + MAX_DRIFT
    points = _consistent(Points.of(segments, period.ns), steepest)
    # With the mean drift taken out, only changes of rate are left to widen the corridor.
    drift, drift_doubt = points.mean_slope(period.slack)
    points = points.with_guess_moved(points.position * period.ns * drift)
    slope = _slope_to_allow(points, drift_doubt, steepest, run)
    offset_ns, error_ns = _estimate(points, slope)

    # Between two knots the truth and the map may part, each at that slope.
    growth = np.full(len(offset_ns), 2 * slope)
    knots = Knots(points.segment, points.position, points.guess_ns + offset_ns, error_ns, growth)
    both_ends = (2, len(segments.first))
    tails = Tails(np.full(both_ends, period.ns * (1 + drift)), np.full(both_ends, slope))
    return ClockMap(segments, knots, tails, run)


def _consistent(points: Points, steepest: float) -> Points:
    """Without the points that no clock could have given."""
    if not points.corridor(steepest).is_open:
        for slope in (100 * steepest, 10 * steepest, steepest):  # the worst go first
            points = points.without_contradicted(slope)
    return points


def _slope_to_allow(points: Points, drift_doubt: float, steepest: float, run: Run) -> float:
    """How fast the offset is taken to change. A lower slope gives a narrower corridor."""
    fitting = (wander for wander in _WANDERS if points.corridor(drift_doubt + wander).is_open)
    shown_wander = next(fitting, steepest)
    # Loose bounds would hide a change of rate, and lose little by allowing for one.
    corridor = points.corridor(drift_doubt + shown_wander)
    mean_width_ns = float(np.mean(corridor.ceiling_ns - corridor.floor_ns))
    reach_ns = _POINTS_OF_REACH * max(run.length_ns, 1) / len(points.position)
    hidden_wander = min(mean_width_ns / reach_ns, _WANDERS[-1])
    return min(drift_doubt + max(_WANDER_SAFETY * shown_wander, hidden_wander), steepest)


def _estimate(points: Points, slope: float) -> tuple[F64, F64]:
    """The offset at each point, and its error."""
    floor_ns, ceiling_ns = points.corridor(slope)
    middle_ns = (floor_ns + ceiling_ns) / 2
    # The corridor shuts at a jump too small to tell from a wait. Only a point's own bounds hold.
    shut = floor_ns > ceiling_ns
    corridor = Corridor(
        np.where(shut, points.low_ns, floor_ns), np.where(shut, points.high_ns, ceiling_ns)
    )

    # One offset for a whole segment leaves durations as the device counted them.
    first = firsts_of(points.segment)
    least_ns = np.maximum.reduceat(points.low_ns, first)
    most_ns = np.minimum.reduceat(points.high_ns, first)
    steady_ns = ((least_ns + most_ns) / 2)[points.segment]
    steady_error_ns = np.maximum.reduceat(corridor.error_ns(steady_ns), first)
    as_good = steady_error_ns <= _STEADY_COST * corridor.error_ns(middle_ns).max()
    is_steady = (least_ns <= most_ns) & as_good
    offset_ns = np.where(is_steady[points.segment], steady_ns, middle_ns)
    return offset_ns, corridor.error_ns(offset_ns)
