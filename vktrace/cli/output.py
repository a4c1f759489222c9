"""What commands print: reports on stdout, and all else on stderr."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from vktrace.errors import VktraceError
from vktrace.text import printable

if TYPE_CHECKING:
    from vktrace.timeline.model import TimelineData

ERROR_STATUS = 2
_PROGRESS_ROWS = 500_000


def print_report(text: str, end: str = "\n") -> None:
    """A reader may leave early, as `head` does. That must not change a gate's exit status."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        # Python would try again at exit to write what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise VktraceError(
                f"Cannot write the report: {error.strerror}. Send it to another place."
            ) from error


def say(text: str) -> None:
    say_plainly(f"vktrace: {printable(text)}")


def say_plainly(text: str) -> None:
    """A closed terminal or pipe must cost neither the trace nor the program's exit status."""
    try:
        if sys.stderr:
            print(text, file=sys.stderr)
    except OSError:
        sys.stderr = None


def quoted(path: Path) -> str:
    """Fit to paste into a shell as an argument."""
    argument = f"./{path}" if str(path).startswith("-") else str(path)
    # No path on Windows holds a double quote, and cmd.exe knows no other kind.
    return f'"{argument}"' if sys.platform == "win32" else shlex.quote(argument)


def write(timeline: "TimelineData", path: Path) -> None:
    from vktrace.formats.write import write_trace

    rows = len(timeline.commands) + len(timeline.host) + len(timeline.labels)
    if rows < _PROGRESS_ROWS or not (sys.stderr and sys.stderr.isatty()):
        write_trace(timeline, path)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Writing the trace", total=1)
        write_trace(timeline, path, lambda done: bar.update(task, completed=done))


def report(timeline: "TimelineData", path: Path) -> None:
    for notice in timeline.notices:
        say(notice.message)
    say(f"wrote {'a partial trace to ' * timeline.partial}{path}")
