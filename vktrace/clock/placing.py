"""Putting ticks through a clock map, and holding each to its submission's bounds."""

import math

import numpy as np

from vktrace.clock.clock_map import ClockMap
from vktrace.clock.model import Bounds
from vktrace.clock.samples import signed
from vktrace.columns import ABSENT, F64, I32, I64, U64, Mask, firsts_of, lasts_of

_CHUNK = 1 << 15  # ticks at a time, so that temporaries stay in the cache
_OTHER_SEGMENTS = (1, -1, 2, 3, 4)  # tried in turn for a tick that may be across a restart
_ROUNDING = 0.49  # not a half, where float noise would round an offset of x.5 both ways
_DISORDER_NS = 1e8  # a longer step back within a long submission is a wrap


def ticks_of(submission: I32, rows: slice) -> slice:
    return slice(*np.searchsorted(submission, np.array([rows.start, rows.stop], submission.dtype)))


class Placement:
    """Host times for one device's ticks, filled in queue by queue and then settled."""

    def __init__(self, ticks: U64, submission: I32, bounds: Bounds) -> None:
        self._ticks, self._submission, self._bounds = ticks, submission, bounds
        self.host_ns = np.full(len(ticks), ABSENT, np.int64)
        self.clamped = np.zeros(len(ticks), np.bool_)
        self.error_ns = 0
        self.max_clamp_ns = 0
        self.ambiguous = 0  # ticks that fit their bounds at more than one wrap
        self.lost = 0  # ticks that are neither zero nor ambiguous, and fit nowhere
        self.troubled = np.zeros(len(bounds), np.bool_)  # the rows with such ticks
        self._blank = ticks == 0
        self._used: dict[ClockMap, Mask] = {}  # the segments in which ticks lie

    @property
    def restarts(self) -> int:
        return max((max(int(used.sum()) - 1, 0) for used in self._used.values()), default=0)

    def drift_ppm(self, reported_ns: float) -> float:
        longest = max(self._used, key=lambda clock: clock.covered_ns)
        return longest.drift_ppm(reported_ns)

    def add(self, clock: ClockMap, rows: slice) -> None:
        """Place the ticks of one queue's rows."""
        self._used.setdefault(clock, np.zeros(len(clock.opens_ns), np.bool_))
        bits = min(int(self._bounds.valid_bits[rows.start]), clock.bits)
        part = ticks_of(self._submission, rows)
        start, stop = part.start, part.stop
        while start < stop:
            end = min(start + _CHUNK, stop)
            row = self._submission[end - 1]
            wait_ns = self._bounds.seen_ns[row] - self._bounds.submit_ns[row]
            if _may_lap(wait_ns, clock, bits):  # its ticks are judged together
                end = np.searchsorted(self._submission, row, "right")
            self._place(clock, slice(start, end), bits)
            start = end

    def _place(self, clock: ClockMap, part: slice, bits: int) -> None:
        ticks, row = self._ticks[part], self._submission[part].astype(np.int64)
        early_ns = (self._bounds.submit_ns[row] - clock.origin_ns).astype(np.float64)
        late_ns = (self._bounds.seen_ns[row] - clock.origin_ns).astype(np.float64)
        used, blank = self._used[clock], self._blank[part]

        def attempt(at: I64 | slice, segment: I64 | int) -> tuple[F64, F64, F64]:
            """Times, errors, and how far outside its bounds each is (infinite if nowhere)."""
            early, late = early_ns[at], late_ns[at]
            near = 0 if bits == 64 else clock.position_at((early + late) / 2, segment)
            position = clock.position_of(ticks[at], segment, near, bits)
            if bits < 64 and isinstance(at, slice):
                # The nearest wrap may be the wrong one in a submission that outlasts a wrap.
                long = np.flatnonzero(_may_lap(late - early, clock, bits) & ~blank)
                if len(long):
                    home = np.broadcast_to(segment, len(row))[long]
                    window = [clock.position_at(edge[long], home) for edge in (early, late)]
                    position[long], unsure = _lap(position[long], row[long], window, clock, bits)
                    blank[long[unsure]] = True
                    self.ambiguous += int(unsure.sum())
            host, error, inside = clock.times(position, segment)
            outside = np.maximum(early - host, host - late)
            outside[~inside | blank[at]] = np.inf
            return host, error, outside

        segment = clock.segment_at(early_ns) if len(used) > 1 else 0
        host_ns, error_ns, outside_ns = attempt(slice(None), segment)
        if isinstance(segment, np.ndarray):
            home = segment.copy()
            for step in _OTHER_SEGMENTS:
                at = np.flatnonzero((outside_ns > error_ns) & ~blank)
                other = np.clip(home[at] + step, 0, len(used) - 1)
                host, error, outside = attempt(at, other)
                fits = outside <= error
                at = at[fits]
                host_ns[at], error_ns[at], outside_ns[at] = host[fits], error[fits], outside[fits]
                segment[at] = other[fits]
            used[segment[outside_ns <= error_ns]] = True

        # However unsure the map is, the truth lies within the bounds.
        worst_ns = np.minimum(error_ns, late_ns - early_ns + outside_ns)
        worst = worst_ns.max(where=outside_ns <= error_ns, initial=-1)
        self.error_ns = max(self.error_ns, math.ceil(worst) + 1)
        whole_ns = np.floor(host_ns + _ROUNDING).astype(np.int64) + clock.origin_ns
        whole_ns[np.isinf(outside_ns)] = ABSENT
        self.host_ns[part] = whole_ns

    def settle(self) -> None:
        """Clamp the ticks that miss their bounds by no more than the error, and drop the rest."""
        for start in range(0, len(self.host_ns), _CHUNK):
            part = slice(start, start + _CHUNK)
            host_ns, row = self.host_ns[part], self._submission[part].astype(np.int64)
            early_ns, late_ns = self._bounds.submit_ns[row], self._bounds.seen_ns[row]
            at = np.flatnonzero(((host_ns < early_ns) | (host_ns > late_ns)) & ~self._blank[part])
            mapped_ns, early_ns, late_ns = host_ns[at], early_ns[at], late_ns[at]
            held_ns = np.clip(mapped_ns, early_ns, late_ns)
            moved_ns = np.abs(held_ns - mapped_ns)
            near = (moved_ns <= self.error_ns) & (mapped_ns != ABSENT) & (early_ns <= late_ns)
            # Clamping must not hide a swapped pair by making its times equal.
            neighbours = (np.diff(at) == 1) & (np.diff(row[at]) == 0)
            swapped = neighbours & (np.diff(mapped_ns) < 0) & (np.diff(held_ns) == 0)
            near[1:] &= ~(swapped & near[:-1])
            host_ns[at] = np.where(near, held_ns, ABSENT)
            self.clamped[part][at] = near
            self.max_clamp_ns = max(self.max_clamp_ns, int(moved_ns.max(where=near, initial=0)))
            self.troubled[row[at[~near]]] = True
            self.lost += int((~near).sum())


