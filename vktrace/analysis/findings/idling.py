"""Findings on the time in which the GPU waits for the host."""

from collections.abc import Iterator

import numpy as np

from vktrace.analysis.findings.finding import Finding, about_scope, time_in_scope
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.steady import StepSummary
from vktrace.columns import ABSENT, changes, pick
from vktrace.units import NEVER_NS, format_time

_SMALL_WORK_NS = 1_000_000
_SMALL_GAP_NS = 2_000_000
_SMALL_HOST_NS = 250_000  # any longer is the program doing something, which fewer submits leave
_LEAST_ROUND_TRIPS = 10

_HOST_REMEDIES = {
    Part.OWN_CODE: "If it sleeps there on purpose, as a limiter does, there is nothing to gain. "
    "Otherwise make that code faster, or run it while the GPU works on the {} before.",
    Part.RECORDING: "Record the command buffers once, and submit them again in each {}.",
    Part.ALLOCATING: "Allocate memory once, and use it again in each {}.",
    Part.HOST_COPIES: "Copy those images while the GPU works on the {} before.",
}


def idling(scope: Scope, steps: StepSummary | None) -> Iterator[Finding]:
    """The host's time between small submissions counts for both, so only the larger is given."""
    both = [*_small_submits(scope), *(_host_bound(scope, steps) if steps else ())]
    yield from sorted(both, key=lambda finding: -finding.gain_ns)[:1]


def _small_submits(scope: Scope) -> Iterator[Finding]:
    timeline = scope.timeline
    rows = np.flatnonzero(timeline.submissions.start_ns != ABSENT)
    rows = rows[np.argsort(timeline.submissions.start_ns[rows], kind="stable")]
    submissions = timeline.submissions.take(rows)
    work_ns = (submissions.end_ns - submissions.start_ns)[1:]
    gap_ns = submissions.start_ns[1:] - np.maximum.accumulate(submissions.end_ns)[:-1]
    waited_ns = pick(timeline.host.end_ns, submissions.wait[:-1], NEVER_NS)
    host_ns = submissions.submit_ns[1:] - waited_ns
    trips = scope.submissions[rows[1:]] & (host_ns >= 0) & (gap_ns > 0)
    if np.count_nonzero(trips) > 1.5 * scope.steps > 0:
        # A step of several round trips would still need the one that begins it.
        trips &= ~changes(scope.analysis.found.of_submissions[rows])[1:]
    trips &= (work_ns < _SMALL_WORK_NS) & (gap_ns < _SMALL_GAP_NS) & (host_ns < _SMALL_HOST_NS)
    idle_ns, count = int(gap_ns[trips].sum()), int(trips.sum())
    if count < _LEAST_ROUND_TRIPS:
        return
    usual_gap_ns, usual_work_ns = (np.median(ns[trips]) for ns in (gap_ns, work_ns))
    if 4 * usual_gap_ns >= usual_work_ns:
        idle, work = format_time(usual_gap_ns), format_time(usual_work_ns)
        yield about_scope(
            scope,
            "small_submits",
            f"The GPU sat idle for {format_time(idle_ns)} before {count:,} small submissions, each "
            f"made only after a wait for the last: typically {idle} idle for {work} of work.",
            "Put more work in each submission, or submit the next before waiting for the last.",
            scope.host_gain_ns(idle_ns),
        )


def _host_bound(scope: Scope, steps: StepSummary) -> Iterator[Finding]:
    if steps.bound != "host":
        return
    part = max(_HOST_REMEDIES, key=scope.of_parts_ns)
    host_ns, part_ns = scope.of_parts_ns(*_HOST_REMEDIES), scope.of_parts_ns(part)
    place = part.title
    if part == Part.OWN_CODE and (named := steps.main_own_code):
        place, part_ns = named, steps.own_code[named] * steps.count
    yield about_scope(
        scope,
        "host_bound",
        f"The host takes {time_in_scope(scope, host_ns)} on the critical path, "
        f"{format_time(part_ns / steps.count)} of it in {place}.",
        _HOST_REMEDIES[part].format(steps.noun),
        scope.host_gain_ns(host_ns),
    )
