"""Cuts a timeline down to a smaller, consistent one. Slices keep their real times."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, pick, referred
from vktrace.errors import VktraceError
from vktrace.text import printable
from vktrace.timeline import notices
from vktrace.timeline.attributes import UNFINISHED_ENDING
from vktrace.timeline.command_notices import note_commands
from vktrace.timeline.intervals import union
from vktrace.timeline.model import Category, Counters, HostSlices, Labels, Selection, TimelineData
from vktrace.timeline.owners import process_of_submissions
from vktrace.timeline.prune import drop_unused_text, keep_rows
from vktrace.timeline.shapes import shapes_of
from vktrace.timeline.span_arguments import with_arguments
from vktrace.timeline.window import (
    begins_inside,
    bounds_ns,
    clip_ns,
    counted_commands,
    counted_submissions,
    extent_ns,
    inside_ns,
    narrowed,
)
from vktrace.units import NEVER_NS

_LISTED_NAMES = 20
_WITH_SHAPE = re.compile(r"(?P<name>.+) \((?P<shape>\d[^()]*)\)", re.DOTALL)


def select(
    timeline: TimelineData,
    *,
    name: str | None = None,
    label: str | None = None,
    span: str | None = None,
    where: Mapping[str, object] | None = None,
    from_ns: int | None = None,
    to_ns: int | None = None,
) -> TimelineData:
    """The work that meets every given condition, with the host calls that belong to it.

    `span` picks what was submitted or recorded inside spans of that name, and `where` inside spans
    with those arguments. `from_ns` and `to_ns` are on the timeline's own clock, and pick what runs
    at or after one and before the other.
    `name` may end in a shape, as in `blur (64×2×1)`.
    A name that nothing has is taken as a shell pattern, such as `layer*`.
    """
    subset = name is not None or label is not None or span is not None or bool(where)
    windowed = from_ns is not None or to_ns is not None
    if not subset and not windowed:
        return timeline
    commands, host = _chosen(timeline, name, label, span)
    if where:
        given, spans_of_values = with_arguments(timeline, where)
        commands &= given
        for spans in spans_of_values:
            host &= _inside_spans(timeline, spans)
    submissions = np.full(len(timeline.submissions), not subset)
    if windowed:
        timeline = narrowed(timeline, *_window_ns(from_ns, to_ns))
        commands &= _commands_in_window(timeline)
        # A window may lie between two commands of one submission, and that is not idle time.
        running = _touching(timeline, timeline.submissions.start_ns, timeline.submissions.end_ns)
        submissions &= counted_submissions(timeline) | running
        host &= _touching(timeline, timeline.host.start_ns, timeline.host.end_ns)
    if subset:
        timeline = _fitted(timeline, commands, host)
    part = keep_rows(timeline, commands, submissions, host)
    part.counters = _counters_in_window(timeline)
    if subset:
        part.counters = _counters_of_subset(part, timeline.host.take(host))
    part.counters.time_ns = clip_ns(part, part.counters.time_ns)
    if not _reaches_stop(timeline):
        part.dropped_commands = 0
    _recount_notices(part)
    if subset:
        asked = {"name": name, "label": label, "span or label": span}
        asked |= {f"argument {key}": str(value) for key, value in (where or {}).items()}
        words = " and ".join(f"{k} {v!r}" for k, v in asked.items() if v is not None)
        notices.SUBSET.add_to(part, conditions=words)
    if windowed:
        notices.WINDOW.add_to(part)
    return drop_unused_text(part)


def confine(timeline: TimelineData, from_ns: int, to_ns: int) -> TimelineData:
    """Hold a new timeline's figures to the time for which tracing was on. No row is lost."""
    first_ns, last_ns = extent_ns(timeline)
    if (from_ns <= first_ns and last_ns < to_ns) or first_ns == last_ns:
        return timeline
    timeline = narrowed(timeline, from_ns, to_ns)
    commands = timeline.commands.take(timeline.commands.timed)
    if (commands.duration_ns > inside_ns(timeline, commands.start_ns, commands.end_ns)).any():
        note_commands(timeline)
        notices.WINDOW.add_to(timeline)
    return timeline


def _window_ns(from_ns: int | None, to_ns: int | None) -> tuple[int, int]:
    """Plain numbers that a column can hold, though users may pass NumPy's, or floats."""
    low, high = 0 if from_ns is None else from_ns, NEVER_NS if to_ns is None else to_ns
    if not low < high:
        raise VktraceError("the selection ends before it begins; give a start before its end")
    return int(min(max(low, 0), NEVER_NS)), int(min(max(high, 0), NEVER_NS))