def _may_lap(wait_ns: F64, clock: ClockMap, bits: int) -> Mask:
    """Whether a narrow counter may show one value twice within a submission's bounds."""
    return wait_ns > 0.99 * 2.0**bits * clock.period_ns


def _lap(
    position: I64, row: I64, window: list[I64], clock: ClockMap, bits: int
) -> tuple[I64, Mask]:
    """Unwrap the ticks of long submissions by their order. Also say which fit in several ways."""
    # A step from one tick to the next may go a little back, or else up to nearly a wrap ahead.
    most_back = min(int(_DISORDER_NS / clock.period_ns), 1 << bits - 2)
    middle_step = (1 << bits - 1) - most_back
    wrapped_steps = np.diff(position, prepend=position[0])
    steps = middle_step + signed((wrapped_steps - middle_step).view(np.uint64), bits)

    # Chain each submission's ticks on from its first.
    first, last = firsts_of(row), lasts_of(row)
    submission = np.repeat(np.arange(len(first)), last - first + 1)
    chain = np.cumsum(steps)
    chain += (position - chain)[first][submission]

    # The chain must move by whole wraps to start after the submit and end before the wait.
    submitted, seen = window
    margin = most_back // 64  # for the map's own error
    fewest_wraps = -((chain - submitted + margin)[first] >> bits)
    most_wraps = (seen + margin - chain)[last] >> bits
    return chain + (fewest_wraps << bits)[submission], (fewest_wraps != most_wraps)[submission]
