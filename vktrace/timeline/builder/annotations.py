"""Adds what Python code wrote: spans, functions, marks and counters, and the names of contexts."""

import os
from ctypes import Structure
from functools import cache, partial

import msgspec
import numpy as np

from vktrace.capture import annotations, records
from vktrace.capture.annotations import PASSING_PATH, Event, EventKind, Sample
from vktrace.capture.enums import StopReason
from vktrace.capture.reader import Capture, ProcessCapture, Records
from vktrace.columns import ABSENT, I32, Integers, Mask, changes, translate
from vktrace.text import decode
from vktrace.timeline import notices
from vktrace.timeline.attributes import UNFINISHED_ENDING
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Category, Counters, CounterTrack, HostSlices, SpanPath
from vktrace.units import LATEST_NS

_UNKNOWN_SPAN = "(other spans)"
_CATEGORIES = {
    EventKind.SPAN: Category.HOST_SPAN,
    EventKind.FUNCTION: Category.HOST_PYTHON,
    EventKind.MARK: Category.HOST_MARK,
}


def add_annotations(draft: Draft, capture: Capture) -> None:
    """Do this before the layer's records, so that threads go by their names in Python."""
    for own in capture.annotations:
        if own.recently_dropped:
            full = own.header.stop_reason == StopReason.MAX_SIZE
            error = os.strerror(own.header.stop_errno % 256)
            cause = "it reached its size limit" if full else error
            notices.STOPPED_ANNOTATING.add_to(draft.timeline, own.recently_dropped, reason=cause)
        if len(own.recent(Event)) or len(own.recent(Sample)):
            process = draft.process(own.header.pid, decode(own.header.name))
            host = _host_slices(draft, capture, own, process)
            draft.add_tables(host=host, counters=_counters(draft, own, process))


def find_contexts(draft: Draft, work: Work, candidates: list[ProcessCapture]) -> Contexts:
    """Only the paths that this work refers to are added, with their ancestors."""
    contexts = Contexts()
    if own := _source(work, candidates, annotations.Function):
        contexts.function = partial(_function_text, own, "name_text")
        contexts.file = partial(_function_file, own)
    if own := _source(work, candidates, annotations.SpanPath):
        submitted = work.capture.recent(records.Submission)["context"]["span_path"]
        rows = _add_paths(draft, own, submitted, work.field("context.span_path"))
        contexts.span_numbers = np.array(list(rows), np.int64)
        contexts.span_rows = np.array(list(rows.values()), np.int32)
        contexts.add_paths = partial(_add_paths, draft, own)
        if rows:
            _add_entries(draft, own, contexts)
    return contexts


def _add_paths(draft: Draft, own: ProcessCapture, *columns: Integers) -> dict[int, int]:
    """The row of each path that these numbers stand for, and of its ancestors."""
    paths = own[annotations.SpanPath]
    passing = _passing_paths(own, np.concatenate([c[c >= PASSING_PATH] for c in columns]))
    used = np.zeros(len(paths) + 2, np.bool_)
    for numbers in (*columns, np.array([parent for parent, _ in passing.values()], np.int64)):
        used[np.minimum(numbers, len(used) - 1)] = True
    wanted: dict[int, tuple[int, int]] = {}
    for number in (np.flatnonzero(used[1:-1]) + 1).tolist():
        while number and number not in wanted:
            parent, name_text = paths[number - 1].tolist()
            wanted[number] = parent, name_text
            number = parent if parent < number else 0
    rows: dict[int, int] = {}
    for number, (parent, name_text) in sorted(wanted.items()):
        rows[number] = draft.span_path(SpanPath(own.text(name_text), rows.get(parent, ABSENT)))
    for number, (parent, name) in passing.items():
        rows[number] = draft.span_path(SpanPath(name, rows.get(parent, ABSENT)))
    return rows


def _passing_paths(own: ProcessCapture, numbers: Integers) -> dict[int, tuple[int, str]]:
    """The parent and name of each of these paths and of its passing ancestors, parents first."""
    if not len(numbers):
        return {}
    events = own[Event]
    spans = events[events["kind"] == EventKind.SPAN]
    known = (spans["serials"] % PASSING_PATH).astype(np.int64) + PASSING_PATH
    parents = spans["parent_path"].astype(np.uint32)
    parent_rows = translate(parents, known, np.arange(len(spans)))

    wanted = np.zeros(len(spans) + 1, np.bool_)
    wanted[ABSENT] = True
    reached = translate(numbers, known, np.arange(len(spans)))
    while len(reached := reached[~wanted[reached]]):
        wanted[reached] = True
        reached = parent_rows[reached]
    rows = np.flatnonzero(wanted[:-1])

    # A span has no event if tracing was off as it began, or if it ended before the last stretch.
    referred = np.union1d(numbers, parents[rows])
    unknown = np.setdiff1d(referred[referred >= PASSING_PATH], known[rows])
    paths = dict.fromkeys(unknown.tolist(), (0, _UNKNOWN_SPAN))
    columns = known[rows], parents[rows], spans["name_text"][rows]
    for number, parent, name_text in zip(*(column.tolist() for column in columns), strict=True):
        paths[number] = parent, own.text(name_text) or _UNKNOWN_SPAN
    return paths


def _function_text(own: ProcessCapture, field: str, number: int) -> str:
    texts = own[annotations.Function][field]
    return own.text(texts[number - 1]) if 0 < number <= len(texts) else ""


def _function_file(own: ProcessCapture, number: int) -> str:
    try:
        arguments = msgspec.json.decode(_function_text(own, "args_text", number), type=dict)
    except msgspec.DecodeError:  # there is no such function, or the capture had no room for it
        return ""
    return str(arguments.get("file", ""))


