"""The notices that count a timeline's rows. A selection counts them afresh."""

from collections import Counter

import numpy as np

from vktrace.columns import ABSENT, among
from vktrace.text import some
from vktrace.timeline import notices
from vktrace.timeline.model import Category, Commands, Measure, State, TimelineData, Trait
from vktrace.timeline.window import counted_commands, counted_submissions

_COUNTED_KINDS = {
    kind.name
    for kind in (
        *notices.UNTIMED.values(),
        notices.DROPPED,
        notices.ENCLOSED,
        notices.SERIALISED,
        notices.UNCOUNTED,
        notices.FALLBACK,
        notices.LOST_IN_FLIGHT,
    )
}


def note_commands(timeline: TimelineData) -> None:
    """Say what could not be timed or counted, in place of any earlier notices of that."""
    commands = timeline.commands
    counts_invocations = notices.UNCOUNTED.is_in(timeline) or (commands.invocations != ABSENT).any()
    timeline.notices = [notice for notice in timeline.notices if notice.kind not in _COUNTED_KINDS]
    if timeline.selection:
        commands = commands.take(counted_commands(timeline))

    def note(kind: notices.NoticeKind, count: int | np.integer) -> None:
        if count:
            kind.add_to(timeline, int(count))

    counts = np.bincount(commands.measure[~commands.timed], minlength=len(Measure))
    for measure, kind in notices.UNTIMED.items():
        note(kind, counts[measure])
    note(notices.DROPPED, timeline.dropped_commands)
    if timeline.timing != "batches" and counts[Measure.ENCLOSED]:
        shared = (commands.measure == Measure.ENCLOSED) & (commands.parent >= 0)
        if timeline.timing == "auto":  # which promises only dispatches a time of their own
            shared &= commands.category == Category.GPU_DISPATCH
        note(notices.ENCLOSED, np.count_nonzero(shared))
    kind = notices.SERIALISED_BY_CHOICE if timeline.timing == "commands" else notices.SERIALISED
    note(kind, np.count_nonzero(commands.traits & Trait.SERIALISED))
    if counts_invocations:
        runs_shaders = among(commands.category, (Category.GPU_DISPATCH, Category.GPU_DRAW))
        note(notices.UNCOUNTED, np.count_nonzero(runs_shaders & (commands.invocations == ABSENT)))
    if timeline.timing in ("auto", "shader"):
        _note_fallbacks(timeline, commands)
    lost = timeline.submissions.state == State.DEVICE_LOST
    if count := np.count_nonzero(lost & counted_submissions(timeline)):
        names = commands.name[lost[commands.submission]]
        listed = some([timeline.strings[name] for name in dict.fromkeys(names.tolist())])
        notices.LOST_IN_FLIGHT.add_to(timeline, int(count), names=listed)


def _note_fallbacks(timeline: TimelineData, commands: Commands) -> None:
    stamped = commands.category == Category.GPU_DISPATCH
    stamped &= (commands.measure != Measure.SHADER_CLOCK) & (commands.kernel >= 0)
    counts: Counter[str] = Counter()
    names: dict[str, list[str]] = {}
    runs: list[int] = np.bincount(commands.kernel[stamped]).tolist()
    for kernel, count in zip(timeline.kernels, runs, strict=False):
        if count and kernel.fallback:
            counts[kernel.fallback] += count
            names.setdefault(kernel.fallback, []).append(kernel.name)
    for reason, count in counts.items():
        listed = some(list(dict.fromkeys(names[reason])))
        notices.FALLBACK.add_to(timeline, count, names=listed, reason=reason)
