"""Deletes a capture's old records while the program runs, so that it keeps only the recent past.

At each tick it sets a mark: it notes how long every stream is, and begins a new era by raising
`window_serial`. In each era the layer writes recordings, texts and threads' names anew as they come
up, so no later submission needs anything from before the mark. Once a mark is old enough, the
segments before it go, and so do the objects that were destroyed by then.
"""

import shutil
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vktrace.capture import annotations, records
from vktrace.capture.compact import compact
from vktrace.capture.folder import PROCESS_PREFIX, CaptureFolder, is_running
from vktrace.capture.segments import Segments
from vktrace.columns import among, is_last_of_its_value
from vktrace.units import NEVER_NS

_TICKS_A_WINDOW = 10
_SHORTEST_TICK_NS, _LONGEST_TICK_NS = 50_000_000, 1_000_000_000
_SEGMENTS_IN_LIMIT = 128  # so that the segments in use take a small share of the size limit
_MOST_HELD_BYTES = 32 << 20  # that the capture may grow by, while it holds on to some trouble
_SPAN_KINDS = annotations.EventKind.SPAN, annotations.EventKind.FUNCTION
_STREAMS = [records.stream_name(kind) for kind in records.STREAMS]
_PASSING = [records.stream_name(kind) for kind in records.PASSING]
_PASSING_ANNOTATIONS = [records.stream_name(kind) for kind in annotations.PASSING]


@dataclass(frozen=True)
class _Mark:
    time_ns: int
    offsets: dict[Path, dict[str, int]]  # for each process, a byte in each stream
    ended: set[Path]  # the processes that had gone


