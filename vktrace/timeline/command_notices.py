"""The notices that count a timeline's rows. A selection counts them afresh."""

from collections import Counter

import numpy as np

from vktrace.columns import ABSENT, Mask, among, has_bits
from vktrace.text import some
from vktrace.timeline import notices
from vktrace.timeline.model import Category, Commands, Measure, State, TimelineData, Trait
from vktrace.timeline.window import counted_commands, counted_submissions, inside_ns
from vktrace.units import format_share, format_time, plural

_COUNTED_KINDS = {
    kind.name
    for kind in (
        *notices.UNTIMED.values(),
        notices.DROPPED,
        notices.ENCLOSED,
        notices.CONDITIONAL,
        notices.SERIALISED,
        notices.UNCOUNTED,
        notices.FALLBACK,
        notices.FALLBACK_BY_DEFAULT,
        notices.TIMED_ALONE,
        notices.LOST_IN_FLIGHT,
    )
}
_NO_ROOM_FOR_COUNTS = (
    "it is not a compute shader, or its command buffer or the capture had no room for more counts"
)


def note_commands(timeline: TimelineData, counts_invocations: bool = False) -> None:
    """Say what could not be timed or counted, in place of any earlier notices of that."""
    commands = timeline.commands
    counts_invocations |= notices.UNCOUNTED.is_in(timeline)
    counts_invocations |= bool((commands.invocations != ABSENT).any())
    timeline.notices = [notice for notice in timeline.notices if notice.kind not in _COUNTED_KINDS]
    if timeline.selection:
        commands = commands.view_of(counted_commands(timeline))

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
            _note_shared(timeline, commands, shared & (commands.category == Category.GPU_DISPATCH))
        else:
            note(notices.ENCLOSED, np.count_nonzero(shared))
    note(notices.CONDITIONAL, np.count_nonzero(has_bits(commands.traits, Trait.CONDITIONAL)))
    alone = has_bits(commands.traits, Trait.TIMED_ALONE)
    serialised = has_bits(commands.traits, Trait.SERIALISED)
    if (alone & serialised).any():  # or else they ran as they would have anyway
        note(notices.TIMED_ALONE, np.count_nonzero(alone))
    kind = notices.SERIALISED_BY_CHOICE if timeline.timing == "commands" else notices.SERIALISED
    if timeline.inspected:  # whose times are inflated anyway
        _note_uncounted_work(timeline, commands)
    else:
        note(kind, np.count_nonzero(serialised & ~alone))
    if counts_invocations:
        runs_shaders = among(commands.category, (Category.GPU_DISPATCH, Category.GPU_DRAW))
        note(notices.UNCOUNTED, np.count_nonzero(runs_shaders & (commands.invocations == ABSENT)))
    if timeline.timing in ("auto", "shader"):
        _note_fallbacks(timeline, commands)
    lost = timeline.submissions.state == State.DEVICE_LOST
    if count := int(np.count_nonzero(lost & counted_submissions(timeline))):
        names = commands.name[lost[commands.submission]]
        listed = some([timeline.strings[name] for name in dict.fromkeys(names.tolist())])
        notices.LOST_IN_FLIGHT.add_to(
            timeline, count, submissions=plural(count, "submission"), names=listed
        )


def _note_shared(timeline: TimelineData, commands: Commands, shared: Mask) -> None:
    """Say how much time the `shared` dispatches have only together, and which have no figures."""
    if not shared.any():
        return
    every = timeline.commands
    time_ns = inside_ns(timeline, every.start_ns, every.end_ns) * every.in_totals
    shared_ns = int(time_ns[np.unique(commands.parent[shared])].sum())
    never_alone = np.setdiff1d(commands.name[shared], commands.name[commands.timed])
    kind = notices.SHARED_WITHOUT_FIGURES if len(never_alone) else notices.SHARED
    kind.add_to(
        timeline,
        int(np.count_nonzero(shared)),
        time=format_time(shared_ns),
        share=format_share(shared_ns / max(time_ns.sum(), 1)),
        names=some([timeline.strings[name] for name in never_alone.tolist()]),
    )


def _note_fallbacks(timeline: TimelineData, commands: Commands) -> None:
    kind = notices.FALLBACK_BY_DEFAULT if timeline.timing == "auto" else notices.FALLBACK
    stamped = commands.measure != Measure.SHADER_CLOCK
    for reason, count, names in _dispatches_by_fallback(timeline, commands, stamped):
        if reason:
            kind.add_to(timeline, count, names=names, reason=reason)


def _note_uncounted_work(timeline: TimelineData, commands: Commands) -> None:
    kind = notices.NOT_INSPECTED
    timeline.notices = [notice for notice in timeline.notices if notice.kind != kind.name]
    uncounted = (commands.tally == ABSENT) & ~commands.lost  # lost ones have their own notice
    for reason, count, names in _dispatches_by_fallback(timeline, commands, uncounted):
        kind.add_to(timeline, count, kernels=names, reason=reason or _NO_ROOM_FOR_COUNTS)


def _dispatches_by_fallback(
    timeline: TimelineData, commands: Commands, chosen: Mask
) -> list[tuple[str, int, str]]:
    """Each reason, with how many of the chosen dispatches have it and their kernels' names."""
    chosen = chosen & (commands.category == Category.GPU_DISPATCH) & (commands.kernel >= 0)
    counts: Counter[str] = Counter()
    names: dict[str, dict[str, None]] = {}
    runs: list[int] = np.bincount(commands.kernel[chosen]).tolist()
    for kernel, count in zip(timeline.kernels, runs, strict=False):
        if count:
            counts[kernel.fallback] += count
            names.setdefault(kernel.fallback, {})[kernel.name] = None
    return [(reason, count, some(list(names[reason]))) for reason, count in counts.items()]
