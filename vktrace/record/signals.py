"""Makes signals work as if vktrace were not there.

A signal to the process group, as from Ctrl-C or a CI runner, reaches the program by itself. One
to `record` alone must be passed on. Nothing in a signal says which it was, so a third process of
the group, the witness, blocks them all: one that is pending there went to the whole group.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from vktrace import system

STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
PASSED_ON = {*STOPPING, signal.SIGUSR1, signal.SIGUSR2}
WATCHED = {*PASSED_ON, signal.SIGCHLD, signal.SIGIO}

_ONE_BY_ONE_S = 0.02  # a service manager signals a group's processes in turn


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def interruptible() -> Iterator[None]:
    """A signal that would end the process raises Interrupted first, so that it can tidy up."""

    def interrupt(number: int, _: object) -> None:
        raise Interrupted(number)

    for number in filter(asks_to_stop, STOPPING):
        signal.signal(number, interrupt)
    try:
        yield
    except Interrupted as interrupted:
        end_like(-interrupted.number)


@contextmanager
def starting_threads() -> Iterator[None]:
    """Threads that start in here, as NumPy's and a driver's do, never take the recorder's signals.

    A signal that one took would be lost, or in the case of SIGIO end the process.
    """
    former = signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former)


def end_like(exit_code: int) -> NoReturn:
    """A negative code is a signal to end by. Shells leave a loop only if SIGINT ended the job."""
    if exit_code < 0:
        system.end_by_signal(-exit_code)
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)


def asks_to_stop(number: int) -> bool:
    """Under `nohup`, or in a script's background job, some of these are to be ignored."""
    return number in STOPPING and signal.getsignal(number) != signal.SIG_IGN


class Relay:
    """Passes signals on to a child. Make it while they are held, which the witness inherits."""

    def __init__(self, child: int) -> None:
        self._child = child
        self._witness = _start_witness()
        self._sent_to_group: set[int] = set()

    @property
    def witness_pid(self) -> int | None:
        return self._witness.pid if self._witness else None

    def pass_on(self, number: int, from_kernel: bool) -> None:
        # A terminal signals its whole foreground group, but a hang-up only the session's leader.
        is_hang_up = number == signal.SIGHUP and os.getsid(0) == os.getpid()
        went_to_group = self._witnessed(number) or (from_kernel and not is_hang_up)
        with suppress(PermissionError):  # it has become another user's
            if not went_to_group:
                os.kill(self._child, number)
            elif os.getpgid(self._child) == self._child:  # it made a group, as `timeout` does
                os.killpg(self._child, number)

    def close(self) -> None:
        _dismiss(self._witness)

    def _witnessed(self, number: int) -> bool:
        if number not in self._sent_to_group | _pending(self._witness):
            time.sleep(_ONE_BY_ONE_S)
        # A pending signal would hide the next of its kind, so a fresh witness takes over.
        while _pending(self._witness):
            old, self._witness = self._witness, _start_witness()
            self._sent_to_group |= _pending(old)
            _dismiss(old)
            if number in self._sent_to_group:
                system.next_signal([number], 0)  # one that came meanwhile has merged with it
        witnessed = number in self._sent_to_group
        self._sent_to_group.discard(number)
        return witnessed


def _start_witness() -> "subprocess.Popen[bytes] | None":
    """`cat` ends with its input if `record` is killed, and `pkill vktrace` does not match it."""
    with suppress(OSError):
        quiet = subprocess.DEVNULL
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
    return None


def _pending(witness: "subprocess.Popen[bytes] | None") -> set[int]:
    return system.pending_signals(witness.pid) & PASSED_ON if witness else set()


def _dismiss(witness: "subprocess.Popen[bytes] | None") -> None:
    if witness:
        with witness:
            witness.kill()
