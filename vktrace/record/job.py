"""All that `vktrace record` does, from a command line to a trace."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vktrace.capture.folder import CaptureFolder, left_by_killed_records, recovery_command
from vktrace.capture.options import Options
from vktrace.formats.target import (
    DEFAULT_STEM,
    check_working_folder,
    check_writable,
    claim_unused_name,
)
from vktrace.record.recorder import CannotRunError, Ending, record_program

if TYPE_CHECKING:
    from vktrace.capture.reader import Capture
    from vktrace.timeline.model import TimelineData


@dataclass(frozen=True)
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

    def run(self) -> tuple[int, Path | None]:
        """Return the exit code to end with, or minus the signal, and the trace if there is one."""
        if self.output:
            check_writable(self.output)
        else:
            check_working_folder()
        folder = CaptureFolder.create_private(self.options)
        try:
            ending = record_program(self.command, folder, self.delay_ns, self.duration_ns, self.say)
            trace = self._export(folder, ending)
        except CannotRunError as error:
            self.say(str(error))
            folder.remove()
            return error.exit_code, None
        except BaseException:
            self.say(f"the capture is kept. To finish: {recovery_command(folder.path)}")
            raise
        folder.remove()
        return ending.exit_code or (0 if trace else 1), trace

    def _export(self, folder: CaptureFolder, ending: Ending) -> Path | None:
        from vktrace.capture.reader import read_capture
        from vktrace.record.causes import why_no_trace
        from vktrace.record.finish import finish_recorded

        if left := left_by_killed_records():
            self.say(f"an earlier run left a capture. Delete it, or: {recovery_command(left[-1])}")
        capture = read_capture(folder.path)
        if not capture.reached_vulkan:
            for line in why_no_trace(capture, ending.suspects):
                self.say(line)
            return None
        timeline = finish_recorded(capture, self.shaders)
        if self.read:
            self.read(capture)
        del capture
        with nullcontext(self.output) if self.output else claim_unused_name(DEFAULT_STEM) as path:
            self.write(timeline, path)
        return path
