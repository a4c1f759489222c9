"""`vktrace snapshot`."""

from typing import Annotated

import typer

from vktrace.cli.output import report, write
from vktrace.cli.record import Output
from vktrace.errors import VktraceError, require_linux
from vktrace.formats.target import check_output, output_or_unused_name


def snapshot(
    pid: Annotated[
        int | None,
        typer.Argument(
            metavar="[PID]", help="Of `vktrace record` or its program, if you have several running."
        ),
    ] = None,
    output: Output = None,
) -> None:
    """Write a trace of a running `record`, and let its program run on."""
    require_linux("Taking a snapshot")
    from vktrace.record.running import find_running

    check_output(output)
    running = find_running(pid)

    from vktrace.record.finish import finish_running, read_running

    capture = read_running(running.capture)
    if not capture.reached_vulkan:
        raise VktraceError(f"The recording {running} has no Vulkan device yet. Ask again later.")
    timeline = finish_running(capture)
    with output_or_unused_name(output) as path:
        write(timeline, path)
    report(timeline, path)