class Forgetter:
    """Works in a thread of its own, from its making until `close`."""

    def __init__(self, folder: CaptureFolder, last_ns: int, max_bytes: int) -> None:
        self.needed_from_ns = NEVER_NS  # a reader that is behind may set this
        self._folder, self._max_bytes = folder, max_bytes
        self._tick_ns = min(max(last_ns // _TICKS_A_WINDOW, _SHORTEST_TICK_NS), _LONGEST_TICK_NS)
        self._kept_ns = last_ns + self._tick_ns  # a tick more, for work that runs into the window
        self._marks: deque[_Mark] = deque()
        self._troubles: dict[object, tuple[int, int]] = {}  # when each began, and the bytes by then
        self._long_work: dict[int, int] = {}  # when it was submitted, and last seen running
        control = folder.control
        control.segment_bytes = control.segment_bytes or max_bytes // _SEGMENTS_IN_LIMIT
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="vktrace-forget", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(self._tick_ns / 1e9):
            if 0 < self._folder.control.until_ns < time.monotonic_ns():
                return  # a duration is over, and its last stretch stays
            with suppress(OSError):  # the size limit still holds, and the next tick tries again
                self._tick()

    def _tick(self) -> None:
        control, marks = self._folder.control, self._marks
        headers = self._folder.process_headers()
        marks.append(self._mark(headers))
        end_ns = min([marks[-1].time_ns, *self._trouble_times_ns(headers, marks[-1])])
        long_work_ns = self._long_work_times_ns(headers, marks[-1].time_ns, end_ns)
        horizon_ns = min(end_ns - self._kept_ns, self.needed_from_ns, *long_work_ns)
        while len(marks) > 1:
            short_of_room = control.pause_bytes - control.used_bytes < self._max_bytes // 2
            if marks[0].time_ns > horizon_ns and not short_of_room:
                break
            self._forget_before(marks.popleft())

    def _mark(self, headers: dict[Path, records.Process]) -> _Mark:
        offsets = {
            path: dict(zip(_STREAMS, header.stream_bytes, strict=True))
            for path, header in headers.items()
        }
        for path in self._folder.path.glob(f"{annotations.FOLDER_PREFIX}*"):
            starts = Segments(path).starts
            offsets[path] = {name: max(starts[name], default=0) for name in _PASSING_ANNOTATIONS}
        ended = {path for path in offsets if not is_running(path)}
        self._folder.control.window_serial += 1
        return _Mark(time.monotonic_ns(), offsets, ended)

    def _trouble_times_ns(self, headers: dict[Path, records.Process], now: _Mark) -> list[int]:
        """What led up to a hang, a stop or the last device's end is worth more than the quiet
        that follows. So the window stays there, unless other work goes on."""
        used_bytes = self._folder.control.used_bytes
        began_ns: dict[object, int] = {}
        for path, header in headers.items():
            if header.stop_reason:
                began_ns[path] = now.time_ns
            if header.stalled_ns:
                began_ns[header.stalled_ns] = header.stalled_ns
        if all(path in now.ended or not header.open_devices for path, header in headers.items()):
            began_ns["no device"] = now.time_ns
        self._troubles = {
            trouble: self._troubles.get(trouble, (time_ns - self._tick_ns, used_bytes))
            for trouble, time_ns in began_ns.items()
        }
        return [time_ns for each, (time_ns, _) in self._troubles.items() if self._is_held(each)]

    def _long_work_times_ns(
        self, headers: dict[Path, records.Process], now_ns: int, end_ns: int
    ) -> list[int]:
        """When work was submitted that was slow to end, and so reaches into the window."""
        self._long_work = {
            submit_ns: seen_ns
            for submit_ns, seen_ns in self._long_work.items()
            if seen_ns > end_ns - self._kept_ns - self._tick_ns
        }
        # Work that is stuck for good must not keep all that came after it.
        for header in headers.values():
            if header.stalled_ns and self._is_held(header.stalled_ns):
                self._long_work[header.stalled_ns] = now_ns
        return list(self._long_work)

    def _is_held(self, trouble: object) -> bool:
        used_bytes: int = self._folder.control.used_bytes
        known = self._troubles.get(trouble)
        return known is not None and used_bytes - known[1] < _MOST_HELD_BYTES

    def _forget_before(self, mark: _Mark) -> None:
        control = self._folder.control
        control.kept_from_ns = mark.time_ns  # first, so that no reader misses a deletion
        for path, offsets in mark.offsets.items():
            if not path.exists():
                continue
            if path in mark.ended and not is_running(path):  # it may only have been starting
                freed_bytes = sum(file.stat().st_size for file in path.iterdir())
                shutil.rmtree(path.rename(path.with_name(f"forgotten-{path.name}")))
            else:
                freed_bytes = _delete_segments(path, offsets, mark.time_ns)
            # The processes all add to `used_bytes`, so it is the limits that move.
            control.max_bytes += freed_bytes
            control.pause_bytes += freed_bytes


def _delete_segments(process: Path, offsets: dict[str, int], from_ns: int) -> int:
    """Returns the bytes freed."""
    segments = Segments(process)
    is_layers = process.name.startswith(PROCESS_PREFIX)
    passing = _PASSING if is_layers else _PASSING_ANNOTATIONS
    old = {stream: segments.before(stream, offsets[stream]) for stream in passing}
    if not is_layers:
        _spare_long_events(segments, old, offsets["event"], from_ns)
    freed_bytes = sum(segments.delete(stream, start) for stream in old for start in old[stream])
    if is_layers:
        with suppress(OSError):  # the disk is full, and a later mark tries again
            freed_bytes += compact(process, offsets)
    return freed_bytes


def _spare_long_events(
    segments: Segments, old: dict[str, list[int]], marked: int, from_ns: int
) -> None:
    """A span is written as it begins, so one that reaches into the window may lie far back.
    It keeps its texts and its thread's name.

    `marked` is the start of the last segment that had begun by `from_ns`.
    """
    texts, threads = [np.empty(0, np.uint64)], [np.empty(0, np.uint32)]
    for start in (each for each in segments.starts["event"] if each <= marked):
        events = np.fromfile(segments.path("event", start), np.dtype(annotations.Event))
        is_span = among(events["kind"], _SPAN_KINDS)
        events = events[is_span & ((events["end_ns"] == 0) | (events["end_ns"] >= from_ns))]
        if len(events) and start in old["event"]:
            old["event"].remove(start)
        texts += [events["name_text"], events["args_text"]]
        threads.append(events["thread"])

    unnamed = np.concatenate(threads)
    for start in reversed(segments.starts["thread"]):  # a thread's latest record names it
        if not len(unnamed):
            break
        named = np.fromfile(segments.path("thread", start), np.dtype(records.Thread))
        named = named[np.isin(named["id"], unnamed) & is_last_of_its_value(named["id"])]
        if len(named) and start in old["thread"]:
            old["thread"].remove(start)
        texts.append(named["name_text"])
        unnamed = unnamed[~np.isin(unnamed, named["id"])]

    offsets = np.concatenate(texts)
    offsets = offsets[offsets >= records.PASSING_TEXT] - np.uint64(records.PASSING_TEXT)
    starts = np.array(segments.starts["text"], np.uint64)
    holders = set(starts[np.searchsorted(starts, offsets, "right") - 1].tolist())
    old["text"] = [each for each in old["text"] if each not in holders]
