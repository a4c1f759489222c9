"""The file that a trace goes to: replaced only when complete, and written on other threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from isal import igzip

from vktrace.errors import VktraceError
from vktrace.formats.target import is_stream, named_descriptor
from vktrace.threads import THREADS, Workers

T = TypeVar("T")

_MAX_PENDING = THREADS + 2  # chunks that are not yet written, and so hold memory


class Sink:
    """Writes in the order of the calls, while the caller prepares the next chunk."""

    def __init__(
        self, file: BinaryIO | igzip.IGzipFile, encoders: Executor, writer: Executor
    ) -> None:
        self._file, self._encoders, self._writer = file, encoders, writer
        self._pending: deque[Future[Any]] = deque()

    def write(self, data: bytes | bytearray) -> None:
        self.write_later(lambda same: same, data)

    def write_later(self, encode: Callable[[T], bytes | bytearray], data: T) -> None:
        """Several chunks may be encoded at once."""
        encoded = self._encoders.submit(encode, data)
        self._pending.append(self._writer.submit(lambda: self._file.write(encoded.result())))
        self.drain(_MAX_PENDING)

    def drain(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft().result()


@contextmanager
def open_sink(path: Path, gzipped: bool) -> Iterator[Sink]:
    with ExitStack() as stack:
        file: BinaryIO | igzip.IGzipFile = stack.enter_context(open_output(path))
        if gzipped:
            file = stack.enter_context(igzip.IGzipFile("", "wb", 1, file, mtime=0))  # type: ignore[no-untyped-call]
        encoders, writer = (stack.enter_context(Workers(n)) for n in (THREADS, 1))
        sink = Sink(file, encoders, writer)
        yield sink
        sink.drain()


def write_file(path: Path, data: bytes) -> None:
    """A file that exists is replaced only by a whole one."""
    try:
        with open_output(path) as file:
            file.write(data)
    except OSError as error:
        raise VktraceError(f"cannot write {path}: {error.strerror}") from error


def open_output(path: Path) -> AbstractContextManager[BinaryIO]:
    """Write through a symbolic link, and straight into a device, a pipe or a redirection."""
    if (descriptor := named_descriptor(path)) is not None:
        return os.fdopen(os.dup(descriptor), "wb")  # opening it anew would undo a shell's `>>`
    return path.open("wb") if is_stream(path) else _replacing(path.resolve())


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    scratch = target.with_name(f".vktrace-{os.urandom(6).hex()}.tmp")
    try:
        nameless = _open_nameless(target.parent)
        with nameless or scratch.open("xb") as file:
            # It may be new, and Windows and some file systems have no modes.
            with suppress(AttributeError, OSError):
                os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
            yield file
            if nameless:
                # Given a folder's descriptor, which it does not use, `link` follows the link.
                os.link(f"/dev/fd/{file.fileno()}", scratch, src_dir_fd=file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file of which even SIGKILL leaves nothing, on systems and disks that have such."""
    with suppress(AttributeError, OSError):
        if Path("/dev/fd").is_dir():
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
