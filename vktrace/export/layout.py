"""Lays a timeline out as tracks, lanes and slices, a chunk at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vktrace.export import notes, scene
from vktrace.export.arguments import Arguments
from vktrace.export.arrows import ArrowPlan
from vktrace.export.lanes import drawing_order, flat_lanes, nested_lanes
from vktrace.export.scene import Arg, Item, Kind, Object, Samples, Slices, Strings, Track
from vktrace.timeline.model import (
    Activity,
    Category,
    Commands,
    HostSlices,
    Labels,
    Measure,
    State,
    Submissions,
    TimelineData,
)
from vktrace.timeline.table import ABSENT, I32, I64, U8
from vktrace.timeline.tracks import counter_series, extent_ns, groups

Spans = TypeVar("Spans", Commands, HostSlices, Labels, Submissions)

# Ranks among sibling tracks.
_SUBMISSIONS, _LABELS, _COMMANDS, _FIRST_QUEUE, _FIRST_COUNTER = 1, 2, 3, 10, 1 << 20


class Layout:
    """Iterate over it once. `strings` grows meanwhile, and holds all that the items so far use."""

    def __init__(self, timeline: TimelineData, progress: Callable[[float], None]) -> None:
        self.timeline = timeline
        self.strings = Strings(list(timeline.strings))
        self.first_ns, self._last_ns = extent_ns(timeline)
        self._progress = progress
        self._rows_done = 0
        self._arguments = Arguments(timeline, self.strings)
        self._arrows = ArrowPlan(timeline)
        self._numbers = itertools.count(1)
        self._processes: list[Track] = []
        self._devices: list[Track] = []
        self._queues: list[Track] = []
        self._submission_rows: dict[int, Track] = {}
        self._wait_ends: list[tuple[I64, I32]] = []

    def __iter__(self) -> Iterator[Item]:
        # Perfetto takes events of one time in file order, so each arrow's source comes first.
        yield from self._groups()
        yield from self._notes()
        yield from self._threads()
        yield from self._submissions()
        yield from self._unfinished()
        yield from self._ended_waits()
        yield from self._labels()
        yield from self._commands()
        yield from self._counters()

    def _track(self, name: str, parent: Track, rank: int = 0, **more: Any) -> Track:
        return Track(next(self._numbers), name, parent.process, parent, rank, **more)

    def _groups(self) -> Iterator[Track]:
        timeline = self.timeline
        # A process that calls exec is listed again, but Perfetto knows it by its id alone.
        latest = {process.pid: process for process in timeline.processes}
        by_pid = {pid: Track(next(self._numbers), p.name, p) for pid, p in latest.items()}
        self._processes = [by_pid[process.pid] for process in timeline.processes]
        for row, device in enumerate(timeline.devices):
            short = f"GPU {row}"
            parent = self._processes[device.process]
            self._devices.append(
                self._track(f"{short}: {device.name}", parent, row, short_name=short)
            )
        for row, queue in enumerate(timeline.queues):
            name = queue.name or f"queue {queue.family}.{queue.index}"
            parent = self._devices[queue.device]
            self._queues.append(self._track(name, parent, _FIRST_QUEUE + row, short_name=name))
        yield from (*by_pid.values(), *self._devices, *self._queues)

    def _notes(self) -> Iterator[Item]:
        timeline = self.timeline
        track = Track(next(self._numbers), "vktrace", None)
        yield track
        if banners := notes.banners(timeline):
            texts = [
                (n.message, {"kind": n.kind} | ({"count": n.count} if n.count else {}))
                for n in banners
            ]
            start_ns, end_ns = (np.full(len(texts), ns) for ns in (self.first_ns, self._last_ns))
            lanes, numbers = self._lanes(track, nested_lanes(start_ns, end_ns))
            yield from lanes
            yield replace(self._marks(numbers, start_ns, scene.NOTICE, texts), end_ns=end_ns)
        yield self._marks(
            track.number, self.first_ns, scene.INFO, [("run", notes.run_facts(timeline))]
        )
        for device, parent in zip(timeline.devices, self._devices, strict=True):
            yield (track := self._track(notes.clock_text(device), parent))
            facts = notes.device_facts(device)
            yield self._marks(track.number, self.first_ns, scene.INFO, [(parent.name, facts)])

    def _threads(self) -> Iterator[Item]:
        host, threads = self.timeline.host, self.timeline.threads
        ids = [(self._processes[thread.process].number, thread.tid) for thread in threads]
        latest = {key: row for row, key in enumerate(ids)}
        merged = np.array([latest[key] for key in ids], np.int32)
        for row, rows in groups(merged[host.thread]):
            thread = threads[row]
            yield (
                track := self._track(thread.name, self._processes[thread.process], tid=thread.tid)
            )
            is_mark = host.category[rows] == Category.HOST_MARK
            marks, rows = rows[is_mark], rows[~is_mark]
            rows, start_ns, end_ns = _in_order(host, rows)
            lanes, numbers = self._lanes(
                track, nested_lanes(start_ns, end_ns, host.activity[rows] == Activity.RECORD)
            )
            del start_ns, end_ns
            yield from lanes
            for some, tracks, part in self._chunks(host, rows, numbers):
                args, arrows = self._arguments.of_host(part), self._arrows.at_calls(some)
                yield Slices(
                    tracks, part.start_ns, part.end_ns, part.category, part.name, args, arrows
                )
            for _, tracks, part in self._chunks(
                host, marks, np.full(len(marks), track.number, np.int32)
            ):
                yield Slices(
                    tracks,
                    part.start_ns,
                    None,
                    part.category,
                    part.name,
                    self._arguments.of_host(part),
                )
            ended = self._arrows.ended_waits(rows)
            self._wait_ends.append((rows[ended], numbers[ended]))

    def _ended_waits(self) -> Iterator[Slices]:
        """An arrow points at a slice's start, and a wait mostly starts before the work does."""
        host, name = self.timeline.host, self.strings.add("wait ended")
        for rows, numbers in self._wait_ends:
            for part in _parts(len(rows)):
                some = rows[part]
                end_ns, names = host.end_ns[some], np.full(len(some), name, np.int32)
                arrows = self._arrows.at_wait_ends(some)
                yield Slices(
                    numbers[part], end_ns, None, _all(scene.ARROW, some), names, (), arrows
                )
        self._wait_ends.clear()

    def _submissions(self) -> Iterator[Item]:
        submissions, unnamed = self.timeline.submissions, self.strings.add("submission")
        shown = (submissions.start_ns != ABSENT) | (submissions.state >= State.UNFINISHED)
        for queue, rows in groups(submissions.queue, shown):
            track = self._track("submissions", self._queues[queue], _SUBMISSIONS)
            yield self._submission_rows.setdefault(queue, track)
            rows, start_ns, end_ns = _in_order(
                submissions, rows[submissions.start_ns[rows] != ABSENT]
            )
            lanes, numbers = self._lanes(track, flat_lanes(start_ns, end_ns))
            yield from lanes
            for some, tracks, part in self._chunks(submissions, rows, numbers):
                names = np.where(part.name == ABSENT, unnamed, part.name)
                args, arrows = (
                    self._arguments.of_submissions(part),
                    self._arrows.at_submissions(some),
                )
                category = _all(Category.GPU_SUBMIT, some)
                yield Slices(tracks, part.start_ns, part.end_ns, category, names, args, arrows)

    def _unfinished(self) -> Iterator[Slices]:
        submissions, owners = self.timeline.submissions, self.timeline.commands.submission
        stuck = (submissions.state >= State.UNFINISHED) & (submissions.submit_ns != ABSENT)
        for queue, rows in groups(submissions.queue, stuck):
            first, last = (
                np.searchsorted(owners, rows, side).tolist() for side in ("left", "right")
            )
            texts = [
                notes.unfinished(self.timeline, row, slice(*span))
                for row, *span in zip(rows, first, last, strict=True)
            ]
            yield self._marks(
                self._submission_rows[queue].number,
                submissions.submit_ns[rows],
                scene.UNFINISHED,
                texts,
            )

    def _labels(self) -> Iterator[Item]:
        labels = self.timeline.labels
        for queue, rows in groups(labels.queue):
            yield (track := self._track("labels", self._queues[queue], _LABELS))
            rows, start_ns, end_ns = _in_order(labels, rows)
            lanes, numbers = self._lanes(track, nested_lanes(start_ns, end_ns))
            yield from lanes
            for some, tracks, part in self._chunks(labels, rows, numbers):
                yield Slices(
                    tracks, part.start_ns, part.end_ns, _all(Category.GPU_LABEL, some), part.name
                )

    def _commands(self) -> Iterator[Item]:
        commands = self.timeline.commands
        for queue, rows in groups(
            self.timeline.submissions.queue[commands.submission], commands.timed
        ):
            yield (track := self._track("commands", self._queues[queue], _COMMANDS))
            rows, start_ns, end_ns = _in_order(commands, rows)
            lanes, numbers = self._lanes(track, _command_lanes(commands, rows, start_ns, end_ns))
            del start_ns, end_ns
            yield from lanes
            for _, tracks, part in self._chunks(commands, rows, numbers):
                args = self._arguments.of_commands(part)
                yield Slices(tracks, part.start_ns, part.end_ns, part.category, part.name, args)

    def _counters(self) -> Iterator[Item]:
        for rank, (counter, time_ns, value) in enumerate(
            counter_series(self.timeline), _FIRST_COUNTER
        ):
            parent = self._processes[counter.process]
            if counter.queue != ABSENT:
                parent = self._queues[counter.queue]
            elif counter.device != ABSENT:
                parent = self._devices[counter.device]
            yield (track := self._track(counter.name, parent, rank, unit=counter.unit))
            for part in _parts(len(time_ns)):
                yield Samples(track, time_ns[part], value[part])

    def _lanes(self, track: Track, lanes: I32) -> tuple[list[Track], I32]:
        """The tracks that a row needs beyond its first, and each slice's track."""
        count = int(lanes.max(initial=0)) + 1
        more = [replace(track, number=next(self._numbers), lane=lane) for lane in range(1, count)]
        return more, np.array([lane.number for lane in (track, *more)], np.int32)[lanes]

    def _chunks(self, table: Spans, rows: I64, tracks: I32) -> Iterator[tuple[I64, I32, Spans]]:
        timeline = self.timeline
        total = sum(
            map(len, (timeline.host, timeline.submissions, timeline.labels, timeline.commands))
        )
        for part in _parts(len(rows)):
            some = rows[part]
            in_a_row = (np.diff(some) == 1).all()
            yield some, tracks[part], table.take(slice(some[0], some[-1] + 1) if in_a_row else some)
            self._rows_done += len(some)
            self._progress(self._rows_done / total)

    def _marks(
        self,
        track: int | I32,
        time_ns: int | I64,
        category: int,
        texts: Sequence[tuple[str, Object]],
    ) -> Slices:
        names = np.array([self.strings.add(name) for name, _ in texts], np.int32)
        facts = np.array([self.strings.add_object(facts) for _, facts in texts], np.int32)
        tracks, times = np.full(len(texts), track, np.int32), np.full(len(texts), time_ns, np.int64)
        return Slices(
            tracks, times, None, _all(category, times), names, [Arg("args", Kind.SPREAD, facts)]
        )


