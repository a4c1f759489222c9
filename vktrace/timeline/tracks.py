"""Counter tracks that follow from a timeline."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.columns import ABSENT, F64, I64, changes, groups
from vktrace.timeline.intervals import covered_before_ns, union
from vktrace.timeline.model import Category, CounterTrack, TimelineData, Trait
from vktrace.timeline.owners import device_of_commands, queue_of_commands
from vktrace.timeline.window import bounds_ns, extent_ns, holds_all_work

QUEUE_POINTS = 1 << 12
WORKGROUP_POINTS = 1 << 15
_CHUNK_ROWS = 1 << 18


class Series(NamedTuple):
    """Each value holds from its time until the next."""

    track: CounterTrack
    time_ns: I64
    value: F64


def counter_series(timeline: TimelineData) -> Iterator[Series]:
    """Every counter track that has finite values: the derived ones, then the stored ones."""
    yield from derived_series(timeline)
    counters = timeline.counters
    for track, rows in groups(counters.track, np.isfinite(counters.value)):
        yield Series(timeline.counter_tracks[track], counters.time_ns[rows], counters.value[rows])


def derived_series(timeline: TimelineData) -> Iterator[Series]:
    yield from _command_series(timeline)
    yield from _submission_series(timeline)
    yield from _workgroup_series(timeline)


def level(start_ns: I64, end_ns: I64, points: int, weight: F64 | None = None) -> tuple[I64, F64]:
    """The summed weight of the open intervals over time, in at most `points` steps.

    It is exact if that many suffice. Otherwise each step holds the mean until the next,
    which keeps the area.
    """
    edges = _edges(start_ns, end_ns, points)
    whole, open_count, part = np.zeros((3, len(edges)))
    for first in range(0, len(start_ns), _CHUNK_ROWS):
        rows = slice(first, first + _CHUNK_ROWS)
        weights = np.ones(len(start_ns[rows])) if weight is None else weight[rows]
        for sign, times in (1, start_ns[rows]), (-1, end_ns[rows]):
            following = np.searchsorted(edges, times)
            open_count += sign * np.bincount(following, minlength=len(edges))
            whole += sign * np.bincount(following, weights, len(edges))
            part += sign * np.bincount(following, weights * (edges[following] - times), len(edges))
    values = np.where(open_count.cumsum() > 0, whole.cumsum(), 0)  # no rounding left when idle
    values[:-1] += part[1:] / np.diff(edges)
    return _where_changed(edges, values)


def _share(start_ns: I64, end_ns: I64, edges: I64) -> F64:
    """The share of each step that a union covers, and 0 after the last."""
    return np.append(np.diff(covered_before_ns(start_ns, end_ns, edges)) / np.diff(edges), 0)


def _where_changed(edges: I64, values: F64) -> tuple[I64, F64]:
    values = values.round(6).clip(0)
    changed = changes(values)
    return edges[changed], values[changed]


def _edges(start_ns: I64, end_ns: I64, points: int) -> I64:
    """Steps are densest where the intervals are, and the longest idle gaps get their own."""
    if 2 * len(start_ns) <= points:
        return _distinct(start_ns, end_ns)
    starts, ends = union(start_ns, end_ns)
    gaps = starts[1:] - ends[:-1]
    share = points // 4 - 1
    step = -(-len(start_ns) // (2 * share))
    # A gap shorter than a step's mean length would only make the line jump.
    long = np.flatnonzero(gaps > (ends - starts).sum() // (2 * share))
    if len(long) > share:
        long = long[np.argpartition(gaps[long], -share)[-share:]]
    return _distinct(start_ns[::step], ends[long], starts[long + 1], starts[:1], ends[-1:])


def _distinct(*times: I64) -> I64:
    merged = np.sort(np.concatenate(times))
    distinct: I64 = merged[changes(merged)]
    return distinct


def _queue_track(
    timeline: TimelineData, queue: int, kind: str, name: str, unit: str
) -> CounterTrack:
    device = timeline.queues[queue].device
    return CounterTrack(kind, name, unit, timeline.devices[device].process, device, queue)


def _command_series(timeline: TimelineData) -> Iterator[Series]:
    commands = timeline.commands
    queues = queue_of_commands(timeline)
    counted = commands.in_totals
    # Between these two times, a gap in the slices means that nothing ran.
    known_ns = np.array(bounds_ns(timeline)) if holds_all_work(timeline) else None
    for queue, rows in groups(queues, counted):
        running = union(commands.start_ns[rows], commands.end_ns[rows])
        yield from _time_series(timeline, queue, running, known_ns)
    if timeline.inspected:  # no rate comes from inflated times
        return
    moving = counted & (commands.category == Category.GPU_TRANSFER) & (commands.bytes > 0)
    for queue, rows in groups(queues, moving & (commands.end_ns > commands.start_ns)):
        starts, ends = commands.start_ns[rows], commands.end_ns[rows]
        rate = commands.bytes[rows] * 1e9 / (ends - starts)
        track = _queue_track(timeline, queue, "bandwidth", "transfer bandwidth", "bytes/s")
        yield Series(track, *level(starts, ends, QUEUE_POINTS, rate))


def _time_series(
    timeline: TimelineData, queue: int, running: tuple[I64, I64], known_ns: I64 | None
) -> Iterator[Series]:
    """The three parts of a queue's time. They share their steps, and so add up to 100% in each."""

    def series(kind: str, name: str, edges: I64, share: F64) -> Series:
        time_ns, value = _where_changed(edges, share)
        return Series(_queue_track(timeline, queue, kind, name, "%"), time_ns, 100 * value)

    edges = _edges(*running, QUEUE_POINTS - 2)
    if known_ns is not None:
        edges = _distinct(edges, known_ns)
    busy = _share(*running, edges)
    yield series("busy", "GPU busy", edges, busy)
    if known_ns is None:
        return
    submissions = timeline.submissions
    own = (submissions.queue == queue) & (submissions.start_ns != ABSENT)
    submitted = union(*(t[own].clip(*known_ns) for t in (submissions.start_ns, submissions.end_ns)))
    occupied = np.maximum(_share(*submitted, edges), busy)
    yield series("between", "between commands", edges, occupied - busy)
    yield series("idle", "queue idle", edges, _share(known_ns[:1], known_ns[1:], edges) - occupied)


