"""Hears from each process that loads the layer, and follows it to its end.

An abstract socket has no owner, so a process that may not open the capture can still say so here,
and one that changed its user can borrow its own files. Any user can see the socket's name, so a
request must give a key from the program's environment.
"""

import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from ctypes import sizeof
from dataclasses import dataclass, field

from vktrace import system
from vktrace.capture import annotations, missed
from vktrace.capture.folder import PROCESS_PREFIX, CaptureFolder
from vktrace.capture.messages import RECORDER_NAME_BYTES, RecorderRequest
from vktrace.capture.missed import Cause, Missed
from vktrace.text import decode

_MOST_DESCRIPTORS = 256  # for silent connections, and as many again for followers
_LAYER_FOLDER = re.compile(rf"{PROCESS_PREFIX}\d+-\w+")
_FILE = re.compile(r"[a-z]+(-\d+)?")
_PYTHON_FOLDER = re.compile(rf"{annotations.FOLDER_PREFIX}\d+-\d+")


@dataclass
class _Process:
    follower: int | None = None
    folders: list[str] = field(default_factory=list)  # one more after each `exec`


class Arrivals:
    """SIGIO tells when there is something to `serve`."""

    def __init__(self, capture: CaptureFolder) -> None:
        self.key = os.urandom(RecorderRequest.key.size // 2).hex()
        self.running: dict[int, _Process] = {}  # by pid; also those that could not be traced
        self._capture = capture
        self._silent: list[socket.socket] = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self.key[:RECORDER_NAME_BYTES]}")
        self._listener.listen(socket.SOMAXCONN)
        system.signal_on_input(self._listener)

    def serve(self) -> None:
        self._silent = [each for each in self._silent if not self._hear(each)]
        with suppress(OSError):  # nobody else is waiting
            for _ in range(socket.SOMAXCONN):
                connection, _ = self._listener.accept()
                system.signal_on_input(connection)
                if not self._hear(connection):
                    self._silent.append(connection)
                if len(self._silent) > _MOST_DESCRIPTORS:
                    self._silent.pop(0).close()

    def note_exits(self, exit_codes: Mapping[int, int]) -> None:
        """For the caller's own children, whose exit codes any kernel gives."""
        for pid in exit_codes.keys() & self.running.keys():
            self._see_off(self.running.pop(pid), exit_codes[pid])

    def look_for_exits(self) -> None:
        for pid in [pid for pid in self.running if not system.name_of(pid)]:
            self._see_off(self.running.pop(pid))

    def close(self) -> None:
        for each in (self._listener, *self._silent):
            each.close()
        while self.running:
            self._see_off(self.running.popitem()[1])

    def _hear(self, connection: socket.socket) -> bool:
        """False if the peer has yet to speak."""
        try:
            message = connection.recv(sizeof(RecorderRequest))
        except BlockingIOError:
            return False
        except OSError:
            message = b""
        with connection, suppress(OSError):
            request = RecorderRequest.from_buffer_copy(message.ljust(sizeof(RecorderRequest)))
            if request.key == self.key.encode():
                (self._lend if request.file else self._admit)(request, connection)
        return True

    def _admit(self, request: RecorderRequest, connection: socket.socket) -> None:
        pid, user = system.peer_of(connection)
        process = self.running.setdefault(pid, _Process())
        path, name, folder = self._capture.path, decode(request.name), decode(request.folder)
        if request.error and user != os.geteuid():
            Missed(pid, name, Cause.OTHER_USER, str(user)).add_to(path)
        elif request.error:
            Missed(pid, name, Cause.CAPTURE_OUT_OF_SIGHT, os.strerror(request.error)).add_to(path)
        elif _LAYER_FOLDER.fullmatch(folder) and (path / folder).is_dir():
            missed.withdraw(path, pid)
            process.folders.append(folder)
            if process.follower is None:
                self._follow(process, system.follow_peer(connection))

    def _follow(self, process: _Process, follower: int | None) -> None:
        if sum(each.follower is not None for each in self.running.values()) < _MOST_DESCRIPTORS:
            process.follower = follower
        else:
            self._see_off(_Process(follower, process.folders))

    def _lend(self, request: RecorderRequest, connection: socket.socket) -> None:
        """Open a file for a process that once could, and only one of its own."""
        process = self.running.get(system.peer_of(connection)[0], _Process())
        folder, file = decode(request.folder), decode(request.file)
        is_own = folder in process.folders or (process.folders and _PYTHON_FOLDER.fullmatch(folder))
        if is_own and _FILE.fullmatch(file):
            (self._capture.path / folder).mkdir(0o700, exist_ok=True)
            with system.opened(self._capture.path / folder / file) as descriptor:
                socket.send_fds(connection, [b"\0"], [descriptor])

    def _see_off(self, process: _Process, exit_code: int | None = None) -> None:
        if process.follower is not None:
            exit_code = system.exit_code_of(process.follower) if exit_code is None else exit_code
            os.close(process.follower)
        if exit_code is not None:
            for header in self._capture.process_headers(process.folders).values():
                header.exit_code, header.exited = exit_code, True
