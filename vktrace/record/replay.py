"""Lets a program that is run several times read the same standard input each time."""

import os
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vktrace.record.signals import starting_threads

_STDIN = 0
_CHUNK_BYTES = 1 << 16


@contextmanager
def redirected(descriptor: int, to: int) -> Iterator[None]:
    """For this process, and so for the programs that it starts."""
    former = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        os.dup2(former, descriptor)
        os.close(former)


class Replay:
    """A file is rewound, and a terminal left alone. A pipe is copied as the program reads it:
    reading it all first would hang on one that never ends, as CI runners leave open."""

    def __init__(self) -> None:
        self._start: int | None = None
        self._source: int | None = None
        mode = os.fstat(_STDIN).st_mode if sys.stdin else 0  # it may be closed
        if stat.S_ISREG(mode):
            self._start = os.lseek(_STDIN, 0, os.SEEK_CUR)
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            self._source = os.dup(_STDIN)
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115 (a feeder may outlive every run)
            self._reading = threading.Lock()

    @contextmanager
    def from_the_start(self) -> Iterator[None]:
        if self._start is not None:
            os.lseek(_STDIN, self._start, os.SEEK_SET)
        if self._source is None:
            yield
            return
        output, input_ = os.pipe()
        with starting_threads():
            threading.Thread(target=self._feed, args=(self._source, input_), daemon=True).start()
        with redirected(_STDIN, output):
            os.close(output)
            yield

    def _feed(self, source: int, pipe: int) -> None:
        offset = 0
        with suppress(OSError):  # the run has ended
            while chunk := self._copied(offset) or self._fresh(source, offset):
                offset += os.write(pipe, chunk)
        os.close(pipe)

    def _copied(self, offset: int) -> bytes:
        return os.pread(self._copy.fileno(), _CHUNK_BYTES, offset)

    def _fresh(self, source: int, offset: int) -> bytes:
        """An earlier run's feeder may still be waiting here, and then copies what comes next."""
        with self._reading:
            if not self._copied(offset):
                self._copy.write(os.read(source, _CHUNK_BYTES))
                self._copy.flush()
            return self._copied(offset)
