"""`vktrace record` and `vktrace demo`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from vktrace.capture.folder import CaptureFolder
from vktrace.capture.options import DEFAULT_MAX_BYTES, Options, Timing, parse_size
from vktrace.cli.output import quoted, report, say, say_plainly, write
from vktrace.cli.selection import parse_duration_ns
from vktrace.errors import VktraceError
from vktrace.formats.target import check_writable, claim_unused_name, is_stream
from vktrace.record.recorder import record_program

_DEFAULT_STEM = "vktrace"
_NO_VULKAN = (
    "the program created no Vulkan device that the layer saw, so there is no trace. Likely causes:",
    "- it ended before it got that far, or chose another backend (CPU, CUDA, OpenGL);",
    "- no Vulkan driver is installed: see `vktrace devices`;",
    "- it ran in a container, as setuid, or with a cleared environment;",
    "- it loads its driver without the Vulkan loader (for ncnn, unset NCNN_VULKAN_DRIVER).",
)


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
        f"By default {_DEFAULT_STEM}.pftrace, numbered so as to replace nothing.",
    ),
]
TimingOption = Annotated[
    Timing,
    typer.Option(
        help="commands: time each command alone. batches: keep overlap, and stamp only at the "
        "program's barriers. shader: keep overlap, and read the clock inside compute shaders."
    ),
]
Open = Annotated[bool, typer.Option("--open", help="Then show the trace in ui.perfetto.dev.")]


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- PROGRAM [ARGS]...")],
    output: Output = None,
    timing: TimingOption = "commands",
    counters: Annotated[
        bool, typer.Option("--counters", help="Add invocations, compiler statistics and heap use.")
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
    folder = _make_capture(output, Options(timing, labels, counters, python, max_size))
    try:
        exit_code = record_program(command, folder, delay, duration)
    except (OSError, ValueError, VktraceError) as error:
        folder.remove()
        say(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}")
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from error
    try:
        output = _export(folder, output, shaders)
    except BaseException:
        say(f"the capture is kept. To finish: vktrace export {quoted(folder.path)} -o OUT")
        raise
    folder.remove()
    if output and show:
        from vktrace.report.viewer import open_trace

        open_trace(output)
    status = exit_code if exit_code >= 0 else 128 - exit_code
    raise typer.Exit(status or (0 if output else 1))


def demo(output: Output = None, timing: TimingOption = "commands", show: Open = False) -> None:
    """Trace a small image pipeline that comes with vktrace."""
    record([sys.executable, "-m", "vktrace.demo"], output, timing, show=show)


def _make_capture(output: Path | None, options: Options) -> CaptureFolder:
    beside = output or Path(f"{_DEFAULT_STEM}.pftrace")
    if output:
        check_writable(output)
    parent = Path(tempfile.gettempdir()) if output and is_stream(output) else beside.parent
    try:
        return CaptureFolder.create(parent, f"{beside.name[:40]}.capture-", options)
    except OSError as error:
        message = (
            f"Cannot write to {parent.resolve()}: {error.strerror}. Name another path with -o."
        )
        raise VktraceError(message) from error


def _export(folder: CaptureFolder, output: Path | None, shaders: Path | None) -> Path | None:
    """Write the trace and the closing lines. Returns None if there was nothing to write."""
    from vktrace.analysis.summary.summary import costliest_kernels
    from vktrace.capture.reader import read_capture
    from vktrace.timeline.ending import build_recorded
    from vktrace.timeline.naming import name_from_files

    capture = read_capture(folder.path)
    if not capture.reached_vulkan:
        no_room = capture.control.lost_processes or any(
            process.header.stop_reason for process in capture.processes
        )
        for line in ["there was no room to start a capture."] if no_room else _NO_VULKAN:
            say(line)
        return None
    timeline = build_recorded(capture)
    del capture
    if shaders:
        timeline = name_from_files(timeline, shaders)
    path = output or claim_unused_name(_DEFAULT_STEM)
    try:
        write(timeline, path)
    except BaseException:
        if not output:
            path.unlink()
        raise
    if len(timeline.commands):
        say_plainly(f"\n{costliest_kernels(timeline)}\n")
    report(timeline, path)
    say(f"to see it: vktrace open {quoted(path)}, or drop the file on https://ui.perfetto.dev")
    return path
