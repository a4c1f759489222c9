"""Maps a capture's streams as NumPy records. The program may still be writing them."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from ctypes import Structure, c_uint64, sizeof
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from vktrace import system
from vktrace.capture import annotations, missed, records
from vktrace.capture.folder import (
    CAPTURE_PREFIX,
    CONTROL_FILE,
    HEADER_FILE,
    PROCESS_PREFIX,
    captures_parent,
    is_running,
)
from vktrace.capture.missed import Missed
from vktrace.capture.renumber import Counts, Streams, keep_whole_submissions, renumber
from vktrace.capture.segments import Segments, Stretch
from vktrace.capture.survivors import Survivors, read_survivors
from vktrace.errors import VktraceError
from vktrace.text import decode

Records = NDArray[Any]
S = TypeVar("S", bound=Structure)

# For each file of a capture, the number of records that it held at some moment.
Bookmark = dict[Path, int]

RELEASED_FILE = "released"  # a bookmark, before which a Tracer gave the disk space back

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_LENGTH_BYTES = 4
_TRIES_FOR_A_STILL_VIEW = 100
_SMALL_BYTES = 64 << 10  # read, not mapped: a process may have only so many mappings


class DamagedError(VktraceError):
    """A process's records contradict each other."""


def require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise DamagedError(f"its {what} are corrupt")


@dataclass(eq=False)
class ProcessCapture:
    path: Path
    header: records.Process
    streams: dict[type[Structure], Records]
    since: Bookmark
    # Where streams are split: how many records came before these, and what is left of the texts
    # and blobs, both in their streams and out of deleted segments.
    forgotten: Counts = field(default_factory=Counter)
    stretches: dict[type[Structure], list[Stretch]] = field(default_factory=dict)
    old_blobs: dict[int, bytes] = field(default_factory=dict)

    def __getitem__(self, kind: type[Structure]) -> Records:
        return self.streams[kind]

    @property
    def is_running(self) -> bool:
        return is_running(self.path)

    @property
    def truncated(self) -> bool:
        return any(map(self.lost_the_end_of, self.streams))

    def lost_the_end_of(self, kind: type[Structure]) -> bool:
        written_bytes: int = self.header.stream_bytes[records.STREAMS.index(kind)]
        return self.count(kind) < written_bytes // sizeof(kind)

    @property
    def recently_dropped(self) -> int:
        dropped: int = self.header.dropped_commands
        return dropped - self.since.get(self.path, 0)

    @property
    def grew(self) -> bool:
        return self.recently_dropped > 0 or any(len(self.recent(kind)) for kind in self.streams)

    def count(self, kind: type[Structure]) -> int:
        """All the records that a stream has had."""
        return self.forgotten[kind] + len(self.streams[kind])

    def in_flight(self, limit: int | None = None) -> Records:
        """Rows of the submissions whose times can still come back, of the first `limit` ever."""
        if self.header.stop_reason or not self.is_running:
            return np.empty(0, np.int64)
        executions = self.recent(records.Execution)
        timed = executions["submission"][executions["value_counts"].any(axis=1)].astype(np.int64)
        if limit is not None:
            timed = timed[timed < limit - self.forgotten[records.Submission]]
        return np.setdiff1d(timed, self.recent(records.Completion)["submission"])

    def path_of(self, kind: type[Structure]) -> Path:
        return _stream_path(self.path, kind)

    def skipped(self, kind: type[Structure]) -> int:
        """The records of a stream that came before the bookmark."""
        return max(self.since.get(self.path_of(kind), 0) - self.forgotten[kind], 0)

    def recent(self, kind: type[Structure]) -> Records:
        return self.streams[kind][self.skipped(kind) :]

    def blob(self, offset: int) -> bytes:
        """Empty if the stream was cut short of it."""
        kind, offset = records.Blob, int(offset)
        if offset in self.old_blobs:
            return self.old_blobs[offset]
        if offset >= records.PASSING_TEXT:
            kind, offset = records.Text, offset - records.PASSING_TEXT
        stretches = self.stretches.get(kind) or [Stretch(0, self.streams[kind])]
        stretch = stretches[bisect_right(stretches, offset, key=lambda each: each.start) - 1]
        if offset < stretch.start:
            return b""
        data, offset = stretch.data.data, offset - stretch.start
        start = offset + _LENGTH_BYTES
        length = int.from_bytes(data[offset:start], "little")
        return bytes(data[start : start + length]) if start + length <= len(data) else b""

    def text(self, offset: int) -> str:
        return decode(self.blob(offset))


