"""The file that a trace goes to: replaced only when complete, and written on a second thread."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from isal import igzip

T = TypeVar("T")

_MAX_PENDING = 4  # chunks that wait for the thread, and so hold memory


class Sink:
    """Writes in the order of the calls, while the caller prepares the next chunk."""

    def __init__(self, file: BinaryIO | igzip.IGzipFile, thread: ThreadPoolExecutor) -> None:
        self._file = file
        self._thread = thread
        self._pending: deque[Future[Any]] = deque()

    def write(self, data: bytes | bytearray) -> None:
        self.write_later(lambda same: same, data)

    def write_later(self, encode: Callable[[T], bytes | bytearray], data: T) -> None:
        self._pending.append(self._thread.submit(lambda: self._file.write(encode(data))))
        self.drain(_MAX_PENDING)

    def drain(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft().result()


@contextmanager
def open_sink(path: Path, gzipped: bool) -> Iterator[Sink]:
    with ExitStack() as stack:
        file: BinaryIO | igzip.IGzipFile = stack.enter_context(_replacing(path))
        if gzipped:
            file = stack.enter_context(igzip.IGzipFile("", "wb", 1, file, mtime=0))  # type: ignore[no-untyped-call]
        sink = Sink(file, stack.enter_context(ThreadPoolExecutor(1)))
        yield sink
        sink.drain()


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Write through a symbolic link, and straight into a device or a pipe."""
    old = None
    with suppress(FileNotFoundError):
        old = path.stat()
    if old and not stat.S_ISREG(old.st_mode):
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    scratch = target.with_name(f".vktrace-{os.urandom(6).hex()}.tmp")
    try:
        with scratch.open("xb") as file:
            if old:
                with suppress(OSError):  # some file systems have no modes
                    scratch.chmod(old.st_mode & 0o777)
            yield file
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
