"""Cuts a timeline down to a smaller, consistent one. Slices are kept whole or not at all."""

from collections.abc import Iterable
from dataclasses import fields, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, T
from vktrace.errors import VktraceError
from vktrace.text import printable
from vktrace.timeline.model import Activity, Category, Counters, Labels, Notice, TimelineData
from vktrace.timeline.tracks import extent_ns

WINDOW = "window"  # the kind of notice left by a cut in time
SUBSET = "subset"  # and by a choice of work, whose gaps may hide other work
_LISTED_NAMES = 20


def select(
    timeline: TimelineData,
    *,
    name: str | None = None,
    label: str | None = None,
    span: str | None = None,
    from_ns: int | None = None,
    to_ns: int | None = None,
) -> TimelineData:
    """The work that meets every given condition, with the host calls that belong to it.

    `span` picks what was submitted or recorded inside spans of that name. `from_ns` and `to_ns`
    are on the timeline's own clock, and pick what starts at or after one and before the other.
    A name that nothing has is taken as a shell pattern, such as `layer*`.
    """
    subset = name is not None or label is not None or span is not None
    windowed = from_ns is not None or to_ns is not None
    if not subset and not windowed:
        return timeline
    low = 0 if from_ns is None else from_ns
    high = np.iinfo(np.int64).max if to_ns is None else to_ns
    if low >= high:
        raise VktraceError("the selection ends before it begins; give a start before its end")

    def in_window(times: I64) -> Mask:
        return (times >= low) & (times < high)

    commands = (
        in_window(_placed_ns(timeline)) if windowed else np.ones(len(timeline.commands), bool)
    )
    submissions = in_window(timeline.submissions.submit_ns) & (not subset)
    submissions &= ~_referred(timeline.commands.submission, len(submissions))
    host = in_window(timeline.host.start_ns)
    if name is not None:
        named_commands, named_host = _named(timeline, name)
        commands &= named_commands
        host &= named_host
    if label is not None:
        commands &= _labelled(timeline, label)
    if span is not None:
        spans = _matching("label or span", span, _span_names(timeline))
        commands &= _spanned(timeline, spans)
        host &= _inside_spans(timeline, spans)
    elif label is not None:
        host[:] = False

    notices = list(timeline.notices)
    if subset:
        asked = {"name": name, "label": label, "span or label": span}
        words = " and ".join(f"{k} {v!r}" for k, v in asked.items() if v is not None)
        notices.append(Notice(SUBSET, f"This is only the work with {words}."))
    if windowed:
        notices.append(Notice(WINDOW, "This is only the work that starts in the selected time."))
    kept = _keep(replace(timeline, notices=notices), commands, submissions, host)
    if subset:
        first, last = extent_ns(replace(kept, counters=Counters.of()))
        low, high = first, last + 1
    return replace(kept, counters=_counters_between(timeline.counters, low, high))


def _placed_ns(timeline: TimelineData) -> I64:
    """When each command began: with its batch or pass if it has one, else at worst its submit."""
    commands = timeline.commands
    submit_ns = np.append(timeline.submissions.submit_ns, ABSENT)[commands.submission]
    placed = np.where(commands.timed, commands.start_ns, submit_ns)
    holder = np.where(commands.parent == ABSENT, np.arange(len(commands)), commands.parent)
    for _ in range(len(commands).bit_length()):  # each step doubles the depth that is reached
        if np.array_equal(outer := holder[holder], holder):
            break
        holder = outer
    began: I64 = placed[holder]
    return began


def _is(timeline: TimelineData, names: I32, wanted: set[str]) -> Mask:
    matches: Mask = np.array([*(text in wanted for text in timeline.strings), False])[names]
    return matches


def _names(timeline: TimelineData, *columns: I32) -> set[str]:
    used = _referred(np.concatenate(columns), len(timeline.strings))
    return {timeline.strings[number] for number in np.flatnonzero(used)}


def _matching(what: str, wanted: str, existing: set[str]) -> set[str]:
    found = {wanted} & existing or {name for name in existing if fnmatchcase(name, wanted)}
    if not found:
        raise _nothing_called(what, wanted, existing)
    return found


def _nothing_called(what: str, wanted: str, existing: Iterable[str]) -> VktraceError:
    names = sorted(existing)
    if wanted and (longer := [name for name in names if wanted in name]):
        hint = f"give {f'*{wanted}*'!r} for all that contain it, such as {longer[0]!r}"
        return VktraceError(printable(f"no {what} is called {wanted!r}; {hint}"))
    close = get_close_matches(wanted, names[:10_000], 3)
    shown = list(dict.fromkeys(close + names[:_LISTED_NAMES]))
    listing = ", ".join(map(repr, shown)) or "none"
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return VktraceError(printable(f"no {what} is called {wanted!r}; the trace has {listing}{more}"))