@dataclass(eq=False)
class Capture:
    path: Path
    control: records.Control
    since: Bookmark
    processes: list[ProcessCapture] = field(default_factory=list)
    unreadable_processes: int = 0
    annotations: list[ProcessCapture] = field(default_factory=list)  # what Python code wrote
    missed: list[Missed] = field(default_factory=list)
    until_ns: int | None = None  # the end of a Tracer's window, or the time of a snapshot
    kept_from_ns: int = 0  # what came before may have been forgotten

    @property
    def reached_vulkan(self) -> bool:
        return any(len(process[records.Device]) for process in self.processes)

    def bookmark(self) -> Bookmark:
        counts = {}
        for process in (*self.processes, *self.annotations):
            counts[process.path] = process.header.dropped_commands
            counts |= {process.path_of(kind): process.count(kind) for kind in process.streams}
        return counts


def read_capture(path: Path, since: Bookmark | None = None) -> Capture:
    """With a bookmark, the timeline will hold only what was added after it."""
    try:
        control = _read_header(path / CONTROL_FILE, records.Control)
        if not control:
            raise VktraceError(
                f"{path} is not a vktrace capture: it has no valid {CONTROL_FILE!r} file. "
                f"Name a trace, or a {CAPTURE_PREFIX}* folder that was left in {captures_parent()}."
            )
        capture = Capture(path, control, _released(path) if since is None else since)
        for folder in path.glob(f"{PROCESS_PREFIX}*"):
            with suppress(FileNotFoundError):  # it has just been forgotten
                if header := _process_header(folder):
                    capture.processes.append(_read_process(folder, header, capture.since))
                elif folder.exists():
                    capture.unreadable_processes += 1
        for folder in path.glob(f"{annotations.FOLDER_PREFIX}*"):
            with suppress(FileNotFoundError):
                if header := _process_header(folder):
                    capture.annotations.append(_read_annotations(folder, header, capture.since))
        capture.kept_from_ns = _kept_from_ns(path)
        capture.missed = _read_missed(path)
    except OSError as error:
        raise VktraceError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    for processes in (capture.processes, capture.annotations):
        processes.sort(key=lambda process: process.header.started_ns)
    return capture


def _kept_from_ns(path: Path) -> int:
    """Ask after reading records, since the time moves on before any are deleted."""
    control = _read_header(path / CONTROL_FILE, records.Control)
    return max(control.kept_from_ns, 0) if control else 0


def _read_missed(path: Path) -> list[Missed]:
    found = []
    for file in path.glob(f"{missed.FILE_PREFIX}*"):
        # It may be being written or withdrawn.
        with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):
            found.append(msgspec.convert(json.loads(file.read_bytes()), Missed))
    return sorted(found, key=lambda each: each.seen_ns)


def _released(path: Path) -> Bookmark:
    if not (path / RELEASED_FILE).is_file():
        return {}
    try:
        counts = msgspec.json.decode((path / RELEASED_FILE).read_bytes(), type=dict[str, _Count])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise VktraceError(f"The capture {path} is corrupt. Record the program again.") from error
    return {path / name: count for name, count in counts.items()}


def _process_header(folder: Path) -> records.Process | None:
    header = _read_header(folder / HEADER_FILE, records.Process)
    if not header or header.pid >= 2**31:
        return None
    # The lengths must be read in order. One copy may take its bytes in any, above all on Arm.
    with (folder / HEADER_FILE).open("rb", buffering=0) as file:
        # If the program went on meanwhile, work that has ended would seem unfinished.
        for _ in range(_TRIES_FOR_A_STILL_VIEW):
            before = list(header.stream_bytes)
            file.seek(records.Process.stream_bytes.offset)
            for index in range(len(records.STREAMS)):
                header.stream_bytes[index] = int.from_bytes(file.read(sizeof(c_uint64)), "little")
            if list(header.stream_bytes) == before:
                break
    return header


def _read_header(path: Path, layout: type[S]) -> S | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        data = file.read(sizeof(layout))
    header = layout.from_buffer_copy(data.ljust(sizeof(layout), b"\0"))
    if header.magic == records.CAPTURE_MAGIC and header.version != records.CAPTURE_VERSION:
        raise VktraceError(
            f"{path.parent} is a capture of version {header.version}, and this vktrace reads "
            f"version {records.CAPTURE_VERSION}. Export it with the vktrace that recorded it."
        )
    return header if header.magic == records.CAPTURE_MAGIC and len(data) == sizeof(layout) else None


def _stream_path(folder: Path, kind: type[Structure]) -> Path:
    return folder / records.stream_name(kind)


