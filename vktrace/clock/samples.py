"""Samples of a counter that may wrap, restart or hold garbage, and their unbroken segments."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import F64, I32, I64, U64, Mask, Table, column, firsts_of

MAX_DRIFT = 500e-6  # the most that NTP may slew the host clock; crystals differ by less
_LONGEST_GLITCH = 4  # runs of samples; a counter that stays off its course longer has restarted


@dataclass(eq=False)
class Samples(Table):
    """The counter showed `ticks` at some time from early_ns to late_ns.

    Times count from the run's first submit, so that floats hold them exactly.
    """

    ticks: U64 = column(np.uint64, 0)
    early_ns: F64 = column(np.float64)
    late_ns: F64 = column(np.float64)
    best_ns: F64 = column(np.float64)  # a calibration's likeliest time
    length_ticks: I64 = column(np.int64, 0)  # from a submission's first tick to its last
    queue: I32 = column(np.int32, 0)


@dataclass(frozen=True)
class Period:
    """The length of a tick, which at any moment is within the fraction `slack` of `ns`."""

    ns: float
    slack: float = MAX_DRIFT


@dataclass(frozen=True)
class Segments:
    """Samples in stretches with no restart."""

    samples: Samples
    segment: I64  # of each sample
    position: I64  # of each sample: ticks since its segment's first, with wraps undone
    first: I64  # of each segment: its first sample
    bits: int


def signed(difference: U64, bits: int) -> I64:
    """A difference modulo 2**bits, as the number nearest to zero."""
    spare = 64 - bits
    if not spare:
        return difference.view(np.int64)
    return (difference << np.uint64(spare)).view(np.int64) >> spare


def running_max(values: F64, segment: I64) -> F64:
    """The greatest value so far, starting afresh in each segment."""
    # Each segment is lifted above all before it, so that one pass serves them all.
    lift: F64 = np.abs(segment - segment[0]) * (np.ptp(values) + 1)
    return np.maximum.accumulate(values + lift) - lift


def floors(values: F64, time_ns: F64, segment: I64, slope: float) -> tuple[F64, F64]:
    """What lower bounds on a quantity imply elsewhere, if it changes by at most `slope`.

    The first result has the best bound from each point and the earlier ones; the second, from it
    and the later ones. The first is the greatest `values[i] - slope * (time - time_ns[i])`.
    """
    fall = time_ns * slope
    from_earlier = running_max(values + fall, segment) - fall
    from_later = running_max((values - fall)[::-1], segment[::-1])[::-1] + fall
    return from_earlier, from_later


def split(samples: Samples, bits: int, period: Period) -> Segments:
    """Drop glitches, cut at restarts and undo wraps. `samples` is not empty."""
    steps, linked = _link(samples, slice(-1), slice(1, None), bits, period)
    for width in range(1, _LONGEST_GLITCH + 1):
        edges = np.flatnonzero(np.concatenate(([True], ~linked, [True])))  # of runs of samples
        if len(edges) - 1 < width + 2:
            break
        samples = samples.take(~_glitches(samples, edges, width, bits, period))
        steps, linked = _link(samples, slice(-1), slice(1, None), bits, period)
    segment = np.concatenate(([0], np.cumsum(~linked)))
    position = np.concatenate(([0], np.cumsum(steps * linked)))
    first = firsts_of(segment)
    return Segments(samples, segment, position - position[first][segment], first, bits)


def _glitches(samples: Samples, edges: I64, width: int, bits: int, period: Period) -> Mask:
    """The samples in `width` runs that interrupt a counter, which then goes on as before.

    The two runs around them must link up, and hold more samples than they do.
    """
    start, stop = edges[1 : -width - 1], edges[width + 1 : -1]
    outer_start, outer_stop = edges[: -width - 2], edges[width + 2 :]
    outnumbered = 2 * (stop - start) < outer_stop - outer_start
    _, goes_on = _link(samples, start - 1, stop, bits, period)
    is_glitch = outnumbered & goes_on
    opened = np.zeros(len(samples), np.int64)
    opened[start[is_glitch]] += 1
    opened[stop[is_glitch]] -= 1
    return np.cumsum(opened).astype(np.bool_)


def _link(
    samples: Samples, earlier: I64 | slice, later: I64 | slice, bits: int, period: Period
) -> tuple[I64, Mask]:
    """The ticks between pairs of samples, and whether the host's clock bears them out."""
    # The ticks that the host's clock leaves room for, with a margin for drift and rounding.
    least = (samples.early_ns[later] - samples.late_ns[earlier]) / period.ns
    most = (samples.late_ns[later] - samples.early_ns[earlier]) / period.ns
    margin = 2 * period.slack * np.abs(most) + 2
    least, most = least - margin, most + margin
    in_order = samples.queue[later] == samples.queue[earlier]
    least[in_order & (least < 0)] = 0
    # Of all the counts that differ by whole wraps, take the nearest to the host's.
    expected = ((least + most) / 2).astype(np.int64)
    counted = samples.ticks[later] - samples.ticks[earlier]
    steps = expected + signed(counted - expected.view(np.uint64), bits)
    return steps, (least <= steps) & (steps <= most)