def _recount_notices(part: TimelineData) -> None:
    note_commands(part)
    host = part.host
    unfinished = np.array([text.endswith(UNFINISHED_ENDING) for text in part.strings], bool)
    is_open = (host.category == Category.HOST_SPAN) & pick(unfinished, host.args, False)
    counts = {notices.OPEN_SPANS.name: int(np.count_nonzero(is_open))}
    if not part.dropped_commands:
        counts[notices.COMMAND_LIMIT.name] = 0
    part.notices = [
        replace(notice, count=counts.get(notice.kind, notice.count))
        for notice in part.notices
        if counts.get(notice.kind) != 0
    ]


def _chosen(
    timeline: TimelineData, name: str | None, label: str | None, span: str | None
) -> tuple[Mask, Mask]:
    """The commands and host slices that have these names."""
    commands, host = np.ones(len(timeline.commands), bool), np.ones(len(timeline.host), bool)
    if name is not None:
        commands, host = _named(timeline, name)
    if label is not None:
        commands &= _labelled(timeline, label)
    if span is not None:
        spans = matching_spans(timeline, span)
        commands &= _spanned(timeline, spans)
        host &= _inside_spans(timeline, _is(timeline, timeline.host.name, spans))
    elif label is not None:
        host[:] = False
    return commands, host


def _touching(timeline: TimelineData, start_ns: I64, end_ns: I64) -> Mask:
    return begins_inside(timeline, start_ns) | (inside_ns(timeline, start_ns, end_ns) > 0)


def _commands_in_window(timeline: TimelineData) -> Mask:
    """Those that begin in the window or run into it. A batch or pass brings its members."""
    commands = timeline.commands
    kept = counted_commands(timeline)
    kept |= commands.timed & _touching(timeline, commands.start_ns, commands.end_ns)
    if commands.lost.any():  # such work may have run at any time from its submit to its wait
        submissions = timeline.submissions
        waited_ns = pick(timeline.host.end_ns, submissions.wait, bounds_ns(timeline)[1])
        in_flight = inside_ns(timeline, submissions.submit_ns, waited_ns) > 0
        kept |= commands.lost & in_flight[commands.submission]
    kept |= pick(kept, commands.parent, False)
    return kept


def _fitted(timeline: TimelineData, commands: Mask, host: Mask) -> TimelineData:
    """Bound the figures by the chosen rows, and not by the waits and labels that come along."""
    # A command that has no time of its own goes by its batch or pass, or else by its submit call.
    table = timeline.commands
    borrowing = commands & ~table.timed
    timed = (commands | referred(table.parent[borrowing], len(table))) & table.timed
    unplaced = borrowing & ~pick(table.timed, table.parent, False)
    calls = timeline.submissions.call[table.submission[unplaced]]
    host = host | referred(calls, len(host))
    start_ns = np.append(table.start_ns[timed], timeline.host.start_ns[host])
    end_ns = np.append(table.end_ns[timed], timeline.host.end_ns[host])
    window = timeline.selection or Selection(*extent_ns(timeline))
    hull_ns = [start_ns.min(), end_ns.max()] if len(start_ns) else [window.first_ns] * 2
    first_ns, last_ns = clip_ns(timeline, np.array(hull_ns)).tolist()
    return replace(timeline, selection=replace(window, first_ns=first_ns, last_ns=last_ns))


def _reaches_stop(timeline: TimelineData) -> bool:
    """Commands that a process dropped have no times, but ran after its last traced submit."""
    if not timeline.dropped_commands or not timeline.selection:
        return True
    last_submit_ns = np.zeros(len(timeline.processes), np.int64)
    np.maximum.at(last_submit_ns, process_of_submissions(timeline), timeline.submissions.submit_ns)
    first_stop_ns = min((last_submit_ns[device.process] for device in timeline.devices), default=0)
    return bool(timeline.selection.to_ns > first_stop_ns)


def _is(timeline: TimelineData, names: I32, wanted: set[str]) -> Mask:
    return pick(np.array([text in wanted for text in timeline.strings], bool), names, False)


