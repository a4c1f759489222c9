"""Gives back the disk space of records that no Tracer will read again."""

import json
import mmap
import shutil
from ctypes import Structure, sizeof

import numpy as np

from vktrace import system
from vktrace.capture import annotations, records
from vktrace.capture.reader import RELEASED_FILE, Capture, ProcessCapture
from vktrace.capture.segments import Segments

_TRANSIENT = {*records.PASSING, *annotations.PASSING} - {*records.REFERRED_BACK_TO}
_WORTHWHILE_BYTES = 1 << 20


def release(capture: Capture) -> None:
    """For a capture that was read with no bookmark, and on which no window is open."""
    streams = []
    for process in (*capture.processes, *capture.annotations):
        if process.is_running:
            streams += [(process, kind) for kind in _TRANSIENT if kind in process.streams]
        else:
            shutil.rmtree(process.path, ignore_errors=True)
    if sum(process.recent(kind).nbytes for process, kind in streams) < _WORTHWHILE_BYTES:
        return
    # First, so that an export after a crash never takes the holes for records.
    counts = {str(path.relative_to(capture.path)): n for path, n in capture.bookmark().items()}
    fresh = capture.path / f"{RELEASED_FILE}.new"
    fresh.write_text(json.dumps(counts))
    fresh.replace(capture.path / RELEASED_FILE)
    for process, kind in streams:
        segments, stream = Segments(process.path), process.path_of(kind).name
        if not segments.any_split:
            _punch_hole(process, kind)
        for start in segments.before(stream, process.count(kind) * sizeof(kind)):
            segments.delete(stream, start)


def _punch_hole(process: ProcessCapture, kind: type[Structure]) -> None:
    first, stop = process.skipped(kind), len(process[kind])
    pages = np.arange(
        -(-first * sizeof(kind) // mmap.PAGESIZE), stop * sizeof(kind) // mmap.PAGESIZE
    )
    if kind is annotations.Event:
        # An open event has yet to write its end, and on a full disk a hole would mean SIGBUS.
        events = process.recent(kind)
        is_open = (events["end_ns"] == 0) & (events["kind"] != annotations.EventKind.MARK)
        ends = (first + np.flatnonzero(is_open)) * sizeof(kind) + annotations.Event.end_ns.offset
        pages = np.setdiff1d(pages, ends // mmap.PAGESIZE)
    if not len(pages):
        return
    runs = np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1)
    stretches = [(int(run[0]) * mmap.PAGESIZE, len(run) * mmap.PAGESIZE) for run in runs]
    system.punch_holes(process.path_of(kind), stretches)
