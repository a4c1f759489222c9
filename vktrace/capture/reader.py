"""Maps a capture's streams as NumPy records. The program may still be writing them."""

import mmap
from ctypes import Structure, sizeof
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vktrace.capture import records
from vktrace.capture.folder import CONTROL_FILE
from vktrace.errors import VktraceError
from vktrace.text import decode

Records = NDArray[Any]
S = TypeVar("S", bound=Structure)

# For each file of a capture, the number of records that it held at some moment.
Bookmark = dict[Path, int]

_LENGTH_BYTES = 4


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

    def __getitem__(self, kind: type[Structure]) -> Records:
        return self.streams[kind]

    @property
    def truncated(self) -> bool:
        return any(map(self.lost_the_end_of, self.streams))

    def lost_the_end_of(self, kind: type[Structure]) -> bool:
        written_bytes: int = self.header.stream_bytes[records.STREAMS.index(kind)]
        return len(self.streams[kind]) < written_bytes // sizeof(kind)

    def skipped(self, kind: type[Structure]) -> int:
        """The records of a stream that came before the bookmark."""
        return self.since.get(_stream_path(self.path, kind), 0)

    def recent(self, kind: type[Structure]) -> Records:
        return self.streams[kind][self.skipped(kind) :]

    def blob(self, offset: int) -> bytes:
        """Empty if the stream was cut short of it."""
        data, start = self.streams[records.Blob].data, int(offset) + _LENGTH_BYTES
        length = int.from_bytes(data[int(offset) : start], "little")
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

    @property
    def reached_vulkan(self) -> bool:
        return any(len(process[records.Device]) for process in self.processes)

    def bookmark(self) -> Bookmark:
        return {
            _stream_path(process.path, kind): len(stream)
            for process in self.processes
            for kind, stream in process.streams.items()
        }


def read_capture(path: Path, since: Bookmark | None = None) -> Capture:
    """With a bookmark, the timeline will hold only what was added after it."""
    try:
        control = _read_header(path / CONTROL_FILE, records.Control)
        if not control:
            raise VktraceError(
                f"{path} is not a vktrace capture: it has no valid {CONTROL_FILE!r} file. "
                "Name a trace, or the .capture-* folder that `vktrace record` left."
            )
        capture = Capture(path, control, since or {})
        for folder in path.glob("vulkan-*"):
            header = _read_header(folder / "process", records.Process)
            if header:
                capture.processes.append(_read_process(folder, header, capture.since))
            else:
                capture.unreadable_processes += 1
    except OSError as error:
        raise VktraceError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    capture.processes.sort(key=lambda process: process.header.started_ns)
    return capture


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
    return folder / kind.__name__.lower()


def _read_process(folder: Path, header: records.Process, since: Bookmark) -> ProcessCapture:
    streams = {}
    for kind, written_bytes in zip(records.STREAMS, header.stream_bytes, strict=True):
        path = _stream_path(folder, kind)
        stored_bytes = min(written_bytes, path.stat().st_size if path.is_file() else 0)
        streams[kind] = map_records(path, kind, stored_bytes // sizeof(kind))
    streams[records.Blob] = streams[records.Blob].view(np.uint8)
    return ProcessCapture(folder, header, streams, since)


def map_records(path: Path, layout: type[Structure], count: int) -> Records:
    if not count:
        return np.empty(0, np.dtype(layout))
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), count * sizeof(layout), access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, np.dtype(layout))
