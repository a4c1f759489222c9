"""`enable` and `Tracer`."""

import os
import sys
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from types import TracebackType

from vktrace.api.losses import NO_DEVICE, VktraceWarning, losses_of
from vktrace.api.session import current_session
from vktrace.api.settings import Given, Settings, seconds_as_ns
from vktrace.api.timeline import Submission, Timeline
from vktrace.api.window import Window
from vktrace.capture.folder import recovery_command
from vktrace.capture.options import Timing
from vktrace.errors import VktraceError
from vktrace.formats.target import check_writable
from vktrace.record.finish import known_causes


def enable(
    *,
    timing: Timing | None = None,
    counters: bool | None = None,
    inspect: bool | None = None,
    labels: bool | None = None,
    python: bool | None = None,
    shaders: str | os.PathLike[str] | None = None,
    max_size: int | str | None = None,
    last: float | str | None = None,
) -> None:
    """Let Tracers see the Vulkan devices that are created from now on, and give them defaults."""
    given = Given(
        timing=timing,
        counters=counters,
        inspect=inspect,
        labels=labels,
        python=python,
        shaders=shaders,
        max_size=max_size,
        last=last,
    )
    Settings().updated(given)
    for refusal in current_session().enable(given):
        warnings.warn(refusal, VktraceWarning, stacklevel=2)


class Tracer:
    """Traces the Vulkan work of a `with` block, and writes it to `path` if there is one.

    The options are those of `vktrace record`; `last`, `delay` and `duration` are in seconds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        timing: Timing | None = None,
        counters: bool | None = None,
        inspect: bool | None = None,
        labels: bool | None = None,
        python: bool | None = None,
        shaders: str | os.PathLike[str] | None = None,
        max_size: int | str | None = None,
        last: float | str | None = None,
        delay: float = 0,
        duration: float | None = None,
    ) -> None:
        self.path = None if path is None else Path(path).absolute()
        self._given = Given(
            timing=timing,
            counters=counters,
            inspect=inspect,
            labels=labels,
            python=python,
            shaders=shaders,
            max_size=max_size,
            last=last,
        )
        Settings().updated(self._given)
        self._asked = {name for name, value in self._given.items() if value is not None}
        self._delay_ns = seconds_as_ns("delay", delay)
        self._duration_ns = None if duration is None else seconds_as_ns("duration", duration)
        self._window: Window | None = None
        self._timeline: Timeline | None = None
        self._lack = "This Tracer has not begun. Use it in a `with` block first."

    def __enter__(self) -> "Tracer":
        if self._window:
            raise VktraceError("This Tracer is already open. Make another one to nest inside it.")
        if self.path:
            check_writable(self.path)
        self._timeline = None
        self._window = Window(self._given, self._delay_ns, self._duration_ns)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        window, self._window = self._window, None
        if not window or window.inherited:
            self._lack = "This Tracer belongs to the process that opened it. Ask there."
            return
        succeeded = error is None or (isinstance(error, SystemExit) and not error.code)
        try:
            losses = self._finish(window, None if succeeded else kind)
        except Exception as failure:
            self._lack = str(failure)
            if error is None:
                raise
            losses = [self._lack]
        # Warnings may have been made errors, and those must not mask the block's own either.
        with nullcontext() if error is None else suppress(VktraceWarning):
            for loss in losses:
                warnings.warn(loss, VktraceWarning, stacklevel=2)

    @property
    def timeline(self) -> Timeline:
        """The result. While the Tracer is open, a new timeline of all that has happened so far."""
        if window := self._window:
            return window.build(window.read())
        if self._timeline is None:
            raise VktraceError(self._lack)
        return self._timeline

    def submissions(self) -> list[Submission]:
        """The submissions so far, in the order in which they were made. Never waits for the GPU."""
        return self.timeline.list_submissions()

    def _finish(self, window: Window, raised: type[BaseException] | None) -> list[str]:
        try:
            window.stop(wait=not raised)
            capture = window.read()
            if capture.reached_vulkan:
                ending = f"The block raised {raised.__name__}." if raised else ""
                timeline = self._timeline = window.build(capture, ending)
                if self.path:
                    timeline.save(self.path)
        except BaseException as failure:
            if not window.session.private:  # `vktrace record` writes all of it in any case
                raise
            window.session.keep()
            remedy = f"The capture is kept. To finish: {recovery_command(window.session.path)}"
            if isinstance(failure, VktraceError):
                raise VktraceError(f"{failure} {remedy}") from failure
            print(f"vktrace: {remedy}", file=sys.stderr)
            raise
        finally:
            window.close()
        if late := [message for name, message in window.late.items() if name in self._asked]:
            raise VktraceError(" ".join(late))
        if capture.reached_vulkan:
            return losses_of(timeline)
        if causes := known_causes(capture) + [each.message for each in window.out_of_reach()]:
            raise VktraceError(" ".join(["No Vulkan device joined this Tracer.", *causes]))
        raise VktraceError(NO_DEVICE)