def _add_entries(draft: Draft, own: ProcessCapture, contexts: Contexts) -> None:
    events = own.recent(Event)
    spans = events[(events["kind"] == EventKind.SPAN) & (events["serials"] != 0)]
    if not spans["args_text"].any():
        return
    parent_serials, serials = np.divmod(spans["serials"], 1 << 32)
    contexts.entry_serials = serials.astype(np.int64)
    # A parent is entered first. Holding to that keeps a damaged capture from making a circle.
    contexts.entry_parents = contexts.entries(
        np.where(parent_serials < serials, parent_serials, 0).astype(np.int64)
    )
    contexts.entry_args = _arguments(draft, own, spans, np.zeros(len(spans), bool))


def _source(
    work: Work, candidates: list[ProcessCapture], kind: type[Structure]
) -> ProcessCapture | None:
    """A pid has several after exec. The right one is the last to start before the work ended."""
    own = [c for c in candidates if c.header.pid == work.capture.header.pid and len(c[kind])]
    ended_ns = work.submitted.submit_ns.max(initial=work.capture.header.started_ns)
    earlier = [candidate for candidate in own if candidate.header.started_ns <= ended_ns]
    return earlier[-1] if earlier else next(iter(own), None)


def _host_slices(draft: Draft, capture: Capture, own: ProcessCapture, process: int) -> HostSlices:
    events = own.recent(Event)
    # Indexing copies, so an event that ends meanwhile cannot change under the code below.
    sound = np.isin(events["kind"], list(_CATEGORIES)) & (events["thread"] < 2**31)
    events = events[sound & (events["start_ns"] > 0) & (events["start_ns"] < LATEST_NS)]
    kind, start_ns = events["kind"], events["start_ns"].copy()
    end_ns = np.where(kind == EventKind.MARK, start_ns, events["end_ns"])

    until_ns = capture.until_ns or capture.control.until_ns
    unfinished = (end_ns < start_ns) | (end_ns >= LATEST_NS)
    outlasted = ~unfinished & (start_ns < until_ns) & (end_ns > until_ns)
    if unfinished.any():
        known_ns = max(start_ns.max(), end_ns[~unfinished].max(initial=0))
        last_ns = max(known_ns, _last_sign_of_life_ns(capture, own))
        end_ns[unfinished] = last_ns
        outlasted |= unfinished & (start_ns < until_ns) & (last_ns > until_ns)
    end_ns[outlasted] = min(until_ns, LATEST_NS)
    unfinished |= outlasted
    if count := int(np.count_nonzero(unfinished & (kind == EventKind.SPAN))):
        notices.OPEN_SPANS.add_to(draft.timeline, count)

    return HostSlices.of(
        len(events),
        start_ns=start_ns,
        end_ns=end_ns,
        thread=_threads(draft, own, process, events["thread"]),
        category=translate(kind, np.array(list(_CATEGORIES)), np.array([*_CATEGORIES.values()])),
        name=draft.texts(own, events["name_text"]),
        args=_arguments(draft, own, events, unfinished),
    )


def _arguments(draft: Draft, own: ProcessCapture, events: Records, unfinished: Mask) -> I32:
    columns = events["args_text"], events["number"], unfinished
    order = np.lexsort(columns)
    is_new = changes(*(column[order] for column in columns))
    text_at = cache(own.text)
    numbers = []
    for offset, number, is_open in zip(*(c[order[is_new]].tolist() for c in columns), strict=True):
        text = text_at(offset)
        if text.endswith(":"):
            text = f"{text}{number}}}"
        if is_open:
            text = f"{text[:-1]},{UNFINISHED_ENDING}" if text else f"{{{UNFINISHED_ENDING}"
        numbers.append(draft.strings.add(text) if text else ABSENT)
    args = np.empty(len(events), np.int32)
    args[order] = np.array(numbers, np.int32)[np.cumsum(is_new) - 1]
    return args


def _last_sign_of_life_ns(capture: Capture, own: ProcessCapture) -> int:
    if capture.until_ns and own.header.pid == os.getpid():
        return capture.until_ns
    times = [own.recent(Sample)["time_ns"]]
    for process in capture.processes:
        if process.header.pid == own.header.pid:
            times.append(process.recent(records.Call)["end_ns"])
            times.append(process.recent(records.Submission)["submit_ns"])
            times.append(process.recent(records.Calibration)["after_ns"])
    return max(int(column.max(initial=0, where=column < LATEST_NS)) for column in times)


def _threads(draft: Draft, own: ProcessCapture, process: int, tids: Integers) -> I32:
    distinct, threads = np.unique(tids), own[records.Thread]
    named = {tid: text for text, tid in threads[np.isin(threads["id"], distinct)].tolist()}
    rows = [draft.thread(process, tid, own.text(named.get(tid, 0))) for tid in distinct.tolist()]
    return translate(tids, distinct, np.array(rows, np.int32))


def _counters(draft: Draft, own: ProcessCapture, process: int) -> Counters:
    samples = own.recent(Sample)
    samples = samples[(samples["time_ns"] > 0) & (samples["time_ns"] < LATEST_NS)]
    names, which = np.unique(draft.texts(own, samples["name_text"]), return_inverse=True)
    order = np.lexsort((samples["time_ns"], which))
    tracks, strings = draft.timeline.counter_tracks, draft.timeline.strings
    track = which[order] + len(tracks)
    tracks += [CounterTrack("user", strings[name], "", process) for name in names]
    return Counters.of(
        time_ns=samples["time_ns"][order], value=samples["value"][order], track=track
    )