def _named(timeline: TimelineData, name: str) -> tuple[Mask, Mask]:
    commands, host = timeline.commands, timeline.host
    names = _matching("slice", name, _names(timeline, commands.name, host.name))
    named, named_host = _is(timeline, commands.name, names), _is(timeline, host.name, names)
    return named | np.append(named, False)[commands.parent], named_host


def _covered(labels: Labels, rows: int) -> Mask:
    opened = np.bincount(labels.first_command, minlength=rows + 1)
    closed = np.bincount(labels.last_command + 1, minlength=rows + 1)
    return np.cumsum(opened - closed)[:rows] > 0


def _labelled(timeline: TimelineData, label: str) -> Mask:
    names = _matching("label", label, _names(timeline, timeline.labels.name))
    matches = _is(timeline, timeline.labels.name, names)
    return _covered(timeline.labels.take(matches), len(timeline.commands))


def _span_names(timeline: TimelineData) -> set[str]:
    host, labels = timeline.host, timeline.labels
    existing = _names(timeline, labels.name, host.name[host.category == Category.HOST_SPAN])
    return existing | {path.name for path in timeline.span_paths}


def _spanned(timeline: TimelineData, spans: set[str]) -> Mask:
    labels = timeline.labels
    inside = np.zeros(len(timeline.span_paths) + 1, bool)
    for number, path in enumerate(timeline.span_paths):
        inside[number] = path.name in spans or inside[path.parent]
    submitted = np.append(inside[timeline.submissions.span], False)[timeline.commands.submission]
    recorded = _covered(labels.take(_is(timeline, labels.name, spans)), len(timeline.commands))
    either: Mask = submitted | recorded
    return either


def _inside_spans(timeline: TimelineData, names: set[str]) -> Mask:
    """The host spans of these names, and what their threads did within them."""
    host = timeline.host
    spans = host.take(_is(timeline, host.name, names) & (host.category == Category.HOST_SPAN))
    inside = np.zeros(len(host), bool)
    for thread in np.unique(spans.thread):
        own = spans.take(spans.thread == thread)
        own = own.take(np.argsort(own.start_ns))
        reach_ns = np.append(ABSENT, np.maximum.accumulate(own.end_ns))
        rows = np.flatnonzero(host.thread == thread)
        begun = np.searchsorted(own.start_ns, host.start_ns[rows], "right")
        inside[rows] = (begun > 0) & (host.end_ns[rows] <= reach_ns[begun])
    return inside


def _referred(references: I32, rows: int) -> Mask:
    mask = np.zeros(rows + 1, bool)
    mask[references] = True  # ABSENT lands on the spare row
    return mask[:rows]


def _keep(timeline: TimelineData, commands: Mask, submissions: Mask, host: Mask) -> TimelineData:
    """Keep the marked rows and all that they refer to, numbered afresh."""
    old = timeline
    while (parents := _referred(old.commands.parent[commands], len(commands)) & ~commands).any():
        commands = commands | parents
    submissions = submissions | _referred(old.commands.submission[commands], len(submissions))
    host = host | _referred(old.submissions.call[submissions], len(host))
    host |= _referred(old.submissions.wait[submissions], len(host))
    kernels = _referred(old.commands.kernel[commands], len(old.kernels))
    kernels |= _referred(
        old.host.kernel[host & (old.host.activity == Activity.COMPILE)], len(kernels)
    )

    kept = {"commands": commands, "submissions": submissions, "host": host, "kernels": kernels}
    numbers = {
        target: np.append(np.where(mask, np.cumsum(mask) - 1, ABSENT), ABSENT).astype(np.int32)
        for target, mask in kept.items()
    }

    def renumbered(table: T) -> T:
        targets = {spec.name: spec.metadata["refers_to"] for spec in fields(table)}
        columns = {n: numbers[t][getattr(table, n)] for n, t in targets.items() if t in numbers}
        return replace(table, **columns)

    before = np.append(0, np.cumsum(commands)).astype(np.int32)
    first, last = before[old.labels.first_command], before[old.labels.last_command + 1] - 1
    return replace(
        old,
        kernels=[kernel for kernel, keep in zip(old.kernels, kernels, strict=True) if keep],
        commands=renumbered(old.commands.take(commands)),
        submissions=renumbered(old.submissions.take(submissions)),
        host=renumbered(old.host.take(host)),
        labels=replace(old.labels, first_command=first, last_command=last).take(first <= last),
        workgroups=renumbered(old.workgroups.take(commands[old.workgroups.command])),
    )


def _counters_between(counters: Counters, low: int, high: int) -> Counters:
    """The samples in a window. A value that still holds at its start is moved up to it."""
    keep = (counters.time_ns >= low) & (counters.time_ns < high)
    earlier = np.flatnonzero(counters.time_ns < low)[::-1]
    keep[earlier[np.unique(counters.track[earlier], return_index=True)[1]]] = True
    kept = counters.take(keep)
    return replace(kept, time_ns=np.maximum(kept.time_ns, low))
