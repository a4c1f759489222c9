"""Chooses among the ways to divide a run into steps, and gives each step its times."""

import re
from dataclasses import replace

import numpy as np

from vktrace.columns import (
    ABSENT,
    I32,
    I64,
    U8,
    Mask,
    SortedGroups,
    among,
    pick,
    range_times,
    starts_of,
)
from vktrace.errors import VktraceError
from vktrace.timeline import notices
from vktrace.timeline.model import TimelineData
from vktrace.timeline.owners import process_of_submissions
from vktrace.timeline.select import matching_spans
from vktrace.timeline.steps import marks
from vktrace.timeline.steps.kinds import MOST_KINDS, kinds_of
from vktrace.timeline.steps.pattern import divide_by_pattern
from vktrace.timeline.steps.pauses import find_pauses
from vktrace.timeline.steps.table import LEAST_STEPS, Division, FoundSteps, Phase, Steps
from vktrace.timeline.steps.work import WorkDigest, work_of
from vktrace.timeline.window import inside_ns

_STEP_WORDS = re.compile(r"(?<![a-z])(step|frame|token|iter(ation)?)(?![a-z])", re.IGNORECASE)
_MOST_MARKS_A_REPEAT = 1.5
_WARM_UP_RATIO = 1.5


def find_steps(
    timeline: TimelineData, name: str | None = None, process: int | None = None
) -> FoundSteps:
    """`name` is that of the span or label that marks a step, or a shell pattern for several.

    A kernel's name chooses among the kinds of step: the one that runs it most is then steady.
    The steps are those of the busiest process, unless another is given.
    """
    if notices.SUBSET.is_in(timeline):  # the work that it lacks would pass for idle time
        if name is not None:
            raise VktraceError("steps need all of the work; choose a time, not a label or a name")
        return _no_steps(timeline, busiest_process=0)
    work = work_of(timeline, process)
    wanted, runs = _looked_up(timeline, name)
    division = _named(timeline, work, wanted) if wanted else _likeliest(timeline, work)
    found = None
    if division is None or (wanted and division.found_by == "label"):
        found = _inside_submissions(timeline, work, wanted, len(division or ()))
    if found is None and division is not None:
        found = _timed(timeline, work, _with_work_between(work, division))
    if found is not None and runs is not None:
        kinds = pick(found.table.kind, found.of_commands[runs])
        return _led_by(found, np.bincount(kinds[kinds != ABSENT], minlength=1).argmax())
    if found is not None and found.found_by == "present":
        return _led_by(found, _longest_shown(found.table))
    if found is not None:
        return replace(found, name=name or found.name)
    if name is not None:
        raise VktraceError(f"{name!r} is in no step of the busiest process; name a span or a label")
    return _no_steps(timeline, work.process)


def _looked_up(timeline: TimelineData, name: str | None) -> tuple[set[str], Mask | None]:
    """The spans and labels of that name, or else the commands."""
    try:
        return set() if name is None else matching_spans(timeline, name), None
    except VktraceError:
        kernels = [row for row, kernel in enumerate(timeline.kernels) if kernel.name == name]
        titles = [number for number, text in enumerate(timeline.strings) if text == name]
        runs = among(timeline.commands.kernel, kernels) | among(timeline.commands.name, titles)
        if not runs.any():
            raise
        return set(), runs


def _longest_shown(frames: Steps) -> np.intp:
    """The kind that was on the screen longest. A loading screen often has more frames."""
    times = SortedGroups(frames.kind, frames.duration_ns, MOST_KINDS)
    return np.where(times.sizes >= LEAST_STEPS, times.sizes * times.quantile(0.5), 0).argmax()


def _led_by(found: FoundSteps, kind: np.intp) -> FoundSteps:
    steps = found.table
    either = among(steps.phase, (Phase.STEADY, Phase.OTHER))
    phase = np.where(either, np.where(steps.kind == kind, Phase.STEADY, Phase.OTHER), steps.phase)
    return replace(found, table=replace(steps, phase=phase.astype(np.uint8)))


