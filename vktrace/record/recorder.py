"""Runs a program under the layer, leaving a capture. Light to import: the program is waiting."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from vktrace import system
from vktrace.annotate.injection import python_environment
from vktrace.capture.enums import TimingMode
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.missed import Cause, Missed
from vktrace.errors import VktraceError
from vktrace.layer.environment import CAPTURE_VARIABLE, RECORDER_VARIABLE, layer_environment
from vktrace.record.arrivals import Arrivals
from vktrace.record.signals import WATCHED, Relay
from vktrace.record.watch import Watch
from vktrace.units import NEVER_NS


class CannotRunError(VktraceError):
    def __init__(self, program: str, error: Exception) -> None:
        super().__init__(f"cannot run {program!r}: {getattr(error, 'strerror', error)}")
        self.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell's


@dataclass(frozen=True)
class Ending:
    exit_code: int  # the program's, or minus the signal that ended it or the wait after it
    suspects: list[Missed]


def record_program(
    command: Sequence[str],
    folder: CaptureFolder,
    delay_ns: int,
    duration_ns: int | None,
    say: Callable[[str], None],
    beside: Callable[[], AbstractContextManager[object]],
    window_closed: Callable[[], None],
) -> Ending:
    """The block of `beside` lasts as long as the run, and may start threads."""
    control = folder.control
    control.recorder_pid = os.getpid()
    if outer := os.environ.get(CAPTURE_VARIABLE):
        Missed(os.getpid(), "vktrace", Cause.NESTED_RECORD, Path(command[0]).name).add_to(
            Path(outer)
        )
    with ExitStack() as stack:
        blocked = stack.enter_context(system.signals_held(WATCHED))
        try:
            arrivals = stack.enter_context(closing(Arrivals(folder)))
            environment = _environment(folder) | {RECORDER_VARIABLE: arrivals.key}
            if control.inspect or TimingMode(control.timing).rewrites_shaders:
                from vktrace.spirv.service import RewriteService

                rewriter = stack.enter_context(RewriteService())
                control.rewriter_socket = os.fsencode(rewriter.socket_path)
            stack.enter_context(beside())
            strangers = system.children_of(os.getpid())  # the shell's `2> >(tee log)` is one
            system.adopt_orphans()
            from_ns = time.monotonic_ns() + delay_ns
            folder.set_window(from_ns, NEVER_NS if duration_ns is None else from_ns + duration_ns)
            control.program_pid = child = system.spawn(command, environment, blocked)
        except (OSError, ValueError, VktraceError) as error:
            raise CannotRunError(command[0], error) from error
        relay = stack.enter_context(closing(Relay(child)))
        watch = Watch(child, strangers, folder, arrivals, relay, window_closed)
        exit_code = watch.until_program_ends()
        watch.until_leftovers_end(say)
    exit_code = -watch.stop_signal if watch.stop_signal else exit_code
    return Ending(exit_code, list(watch.census.suspects.values()))


def _environment(folder: CaptureFolder) -> dict[str, str]:
    environment = _with_own_locale(os.environ) | layer_environment(folder.path, os.environ)
    return environment | (python_environment(environment) if folder.control.python else {})


def _with_own_locale(environment: Mapping[str, str]) -> dict[str, str]:
    """Undo the LC_CTYPE that Python sets for itself when it starts in the C locale."""
    at_start = system.environment_of(os.getpid())
    own = {name: value for name, value in environment.items() if name != "LC_CTYPE"}
    return own | {name: value for name, value in at_start.items() if name == "LC_CTYPE"}
