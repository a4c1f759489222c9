"""`vktrace explain`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from vktrace.capture.options import Timing
from vktrace.cli.output import ERROR_STATUS, print_report, quoted, say, write
from vktrace.errors import VktraceError, require_linux
from vktrace.formats.target import (
    DEFAULT_STEM,
    check_output,
    output_or_unused_name,
)

if TYPE_CHECKING:
    from vktrace.analysis.explain.join import Join
    from vktrace.report.sources import Sources
    from vktrace.timeline.model import TimelineData

_PROGRAM = "vktrace.program"
_USAGE = "Give `-- PROGRAM`, a timed and an inspected trace, or one that `explain` wrote."


class ExplainCommand(TyperCommand):
    """The parser drops `--`, which here tells a program from traces. So it is looked for first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_PROGRAM] = args[args.index("--") + 1 :] if "--" in args else []
        return super().parse_args(ctx, args)


def explain(
    context: typer.Context,
    arguments: Annotated[list[str], typer.Argument(metavar="TIMED INSPECTED | -- PROGRAM...")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            readable=False,
            help=f"The joined trace. That of a program goes to {DEFAULT_STEM}.pftrace by default.",
        ),
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="List this kernel's counts and source.")
    ] = None,
    shaders: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            metavar="DIR",
            help="Name kernels after the .spv files here, and look here for their source.",
        ),
    ] = None,
    timing: Annotated[
        Timing | None,
        typer.Option(help="Of the timed run. By default auto with a shader clock, else commands."),
    ] = None,
    measure_peaks: Annotated[
        bool, typer.Option("--measure-peaks", help="Measure the device's peaks again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Tell what limits each kernel, from a timed run and an inspected run.

    A program is run twice, with the same input. Its output goes to stderr.
    """
    is_program = bool(context.meta[_PROGRAM])
    if is_program:
        if arguments != context.meta[_PROGRAM]:
            raise VktraceError(f"Put `--` before {arguments[0]!r} if it is the program. {_USAGE}")
        require_linux("Running a program to explain it")
        from vktrace.record.signals import starting_threads

        with starting_threads():
            import numpy  # noqa: F401

    from vktrace.analysis.bounds.diagnosis import with_bounds
    from vktrace.analysis.explain import explanation
    from vktrace.peaks.attach import with_peaks
    from vktrace.report.explain_blocks import explanation_blocks
    from vktrace.report.sources import Sources
    from vktrace.report.tables import as_text, plain
    from vktrace.timeline.naming import module_files

    if output or is_program:
        check_output(output)
    sources = Sources(shaders)
    if shaders and not module_files(shaders):
        shaders = None  # it holds only source, and so names no kernel
    join: Join | None
    if is_program:
        join = _run_twice(arguments, output, timing, shaders, sources)
        timeline = join.timeline
    elif timing:
        raise VktraceError("--timing is for a program; these traces have been timed already.")
    else:
        timeline, join = _read([Path(argument) for argument in arguments], shaders, kernel)
    if not timeline.inspected:
        timeline = with_peaks(timeline, say, ran_here=is_program, measure_anew=measure_peaks)
        timeline = with_bounds(timeline)
    if output or is_program:  # before a mistaken --kernel could lose both runs
        path = _save(timeline, output)
        say(f"wrote {path}; for a kernel's source: vktrace explain {quoted(path)} --kernel NAME")
    result = explanation.explain(timeline, join, kernel)
    if as_json:
        print_report(json.dumps(plain(result), indent=2))
    else:
        print_report(as_text(explanation_blocks(result, sources)))


def _run_twice(
    command: list[str],
    output: Path | None,
    timing: Timing | None,
    shaders: Path | None,
    sources: "Sources",
) -> "Join":
    from vktrace.analysis.explain.join import join_runs
    from vktrace.record.signals import end_like, interruptible
    from vktrace.record.twice import record_twice

    with interruptible():
        runs = record_twice(command, timing, shaders, say)
    sources.add_modules(runs.modules)
    if not runs.timed:
        end_like(runs.exit_code)
    problem = "The program ran no compute shader."
    if runs.exit_code:
        problem = "The program failed."
    elif runs.inspected:
        try:
            return join_runs(runs.timed, runs.inspected)
        except VktraceError as error:
            problem = str(error)
    say(f"{problem} Nothing is explained; the timed run is in {_save(runs.timed, output)}")
    return end_like(runs.exit_code or ERROR_STATUS)


def _read(
    paths: list[Path], shaders: Path | None, kernel: str | None
) -> tuple["TimelineData", "Join | None"]:
    from vktrace.analysis.explain.join import join_runs
    from vktrace.formats.stored.read import read_trace
    from vktrace.timeline.naming import name_from_files

    if len(paths) > 2:
        raise VktraceError(_USAGE)
    try:
        timelines = [read_trace(path) for path in paths]
    except VktraceError as error:
        raise VktraceError(
            f"{str(error).rstrip('.')}. To run a program, put `--` before it."
        ) from error
    if shaders:
        timelines = [name_from_files(timeline, shaders) for timeline in timelines]
    if len(timelines) == 2:
        join = join_runs(*timelines)
        return join.timeline, join
    if not len(timelines[0].tallies):
        raise VktraceError(f"{paths[0]} holds no counts. {_USAGE}")
    if timelines[0].inspected and kernel is None:
        raise VktraceError(
            f"{paths[0]} has counts, which --kernel lists, but no true times. {_USAGE}"
        )
    return timelines[0], None


def _save(timeline: "TimelineData", output: Path | None) -> Path:
    with output_or_unused_name(output) as path:
        write(timeline, path)
    return path
