"""Lays a timeline out as tracks, lanes and slices, a chunk at a time."""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vktrace.columns import ABSENT, I32, I64, U8, groups
from vktrace.formats.layout import lanes, notes, scene
from vktrace.formats.layout.arguments import Arguments
from vktrace.formats.layout.arrows import ArrowPlan
from vktrace.formats.layout.scene import Arg, Item, Kind, Samples, Slices, Strings, Track
from vktrace.timeline import model
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import Phase
from vktrace.timeline.tracks import counter_series
from vktrace.timeline.window import bounds_ns, extent_ns

Intervals = TypeVar("Intervals", model.Commands, model.HostSlices, model.Labels, model.Submissions)

_NO_ROWS = np.zeros(0, np.int64)


class Layout:
    """Iterate over it once. `strings` grows meanwhile, and holds all that the items so far use."""

    def __init__(self, timeline: TimelineData, progress: Callable[[float], None]) -> None:
        self.timeline = timeline
        self.strings = Strings(list(timeline.strings))
        self.first_ns = extent_ns(timeline)[0]
        self._progress = progress
        tables = timeline.host, timeline.submissions, timeline.labels, timeline.commands
        self._rows_done, self._rows_in_all = 0, sum(map(len, tables))
        self._arguments = Arguments(timeline, self.strings)
        self._arrows = ArrowPlan(timeline)
        self._numbers = itertools.count(1)
        self._processes: list[Track] = []
        self._fronts: list[Track] = []  # for each process, where its GPU's rows go
        self._devices: dict[int, Track] = {}
        self._queues: dict[int, Track] = {}
        self._wait_ends: list[tuple[I64, I32]] = []

    def __iter__(self) -> Iterator[Item]:
        # Perfetto takes events of one time in file order, so each arrow's source comes first.
        yield from self._process_groups()
        yield from self._notes()
        yield from self._steps()
        yield from self._threads()
        yield from self._device_groups()
        yield from self._ended_waits()
        yield from self._counters()

    def _track(self, name: str, parent: Track | None, **more: Any) -> Track:
        return Track(next(self._numbers), name, parent.pid if parent else None, parent, **more)

    def _process_groups(self) -> Iterator[Track]:
        # A process that calls exec is listed again, but Perfetto knows it by its id alone.
        names = {process.pid: process.name for process in self.timeline.processes}
        by_pid = {pid: Track(next(self._numbers), name, pid) for pid, name in names.items()}
        self._processes = [by_pid[process.pid] for process in self.timeline.processes]
        yield from by_pid.values()
        # Perfetto puts a process's threads before all its other rows, and a program may have
        # dozens that only compile. So the GPU's rows get a group of their own, ahead of it.
        fronts: dict[int | None, Track] = {}
        for device in self.timeline.devices:
            process = self._processes[device.process]
            if process.pid not in fronts:
                name = " ".join(filter(None, ["GPU of", process.name, str(process.pid)]))
                fronts[process.pid] = Track(next(self._numbers), name, process.pid, is_group=True)
        self._fronts = [fronts.get(process.pid, process) for process in self._processes]
        yield from fronts.values()

    def _notes(self) -> Iterator[Item]:
        # Beside the first device, so that it shows once the user opens the group that matters.
        home = self.timeline.devices[0].process if self.timeline.devices else 0
        track = self._track("About this trace", self._fronts[home] if self._fronts else None)
        yield track
        if banners := notes.banners(self.timeline):
            start_ns, end_ns = (np.full(len(banners), ns) for ns in bounds_ns(self.timeline))
            tracks = yield from self._lanes(track, lanes.nested(start_ns, end_ns))
            yield replace(self._marks(tracks, start_ns, scene.NOTICE, banners), end_ns=end_ns)
        yield self._marks(track.number, self.first_ns, scene.INFO, [notes.run(self.timeline)])

    def _steps(self) -> Iterator[Item]:
        found = find_steps(self.timeline)
        if not len(found.table):
            return
        yield (track := self._track("steps", self._fronts[found.process]))
        names = self.strings.lookup([found.title(phase) for phase in Phase])
        for chunk in _chunks_of(len(found.table)):
            steps = found.table.take(chunk)
            index = chunk.start + np.arange(len(steps))
            args = [Arg("index", Kind.NUMBER, index), Arg("kind", Kind.NUMBER, steps.kind)]
            tracks = np.full(len(steps), track.number, np.int32)
            times = steps.start_ns, steps.end_ns
            yield Slices(tracks, *times, _all(scene.STEP, index), names[steps.phase], args)

    def _threads(self) -> Iterator[Item]:
        threads = self.timeline.threads
        ids = [(self._processes[thread.process].pid, thread.tid) for thread in threads]
        latest = {key: row for row, key in enumerate(ids)}
        merged = np.array([latest[key] for key in ids], np.int32)
        host = self.timeline.host
        keys, is_mark = merged[host.thread], host.category == Category.HOST_MARK
        lasting, marks = dict(groups(keys, ~is_mark)), dict(groups(keys, is_mark))
        del keys, is_mark
        for row in sorted(lasting.keys() | marks.keys()):
            thread = threads[row]
            track = self._track(thread.name, self._processes[thread.process], tid=thread.tid)
            yield track
            yield from self._host_slices(track, lasting.pop(row, _NO_ROWS))
            for _, _, part in self._chunks(host, marks.pop(row, _NO_ROWS)):
                tracks = np.full(len(part), track.number, np.int32)
                args = self._arguments.of_host(part)
                yield Slices(tracks, part.start_ns, None, part.category, part.name, args)

    def _host_slices(self, track: Track, rows: I64) -> Iterator[Item]:
        host = self.timeline.host
        start_ns, end_ns = lanes.sort_for_drawing(rows, host.start_ns, host.end_ns)
        recording = host.activity[rows] == Activity.RECORD  # covers calls, so it need not nest
        tracks = yield from self._lanes(track, lanes.nested(start_ns, end_ns, recording))
        for chunk, some, part in self._chunks(host, rows):
            args, arrows = self._arguments.of_host(part), self._arrows.at_calls(some)
            times = part.start_ns, part.end_ns
            yield Slices(tracks[chunk], *times, part.category, part.name, args, arrows)
        ended = self._arrows.ended_waits(rows)
        self._wait_ends.append((rows[ended], tracks[ended]))

    def _ended_waits(self) -> Iterator[Slices]:
        """An arrow points at a slice's start, and a wait mostly starts before the work does."""
        name = self.strings.add("wait ended")
        while self._wait_ends:
            rows, tracks = self._wait_ends.pop()
            for chunk in _chunks_of(len(rows)):
                some = rows[chunk]
                end_ns, names = self.timeline.host.end_ns[some], np.full(len(some), name, np.int32)
                category, arrows = _all(scene.ARROW, some), self._arrows.at_wait_ends(some)
                yield Slices(tracks[chunk], end_ns, None, category, names, (), arrows)

    def _device_groups(self) -> Iterator[Item]:
        timeline = self.timeline
        submissions, commands, barriers = timeline.submissions, timeline.commands, timeline.barriers
        shown = (submissions.start_ns != ABSENT) | submissions.never_ended
        rows_by_queue = {
            self._submissions: dict(groups(submissions.queue, shown)),
            self._labels: dict(groups(timeline.labels.queue)),
            self._commands: dict(groups(submissions.queue[commands.submission], commands.timed)),
            self._barriers: dict(
                groups(submissions.queue[barriers.submission], barriers.time_ns != ABSENT)
            ),
        }
        queues = dict(groups(np.array([queue.device for queue in timeline.queues], np.int32)))
        for number, device in enumerate(timeline.devices):
            name, process = f"GPU {number}: {device.name}", self._fronts[device.process]
            group = self._devices[number] = self._track(name, process, is_group=True)
            yield group
            yield (clock := self._track(notes.clock_text(device), group))
            facts = [(name, notes.device_facts(device))]
            yield self._marks(clock.number, self.first_ns, scene.INFO, facts)
            for row in queues.get(number, _NO_ROWS).tolist():
                queue = timeline.queues[row]
                name = queue.name or f"queue {queue.family}.{queue.index}"
                self._queues[row] = self._track(name, group, is_group=True)
                yield self._queues[row]
                for draw, rows in rows_by_queue.items():
                    if row in rows:
                        yield from draw(self._queues[row], rows.pop(row))

    def _submissions(self, queue: Track, shown: I64) -> Iterator[Item]:
        submissions, unnamed = self.timeline.submissions, self.strings.add("submission")
        yield (track := self._track("submissions", queue))
        rows = shown[submissions.start_ns[shown] != ABSENT]
        start_ns, end_ns = lanes.sort_for_drawing(rows, submissions.start_ns, submissions.end_ns)
        tracks = yield from self._lanes(track, lanes.flat(start_ns, end_ns))
        for chunk, some, part in self._chunks(submissions, rows):
            category = _all(Category.GPU_SUBMIT, some)
            names = np.where(part.name == ABSENT, unnamed, part.name)
            args, arrows = self._arguments.of_submissions(part), self._arrows.at_submissions(some)
            yield Slices(tracks[chunk], part.start_ns, part.end_ns, category, names, args, arrows)
        stuck = shown[submissions.never_ended[shown]]
        for _, some, part in self._chunks(submissions, stuck[submissions.submit_ns[stuck] >= 0]):
            texts = notes.unfinished(self.timeline, some)
            yield self._marks(track.number, part.submit_ns, scene.UNFINISHED, texts)

    def _labels(self, queue: Track, rows: I64) -> Iterator[Item]:
        labels = self.timeline.labels
        yield (track := self._track("labels", queue))
        start_ns, end_ns = lanes.sort_for_drawing(rows, labels.start_ns, labels.end_ns)
        tracks = yield from self._lanes(track, lanes.nested(start_ns, end_ns))
        for chunk, some, part in self._chunks(labels, rows):
            category = _all(Category.GPU_LABEL, some)
            yield Slices(tracks[chunk], part.start_ns, part.end_ns, category, part.name)

    def _commands(self, queue: Track, rows: I64) -> Iterator[Item]:
        commands = self.timeline.commands
        yield (track := self._track("commands", queue))
        start_ns, end_ns = lanes.sort_for_drawing(rows, commands.start_ns, commands.end_ns)
        tracks = yield from self._lanes(track, lanes.of_commands(commands, rows, start_ns, end_ns))
        for chunk, _, part in self._chunks(commands, rows):
            args = self._arguments.of_commands(part)
            yield Slices(tracks[chunk], part.start_ns, part.end_ns, part.category, part.name, args)

    def _barriers(self, queue: Track, rows: I64) -> Iterator[Item]:
        barriers = self.timeline.barriers
        yield (track := self._track("barriers", queue))
        rows = rows[np.argsort(barriers.time_ns[rows], kind="stable")]
        verdicts = self.strings.lookup([v.name.lower() if v else "" for v in model.Verdict])
        for chunk in _chunks_of(len(rows)):
            part = barriers.take(some := rows[chunk])
            args = [
                Arg("gap_ns", Kind.NUMBER, part.gap_ns),
                Arg("verdict", Kind.TEXT, verdicts[part.verdict]),
            ]
            tracks = np.full(len(part), track.number, np.int32)
            yield Slices(tracks, part.time_ns, None, _all(scene.BARRIER, some), part.stages, args)

    def _counters(self) -> Iterator[Item]:
        for counter, time_ns, value in counter_series(self.timeline):
            owner = self._queues.get(counter.queue) or self._devices.get(counter.device)
            parent = owner or self._processes[counter.process]
            yield (track := self._track(counter.name, parent, unit=counter.unit))
            for chunk in _chunks_of(len(time_ns)):
                yield Samples(track, time_ns[chunk], value[chunk])

    def _lanes(self, track: Track, lane_of: I32) -> Generator[Track, None, I32]:
        """Yield the tracks that a row needs beyond its first, and return each slice's track."""
        numbers = [track.number]
        for lane in range(1, int(lane_of.max(initial=0)) + 1):
            numbers.append(next(self._numbers))
            yield track._replace(number=numbers[-1], lane=lane, first_lane=track)
        return np.array(numbers, np.int32)[lane_of]

    def _chunks(self, table: Intervals, rows: I64) -> Iterator[tuple[slice, I64, Intervals]]:
        for chunk in _chunks_of(len(rows)):
            some = rows[chunk]
            in_a_row = (np.diff(some) == 1).all()
            yield chunk, some, table.take(slice(some[0], some[-1] + 1) if in_a_row else some)
            self._rows_done += len(some)
            self._progress(min(self._rows_done / self._rows_in_all, 1))

    def _marks(
        self, track: int | I32, time_ns: int | I64, category: int, texts: Sequence[notes.Note]
    ) -> Slices:
        names = np.array([self.strings.add(name) for name, _ in texts], np.int32)
        facts = np.array([self.strings.add_object(facts) for _, facts in texts], np.int32)
        tracks, times = np.full(len(texts), track, np.int32), np.full(len(texts), time_ns, np.int64)
        args = [Arg("args", Kind.SPREAD, facts)]
        return Slices(tracks, times, None, _all(category, times), names, args)


def _chunks_of(count: int) -> Iterator[slice]:
    return (slice(first, first + scene.CHUNK_ROWS) for first in range(0, count, scene.CHUNK_ROWS))


def _all(category: int, rows: I64) -> U8:
    return np.full(len(rows), category, np.uint8)