def _no_steps(timeline: TimelineData, busiest_process: int) -> FoundSteps:
    return FoundSteps(
        of_submissions=np.full(len(timeline.submissions), ABSENT, np.int32),
        of_commands=np.full(len(timeline.commands), ABSENT, np.int32),
        process=busiest_process,
    )


def _named(timeline: TimelineData, work: WorkDigest, wanted: set[str]) -> Division | None:
    spans = next(marks.divide_by_spans(timeline, work, wanted), None)
    return spans or next(marks.divide_by_labels(timeline, work, wanted), None)


def _likeliest(timeline: TimelineData, work: WorkDigest) -> Division | None:
    if len(work) < LEAST_STEPS:
        return None
    if frames := marks.divide_by_presents(timeline, work):
        return frames
    named = [
        *marks.divide_by_spans(timeline, work, set()),
        *marks.divide_by_labels(timeline, work, set()),
    ]
    named = [division for division in named if _is_plausible(division, work)]
    if called_so := [division for division in named if _STEP_WORDS.search(division.name or "")]:
        return min(called_so, key=len)
    pattern = divide_by_pattern(work)
    if pattern is None:
        return min(named, key=len, default=None)
    # A name that comes several times in each repeat of the pattern marks a part, such as a layer.
    whole = [division for division in named if len(division) <= _MOST_MARKS_A_REPEAT * len(pattern)]
    return max(whole, key=len, default=pattern)


def _is_plausible(division: Division, work: WorkDigest) -> bool:
    """Most of its steps hold work, and most of the work is in its steps."""
    commands = starts_of(work.commands)
    working_steps = np.count_nonzero(division.stop > division.first)
    held = (commands[division.stop] - commands[division.first]).sum()
    return bool(working_steps >= max(LEAST_STEPS, len(division) / 2) and 2 * held >= commands[-1])


def _with_work_between(work: WorkDigest, division: Division) -> Division:
    """Work between two steps joins the second, unless it is rare and large enough to be a step."""
    first, stop = division.first, division.stop
    commands = starts_of(work.commands)
    between = commands[first[1:]] - commands[stop[:-1]]
    large = 2 * between >= max(np.median(commands[stop] - commands[first]), 1)
    is_rare = 2 * np.count_nonzero(large) < len(large)
    before = np.flatnonzero(large & is_rare) + 1
    stop = np.insert(stop, before, first[before])
    marked_ns = division.marked_ns and (
        np.insert(division.marked_ns[0], before, ABSENT),
        np.insert(division.marked_ns[1], before, ABSENT),
    )
    return replace(division, first=np.append(first[0], stop[:-1]), stop=stop, marked_ns=marked_ns)


