"""A stream that is split over files, so that its oldest records can be deleted.

The file `call` holds that stream from its start, and `call-N` from byte N on. Offsets and indexes
in records go on counting from the stream's start, whatever has been deleted.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vktrace import system
from vktrace.columns import U8


@dataclass(frozen=True)
class Stretch:
    """Neighbouring segments, joined."""

    start: int
    data: U8


class Segments:
    """The files of one process's folder, as they were when this was made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.starts: dict[str, list[int]] = defaultdict(list)  # for each stream, in order
        for path in folder.iterdir():
            stream, _, start = path.name.partition("-")
            if not start or start.isdecimal():
                self.starts[stream].append(int(start or 0))
        for starts in self.starts.values():
            starts.sort()

    @property
    def any_split(self) -> bool:
        return any(starts[-1] for starts in self.starts.values() if starts)

    def path(self, stream: str, start: int) -> Path:
        return self._folder / (f"{stream}-{start}" if start else stream)

    def before(self, stream: str, offset: int) -> list[int]:
        """The starts of the segments that end before a byte. The newest is never one."""
        return [start for start in self.starts[stream] if start < offset][:-1]

    def delete(self, stream: str, start: int) -> int:
        """Returns the bytes that it held. A mapping of it stays good."""
        path = self.path(stream, start)
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            path.unlink()
            return size
        return 0

    def read(self, stream: str, first: int, stop: int | None = None) -> list[Stretch]:
        """Copies of all that is left between two bytes."""
        groups: list[tuple[int, list[U8]]] = []
        reached = None
        for start in self.starts[stream][len(self.before(stream, first)) :]:
            path, skipped = self.path(stream, start), max(first - start, 0)
            with suppress(FileNotFoundError):  # it has just been deleted
                size = path.stat().st_size
                size = size if stop is None else min(size, stop - start)
                if size <= skipped:
                    continue
                mapped = system.map_file(path, 0, size, writable=False)
                if start != reached:
                    groups.append((start + skipped, []))
                groups[-1][1].append(np.frombuffer(mapped, np.uint8)[skipped:])
                reached = start + size
        return [Stretch(start, np.concatenate(parts)) for start, parts in groups]
