"""How many barriers ran, and what they cost."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT, Mask
from vktrace.timeline.model import TimelineData, Verdict
from vktrace.timeline.window import begins_inside, covered_inside_ns


@dataclass(frozen=True)
class BarrierSummary:
    """Each count is of executions."""

    count: int | None  # not known in a trace of format 1
    needless: int | None  # these two need --inspect
    unknown: int | None
    gap_ns: int | None  # between the commands on either side; None if no gap could be measured
    measured: int  # the barriers whose gap is in that sum


def counted_barriers(timeline: TimelineData) -> Mask:
    """One with no time counts from its submit."""
    barriers = timeline.barriers
    submit_ns = timeline.submissions.submit_ns[barriers.submission]
    return begins_inside(
        timeline, np.where(barriers.time_ns == ABSENT, submit_ns, barriers.time_ns)
    )


def summarise_barriers(timeline: TimelineData) -> BarrierSummary:
    barriers = timeline.barriers.take(counted_barriers(timeline))
    verdicts = np.bincount(barriers.verdict, minlength=len(Verdict)).tolist()
    audited = timeline.inspected or len(barriers) > verdicts[Verdict.NOT_AUDITED]
    gaps = timeline.barriers.take(timeline.barriers.gap_ns != ABSENT)
    gap_ns = covered_inside_ns(timeline, gaps.time_ns, gaps.time_ns + gaps.gap_ns)
    return BarrierSummary(
        count=len(barriers) if timeline.recording_measured else None,
        needless=verdicts[Verdict.NEEDLESS] if audited else None,
        unknown=verdicts[Verdict.UNKNOWN] + verdicts[Verdict.NOT_AUDITED] if audited else None,
        gap_ns=gap_ns if len(gaps) else None,
        measured=int(np.count_nonzero(barriers.gap_ns != ABSENT)),
    )
