"""`vktrace record` and `vktrace demo`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vktrace.capture.options import DEFAULT_MAX_BYTES, DEFAULT_TIMING, Options, Timing, parse_size
from vktrace.cli.output import quoted, report, say, say_plainly, write
from vktrace.cli.selection import parse_duration_ns
from vktrace.errors import VktraceError
from vktrace.formats.target import DEFAULT_STEM

if TYPE_CHECKING:
    from vktrace.timeline.model import TimelineData


def _parse_bytes(text: str) -> int:
    try:
        return parse_size(str(text))
    except VktraceError as error:
        raise typer.BadParameter(str(error)) from error


Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        readable=False,
        help="The trace: Perfetto protobuf, or Chrome JSON if it ends in .json or .json.gz. "
        f"By default {DEFAULT_STEM}.pftrace, numbered so as to replace nothing.",
    ),
]
TimingOption = Annotated[
    Timing,
    typer.Option(
        help="auto: keep overlap, and let compute shaders read the clock where they can. commands: "
        "time each command alone. batches: stamp only at the program's barriers. shader: read the "
        "clock in every workgroup."
    ),
]
Open = Annotated[bool, typer.Option("--open", help="Then show the trace in ui.perfetto.dev.")]


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- PROGRAM [ARGS]...")],
    output: Output = None,
    timing: TimingOption = DEFAULT_TIMING,
    counters: Annotated[
        bool, typer.Option("--counters", help="Add invocations, compiler statistics and heap use.")
    ] = False,
    inspect: Annotated[
        bool,
        typer.Option(
            "--inspect", help="Count each dispatch's work and follow resources. Times are inflated."
        ),
    ] = False,
    python: Annotated[
        bool, typer.Option("--python", help="Add the program's own Python functions.")
    ] = False,
    labels: Annotated[
        bool, typer.Option(help="Wrap each command in a label, for tools below the layer.")
    ] = True,
    shaders: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, metavar="DIR", help="Name kernels after these .spv files."
        ),
    ] = None,
    delay: Annotated[
        int, typer.Option(parser=parse_duration_ns, metavar="TIME", help="Start tracing this late.")
    ] = 0,
    duration: Annotated[
        int | None,
        typer.Option(parser=parse_duration_ns, metavar="TIME", help="Trace for this long."),
    ] = None,
    max_size: Annotated[
        int,
        typer.Option(
            parser=_parse_bytes,
            metavar="SIZE",
            show_default="2GB",
            help="Stop tracing when the capture reaches this size.",
        ),
    ] = DEFAULT_MAX_BYTES,
    show: Open = False,
) -> None:
    """Run a program, and write a trace of its Vulkan work."""
    from vktrace.record.job import Job
    from vktrace.record.signals import end_like, interruptible

    options = Options(timing, labels, counters, python, max_size, inspect)
    with interruptible():
        exit_code, trace = Job(
            command, output, options, shaders, delay, duration, say, _write
        ).run()
        if trace and show:
            from vktrace.report.viewer import open_trace

            open_trace(trace)
    end_like(exit_code)


def demo(output: Output = None, timing: TimingOption = DEFAULT_TIMING, show: Open = False) -> None:
    """Trace a small image pipeline that comes with vktrace."""
    record([sys.executable, "-m", "vktrace.demo"], output, timing, show=show)


def _write(timeline: "TimelineData", path: Path) -> None:
    """Write the trace and the closing lines."""
    from vktrace.analysis.summary.summary import costliest_kernels

    write(timeline, path)
    if len(timeline.commands):
        say_plainly(f"\n{costliest_kernels(timeline)}\n")
    report(timeline, path)
    say(f"to see it: vktrace open {quoted(path)}, or drop the file on https://ui.perfetto.dev")
