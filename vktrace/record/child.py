"""Runs the traced program as if vktrace were not there."""

import errno
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

_FORWARDED = {
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2),
}
_WATCHED = {*_FORWARDED, signal.SIGCHLD}
_FROM_TERMINAL = 0x80  # SI_KERNEL


@contextmanager
def signals_held() -> Iterator[set[int]]:
    """Keep signals for `run` to pass on. Enter before starting threads. Gives the former mask."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the exit status is lost
    former = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    try:
        yield set(former)
    finally:
        # Those that were aimed at the whole process group have done their work.
        while signal.sigtimedwait(_WATCHED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, former)


def run(command: Sequence[str], environment: Mapping[str, str], mask: set[int]) -> int:
    """Return the program's exit code, or minus the signal that ended it."""
    pid = _spawn(command, _with_own_locale(environment), mask)
    while True:
        received = signal.sigwaitinfo(_WATCHED)
        if received.si_signo in _FORWARDED:
            _forward(received, pid)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)


def _spawn(command: Sequence[str], environment: Mapping[str, str], mask: set[int]) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(
            command[0], list(command), environment, setsigmask=mask, setsigdef=ignored_by_python
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no `#!` line is the shell's to run.
    return _spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment, mask)


def _with_own_locale(environment: Mapping[str, str]) -> dict[str, str]:
    """Undo the LC_CTYPE that Python sets for itself when it starts in the C locale."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    at_start = dict(entry.split("=", 1) for entry in entries if entry.startswith("LC_CTYPE="))
    return {name: value for name, value in environment.items() if name != "LC_CTYPE"} | at_start


def _forward(received: signal.struct_siginfo, pid: int) -> None:
    # A terminal signals its whole foreground group, but a hang-up only the session's leader.
    hang_up = received.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
    if received.si_code != _FROM_TERMINAL or hang_up:
        os.kill(pid, received.si_signo)
    elif os.getpgid(pid) == pid:  # it made a group of its own, as `timeout` does
        os.killpg(pid, received.si_signo)
