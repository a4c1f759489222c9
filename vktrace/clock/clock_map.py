"""A piecewise linear map from ticks to host time, with its error at every point."""

from dataclasses import dataclass

import numpy as np

from vktrace.clock.samples import Segments, ends_of, signed, starts_of
from vktrace.columns import F64, I64, U64, Mask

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
    opens = segments.samples.early_ns[segments.first]
    before = knots.host_ns[starts_of(knots.segment)] - np.append(0, opens[:-1])
    closes = np.append(opens[1:] + run.longest_wait_ns, run.length_ns)
    after = closes - knots.host_ns[ends_of(knots.segment)]
    return np.maximum([before, after], 0.0)


class ClockMap:
    """Segments lie end to end on one axis of ticks, so one interpolation serves them all."""

    def __init__(self, segments: Segments, knots: Knots, tails: Tails, run: Run) -> None:
        self.bits = segments.bits
        self.origin_ns = run.origin_ns
        self.opens_ns = segments.samples.early_ns[segments.first]
        edges = np.array([starts_of(knots.segment), ends_of(knots.segment)])
        reach_ns = tail_lengths_ns(segments, knots, run) * (1 + 2 * tails.growth)
        reach_ns += _MARGIN_NS + 2 * knots.error_ns[edges]
        outwards = np.array([[-1], [1]])
        reach = np.ceil(np.clip(reach_ns / tails.period_ns, 0, 2.0**61)).astype(np.int64) * outwards
        tips = knots.position[edges] + reach
        shift = np.cumsum(tips[1] - tips[0] + 1) - tips[1]
        self._zero = segments.samples.ticks[segments.first] - shift.view(np.uint64)
        self._lowest, self._highest = tips + shift

        at = (edges + np.array([[0], [1]])).T.ravel()

        def with_tails(inner: F64 | I64, outer: F64 | I64) -> F64:
            return np.insert(inner.astype(np.float64), at, outer.T.ravel())

        self._axis = with_tails(knots.position + shift[knots.segment], tips + shift)
        self._host_ns = with_tails(knots.host_ns, knots.host_ns[edges] + reach * tails.period_ns)
        self._lift_ns = np.ptp(self._host_ns) + run.length_ns
        segment = with_tails(knots.segment, knots.segment[edges])
        self._lifted_ns = self._host_ns + segment * self._lift_ns

        error_ns = with_tails(knots.error_ns, knots.error_ns[edges] + reach_ns * tails.growth)
        growth = knots.growth.copy()
        growth[edges[1]] = 0
        rise_ns = with_tails(growth, 0 * reach)[:-1] * np.diff(self._host_ns) / 2
        self._error_axis = _with_midpoints(self._axis)
        self._error_ns = _with_midpoints(error_ns)
        self._error_ns[1::2] += rise_ns

        self.spanned_ticks = float(np.diff(knots.position[edges], axis=0).sum())
        self.spanned_ns = float(np.diff(knots.host_ns[edges], axis=0).sum())
        self.spanned_error_ns = float(knots.error_ns[edges].sum())
        self.period_ns = float(tails.period_ns.mean())

    def segment_at(self, host_ns: F64) -> I64:
        return np.maximum(np.searchsorted(self.opens_ns, host_ns, "right") - 1, 0)

    def position_at(self, host_ns: F64, segment: I64 | int) -> I64:
        """Roughly where on the axis a segment's counter stood at a time."""
        lifted_ns = host_ns + segment * self._lift_ns
        return np.interp(lifted_ns, self._lifted_ns, self._axis).astype(np.int64)

    def position_of(self, ticks: U64, segment: I64 | int, near: I64 | int, bits: int) -> I64:
        """Where ticks lie on the axis, taking the wrap that is nearest to `near`."""
        return near + signed(
            ticks - (self._zero[segment].view(np.int64) + near).view(np.uint64), bits
        )

    def times(self, position: I64, segment: I64 | int) -> tuple[F64, F64, Mask]:
        """Host times, their errors, and whether each position is in its segment at all."""
        inside = (self._lowest[segment] <= position) & (position <= self._highest[segment])
        on_axis = position.astype(np.float64)
        host_ns = np.interp(on_axis, self._axis, self._host_ns)
        return host_ns, np.interp(on_axis, self._error_axis, self._error_ns), inside

    def drift_ppm(self, reported_ns: float) -> float:
        """How fast the device's clock ran, or 0 if the map's errors could explain it."""
        gained_ns = self.spanned_ticks * reported_ns - self.spanned_ns
        shown = self.spanned_ns > 0 and abs(gained_ns) > self.spanned_error_ns
        return gained_ns / self.spanned_ns * 1e6 if shown else 0.0


def _with_midpoints(values: F64) -> F64:
    doubled = np.repeat(values, 2)
    return (doubled[:-1] + doubled[1:]) / 2