def _submission_series(timeline: TimelineData) -> Iterator[Series]:
    """From submit to end. One that never finished stays in flight to the end of the trace."""
    submissions = timeline.submissions
    end_ns = submissions.end_ns
    if (stuck := submissions.never_ended).any():
        end_ns = np.where(stuck, extent_ns(timeline)[1], end_ns)
    known = (submissions.submit_ns != ABSENT) & (end_ns >= submissions.submit_ns)
    for queue, rows in groups(submissions.queue, known):
        track = _queue_track(timeline, queue, "in_flight", "submissions in flight", "")
        yield Series(track, *level(submissions.submit_ns[rows], end_ns[rows], QUEUE_POINTS))


def _workgroup_series(timeline: TimelineData) -> Iterator[Series]:
    workgroups, commands = timeline.workgroups, timeline.commands
    if not len(workgroups):
        return
    kept = np.bincount(workgroups.command, minlength=len(commands))
    launched = commands.groups_x.astype(np.float64) * commands.groups_y * commands.groups_z
    sampled = (commands.traits & Trait.SAMPLED != 0) & (commands.groups_x > 0)
    weight = np.where(sampled, np.maximum(launched / kept.clip(1), 1), 1)
    devices = device_of_commands(timeline)[workgroups.command]
    for device, rows in groups(devices):
        own, process = workgroups.take(rows), timeline.devices[device].process
        track = CounterTrack("workgroups", "workgroups in flight", "", process, device)
        yield Series(track, *level(own.start_ns, own.end_ns, WORKGROUP_POINTS, weight[own.command]))
        units = groups(own.unit, own.unit != ABSENT)
        if in_use := [union(own.start_ns[ran], own.end_ns[ran]) for _, ran in units]:
            starts, ends = map(np.concatenate, zip(*in_use, strict=True))
            track = CounterTrack("units", "compute units in use", "", process, device)
            yield Series(track, *level(starts, ends, WORKGROUP_POINTS))
