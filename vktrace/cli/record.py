"""`vktrace record` and `vktrace demo`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vktrace.capture.options import DEFAULT_MAX_BYTES, DEFAULT_TIMING, Options, Timing, parse_size
from vktrace.cli.output import quoted, report, say, say_plainly, write
from vktrace.cli.selection import option_parser, parse_duration_ns
from vktrace.errors import VktraceError, require_linux
from vktrace.formats.target import DEFAULT_STEM
from vktrace.units import plural

if TYPE_CHECKING:
    from vktrace.capture.reader import Capture
    from vktrace.timeline.model import TimelineData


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
    save_shaders: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            writable=True,
            metavar="DIR",
            help="Save the program's shader modules here, to read, or to rename for --shaders.",
        ),
    ] = None,
    delay: Annotated[
        int, typer.Option(parser=parse_duration_ns, metavar="TIME", help="Start tracing this late.")
    ] = 0,
    duration: Annotated[
        int | None,
        typer.Option(parser=parse_duration_ns, metavar="TIME", help="Trace for this long."),
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(
            parser=parse_duration_ns,
            metavar="TIME",
            help="Keep only this much of the past, so that tracing can stay on for ever.",
        ),
    ] = None,
    save_above: Annotated[
        int | None,
        typer.Option(
            parser=parse_duration_ns,
            metavar="TIME",
            help="Save a numbered trace around each step or submission that takes longer.",
        ),
    ] = None,
    max_size: Annotated[
        int,
        typer.Option(
            parser=option_parser(parse_size),
            metavar="SIZE",
            show_default="2GB",
            help="Stop tracing when the capture reaches this size.",
        ),
    ] = DEFAULT_MAX_BYTES,
    show: Open = False,
) -> None:
    """Run a program, and write a trace of its Vulkan work."""
    require_linux("Recording")
    from vktrace.record.job import Job
    from vktrace.record.signals import end_like, interruptible

    options = Options(timing, labels, counters, python, max_size, inspect, last)
    save = _module_saver(save_shaders) if save_shaders else None
    with interruptible():
        exit_code, trace = Job(
            command, output, options, shaders, delay, duration, say, _write, save, save_above
        ).run()
        if trace and show:
            from vktrace.report.viewer import open_trace

            open_trace(trace)
    end_like(exit_code)


def demo(output: Output = None, timing: TimingOption = DEFAULT_TIMING, show: Open = False) -> None:
    """Trace a small image pipeline that comes with vktrace."""
    record([sys.executable, "-m", "vktrace.demo"], output, timing, show=show)


def _module_saver(folder: Path) -> Callable[["Capture"], None]:
    """The folder is made at once, so that a bad path fails before the program starts."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VktraceError(
            f"Cannot make {folder}: {error.strerror}. Give --save-shaders another folder."
        ) from error

    def save(capture: "Capture") -> None:
        from vktrace.record.modules import save_modules

        try:
            saved, present = save_modules(capture, folder)
        except VktraceError as error:  # which must not cost the trace
            say(f"not all shaders were saved: {error}")
        else:
            also = f", which held {present:,} already" if present else ""
            say(f"saved {plural(saved, 'shader module')} in {quoted(folder)}{also}")

    return save


def _write(timeline: "TimelineData", path: Path) -> None:
    """Write the trace and the closing lines."""
    from vktrace.report.summary_blocks import costliest_kernels

    write(timeline, path)
    if len(timeline.commands):
        say_plainly(f"\n{costliest_kernels(timeline)}\n")
    report(timeline, path)
    say(f"to see it: vktrace open {quoted(path)}, or drop the file on https://ui.perfetto.dev")
