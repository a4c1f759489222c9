"""Runs the traced program as if vktrace were not there."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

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
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    pid = os.posix_spawnp(
        command[0], list(command), environment, setsigmask=mask, setsigdef=ignored_by_python
    )
    while True:
        received = signal.sigwaitinfo(_WATCHED)
        # A terminal signals the whole foreground group, so the program already has its copy.
        if received.si_signo in _FORWARDED and received.si_code != _FROM_TERMINAL:
            os.kill(pid, received.si_signo)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
