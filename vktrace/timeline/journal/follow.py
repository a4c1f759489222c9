"""Replays one process's journal, and gives each command and barrier what follows from it."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from vktrace.capture import records
from vktrace.capture.journal import Entry, Semaphores
from vktrace.capture.reader import DamagedError, ProcessCapture
from vktrace.columns import ABSENT, U64, Growing, StringTable, Table
from vktrace.spirv.push_fields import Field
from vktrace.spirv.push_values import push_fields, push_values, with_known_names
from vktrace.timeline.audit.dataflow import Dataflow
from vktrace.timeline.audit.ordering import Ordering
from vktrace.timeline.audit.terms import ANYTHING, Access, Barrier
from vktrace.timeline.journal.descriptors import Descriptors
from vktrace.timeline.journal.entries import read_entries
from vktrace.timeline.journal.objects import Objects
from vktrace.timeline.journal.reach import Reach
from vktrace.timeline.journal.recordings import Command, Constants, Recording, Recordings
from vktrace.timeline.model import (
    Accesses,
    Allocations,
    Barriers,
    Category,
    Commands,
    Dependencies,
    Footprints,
    Resources,
    Trait,
    Use,
    Verdict,
)

_PLAIN_DISPATCHES = {"vkCmdDispatch", "vkCmdDispatchBase", "vkCmdDispatchIndirect"}
_REMEMBERED = 1 << 15
_READ, _WRITE, _EXACT = int(Use.READ), int(Use.WRITE), int(Use.EXACT)


class Traced(NamedTuple):
    """What the timeline has of the process, and where."""

    commands: Commands
    barriers: Barriers
    serials: U64  # of the submissions, which lie queue by queue
    submissions_of: dict[int, tuple[int, int]]  # by a queue's id, the start and stop of its rows
    device_rows: dict[int, int]
    work_operations: set[int]  # those that make a command


@dataclass(eq=False)
class _Queue:
    ordering: Ordering = field(default_factory=Ordering)
    dataflow: Dataflow = field(default_factory=Dataflow)
    # For each barrier that the ordering has seen.
    barrier_rows: "array[int]" = field(default_factory=lambda: array("i"))
    barrier_sites: "array[int]" = field(default_factory=lambda: array("i"))
    awaited: dict[int, int] = field(default_factory=dict)  # the last serial, by waiting thread
    signals_early: bool = False  # then a wait does not prove that a submission has ended

    def add_unknown_work(self) -> None:
        self.ordering.add_command(ANYTHING)
        self.dataflow.expose()


class Follower:
    """Spans in its tables are still the process's own numbers."""

    def __init__(
        self, capture: ProcessCapture, traced: Traced, reach: Reach, strings: StringTable
    ) -> None:
        self._capture, self._traced, self._reach, self._strings = capture, traced, reach, strings
        self._commands, self._barriers = commands, barriers = traced.commands, traced.barriers
        self._allocations, self._resources = Growing(Allocations), Growing(Resources)
        self._footprints, self._accesses = Growing(Footprints), Growing(Accesses)
        self._footprint_column = np.full(len(commands), ABSENT, np.int32)
        self._constants_column = np.full(len(commands), ABSENT, np.int32)
        self._queues: dict[int, _Queue] = defaultdict(_Queue)
        self.missed_work = False  # some ran that has no footprint
        self._site_numbers = itertools.count()
        self._unaudited_sites = array("i")
        self._footprint = lru_cache(_REMEMBERED)(self._add_footprint)
        self._constants = lru_cache(_REMEMBERED)(self._add_constants)
        self._fields = cache(self._read_fields)

        names = map(capture.text, capture[records.Operation]["name_text"].tolist())
        self._dispatches = {n for n, name in enumerate(names) if name in _PLAIN_DISPATCHES}
        self._rows = np.flatnonzero(commands.category != Category.GPU_BATCH).astype(np.int32)
        numbers = np.arange(len(traced.serials) + 1, dtype=np.int32)
        self._first_rows = np.searchsorted(commands.submission[self._rows], numbers)
        self._first_barriers = np.searchsorted(barriers.submission, numbers)

    def tables(self) -> dict[str, Table]:
        handlers = cache(self._handlers)
        try:
            for device, entry, words in read_entries(self._capture):
                handlers(device)[entry](*words)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise DamagedError("its journal is corrupt") from error

        flows = [queue.dataflow for queue in self._queues.values()]
        traits = self._commands.traits.copy()
        for flow in flows:
            traits[np.asarray(flow.unread)] |= np.uint8(Trait.UNREAD)
        return {
            "commands": replace(
                self._commands,
                traits=traits,
                footprint=self._footprint_column,
                push_constants=self._constants_column,
            ),
            "barriers": self._judged_barriers(),
            "allocations": self._allocations.finish(),
            "resources": self._resources.finish(),
            "footprints": self._footprints.finish(),
            "accesses": self._accesses.finish(),
            "dependencies": Dependencies.concatenate(
                [Dependencies.of(reader=flow.readers, writer=flow.writers) for flow in flows]
            ),
        }

    def _handlers(self, device: int) -> dict[int, Callable[..., None]]:
        row = self._traced.device_rows.get(device, ABSENT)
        objects = Objects(row, self._allocations, self._resources, self._strings)
        descriptors = Descriptors(objects)
        recordings = Recordings(
            objects, descriptors, self._traced.work_operations, self._site_numbers
        )

        def submit(queue: int, serial: int, thread: int, semaphores: int, *buffers: int) -> None:
            held = [recordings.by_handle[buffer] for buffer in buffers]
            self._submit(queue, serial, thread, Semaphores(semaphores), held)

        return {
            Entry.MEMORY: objects.memory,
            Entry.BUFFER: objects.buffer,
            Entry.IMAGE: objects.image,
            Entry.BIND_MEMORY: objects.bind_memory,
            Entry.BUFFER_VIEW: objects.buffer_view,
            Entry.IMAGE_VIEW: objects.image_view,
            Entry.NAME: objects.name,
            Entry.DESTROY: objects.destroy,
            Entry.SET_LAYOUT: descriptors.set_layout,
            Entry.BINDING: descriptors.binding,
            Entry.PIPELINE_LAYOUT: descriptors.pipeline_layout,
            Entry.SET: descriptors.set,
            Entry.WRITE_DESCRIPTOR: descriptors.write_descriptor,
            Entry.COPY_DESCRIPTORS: descriptors.copy_descriptors,
            Entry.BEGIN: recordings.begin,
            Entry.DYNAMIC_OFFSET: recordings.dynamic_offset,
            Entry.BIND_SETS: recordings.bind_sets,
            Entry.PUSH_SET: recordings.push_set,
            Entry.PUSH_DESCRIPTOR: recordings.push_descriptor,
            Entry.PUSH_CONSTANTS: recordings.push_constants,
            Entry.TOUCH_BUFFER: recordings.touch_buffer,
            Entry.TOUCH_IMAGE: recordings.touch_image,
            Entry.COMMAND: recordings.command,
            Entry.SCOPE: recordings.scope,
            Entry.BUFFER_SCOPE: recordings.buffer_scope,
            Entry.IMAGE_SCOPE: recordings.image_scope,
            Entry.BARRIER: recordings.barrier,
            Entry.EXECUTE: recordings.execute,
            Entry.OPAQUE: recordings.opaque,
            Entry.HIDE: recordings.hide,
            Entry.SUBMIT: submit,
            Entry.SEEN: self._seen,
        }

    def _seen(self, queue_id: int, serial: int, thread: int, patient: int) -> None:
        queue = self._queues[queue_id]
        queue.ordering.note_seen(serial)
        if patient:
            queue.awaited[thread] = serial

    def _submit(
        self, queue_id: int, serial: int, thread: int, semaphores: Semaphores, held: list[Recording]
    ) -> None:
        queue = self._queues[queue_id]
        queue.signals_early |= semaphores == Semaphores.NARROW_SIGNAL
        # Another thread's wait may have come first only by chance.
        if not queue.signals_early:
            queue.ordering.note_awaited(queue.awaited.get(thread, 0))
        queue.ordering.begin_submission(serial, semaphores != Semaphores.NO_WAIT)
        queue.dataflow.expose()
        if semaphores in (Semaphores.NARROW_WAIT, Semaphores.NARROW_SIGNAL):
            queue.add_unknown_work()
        submission = self._traced_submission(queue_id, serial, held)
        self.missed_work |= submission == ABSENT and bool(held)
        if submission != ABSENT:
            self._run(queue, submission, held)
        else:
            self._note_unaudited(held)
        if (submission == ABSENT and held) or semaphores == Semaphores.NARROW_SIGNAL:
            queue.add_unknown_work()
        queue.ordering.end_submission()

    def _note_unaudited(self, held: list[Recording]) -> None:
        """Their barriers may have been needed in this execution, whatever the others show."""
        for recording in held:
            if not recording.ran_unaudited:
                recording.ran_unaudited = True
                self._unaudited_sites += recording.sites

    def _traced_submission(self, queue_id: int, serial: int, held: list[Recording]) -> int:
        """Its row, if the timeline has it with just the commands and barriers of the journal."""
        first, stop = self._traced.submissions_of.get(queue_id, (0, 0))
        serials = self._traced.serials
        row = first + int(serials[first:stop].searchsorted(np.uint64(serial)))
        if row == stop or serials[row] != serial:
            return ABSENT
        commands = sum(type(item) is Command for recording in held for item in recording.items)
        barriers = sum(len(recording.sites) for recording in held)
        same_commands = commands == self._first_rows[row + 1] - self._first_rows[row]
        same_barriers = barriers == self._first_barriers[row + 1] - self._first_barriers[row]
        return row if same_commands and same_barriers else ABSENT

    def _run(self, queue: _Queue, submission: int, held: list[Recording]) -> None:
        rows = iter(self._rows[self._first_rows[submission] :].data)
        queue.barrier_rows.extend(range(*self._first_barriers[submission : submission + 2]))
        for recording in held:
            queue.barrier_sites += recording.sites
            for item in recording.items:
                if isinstance(item, Command):
                    self._run_command(queue, next(rows), item)
                elif isinstance(item, Barrier):
                    queue.ordering.add_barrier(item)
                    if item.involves_host or item.does_work:
                        queue.dataflow.expose()
                else:
                    self.missed_work = True
                    queue.add_unknown_work()

    def _run_command(self, queue: _Queue, row: int, command: Command) -> None:
        accesses = command.accesses or ANYTHING
        if command.operation in self._dispatches:
            accesses = self._reach.of_dispatch(command, self._commands.tally.item(row))
            self._constants_column[row] = self._constants(
                command.kernel, self._commands.name.item(row), command.constants
            )
        self._footprint_column[row] = self._footprint(accesses)
        queue.ordering.add_command(accesses)
        queue.dataflow.add_command(row, accesses)

    def _add_footprint(self, accesses: tuple[Access, ...]) -> int:
        footprint = self._footprints.add(hidden=not all(access.place for access in accesses))
        uses: dict[tuple[int, ...], int] = defaultdict(int)
        for usage, place, start, end, exact, _, set_, binding in accesses:
            if place:
                use = (_WRITE if usage.writes else _READ) | _EXACT * exact
                uses[place.row, set_, binding, start, end] |= use
        for (resource, set_, binding, start, end), use in uses.items():
            self._accesses.add(
                footprint=footprint,
                resource=resource,
                use=use,
                set=set_,
                binding=binding,
                start_byte=start,
                end_byte=end,
            )
        return footprint

    def _add_constants(self, kernel: int, name: int, constants: Constants) -> int:
        values = push_values(self._fields(kernel, name), *constants)
        return self._strings.add(msgspec.json.encode(values).decode()) if values else ABSENT

    def _read_fields(self, kernel_id: int, name: int) -> list[Field]:
        capture = self._capture
        kernels, modules = capture[records.Kernel], capture[records.Module]
        for kernel in kernels[kernels["id"] == kernel_id]:
            for module in modules[modules["id"] == kernel["module"]]:
                code = capture.blob(module["code_blob"])
                fields = push_fields(code, capture.text(kernel["entry_text"]))
                return with_known_names(fields, self._strings.strings[name])
        return []

    def _judged_barriers(self) -> Barriers:
        """A barrier can be dropped only from its recording, and so from all its executions."""
        by_site = np.zeros(next(self._site_numbers), np.uint8)
        by_site[np.asarray(self._unaudited_sites)] = Verdict.UNKNOWN
        for queue in self._queues.values():
            judged = np.frombuffer(queue.ordering.verdicts(), np.uint8)
            np.maximum.at(by_site, np.asarray(queue.barrier_sites), judged)
        verdict = np.full(len(self._barriers), Verdict.UNKNOWN, np.uint8)
        for queue in self._queues.values():
            verdict[np.asarray(queue.barrier_rows)] = by_site[np.asarray(queue.barrier_sites)]
        return replace(self._barriers, verdict=verdict)