def _names(timeline: TimelineData, *columns: I32) -> set[str]:
    used = referred(np.concatenate(columns), len(timeline.strings))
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
    kernel_names = [kernel.name for kernel in timeline.kernels]  # each picks all its variants
    existing = {*_names(timeline, commands.name, host.name), *kernel_names}
    parts = _WITH_SHAPE.fullmatch(name)
    if parts and name not in existing and parts["name"] in existing:
        named, _ = _named(timeline, parts["name"])
        return _shaped(timeline, named, *parts.groups()), np.zeros(len(host), bool)
    names = _matching("slice", name, existing)
    named = _is(timeline, commands.name, names)
    named |= pick(np.array([text in names for text in kernel_names], bool), commands.kernel, False)
    return named | pick(named, commands.parent, False), _is(timeline, host.name, names)


def _shaped(timeline: TimelineData, named: Mask, name: str, shape: str) -> Mask:
    """Those of the named commands that have this shape, in which `x` may stand for `×`."""
    shape_of, shapes = shapes_of(timeline)
    theirs = {shapes[number] for number in np.unique(shape_of[named]).tolist()}
    wanted = re.sub(r"(?<=\d)x(?=\d)", "×", shape)
    if wanted not in theirs:
        raise _nothing_called(f"shape of {name}", shape, filter(None, theirs))
    shaped: Mask = np.array([text == wanted for text in shapes], bool)[shape_of]
    return named & shaped


def _covered(labels: Labels, rows: int) -> Mask:
    opened = np.bincount(labels.first_command, minlength=rows + 1)
    closed = np.bincount(labels.last_command + 1, minlength=rows + 1)
    return np.cumsum(opened - closed)[:rows] > 0


def _labelled(timeline: TimelineData, label: str) -> Mask:
    names = _matching("label", label, _names(timeline, timeline.labels.name))
    matches = _is(timeline, timeline.labels.name, names)
    return _covered(timeline.labels.take(matches), len(timeline.commands))


def matching_spans(timeline: TimelineData, wanted: str) -> set[str]:
    """The names of spans and labels that a name, or else a shell pattern, stands for."""
    host, labels = timeline.host, timeline.labels
    existing = _names(timeline, labels.name, host.name[host.category == Category.HOST_SPAN])
    existing |= {path.name for path in timeline.span_paths}
    return _matching("label or span", wanted, existing)


def _spanned(timeline: TimelineData, spans: set[str]) -> Mask:
    labels = timeline.labels
    inside = np.zeros(len(timeline.span_paths) + 1, bool)
    for number, path in enumerate(timeline.span_paths):
        inside[number] = path.name in spans or inside[path.parent]
    submitted = pick(inside[timeline.submissions.span], timeline.commands.submission, False)
    recorded = _covered(labels.take(_is(timeline, labels.name, spans)), len(timeline.commands))
    either: Mask = submitted | recorded
    return either


def _inside_spans(timeline: TimelineData, chosen: Mask) -> Mask:
    """The spans among the chosen host slices, and what their threads did within them."""
    host = timeline.host
    spans = host.take(chosen & (host.category == Category.HOST_SPAN))
    inside = np.zeros(len(host), bool)
    for thread in np.unique(spans.thread):
        own = spans.take(spans.thread == thread)
        own = own.take(np.argsort(own.start_ns))
        reach_ns = np.append(ABSENT, np.maximum.accumulate(own.end_ns))
        rows = np.flatnonzero(host.thread == thread)
        begun = np.searchsorted(own.start_ns, host.start_ns[rows], "right")
        inside[rows] = (begun > 0) & (host.end_ns[rows] <= reach_ns[begun])
    return inside


def _counters_in_window(timeline: TimelineData) -> Counters:
    """The samples in the selection, and the one of each track that still holds at its start."""
    counters = timeline.counters
    first_ns, last_ns = bounds_ns(timeline)
    keep = (counters.time_ns >= first_ns) & (counters.time_ns <= last_ns)
    keep &= begins_inside(timeline, counters.time_ns)
    latest_first = np.flatnonzero(counters.time_ns < first_ns)[::-1]
    keep[latest_first[np.unique(counters.track[latest_first], return_index=True)[1]]] = True
    return counters.take(keep)


def _counters_of_subset(part: TimelineData, chosen: HostSlices) -> Counters:
    """Memory is shared by all work. A user's counter belongs to the spans in which it was set."""
    counters = part.counters
    by_user = np.array([track.kind == "user" for track in part.counter_tracks], bool)
    start_ns, end_ns = union(chosen.start_ns, chosen.end_ns)
    latest_begun = np.searchsorted(start_ns, counters.time_ns, "right") - 1
    in_chosen = counters.time_ns <= pick(end_ns, latest_begun)
    return counters.take(in_chosen | ~by_user[counters.track])
