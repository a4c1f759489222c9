"""Append-only files, written through shared mappings so that records outlive a crash."""

import mmap
import struct
from collections.abc import Callable
from ctypes import Structure, sizeof
from itertools import count
from threading import RLock
from weakref import WeakSet

from ..capture.annotations import MAX_WINDOW_BYTES
from ..capture.records import stream_name

_LENGTH = struct.Struct("I")
_WORD_BYTES = 8

# Maps some bytes of a named file from an offset on, or gives None if there is no room.
Mapper = Callable[[str, int, int], memoryview | None]


def packer(layout: type[Structure], fields: int | None = None) -> struct.Struct:
    """Packs a layout, or its first few fields, many times faster than ctypes does."""
    return struct.Struct("".join(vars(field[1])["_type_"] for field in layout._fields_[:fields]))


class Window:
    """A part of a file. It stays mapped while an open event has yet to put its end in `words`."""

    __slots__ = ("__weakref__", "data", "offsets", "size", "start", "words")

    def __init__(self, data: memoryview, start: int, record_bytes: int) -> None:
        self.data, self.start, self.size = data, start, len(data)
        self.words: memoryview | dict[int, int] = data.cast("q")
        self.offsets = count(0, record_bytes)  # hands each thread a place of its own, unlocked


class Stream:
    def __init__(self, layout: type[Structure], mapper: Mapper) -> None:
        self._name, self._record_bytes = stream_name(layout), sizeof(layout)
        self._mapper = mapper
        self._lock = RLock()  # a signal handler or a finaliser may open a span at any point
        self._windows: WeakSet[Window] = WeakSet()
        self._used_bytes = 0  # of the window, by texts
        self.window = Window(memoryview(bytearray()), 0, self._record_bytes)

    def reserve(self) -> tuple[Window, int] | None:
        """The place for one more record."""
        while True:
            window = self.window
            offset = next(window.offsets)
            if offset < window.size:
                return window, offset
            with self._lock:
                if self.window is window and not self._grow(0):
                    return None

    def append(self, record: bytes) -> bool:
        if place := self.reserve():
            window, offset = place
            window.data[offset : offset + len(record)] = record
        return bool(place)

    def append_text(self, text: str) -> int:
        """Returns the text's offset, or 0 if there is no room."""
        data = text.encode("utf-8", "replace")
        data = _LENGTH.pack(len(data)) + data
        size = len(data)
        with self._lock:
            if self._used_bytes + size > self.window.size and not self._grow(size + _WORD_BYTES):
                return 0
            window, offset = self.window, self._used_bytes
            self._used_bytes = offset + size
        window.data[offset : offset + size] = data
        return window.start + offset

    def disown(self) -> None:
        """In a forked child: events that were open must not end in the parent's files."""
        for window in self._windows:
            window.words = {}

    def _grow(self, least_bytes: int) -> bool:
        start = self.window.start + self.window.size
        unit = mmap.ALLOCATIONGRANULARITY * max(self._record_bytes // _WORD_BYTES, 1)
        size = max(min(start, MAX_WINDOW_BYTES) // unit, least_bytes // unit + 1) * unit
        data = self._mapper(self._name, start, size)
        if data is not None:
            self.window = Window(data, start, self._record_bytes)
            self._windows.add(self.window)
            self._used_bytes = 0 if start else _LENGTH.size  # offset 0 is the empty text
        return data is not None