def _parts(count: int) -> Iterator[slice]:
    return (slice(first, first + scene.CHUNK_ROWS) for first in range(0, count, scene.CHUNK_ROWS))


def _all(category: int, rows: I64) -> U8:
    return np.full(len(rows), category, np.uint8)


def _in_order(table: Spans, rows: I64) -> tuple[I64, I64, I64]:
    start_ns, end_ns = table.start_ns[rows], table.end_ns[rows]
    if (start_ns[1:] > start_ns[:-1]).all():
        return rows, start_ns, end_ns
    order = drawing_order(start_ns, end_ns)
    start_ns = start_ns[order]
    end_ns = end_ns[order]
    return rows[order], start_ns, end_ns


def _command_lanes(commands: Commands, rows: I64, start_ns: I64, end_ns: I64) -> I32:
    """A command nests only in its own pass or batch, never in one that it merely overlaps."""
    parents = commands.parent[rows]
    inner = parents != ABSENT
    if not inner.any():
        return flat_lanes(start_ns, end_ns)
    inner &= commands.measure[parents] < Measure.ENCLOSED
    lanes = np.empty(len(rows), np.int32)
    lanes[~inner] = outer = flat_lanes(start_ns[~inner], end_ns[~inner])
    lane_by_row = np.full(len(commands), ABSENT, np.int32)
    lane_by_row[rows[~inner]] = outer
    parents, start_ns, end_ns = parents[inner], start_ns[inner], end_ns[inner]
    own = flat_lanes(start_ns, end_ns)
    nests = (own == 0) & (lane_by_row[parents] != ABSENT)
    nests &= (commands.start_ns[parents] <= start_ns) & (end_ns <= commands.end_ns[parents])
    inner_lanes = lane_by_row[parents]
    inner_lanes[~nests] = outer.max(initial=0) + 1 + flat_lanes(start_ns[~nests], end_ns[~nests])
    lanes[inner] = inner_lanes
    return lanes