def _timed(timeline: TimelineData, work: WorkDigest, division: Division) -> FoundSteps:
    """A step ends once both the host and the GPU are done with it. A frame ends as it is shown."""
    first, last = division.first, division.stop - 1
    begun_ns = pick(work.submit_ns, first)
    seen_ns = np.where(work.drained, work.seen_ns, work.submit_ns)
    host_end_ns = pick(seen_ns, last)
    if division.marked_ns:
        marked = division.marked_ns[0] != ABSENT
        begun_ns = np.where(marked, division.marked_ns[0], begun_ns)
        host_end_ns = np.where(marked, division.marked_ns[1], host_end_ns)
    end_ns = host_end_ns = np.maximum.accumulate(np.maximum(host_end_ns, begun_ns))
    if division.found_by != "present":
        _, gpu_end_ns = range_times(work.submit_ns, work.end_ns, first, division.stop)
        end_ns = np.maximum.accumulate(np.maximum(host_end_ns, gpu_end_ns))
    start_ns, host_start_ns = (np.append(begun_ns[0], ns[:-1]) for ns in (end_ns, host_end_ns))

    kinds = kinds_of(work, division)
    paused, from_ns, to_ns = find_pauses(timeline, work, begun_ns, end_ns, kinds, division.found_by)
    end_ns[paused] = host_end_ns[paused] = from_ns
    start_ns[paused + 1] = host_start_ns[paused + 1] = to_ns

    submit_ns = timeline.submissions.submit_ns
    of_submissions = _step_at(host_start_ns, host_end_ns, submit_ns)
    of_submissions[process_of_submissions(timeline) != work.process] = ABSENT
    own_work = work.rows[first[0] : division.stop[-1]]
    of_submissions[own_work] = np.repeat(np.arange(len(division)), division.stop - first)
    phases = _phases(timeline, start_ns, end_ns, kinds, start_known=division.found_by == "span")
    unended = of_submissions[timeline.submissions.never_ended]
    phases[unended[unended != ABSENT]] = Phase.CUT
    return FoundSteps(
        of_submissions,
        pick(of_submissions, timeline.commands.submission),
        Steps(start_ns, end_ns, kinds, phases),
        division.found_by,
        division.name,
        work.process,
    )


def _inside_submissions(
    timeline: TimelineData, work: WorkDigest, wanted: set[str], more_than: int
) -> FoundSteps | None:
    """A loop that was recorded whole has its steps in device time alone, from label to label."""
    commands, choices = timeline.commands, []
    for name, labels in marks.labels_by_name(timeline, work.process, wanted):
        covered = (labels.last_command - labels.first_command + 1).sum()
        labels = labels.take(labels.start_ns != ABSENT)
        plausible = len(labels) >= LEAST_STEPS and 2 * covered >= len(commands)
        if len(labels) >= max(2 * more_than, 1) and (wanted or plausible):
            choices.append((name, labels))
    if not choices:
        return None
    name, labels = min(choices, key=lambda choice: len(choice[1]))
    end_ns = np.sort(labels.end_ns)
    start_ns = np.append(labels.start_ns.min(), end_ns[:-1])
    kinds = np.zeros(len(labels), np.int32)
    phases = _phases(timeline, start_ns, end_ns, kinds, start_known=True)
    return FoundSteps(
        _step_at(start_ns, end_ns, timeline.submissions.start_ns),
        _step_at(start_ns, end_ns, commands.end_ns),
        Steps(start_ns, end_ns, kinds, phases),
        "label",
        name,
        work.process,
    )


def _step_at(start_ns: I64, end_ns: I64, time_ns: I64) -> I32:
    step = np.searchsorted(end_ns, time_ns)
    inside: Mask = (step < len(end_ns)) & (time_ns >= pick(start_ns, step))
    return np.where(inside, step, ABSENT).astype(np.int32)


def _phases(
    timeline: TimelineData, start_ns: I64, end_ns: I64, kinds: I32, start_known: bool
) -> U8:
    """The slow steps with which each kind begins are warm-up, up to a third of its steps.

    So is the very first, unless a span shows where it began: otherwise some of it is missing.
    In the last stretch of a longer run, that one is only cut.
    """
    duration_ns = end_ns - start_ns
    phases = np.where(kinds == 0, Phase.STEADY, Phase.OTHER).astype(np.uint8)
    for kind in range(kinds.max() + 1):
        rows = np.flatnonzero(kinds == kind)
        slow = duration_ns[rows] > _WARM_UP_RATIO * np.median(duration_ns[rows])
        slow[0] |= rows[0] == 0 and not start_known
        slow[(len(rows) + 1) // 3 :] = False
        phases[rows[: slow.argmin()]] = Phase.WARM_UP
    if notices.RECENT.is_in(timeline) and not start_known:
        phases[0] = Phase.CUT
    phases[inside_ns(timeline, start_ns, end_ns) < duration_ns] = Phase.CUT
    return phases
