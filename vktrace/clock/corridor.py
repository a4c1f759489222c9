"""The offsets between two clocks that a set of bounds allows. docs/clock.md derives them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vktrace.clock.samples import Segments, floors
from vktrace.columns import F64, I64, Mask, changes, firsts_of

_SLOPE_ROUNDS = 4


class Corridor(NamedTuple):
    """The least and the greatest offset that is possible at each point."""

    floor_ns: F64
    ceiling_ns: F64

    @property
    def is_open(self) -> bool:
        """Some offset meets every bound."""
        return bool((self.floor_ns <= self.ceiling_ns).all())

    def error_ns(self, offset_ns: F64) -> F64:
        """How far an estimate may be from the truth."""
        return np.maximum(offset_ns - self.floor_ns, self.ceiling_ns - offset_ns)


@dataclass(frozen=True)
class Points:
    """Ticks in order, each with a first guess at its host time.

    The offset is the true time less that guess. A point's own submission puts it between `low_ns`
    and `high_ns`.
    """

    segment: I64
    position: I64
    guess_ns: F64
    low_ns: F64
    high_ns: F64

    @classmethod
    def of(cls, segments: Segments, period_ns: float) -> "Points":
        """The first and last tick of each sample. The guess counts ticks from a segment's start."""
        samples = segments.samples
        last_position = segments.position + samples.length_ticks
        position = np.stack((segments.position, last_position), axis=1).ravel()
        order = np.lexsort((position, np.repeat(segments.segment, 2)))
        position, sample = position[order], order // 2
        segment = segments.segment[sample]
        segment_start_ns = samples.early_ns[segments.first]
        guess_ns = position * period_ns + segment_start_ns[segment]
        # A counter shows one value for a whole tick, which widens each bound.
        low_ns = samples.early_ns[sample] - guess_ns - period_ns
        high_ns = samples.late_ns[sample] - guess_ns + period_ns
        return cls(segment, position, guess_ns, low_ns, high_ns)

    def take(self, kept: Mask | I64) -> "Points":
        return Points(*(values[kept] for values in vars(self).values()))

    def with_guess_moved(self, by_ns: F64) -> "Points":
        """The same bounds on host time, around another guess."""
        return replace(
            self,
            guess_ns=self.guess_ns + by_ns,
            low_ns=self.low_ns - by_ns,
            high_ns=self.high_ns - by_ns,
        )

    def corridor(self, slope: float) -> Corridor:
        """If the offset changes by at most `slope`, each bound also limits it at other points."""
        floor_ns = np.maximum(*floors(self.low_ns, self.guess_ns, self.segment, slope))
        # A ceiling is the floor of the mirrored bounds.
        ceiling_ns = -np.maximum(*floors(-self.high_ns, self.guess_ns, self.segment, slope))
        return Corridor(floor_ns, ceiling_ns)

    def without_contradicted(self, slope: float) -> "Points":
        """Drop the points that are at odds with both the earlier and the later ones.

        A bad point is also at odds with sound ones, but those have it on one side only.
        """
        opens_segment = changes(self.segment)
        closes_segment = np.roll(opens_segment, -1)
        sound = np.ones(len(self.segment), np.bool_)
        for bound_ns, opposite_ns in (self.low_ns, self.high_ns), (-self.high_ns, -self.low_ns):
            from_earlier_ns, from_later_ns = floors(bound_ns, self.guess_ns, self.segment, slope)
            by_earlier, by_later = from_earlier_ns > opposite_ns, from_later_ns > opposite_ns
            # A point at the edge of its segment has one side only.
            sound &= ~((by_earlier & (by_later | closes_segment)) | (by_later & opens_segment))
        any_sound = np.logical_or.reduceat(sound, firsts_of(self.segment))
        return self.take(sound | ~any_sound[self.segment])  # every segment must keep a point

    def mean_slope(self, slack: float) -> tuple[float, float]:
        """The offset's slope over the whole run, and how far that may be wrong.

        It comes from the first and last third of the segment with the most points, and is 0
        unless the bounds rule that out. `slack` is the most that it can be, either way.
        """
        fullest = self.take(self.segment == np.bincount(self.segment).argmax())
        time_ns, low_ns, high_ns = fullest.guess_ns, fullest.low_ns, fullest.high_ns
        if time_ns[-1] == time_ns[0]:
            return 0.0, slack
        least = -_steepest_rise(time_ns, -high_ns, -low_ns, slack)
        most = _steepest_rise(time_ns, low_ns, high_ns, slack)
        slope = 0.0 if least <= 0 <= most else (least + most) / 2
        return slope, max(abs(most - slope), abs(least - slope))


def _steepest_rise(time_ns: F64, low_ns: F64, high_ns: F64, slack: float) -> float:
    """The steepest line that is above the early floors and still below the late ceilings."""
    third_ns = (time_ns[-1] - time_ns[0]) / 3
    is_early, is_late = time_ns <= time_ns[0] + third_ns, time_ns >= time_ns[-1] - third_ns
    slope = slack
    for _ in range(_SLOPE_ROUNDS):  # each finds the pair that most contradicts the last slope
        start = np.where(is_early, low_ns - slope * time_ns, -np.inf).argmax()
        end = np.where(is_late, high_ns - slope * time_ns, np.inf).argmin()
        slope = min(slope, (high_ns[end] - low_ns[start]) / (time_ns[end] - time_ns[start]))
    return max(float(slope), -slack)
