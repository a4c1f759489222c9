"""A clock map from one fact: work runs between its submit and the wait that saw it end."""

import numpy as np

from vktrace.clock.clock_map import ClockMap, Knots, Run, Tails
from vktrace.clock.model import Bounds
from vktrace.clock.samples import (
    MAX_DRIFT,
    Period,
    Samples,
    Segments,
    floors,
    signed,
    split,
    starts_of,
)
from vktrace.columns import F64, I32, I64, U64, Mask

_MOST_SAMPLES = 1 << 14
_WANDERS = (5e-6, 20e-6, 80e-6, 320e-6)  # changes of rate, tried until the bounds agree
_WANDER_SAFETY = 4
_POINTS_OF_REACH = 48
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
    room = (late_ns - early_ns) / least_period_ns + 1
    first, span = np.zeros(len(rows), np.uint64), np.full(len(rows), -1)
    for head, tail in _INSETS:
        todo = np.flatnonzero((span < 0) & (stop - start > head + tail))
        one, other = ticks[start[todo] + head], ticks[stop[todo] - 1 - tail]
        apart = signed(other - one, bits)
        fits = (one != 0) & (other != 0) & (np.abs(apart.astype(np.float64)) <= room[todo])
        first[todo[fits]] = np.where(apart < 0, other, one)[fits]
        span[todo[fits]] = np.abs(apart[fits])
    samples = Samples.of(
        len(rows),
        ticks=first,
        early_ns=early_ns,
        late_ns=late_ns,
        span_ticks=span,
        queue=bounds.queue[rows],
    )
    return samples.take(span >= 0)


def fit_submissions(samples: Samples, bits: int, period: Period, run: Run) -> ClockMap | None:
    if not len(samples):
        return None
    segments = split(samples, bits, period)
    # A segment of one instant, or of the last run's ticks again, is garbage and no restart.
    kept, first = segments.samples, segments.first
    lone = first[np.diff(first, append=len(kept)) == 1]
    stale = (kept.ticks[lone] == kept.ticks[lone - 1]) & (lone > 0) & ~np.isin(lone - 1, lone)
    garbage = lone[(kept.span_ticks[lone] == 0) | stale]
    if len(garbage) == len(kept):
        return None
    if len(garbage):
        segments = split(kept.take(np.delete(np.arange(len(kept)), garbage)), bits, period)
    return _between_bounds(segments, period, run)


def _between_bounds(segments: Segments, period: Period, run: Run) -> ClockMap:
    """Bound the offset between the clocks at every point, and take the middle."""
    samples, steepest = segments.samples, period.slack + MAX_DRIFT
    position = np.stack((segments.position, segments.position + samples.span_ticks), 1).ravel()
    order = np.lexsort((position, np.repeat(segments.segment, 2)))
    position, sample = position[order], order // 2
    segment = segments.segment[sample]
    line_ns = position * period.ns + samples.early_ns[segments.first][segment]
    low = samples.early_ns[sample] - line_ns - period.ns
    high = samples.late_ns[sample] - line_ns + period.ns

    def corridor(slope: float) -> tuple[F64, F64]:
        floor = np.maximum(*floors(low, line_ns, segment, slope))
        return floor, -np.maximum(*floors(-high, line_ns, segment, slope))

    def open_at(slope: float) -> bool:
        floor, ceiling = corridor(slope)
        return bool((floor <= ceiling).all())

    if not open_at(steepest):
        for slope in (100 * steepest, 10 * steepest, steepest):  # the worst go first
            sound = ~_contradicted(low, high, line_ns, segment, slope)
            sound |= ~np.logical_or.reduceat(sound, starts_of(segment))[segment]
            position, segment, line_ns = position[sound], segment[sound], line_ns[sound]
            low, high = low[sound], high[sound]
    tilt, doubt = _mean_slope(low, high, line_ns, segment, period.slack)
    gained_ns = position * period.ns * tilt
    line_ns, low, high = line_ns + gained_ns, low - gained_ns, high - gained_ns
    wander = next((wander for wander in _WANDERS if open_at(doubt + wander)), steepest)
    # Loose bounds would hide a change of rate, and lose little by allowing for one.
    floor, ceiling = corridor(doubt + wander)
    hidden = np.mean(ceiling - floor) * len(low) / max(run.length_ns, 1) / _POINTS_OF_REACH
    slope = min(doubt + max(_WANDER_SAFETY * wander, min(float(hidden), _WANDERS[-1])), steepest)
    floor, ceiling = corridor(slope)
    shut = floor > ceiling  # a jump too small to tell from a wait: only a row's own bounds hold
    offset = (floor + ceiling) / 2
    floor, ceiling = np.where(shut, low, floor), np.where(shut, high, ceiling)

    def error_of(offset: F64) -> F64:
        return np.maximum(offset - floor, ceiling - offset)

    # One offset for a whole segment leaves durations as the device counted them.
    first = starts_of(segment)
    least, most = np.maximum.reduceat(low, first), np.minimum.reduceat(high, first)
    steady = ((least + most) / 2)[segment]
    as_good = np.maximum.reduceat(error_of(steady), first) <= 1.25 * error_of(offset).max()
    offset = np.where(((least <= most) & as_good)[segment], steady, offset)

    growth = np.full(len(offset), 2 * slope)
    knots = Knots(segment, position, line_ns + offset, error_of(offset), growth)
    shape = (2, len(first))
    return ClockMap(
        segments, knots, Tails(np.full(shape, period.ns * (1 + tilt)), np.full(shape, slope)), run
    )


def _mean_slope(
    low: F64, high: F64, time_ns: F64, segment: I64, slack: float
) -> tuple[float, float]:
    """The offset's slope and its doubt, from the two ends of the segment with the most points."""
    points = np.flatnonzero(segment == np.bincount(segment).argmax())
    time_ns, low, high = time_ns[points], low[points], high[points]
    third_ns = (time_ns[-1] - time_ns[0]) / 3
    if not third_ns:
        return 0.0, slack
    head, tail = time_ns <= time_ns[0] + third_ns, time_ns >= time_ns[-1] - third_ns

    def steepest(low: F64, high: F64) -> float:
        slope = slack
        for _ in range(4):  # each round finds the pair that most contradicts the last slope
            start = np.where(head, low - slope * time_ns, -np.inf).argmax()
            end = np.where(tail, high - slope * time_ns, np.inf).argmin()
            slope = min(slope, (high[end] - low[start]) / (time_ns[end] - time_ns[start]))
        return max(float(slope), -slack)

    least, most = -steepest(-high, -low), steepest(low, high)
    middle = 0.0 if least <= 0 <= most else (least + most) / 2
    return middle, max(abs(most - middle), abs(least - middle))


def _contradicted(low: F64, high: F64, time_ns: F64, segment: I64, slope: float) -> Mask:
    """Points at odds with both the earlier and the later ones. Their victims have one side."""
    starts = np.diff(segment, prepend=-1) != 0
    ends = np.roll(starts, -1)
    wrong = np.zeros(len(low), np.bool_)
    for bound, opposite in ((low, high), (-high, -low)):
        earlier, later = (floor > opposite for floor in floors(bound, time_ns, segment, slope))
        wrong |= (earlier & (later | ends)) | (later & starts)
    return wrong
