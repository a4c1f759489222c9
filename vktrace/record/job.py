"""All that `vktrace record` does, from a command line to a trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vktrace import system
from vktrace.capture.folder import (
    RECORDER_LOCK,
    SHADERS_LINK,
    CaptureFolder,
    left_by_killed_records,
    recovery_command,
)
from vktrace.capture.options import Options
from vktrace.formats.target import (
    DEFAULT_STEM,
    check_output,
    is_stream,
    named_descriptor,
    output_or_unused_name,
)
from vktrace.record.closing import Closing
from vktrace.record.recorder import CannotRunError, Ending, record_program

if TYPE_CHECKING:
    from vktrace.capture.reader import Capture
    from vktrace.timeline.model import TimelineData


@dataclass
class Job:
    command: Sequence[str]
    output: Path | None
    options: Options
    shaders: Path | None
    delay_ns: int
    duration_ns: int | None
    say: Callable[[str], None]
    write: Callable[["TimelineData", Path], None]  # also prints the closing lines
    read: Callable[["Capture"], None] | None = None  # sees the capture before it is removed
    save_above_ns: int | None = None
    _trace: Path | None = field(default=None, init=False)  # once it is written

    def run(self) -> tuple[int, Path | None]:
        """Return the exit code to end with, or minus the signal, and the trace if there is one."""
        check_output(self.output)
        folder = CaptureFolder.create_private(self.options)
        try:
            if self.shaders:
                (folder.path / SHADERS_LINK).symlink_to(self.shaders.absolute())
            early = Closing(folder.path, self._write_trace)
            ending = record_program(
                self.command,
                folder,
                self.delay_ns,
                self.duration_ns,
                self.say,
                beside=partial(self._beside_program, folder, early),
                window_closed=early.start if self._writes_a_file else lambda: None,
            )
            self._export(folder, ending, early.is_final)
        except CannotRunError as error:
            self.say(str(error))
            folder.remove()
            return error.exit_code, None
        except BaseException:
            self.say(f"the capture is kept. To finish: {recovery_command(folder.path)}")
            raise
        folder.remove()
        return ending.exit_code or (0 if self._trace else 1), self._trace

    @property
    def _writes_a_file(self) -> bool:
        """A stream cannot be written again, and the program may be writing to it too."""
        return not self.output or (
            not is_stream(self.output) and named_descriptor(self.output) is None
        )

    @contextmanager
    def _beside_program(self, folder: CaptureFolder, early: Closing) -> Iterator[None]:
        control, options = folder.control, self.options
        with closing(early), ExitStack() as stack:
            forgetter = None
            if options.last_ns:
                from vktrace.capture.forget import Forgetter

                system.SharedLock(folder.path / RECORDER_LOCK)  # until this process ends
                control.last_ns = options.last_ns
                forgetter = Forgetter(folder, options.last_ns, options.max_bytes)
                stack.enter_context(closing(forgetter))
            if self.save_above_ns is not None:
                from vktrace.record.slow import SlowSaver

                like = (self._writes_a_file and self.output) or Path(f"{DEFAULT_STEM}.pftrace")
                saver = SlowSaver(folder.path, self.save_above_ns, like, forgetter, self.say)
                stack.enter_context(closing(saver))
            yield

    def _export(self, folder: CaptureFolder, ending: Ending, is_written: bool) -> None:
        from vktrace.capture.reader import read_capture
        from vktrace.record.causes import why_no_trace
        from vktrace.record.finish import finish_recorded

        if left := left_by_killed_records():
            self.say(f"an earlier run left a capture. Delete it, or: {recovery_command(left[-1])}")
        capture = read_capture(folder.path)
        if not capture.reached_vulkan:
            for line in why_no_trace(capture, ending.suspects):
                self.say(line)
            return
        if self.read:
            self.read(capture)
        if is_written:
            return
        timeline = finish_recorded(capture)
        del capture
        self._write_trace(timeline)

    def _write_trace(self, timeline: "TimelineData") -> None:
        with output_or_unused_name(self._trace or self.output) as path:
            self.write(timeline, path)
        self._trace = path
