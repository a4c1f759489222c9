"""Reads a journal, a piece at a time, since it may be far larger than the timeline."""

from collections.abc import Iterator
from ctypes import sizeof

import numpy as np

from vktrace.capture import records
from vktrace.capture.journal import JOURNAL_LENGTH_SHIFT
from vktrace.capture.reader import ProcessCapture

_PIECE_WORDS = 1 << 16
_DEVICE_SHIFT = 32


def read_entries(capture: ProcessCapture) -> Iterator[tuple[int, int, list[int]]]:
    """Each entry's device, kind and words. One that is cut short is left out."""
    total, path = len(capture[records.Journal]), capture.path_of(records.Journal)
    words: list[int] = []
    for first in range(0, total, _PIECE_WORDS):
        count, offset = min(_PIECE_WORDS, total - first), first * sizeof(records.Journal)
        words += np.fromfile(path, np.uint64, count, offset=offset).tolist()
        at, available = 0, len(words)
        while at < available:
            heading = words[at]
            end = at + 1 + ((heading & 0xFFFFFFFF) >> JOURNAL_LENGTH_SHIFT)
            if end > available:
                break
            yield heading >> _DEVICE_SHIFT, heading & 0xFF, words[at + 1 : end]
            at = end
        del words[:at]
