"""Choosing between calibration and bounds, and telling the user what was odd."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from vktrace.clock.bounded import fit_submissions, spread_rows, submission_samples
from vktrace.clock.calibrated import fit_readings, reading_samples
from vktrace.clock.clock_map import ClockMap, Run
from vktrace.clock.model import Alignment, Bounds, Readings
from vktrace.clock.period import UNKNOWN, choose, measure, plausible
from vktrace.clock.placing import Placement, ticks_of
from vktrace.clock.samples import Period, Samples, split
from vktrace.columns import ABSENT, I32, I64, U64, Mask, firsts_of

_LOOSE_NS = 50_000  # bounds seldom do better than a calibration that is within this
_SHORTEST_TICK_NS = 0.01
_SURE_RATIO = 1.01  # readings that give the period this closely need no second opinion
# Bounds replace a calibration only if they are clearly better: they lose fewer ticks, or have a
# smaller error, by these factors.
_FEWER_LOST = 4
_SMALLER_ERROR = 2
_DISAGREES = "The device's calibration disagrees with its timestamps"
_SPARSE = "The device's clock was calibrated too seldom or too loosely"
_INSTEAD = ", so GPU work was placed between each submit and the wait that saw it end instead."
_REPORTS = "The device reports a timestamp period of {:g} ns"


def align(
    ticks: U64, submission: I32, bounds: Bounds, readings: Readings, period_ns: float
) -> Alignment:
    """Map one device's ticks to host time.

    `submission` gives each tick's row of `bounds`, and never decreases. A tick that is zero,
    or outside its bounds by more than the error, gets ABSENT; one outside by less is clamped.
    """
    count = np.count_nonzero(ticks)
    if not count:
        return _nothing(len(ticks), [])
    device = _Device(ticks, submission, bounds, period_ns)
    samples = reading_samples(readings, device.run.origin_ns)
    bits = device.width_of(samples)
    low, high = measure(samples, bits, period_ns)
    read_period = choose(period_ns, low, high)
    period = (
        read_period if high < _SURE_RATIO * low else device.period_from_submissions(read_period)
    )
    if period is None:
        fault = "its timestamps contradict" if plausible(period_ns) else "is not usable"
        note = (
            f"{_REPORTS.format(period_ns)}, which {fault}, and the run cannot show the true one, "
            "so GPU work has no times."
        )
        return _nothing(len(ticks), [note])
    if not len(samples):
        return device.report(device.by_bounds(period), "bounds", period, [])

    placed = device.place([(fit_readings(samples, bits, period, device.run), device.queues)])
    # A few ticks outside their bounds are bad ticks. More than that is a bad calibration.
    mostly_lost = placed.lost >= max(2, count / 2)
    disagrees = mostly_lost or placed.troubled.sum() >= max(3, len(bounds) / 100)
    if disagrees or placed.error_ns > _LOOSE_NS:
        # Calibrations that are at fault may have given a false period too.
        claims = [None, period] if disagrees and period.ns != period_ns else [period]
        for checked in filter(None, map(device.period_from_submissions, claims)):
            other = device.by_bounds(checked)
            if disagrees and _FEWER_LOST * other.lost < placed.lost:
                return device.report(other, "bounds", checked, [_DISAGREES + _INSTEAD])
            if other.lost <= placed.lost and _SMALLER_ERROR * other.error_ns < placed.error_ns:
                return device.report(other, "bounds", checked, [_SPARSE + _INSTEAD])
    return device.report(placed, "calibrated", period, [])


def _nothing(count: int, notes: list[str]) -> Alignment:
    return Alignment(
        np.full(count, ABSENT, np.int64), np.zeros(count, np.bool_), "none", notes=notes
    )


def _longest_period_ns(samples: Samples) -> float:
    """With any longer tick, half of the submissions would not fit between their bounds."""
    lasting = samples.take(samples.length_ticks > 1)
    room_ns = (lasting.late_ns - lasting.early_ns) / (lasting.length_ticks - 1)
    return float(np.sort(room_ns)[len(lasting) // 2]) if len(lasting) else np.inf


def _restarted_once(samples: Samples, bits: int, period: Period) -> bool:
    """A wrong period shows at every gap between submissions.

    A restart shows at one, and leaves the counter behind where it should be.
    """
    segments = split(samples, bits, period)
    if len(segments.first) != 2:
        return False
    pair = segments.samples.take(segments.first[1] + np.arange(-1, 1))
    before, after = (int(tick) % 2**bits for tick in pair.ticks)
    return bool((after - before) * period.ns < pair.late_ns[1] - pair.early_ns[0])


class _Device:
    """One device's ticks and submissions."""

    def __init__(self, ticks: U64, submission: I32, bounds: Bounds, reported_ns: float) -> None:
        self.ticks, self.submission, self.bounds = ticks, submission, bounds
        self.reported_ns = reported_ns
        origin_ns = int(bounds.submit_ns.min())
        longest_wait_ns = max(int((bounds.seen_ns - bounds.submit_ns).max()), 0)
        self.run = Run(origin_ns, max(int(bounds.seen_ns.max()) - origin_ns, 0), longest_wait_ns)
        starts = firsts_of(bounds.queue).tolist()
        self.queues = list(map(slice, starts, [*starts[1:], len(bounds)]))
        self.queues_by_width: dict[int, list[slice]] = {}
        for rows in self.queues:
            if bits := int(bounds.valid_bits[rows.start]):
                self.queues_by_width.setdefault(bits, []).append(rows)
        self.queues = [rows for queues in self.queues_by_width.values() for rows in queues]

    def width_of(self, readings: Samples) -> int:
        """Calibrations may be as narrow as any queue whose counter could hold them."""
        needed = int(readings.ticks.max(initial=0)).bit_length()
        return min((bits for bits in self.queues_by_width if bits >= needed), default=64)

    def samples(self, rows: I64, least_period_ns: float) -> Samples:
        return submission_samples(
            self.ticks, self.submission, self.bounds, rows, least_period_ns, self.run.origin_ns
        )

    def period_from_submissions(self, read: Period | None) -> Period | None:
        """Check the calibrations' period, or else the reported one, against the busiest queue."""
        claimed = read or choose(self.reported_ns, *UNKNOWN)
        queue = max(self.queues, key=self._count_ticks)
        rows, bits = spread_rows(self.bounds, queue), int(self.bounds.valid_bits[queue.start])
        samples = self.samples(rows, _SHORTEST_TICK_NS)
        longest_ns = _longest_period_ns(samples)
        low, high = measure(samples, bits, claimed.ns if claimed else 1.0)
        if low > longest_ns:
            low, high = UNKNOWN
        measured = choose(self.reported_ns, low, min(high, longest_ns))
        if claimed is None:
            return measured
        least_ns, most_ns = claimed.ns * (1 - claimed.slack), claimed.ns * (1 + claimed.slack)
        if least_ns > longest_ns:
            return measured
        borne_out = low <= most_ns and least_ns <= high
        return claimed if borne_out or _restarted_once(samples, bits, claimed) else measured

    def _count_ticks(self, rows: slice) -> int:
        return int(np.count_nonzero(self.ticks[ticks_of(self.submission, rows)]))

    def place(self, maps: list[tuple[ClockMap, list[slice]]]) -> Placement:
        placement = Placement(self.ticks, self.submission, self.bounds)
        for clock, queues in maps:
            for rows in queues:
                placement.add(clock, rows)
        placement.settle()
        return placement

    def by_bounds(self, period: Period) -> Placement:
        """Fit a share of the rows, and again with any others that this fit cannot place."""
        picked = np.zeros(len(self.bounds), np.bool_)
        for rows in self.queues:
            picked[spread_rows(self.bounds, rows)] = True
        placement = self.place(list(self._fit(picked, period, together=True)))
        some_share_a_map = len(self.queues) > len(self.queues_by_width)
        # Without calibration, Vulkan does not promise that queues share a clock.
        apart = some_share_a_map and placement.lost > len(self.ticks) / 100
        if not apart and not (placement.troubled & ~picked).any():
            return placement
        picked |= placement.troubled
        del placement
        return self.place(list(self._fit(picked, period, together=not apart)))

    def _fit(
        self, picked: Mask, period: Period, together: bool
    ) -> Iterator[tuple[ClockMap, list[slice]]]:
        """One map for all queues of a width, if allowed and unbroken, or else one for each."""
        for bits, queues in self.queues_by_width.items():

            def fit(queues: list[slice], bits: int = bits) -> ClockMap | None:
                rows = np.concatenate([np.flatnonzero(picked[q]) + q.start for q in queues])
                samples = self.samples(rows, period.ns * (1 - period.slack))
                return fit_submissions(samples, bits, period, self.run)

            shared = fit(queues) if together and len(queues) > 1 else None
            if shared and len(shared.opens_ns) == 1:
                yield shared, queues
            else:
                yield from ((clock, [rows]) for rows in queues if (clock := fit([rows])))

    def report(
        self,
        placed: Placement,
        method: Literal["calibrated", "bounds"],
        period: Period,
        notes: list[str],
    ) -> Alignment:
        as_reported = period.ns == self.reported_ns
        if not as_reported:
            reported = _REPORTS.format(self.reported_ns)
            notes.append(f"{reported}, but {period.ns:.6g} ns was measured and used instead.")
        if placed.ambiguous:
            notes.append(
                f"{placed.ambiguous:,} timestamps have no time, because their submissions took "
                "longer than the device's counter takes to wrap."
            )
        if placed.host_ns.max() == ABSENT:
            notes.append("None of the device's timestamps could be placed on the host's clock.")
            return _nothing(len(self.ticks), notes)
        if restarts := placed.restarts:
            times = "once" if restarts == 1 else f"{restarts:,} times"
            notes.append(
                f"The device's counter restarted {times}; each stretch was aligned on its own."
            )
        drift_ppm = placed.drift_ppm(period.ns) if as_reported else 0.0
        return Alignment(
            placed.host_ns,
            placed.clamped,
            method,
            placed.error_ns,
            placed.max_clamp_ns,
            drift_ppm,
            restarts,
            notes,
        )
