"""Answers the layer's requests for rewritten shaders, on a Unix socket."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from vktrace.capture.enums import Probe
from vktrace.capture.messages import RewriteReply, RewriteRequest
from vktrace.errors import VktraceError
from vktrace.spirv.rewrite import Declined, Room, rewrite
from vktrace.text import decode

CACHE_BYTES = 64 << 20
MAX_REQUEST_BYTES = 64 << 20

_WORKERS = 8
_PATIENCE_S = 5  # with a client that falls silent
_PAUSE_S = 0.05
_PARENT_CHECK_S = 0.2
_CHILD = f"import sys; sys.path.append(sys.argv[1]); import {__name__} as s; s._serve_parent()"


class RewriteService:
    """Serves on background threads from its making until it is closed."""

    def __init__(self) -> None:
        self._replies: OrderedDict[bytes, bytes] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        # Not under TMPDIR, which may be closed to other users, or too deep for a socket's path.
        parent = "/tmp" if os.access("/tmp", os.W_OK) else None  # a container's may be read-only
        self._folder = tempfile.TemporaryDirectory(prefix="vktrace-", dir=parent)
        self._listener = socket.socket(socket.AF_UNIX)
        self.socket_path = _bind_in_secret(self._listener, Path(self._folder.name))
        self._listener.listen(socket.SOMAXCONN)
        # Each accepts for itself: on a busy machine, a hand-over would cost a time slice.
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(_WORKERS)]
        for worker in self._workers:
            worker.start()

    def __enter__(self) -> "RewriteService":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes the idle workers
            for worker in self._workers:
                worker.join(_PAUSE_S)
            self._listener.close()
            self._folder.cleanup()

    def _work(self) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = self._listener.accept()
            except OSError:  # closed, or out of descriptors for now
                self._closed.wait(_PAUSE_S)
            else:
                self._serve(connection)

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError, MemoryError), connection:
            connection.settimeout(_PATIENCE_S)
            header = _receive(connection, ctypes.sizeof(RewriteRequest))
            request = RewriteRequest.from_buffer_copy(header)
            size = request.entry_bytes + request.code_bytes
            if size > MAX_REQUEST_BYTES:
                reply = _refusal(f"its SPIR-V is over {MAX_REQUEST_BYTES >> 20} MiB")
            else:
                reply = self._answer(request, _receive(connection, size))
            connection.sendall(reply, socket.MSG_NOSIGNAL)

    def _answer(self, request: RewriteRequest, body: bytes) -> bytes:
        key = bytes(request) + body
        with self._lock:
            if key in self._replies:
                self._replies.move_to_end(key)
                return self._replies[key]
        reply = _rewrite_reply(request, body)
        with self._lock:
            if key not in self._replies:
                self._replies[key] = reply
                self._cached_bytes += len(key) + len(reply)
            while self._cached_bytes > CACHE_BYTES:
                self._cached_bytes -= sum(map(len, self._replies.popitem(last=False)))
        return reply


class SpawnedService:
    """A RewriteService in a child process, which ends when its parent does.

    It is for a program that traces itself, and may hold the GIL while it creates a pipeline.
    It keeps no pipe to the child, since the program may close any descriptor.
    """

    def __init__(self) -> None:
        self._owner = os.getpid()
        package_parent = str(Path(__file__).parents[2])
        # Isolated, so that neither the program's folder nor its site hooks get a say. In a session
        # of its own, so that it outlasts a Ctrl-C which the program handles.
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _CHILD, package_parent, str(self._owner)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._child.stdout
        with self._child.stdout as said:
            self.socket_path = os.fsdecode(said.readline().removesuffix(b"\n"))
        if not self.socket_path:
            self.close()
            raise VktraceError(
                f"The shader rewriter did not start under {sys.executable}. "
                "Run the program with `vktrace record`, or choose another timing mode."
            )

    def close(self) -> None:
        """Does nothing in a forked copy of the parent."""
        if os.getpid() == self._owner:
            self._child.terminate()
            self._child.wait()


def _serve_parent() -> None:
    parent = int(sys.argv[2])
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with suppress(BrokenPipeError), RewriteService() as service:
        os.write(sys.stdout.fileno(), os.fsencode(service.socket_path) + b"\n")
        while os.getppid() == parent:
            if signal.sigtimedwait([signal.SIGTERM], _PARENT_CHECK_S):
                break


def _bind_in_secret(listener: socket.socket, folder: Path) -> str:
    """A program may change its user, so whoever knows the path may connect. Only the capture holds
    it: no other user can list the folder, and /proc/net/unix shows the name that was bound."""
    bound = folder / "rewriter"
    listener.bind(str(bound))
    bound.chmod(0o666)
    path = bound.rename(folder / os.urandom(16).hex())
    folder.chmod(0o711)
    return str(path)


def _receive(connection: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        parts.append(connection.recv(min(size, 1 << 20)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)


def _rewrite_reply(request: RewriteRequest, body: bytes) -> bytes:
    entry, code = decode(body[: request.entry_bytes]), body[request.entry_bytes :]
    room = Room(request.room_offset, request.room_end, bool(request.room_added))
    try:
        new = rewrite(code, entry, room, Probe(request.probe), request.abilities)
    except Declined as reason:
        return _refusal(str(reason))
    except Exception as error:  # the kernel then runs as it is, and the trace says why
        return _refusal(f"the rewriter failed with {error!r}")
    return bytes(RewriteReply(True, len(new.code), new.row_words, new.address_offsets)) + new.code


def _refusal(reason: str) -> bytes:
    text = reason.encode()
    return bytes(RewriteReply(False, len(text))) + text
