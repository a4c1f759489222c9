"""`vktrace diff`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from vktrace.cli.output import print_report
from vktrace.cli.selection import From, Label, To, Where, apply_selection
from vktrace.errors import VktraceError

_PANEL = "Gate"
_COUNTS = (
    "dispatches, draws, workgroups, bytes or invocations, or in inspected runs instructions, "
    "flops, bytes_read, bytes_written, bytes_distinct or atomics, with commas between"
)


def _parse_percent(text: str) -> float:
    # A bare 0.1 could mean a tenth, or a tenth of one per cent.
    if not (match := re.fullmatch(r"\s*\+?(\d{1,9}\.?\d*|\.\d+)\s*%\s*", text)):
        raise typer.BadParameter(f"{text!r} is not a percentage; write one like 10%")
    return float(match[1]) / 100


def _quantities(texts: list[str] | None) -> list[str]:
    from vktrace.analysis.diff.figures import QUANTITIES

    names = [name.strip() for text in texts or () for name in text.split(",")]
    for name in names:
        if name not in QUANTITIES:
            raise VktraceError(f"cannot gate on {name!r}; choose {_COUNTS}")
    return names


def diff(
    base: Annotated[Path, typer.Argument(help="A trace, or a folder of repeated runs.")],
    new: Annotated[Path, typer.Argument(help="The same, after the change.")],
    fail_above: Annotated[
        float | None,
        typer.Option(
            parser=_parse_percent,
            metavar="PERCENT",
            help="Exit 1 if a kernel, the total or the step is slower by more, such as 10%.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    fail_on_more: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COUNTS",
            help=f"Exit 1 if any kernel has more {_COUNTS}.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    fail_on_change: Annotated[
        list[str] | None,
        typer.Option(metavar="COUNTS", help="The same, for more or fewer.", rich_help_panel=_PANEL),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            parser=_parse_percent,
            metavar="PERCENT",
            help="Let those counts change by this much, such as 0.5%.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Compare runs that were not recorded alike.")
    ] = False,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The span or label that marks a step.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="ARGUMENTS", help="Give a kernel a row for each value of these span arguments."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    from_ns: From = None,
    to_ns: To = None,
    label: Label = None,
    where: Where = None,
) -> None:
    """Tell whether a change made GPU work or a step slower.

    Exits 1 if a gate fails, and 2 if the traces cannot be trusted, compared or judged.
    """
    from vktrace.analysis.diff.folders import compare_paths
    from vktrace.analysis.diff.results import Gate
    from vktrace.report.diff_blocks import comparison_blocks, comparison_dict
    from vktrace.report.tables import as_markdown, as_text

    if as_json and markdown:
        raise VktraceError("--json and --markdown both print; choose one")
    if by and step:
        raise VktraceError("--by compares no steps, so it does not go with --step; choose one")
    if tolerance is not None and not (fail_on_more or fail_on_change):
        raise VktraceError("--tolerance goes with --fail-on-more or --fail-on-change; add one")
    counts = _quantities(fail_on_more), _quantities(fail_on_change)
    gate = Gate(fail_above, *counts, force, step, by, tolerance or 0.0)
    comparison = compare_paths(
        base, new, gate, lambda timeline: apply_selection(timeline, from_ns, to_ns, label, where)
    )
    if as_json:
        print_report(json.dumps(comparison_dict(comparison), indent=2))
    else:
        print_report((as_markdown if markdown else as_text)(comparison_blocks(comparison)))
    raise typer.Exit(comparison.status)
