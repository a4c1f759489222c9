"""Runs a program under the layer, leaving a capture. Light to import: the program is waiting."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack

from vktrace.annotate.injection import python_environment
from vktrace.capture.folder import NEVER_NS, CaptureFolder
from vktrace.capture.records import TimingMode
from vktrace.layer.environment import layer_environment
from vktrace.record import child


def record_program(
    command: Sequence[str], folder: CaptureFolder, delay_ns: int = 0, duration_ns: int | None = None
) -> int:
    """Return the program's exit code, or minus its signal. Raises OSError if it cannot start."""
    control = folder.control
    environment = {**os.environ, **layer_environment(folder.path, os.environ)}
    if control.python:
        environment |= python_environment(environment)
    with ExitStack() as stack:
        mask = stack.enter_context(child.signals_held())
        if control.timing == TimingMode.SHADER:
            from vktrace.spirv.service import RewriteService

            control.rewriter_socket = os.fsencode(stack.enter_context(RewriteService()).socket_path)
        from_ns = time.monotonic_ns() + delay_ns
        folder.set_window(from_ns, NEVER_NS if duration_ns is None else from_ns + duration_ns)
        exit_code = child.run(command, environment, mask)
    control.exit_code = exit_code
    control.exited = True
    return exit_code
