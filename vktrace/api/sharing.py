"""Locks by which the processes of one capture take turns. A process that dies drops its own."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

from vktrace.capture.folder import CaptureFolder

PRIVATE_PREFIX = "vktrace-capture-"
PRIVATE_FILE = "private"  # marks a capture that Tracers made, and not `vktrace record`
KEPT_FILE = "kept"  # marks one that holds a trace which is nowhere else


class Claim(IntEnum):
    CHANGING = 0  # one process at a time changes `control`
    TRACING = 1  # shared, from a Tracer's start until its timeline is built
    PRESENT = 2  # shared, for life


class Locks:
    """Open one at most for a capture: closing any of them drops all of the process's locks."""

    def __init__(self, capture: Path) -> None:
        self._file = os.open(capture / "locks", os.O_RDWR | os.O_CREAT, 0o600)

    def share(self, claim: Claim) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_SH, 1, claim)

    def drop(self, claim: Claim) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, claim)

    def is_free(self, claim: Claim) -> bool:
        """For a claim that this process does not hold."""
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, claim)
        except (BlockingIOError, PermissionError):
            return False
        self.drop(claim)
        return True

    @contextmanager
    def changing(self) -> Iterator[None]:
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1, Claim.CHANGING)
        try:
            yield
        finally:
            self.drop(Claim.CHANGING)

    def close(self) -> None:
        os.close(self._file)


def remove_abandoned() -> None:
    """A process that is killed leaves its capture. Only one with a Tracer open is worth keeping."""
    for marker in Path(tempfile.gettempdir()).glob(f"{PRIVATE_PREFIX}*/{PRIVATE_FILE}"):
        with suppress(OSError, ValueError):
            path = marker.parent
            if path.lstat().st_uid != os.getuid() or path.is_symlink():
                continue
            folder, locks = CaptureFolder(path), Locks(path)
            wanted = folder.control.open_tracers or folder.control.until_ns
            if locks.is_free(Claim.PRESENT) and not wanted and not (path / KEPT_FILE).exists():
                folder.remove()
            locks.close()