def _read_process(folder: Path, header: records.Process, since: Bookmark) -> ProcessCapture:
    process = ProcessCapture(folder, header, {}, since)
    if _read_streams(process, records.STREAMS):
        keep_whole_submissions(process.streams, process.forgotten, _kept_from_ns(folder.parent))
        renumber(process.streams, process.forgotten)
    return process


def read_lasting(folder: Path) -> ProcessCapture:
    """Only the streams of one process that tell what exists."""
    process = ProcessCapture(folder, _process_header(folder) or records.Process(), {}, {})
    _read_streams(process, (*records.LASTING, records.Operation))
    return process


def _read_streams(process: ProcessCapture, kinds: Iterable[type[Structure]]) -> bool:
    """Returns whether the streams are split."""
    segments = Segments(process.path)
    for kind in kinds:
        path = process.path_of(kind)
        written_bytes = process.header.stream_bytes[records.STREAMS.index(kind)]
        if segments.any_split and kind in (*records.PASSING, *records.LASTING):
            _read_split(process, segments, kind, written_bytes)
        else:
            stored_bytes = min(written_bytes, path.stat().st_size if path.is_file() else 0)
            process.streams[kind] = map_records(path, kind, stored_bytes // sizeof(kind))
        if issubclass(kind, records.Blob):
            process.streams[kind] = process[kind].view(np.uint8)
    if segments.any_split:
        _add_survivors(process, read_survivors(process.path))
    return segments.any_split


def _add_survivors(process: ProcessCapture, survivors: Survivors) -> None:
    """They take the place of all records before their cut, some of which may still be there."""
    process.old_blobs = {offset: data for offsets, data in survivors.blobs for offset in offsets}
    for kind in records.LASTING:
        name = process.path_of(kind).name
        if kind is records.Blob or name not in survivors.cuts:
            continue
        data, cut = survivors.records.get(name, b""), survivors.cuts[name]
        old = np.frombuffer(data, _dtype(kind), len(data) // sizeof(kind))
        count = max(process.count(kind), cut)
        newer = process[kind][max(cut - process.forgotten[kind], 0) :]
        process.streams[kind] = np.concatenate([old, newer])
        process.forgotten[kind] = count - len(process[kind])


def _read_annotations(folder: Path, header: records.Process, since: Bookmark) -> ProcessCapture:
    process, segments = ProcessCapture(folder, header, {}, since), Segments(folder)
    streams: Streams = process.streams
    for kind in annotations.STREAMS:
        path = _stream_path(folder, kind)
        if segments.any_split and kind in annotations.PASSING:
            _read_split(process, segments, kind, None)
        else:
            stored_bytes = path.stat().st_size if path.is_file() else 0
            streams[kind] = map_records(path, kind, stored_bytes // sizeof(kind))
        rows = streams[kind]
        if issubclass(kind, records.Blob):
            streams[kind] = rows.view(np.uint8)
            continue
        tail = max(len(rows) - 2 * annotations.MAX_WINDOW_BYTES // sizeof(kind), 0)
        written = np.flatnonzero(rows[tail:][kind._fields_[-1][0]])
        streams[kind] = rows[: tail + written.max(initial=-1) + 1]
    return process


def _read_split(
    process: ProcessCapture, segments: Segments, kind: type[Structure], written_bytes: int | None
) -> None:
    """Copies what is left of a stream since the bookmark. Python's have no `written_bytes`."""
    path, size = process.path_of(kind), sizeof(kind)
    is_needed_whole = kind in (*records.REFERRED_BACK_TO, *records.LASTING)
    first = 0 if is_needed_whole else process.since.get(path, 0)
    stretches = segments.read(path.name, first * size, written_bytes)
    if issubclass(kind, records.Blob):
        process.stretches[kind] = stretches
    if written_bytes is not None or kind is records.Text:
        stretches = stretches[-1:]  # records with an index can have no gap
    stop = (stretches[-1].start + len(stretches[-1].data)) // size if stretches else first
    parts = [each.data[-each.start % size :] for each in stretches] or [np.empty(0, np.uint8)]
    data = parts[0] if len(parts) == 1 else np.concatenate(parts)
    process.streams[kind] = data[: len(data) // size * size].view(_dtype(kind))
    process.forgotten[kind] = stop - len(process.streams[kind])


def map_records(path: Path, layout: type[Structure], count: int) -> Records:
    if not count:
        return np.empty(0, _dtype(layout))
    size = count * sizeof(layout)
    if size > _SMALL_BYTES:
        return np.frombuffer(system.map_file(path, 0, size, writable=False), _dtype(layout))
    with path.open("rb") as file:
        return np.frombuffer(file.read(size), _dtype(layout))


@cache
def _dtype(layout: type[Structure]) -> np.dtype[Any]:
    return np.dtype(layout)
