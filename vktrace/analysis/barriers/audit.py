"""The barriers that could go, the limit on any reordering, and the work that nothing reads."""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.barriers.carry import neighbours
from vktrace.analysis.barriers.gain import gains_ns
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.totals.barriers import counted_barriers
from vktrace.analysis.workloads import titles
from vktrace.columns import ABSENT, number_distinct, pick, sum_by
from vktrace.timeline.intervals import covered_ns
from vktrace.timeline.model import TimelineData, Trait, Verdict


@dataclass(frozen=True)
class Group:
    """The needless barriers between two workloads."""

    before: str | None  # None at the start of a queue's work
    after: str | None
    count: int
    gain_ns: int


@dataclass(frozen=True)
class Chain:
    """Commands of one step, each of which reads what the one before wrote."""

    commands: int
    duration_ns: int  # the sum of theirs
    step_ns: int  # for which that step's submissions ran


@dataclass(frozen=True)
class Unread:
    title: str
    count: int
    total_ns: int


@dataclass(frozen=True)
class BarrierAudit:
    """Counts and times are sums over the steady steps or, if `steps` is 0, over the whole run."""

    steps: int
    count: int
    needless: int
    unknown: int
    gain_ns: int  # the most that dropping all the needless ones could save
    groups: list[Group]  # largest gain first
    chain: Chain | None  # the longest, in the step of median length
    unread: list[Unread]  # costliest first


def audit_barriers(timeline: TimelineData) -> BarrierAudit:
    """For a timed run that has been given the verdicts of an inspected one."""
    scope, barriers = Scope(analyse_steps(timeline)), timeline.barriers
    workload_of, workloads = scope.analysis.workloads
    names = titles(workloads)
    counted = counted_barriers(timeline) & scope.submissions[barriers.submission]
    rows = np.flatnonzero(counted & (barriers.verdict == Verdict.NEEDLESS))
    before, after = (side[rows] for side in neighbours(timeline))

    # Time that the GPU gains is of no use beyond what the host or another queue still needs.
    own_ns = gains_ns(timeline)[rows]
    gain_ns = scope.gpu_gain_ns(after, own_ns.astype(np.int64))
    own_ns *= gain_ns / max(own_ns.sum(), 1)
    before, after = pick(workload_of, before), pick(workload_of, after)
    group, examples = number_distinct(before, after)
    sides = [
        [names[n] if n != ABSENT else None for n in side[examples]] for side in (before, after)
    ]
    sums = np.bincount(group).tolist(), sum_by(group, own_ns, len(examples)).tolist()
    return BarrierAudit(
        steps=scope.steps,
        count=int(np.count_nonzero(counted)),
        needless=len(rows),
        unknown=int(np.count_nonzero(counted & (barriers.verdict != Verdict.NEEDED))) - len(rows),
        gain_ns=gain_ns,
        groups=sorted(map(Group, *sides, *sums), key=lambda each: (-each.gain_ns, -each.count)),
        chain=_longest_chain(scope),
        unread=_unread(scope, names),
    )


def _longest_chain(scope: Scope) -> Chain | None:
    timeline, found = scope.timeline, scope.analysis.found
    inside, submissions = scope.commands, scope.submissions
    if scope.steps:
        steady = np.flatnonzero(found.table.steady)
        median = steady[np.argsort(found.table.duration_ns[steady])[len(steady) // 2]]
        inside, submissions = found.of_commands == median, found.of_submissions == median
    edges = timeline.dependencies
    edges = edges.take(inside[edges.reader] & inside[edges.writer])
    own_ns = scope.command_ns * inside
    if not len(edges) or not own_ns.any():
        return None
    # A writer's row comes before its readers', so its chain is whole when they come to it.
    edges = edges.take(np.argsort(edges.reader, kind="stable"))
    total_ns, length = own_ns.copy(), np.ones(len(own_ns), np.int32)
    for reader, writer in zip(edges.reader.data, edges.writer.data, strict=True):
        if (longer_ns := total_ns[writer] + own_ns[reader]) > total_ns[reader]:
            total_ns[reader], length[reader] = longer_ns, length[writer] + 1
    ran = timeline.submissions.take(submissions & (timeline.submissions.start_ns != ABSENT))
    last = total_ns.argmax()
    return Chain(int(length[last]), int(total_ns[last]), covered_ns(ran.start_ns, ran.end_ns))


def _unread(scope: Scope, names: list[str]) -> list[Unread]:
    rows = np.flatnonzero(scope.commands & (scope.timeline.commands.traits & Trait.UNREAD != 0))
    workload = scope.analysis.workloads[0][rows]
    counts, total_ns = np.bincount(workload), sum_by(workload, scope.command_ns[rows], len(names))
    found = [Unread(names[n], int(counts[n]), int(total_ns[n])) for n in np.flatnonzero(counts)]
    return sorted(found, key=lambda each: -each.total_ns)
