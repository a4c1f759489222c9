"""`vktrace export`."""

from pathlib import Path
from typing import Annotated

import typer

from vktrace.cli.output import report, write
from vktrace.cli.selection import From, Label, To, Where, apply_selection
from vktrace.errors import VktraceError, require_linux
from vktrace.formats.target import check_writable


def export(
    source: Annotated[
        Path,
        typer.Argument(metavar="TRACE_OR_CAPTURE", help="A trace, or a folder that record left."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", readable=False, help=".pftrace, .json or .json.gz."
        ),
    ],
    from_ns: From = None,
    to_ns: To = None,
    label: Label = None,
    where: Where = None,
) -> None:
    """Convert a trace, cut it down, or recover one from a capture."""
    check_writable(output)
    if source.is_dir():
        require_linux("Exporting a capture")
        from vktrace.capture.reader import read_capture
        from vktrace.record.finish import finish_recorded

        timeline = finish_recorded(read_capture(source))
        if not timeline.devices:
            raise VktraceError(f"The capture {source} holds no Vulkan device. Record again.")
    else:
        from vktrace.formats.archive import file_on_disk
        from vktrace.formats.stored.read import read_trace

        on_disk = file_on_disk(source)
        if on_disk.exists() and output.exists() and on_disk.samefile(output):
            raise VktraceError(f"{output} is the trace being read. Choose another output name.")
        timeline = read_trace(source)
    timeline = apply_selection(timeline, from_ns, to_ns, label, where)
    write(timeline, output)
    report(timeline, output)
