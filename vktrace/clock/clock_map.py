"""A piecewise linear map from ticks to host time, with its error at every point."""

from dataclasses import dataclass

import numpy as np

from vktrace.clock.samples import Segments, signed
from vktrace.columns import F64, I64, U64, Mask, firsts_of, lasts_of

_MARGIN_NS = 1e6  # the map reaches this far past the run, for ticks that need clamping


@dataclass(frozen=True)
class Run:
    """When a device's work ran. Times in a map count from origin_ns, its first submit."""

    origin_ns: int
    length_ns: int
    longest_wait_ns: int


@dataclass(frozen=True)
class Knots:
    """The points that a map joins, in order. Every segment has one at least."""

    segment: I64
    position: I64
    host_ns: F64
    error_ns: F64
    growth: F64  # of the error, for each ns from the nearer knot, between this knot and the next


@dataclass(frozen=True)
class Tails:
    """How a map goes on before (row 0) and after (row 1) the knots of each segment."""

    period_ns: F64
    growth: F64


def tail_lengths_ns(segments: Segments, knots: Knots, run: Run) -> F64:
    """A restart's moment is unknown, so each segment reaches well into its neighbours."""
    opens_ns = segments.samples.early_ns[segments.first]
    earliest_ns = np.append(0, opens_ns[:-1])
    latest_ns = np.append(opens_ns[1:] + run.longest_wait_ns, run.length_ns)
    before_ns = knots.host_ns[firsts_of(knots.segment)] - earliest_ns
    after_ns = latest_ns - knots.host_ns[lasts_of(knots.segment)]
    return np.maximum([before_ns, after_ns], 0.0)


class ClockMap:
    """Segments lie end to end on one axis of ticks, so one interpolation serves them all."""

    def __init__(self, segments: Segments, knots: Knots, tails: Tails, run: Run) -> None:
        self.bits = segments.bits
        self.origin_ns = run.origin_ns
        self.opens_ns = segments.samples.early_ns[segments.first]
        # Arrays of two rows hold each segment's start in row 0, and its end in row 1.
        edges = np.array([firsts_of(knots.segment), lasts_of(knots.segment)])

        # A tail goes on from each edge knot to a tip, past which no tick is of this segment.
        reach_ns = tail_lengths_ns(segments, knots, run) * (1 + 2 * tails.growth)
        reach_ns += _MARGIN_NS + 2 * knots.error_ns[edges]
        reach = np.ceil(np.clip(reach_ns / tails.period_ns, 0, 2.0**61)).astype(np.int64)
        reach[0] *= -1
        tips = knots.position[edges] + reach

        # Each segment moves along the axis to just after the one before it.
        shift = np.cumsum(tips[1] - tips[0] + 1) - tips[1]
        self._zero_tick = segments.samples.ticks[segments.first] - shift.view(np.uint64)
        self._lowest, self._highest = tips + shift

        tip_places = np.stack((edges[0], edges[1] + 1), axis=1).ravel()

        def with_tips(at_knots: F64 | I64, at_tips: F64 | I64) -> F64:
            return np.insert(at_knots.astype(np.float64), tip_places, at_tips.T.ravel())

        self._axis = with_tips(knots.position + shift[knots.segment], tips + shift)
        self._host_ns = with_tips(knots.host_ns, knots.host_ns[edges] + reach * tails.period_ns)

        # Segments overlap in host time. Lifted clear of each other, they can be read backwards.
        self._lift_ns = np.ptp(self._host_ns) + run.length_ns
        segment = with_tips(knots.segment, knots.segment[edges])
        self._lifted_ns = self._host_ns + segment * self._lift_ns

        # The error grows from each knot, so it peaks midway between two, and at each tip.
        error_ns = with_tips(knots.error_ns, knots.error_ns[edges] + reach_ns * tails.growth)
        growth = knots.growth.copy()
        growth[edges[1]] = 0  # a tail's growth is in its tip's error already
        half_gap_ns = np.diff(self._host_ns) / 2
        self._error_axis = _with_midpoints(self._axis)
        self._error_ns = _with_midpoints(error_ns)
        self._error_ns[1::2] += with_tips(growth, np.zeros_like(reach))[:-1] * half_gap_ns

        self.covered_ticks = float(np.diff(knots.position[edges], axis=0).sum())
        self.covered_ns = float(np.diff(knots.host_ns[edges], axis=0).sum())
        self.covered_error_ns = float(knots.error_ns[edges].sum())
        self.period_ns = float(tails.period_ns.mean())

    def segment_at(self, host_ns: F64) -> I64:
        return np.maximum(np.searchsorted(self.opens_ns, host_ns, "right") - 1, 0)

    def position_at(self, host_ns: F64, segment: I64 | int) -> I64:
        """Roughly where on the axis a segment's counter stood at a time."""
        lifted_ns = host_ns + segment * self._lift_ns
        return np.interp(lifted_ns, self._lifted_ns, self._axis).astype(np.int64)

    def position_of(self, ticks: U64, segment: I64 | int, near: I64 | int, bits: int) -> I64:
        """Where ticks lie on the axis, taking the wrap that is nearest to `near`."""
        tick_at_near = (self._zero_tick[segment].view(np.int64) + near).view(np.uint64)
        return near + signed(ticks - tick_at_near, bits)

    def times(self, position: I64, segment: I64 | int) -> tuple[F64, F64, Mask]:
        """Host times, their errors, and whether each position is in its segment at all."""
        inside = (self._lowest[segment] <= position) & (position <= self._highest[segment])
        on_axis = position.astype(np.float64)
        host_ns = np.interp(on_axis, self._axis, self._host_ns)
        return host_ns, np.interp(on_axis, self._error_axis, self._error_ns), inside

    def drift_ppm(self, reported_ns: float) -> float:
        """How fast the device's clock ran, or 0 if the map's errors could explain it."""
        gained_ns = self.covered_ticks * reported_ns - self.covered_ns
        shown = self.covered_ns > 0 and abs(gained_ns) > self.covered_error_ns
        return gained_ns / self.covered_ns * 1e6 if shown else 0.0


def _with_midpoints(values: F64) -> F64:
    """The values, with the mean of each two neighbours between them."""
    doubled = np.repeat(values, 2)
    return (doubled[:-1] + doubled[1:]) / 2
