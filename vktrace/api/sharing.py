"""How the processes of one capture take turns, and how it is removed when they are gone."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path

from vktrace import system
from vktrace.capture.folder import CAPTURE_PREFIX, CaptureFolder, captures_parent

PRIVATE_FILE = "private"  # marks a capture that Tracers made, and not `vktrace record`
OPEN_FILE = "open"  # marks one with a Tracer that has begun, and has yet to write its trace
KEPT_FILE = "kept"  # marks one that holds a trace which is nowhere else

_JANITOR = f"import sys; sys.path.append(sys.argv[1]); import {__name__} as s; s._be_janitor()"


class Claim(Enum):
    """Each is a lock on the file of this name. A process that dies drops its own."""

    TRACING = "tracing.lock"  # from a Tracer's start until its timeline is built
    PRESENT = "present.lock"  # for life


class Locks:
    """One process's claims. A forked child inherits none, and needs a Locks of its own."""

    def __init__(self, capture: Path) -> None:
        self._capture = capture
        self._held: dict[Claim, system.SharedLock] = {}

    def share(self, claim: Claim) -> None:
        if claim not in self._held:
            with suppress(FileNotFoundError):  # the capture has ended, and there is none to tell
                self._held[claim] = system.SharedLock(self._capture / claim.value)

    def drop(self, claim: Claim) -> None:
        if lock := self._held.pop(claim, None):
            lock.release()

    def is_free(self, claim: Claim, wait: bool = False) -> bool:
        with suppress(FileNotFoundError):
            return system.is_unlocked(self._capture / claim.value, wait)
        return False

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One process at a time changes `control`."""
        with ExitStack() as turn:
            with suppress(FileNotFoundError):
                turn.enter_context(system.taking_turns(self._capture / "changing.lock"))
            yield


def remove_abandoned() -> None:
    """A process that is killed leaves its capture."""
    for marker in captures_parent().glob(f"{CAPTURE_PREFIX}*/{PRIVATE_FILE}"):
        with suppress(OSError, ValueError):
            path = marker.parent
            is_ours = path.lstat().st_uid == os.getuid() and not path.is_symlink()
            if is_ours and Locks(path).is_free(Claim.PRESENT):
                _remove_unless_wanted(path)


def start_janitor(capture: Path) -> None:
    """Leave a process behind that removes the capture once all who use it have ended.

    This is for a process that is routinely ended by a signal, as a pool ends its workers.
    """
    package_parent = str(Path(__file__).parents[2])
    subprocess.run(
        [sys.executable, "-I", "-S", "-c", _JANITOR, package_parent, str(capture)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
        check=False,
    )


def _be_janitor() -> None:
    capture = Path(sys.argv[2])
    is_detached = not os.fork()  # so that the program has no new child to wait for
    if is_detached and Locks(capture).is_free(Claim.PRESENT, wait=True):
        _remove_unless_wanted(capture)


def _remove_unless_wanted(capture: Path) -> None:
    """Only a capture that had a Tracer open, or whose trace was not written, is worth keeping."""
    if not any((capture / marker).exists() for marker in (OPEN_FILE, KEPT_FILE)):
        CaptureFolder(capture).remove()
