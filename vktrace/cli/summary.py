"""`vktrace summary`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vktrace.cli.output import print_report, say
from vktrace.cli.selection import From, Label, To, Where, apply_selection
from vktrace.errors import VktraceError


def summary(
    trace: Annotated[Path, typer.Argument(help="A trace in either format.")],
    by: Annotated[
        str,
        typer.Option(
            metavar="WHAT",
            help="kernel, shape, label, span, queue, step, or the names of span arguments.",
        ),
    ] = "kernel",
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The span or label that marks a step.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the rows as CSV.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a web page, with pictures.")
    ] = None,
    shaders: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Name kernels after the .spv files here.")
    ] = None,
    from_ns: From = None,
    to_ns: To = None,
    label: Label = None,
    where: Where = None,
) -> None:
    """Tell where a trace's time went."""
    from vktrace.api.summary import summarise
    from vktrace.formats.stored.read import read_trace
    from vktrace.report import spreadsheet
    from vktrace.report.summary import blocks_of
    from vktrace.report.summary_blocks import caveats
    from vktrace.report.tables import as_markdown

    asked = {"--json": as_json, "--csv": as_csv, "--markdown": markdown}
    if len(printed := [option for option, given in asked.items() if given]) > 1:
        raise VktraceError(f"{printed[0]} and {printed[1]} both print; choose one")
    timeline = read_trace(trace)
    if shaders:
        from vktrace.timeline.naming import name_from_files

        timeline = name_from_files(timeline, shaders)
    timeline = apply_selection(timeline, from_ns, to_ns, label, where)
    result = summarise(timeline, by, step)
    if html:
        from vktrace.report.page import html_report

        _write_page(html, html_report(timeline, result, trace.name, step))
    if as_json:
        print_report(json.dumps(result.to_dict(), indent=2))
    elif as_csv:
        print_report(spreadsheet.as_csv(result.kernels), end="")
        for caveat in caveats(result.partial, result.notices):
            say(caveat)
    elif markdown:
        print_report(as_markdown(blocks_of(result)))
    elif not html:
        print_report(str(result))


def _write_page(path: Path, page: str) -> None:
    from vktrace.formats.sink import write_file

    if path.suffix.lower() not in (".html", ".htm") and path.is_file():
        raise VktraceError(f"--html would overwrite {path}; give a name that ends in .html")
    write_file(path, page.encode(errors="replace"))
    say(f"wrote {path}")
