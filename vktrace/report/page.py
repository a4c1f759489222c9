"""A summary as one self-contained web page, and a timeline as a notebook shows it."""

from collections.abc import Iterator
from dataclasses import replace

from vktrace.analysis.steps.analysis import StepAnalysis, analyse_steps
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.steady import StepSummary, summarise_steps
from vktrace.analysis.summary import SummaryData
from vktrace.analysis.totals.kernels import kernel_rows
from vktrace.report import step_blocks
from vktrace.report.bound_blocks import bound_blocks, peak_blocks
from vktrace.report.pictures.distributions import distribution_figure
from vktrace.report.pictures.one_step import step_figure
from vktrace.report.pictures.roofline import has_a_place, roofline_figure
from vktrace.report.pictures.step_times import step_times_figure
from vktrace.report.pictures.style import image_html
from vktrace.report.pictures.whole_run import whole_run_figure
from vktrace.report.summary import opening_blocks, whole_run_blocks
from vktrace.report.summary_blocks import caveats, kernel_block
from vktrace.report.tables import Block, as_html, escape_html
from vktrace.timeline.model import TimelineData
from vktrace.units import format_time

_NOTEBOOK_ROWS = 12

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title} - vktrace</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: white;
  max-width: 1060px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }}
h1 {{ font-size: 1.1em; margin: 0 }}
h2 {{ font-size: 1.25em; margin: 1.6em 0 0.5em; padding-top: 0.8em; border-top: 1px solid #d5d9de }}
h3 {{ font-size: 1.05em; margin: 1.4em 0 0.4em }}
header p {{ color: #57606a; font-size: 0.9em }}
.verdict {{ font-size: 1.5em; line-height: 1.25; font-weight: 600; margin: 0.8em 0 -0.3em }}
.partial {{ background: #fff3cd; padding: 0.3em 0.8em }}
.findings p:nth-of-type(even) {{ color: #1f5fae; margin-bottom: 0.7em }}
p {{ margin: 0.3em 0; white-space: pre-wrap }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 0.5em }}
td, th {{ padding: 0.15em 0.8em; white-space: pre; vertical-align: top }}
td:last-child {{ white-space: pre-wrap }}
th {{ border-bottom: 1px solid #8c959f }}
tbody tr:nth-child(even) {{ background: #f3f5f8 }}
</style>
{body}
</html>
"""


def html_report(
    timeline: TimelineData, summary: SummaryData, title: str, step: str | None = None
) -> str:
    """`step` is the name that the summary was given."""
    sections = [*_opening(summary, title)]
    if summary.steps:
        sections += _steps(analyse_steps(timeline, step), summary.steps)
    if summary.bounds:
        sections += _bounds(summary)
    sections += _whole_run(timeline, summary)
    return _PAGE.format(title=escape_html(title), body="\n".join(sections))


def notebook_html(timeline: TimelineData) -> str:
    """The costliest kernels and the notices, then a typical step or else the whole run."""
    analysis = analyse_steps(timeline)
    blocks = [
        kernel_block(kernel_rows(timeline), "kernel", _NOTEBOOK_ROWS),
        Block(sentences=caveats(timeline.partial, timeline.notices)),
    ]
    if steps := summarise_steps(Scope(analysis)):
        blocks.append(Block(sentences=[steps.verdict, f"{_typical(analysis, steps)}:"]))
    picture = _step_html(analysis, steps) if steps else _whole_run_html(timeline)
    return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(blocks)}{picture}</div>'


def _opening(summary: SummaryData, title: str) -> Iterator[str]:
    devices, lead, findings = opening_blocks(summary)
    yield f"<header><h1>{escape_html(title)}</h1>{as_html([devices])}</header>"
    if summary.partial:
        yield '<p class="partial">This trace is partial. The notices below say why.</p>'
    if summary.steps:
        verdict = summary.steps.verdict
        yield f'<p class="verdict">{escape_html(verdict)}</p>'
        lead = replace(lead, sentences=[text for text in lead.sentences if text != verdict])
    yield as_html([lead])
    yield f'<section class="findings">{as_html([findings])}</section>'


def _steps(analysis: StepAnalysis, steps: StepSummary) -> Iterator[str]:
    yield f"<h2>{_typical(analysis, steps)}</h2>"
    yield _step_html(analysis, steps)
    yield f"<h2>{steps.noun.capitalize()} times over the run</h2>"
    yield image_html(step_times_figure(analysis), f"The time of each {steps.noun}")
    yield as_html([step_blocks.slowest_block(steps)])
    yield f"<h2>The mean {steps.noun}</h2>"
    yield as_html([step_blocks.parts_block(steps), step_blocks.step_kernel_block(steps)])


def _bounds(summary: SummaryData) -> Iterator[str]:
    yield "<h2>Kernels against the device's peaks</h2>"
    # Each process has an entry of its own for a device.
    for peaks in {(d.name, d.driver): d.peaks for d in summary.devices}.values():
        own = [each for each in summary.bounds if summary.devices[each.device].peaks == peaks]
        if peaks and (placed := list(filter(has_a_place, own))):
            yield image_html(roofline_figure(peaks, placed), "Roofline")
    yield as_html([*bound_blocks(summary.bounds), *peak_blocks(summary.devices)])


def _whole_run(timeline: TimelineData, summary: SummaryData) -> Iterator[str]:
    yield f"<h2>The {'selection' if timeline.selection else 'whole run'}</h2>"
    yield _whole_run_html(timeline)
    yield as_html(whole_run_blocks(summary))
    if summary.by != "step" and any(row.median_ns is not None for row in summary.kernels):
        description = f"Distribution of times by {summary.by}"
        yield f"<h3>{description}</h3>"
        yield image_html(distribution_figure(timeline, summary.by, summary.kernels), description)


def _typical(analysis: StepAnalysis, steps: StepSummary) -> str:
    time = format_time(analysis.found.table.duration_ns[steps.typical_index])
    return f"A typical {steps.noun} (no. {steps.typical_index:,}, {time})"


def _step_html(analysis: StepAnalysis, steps: StepSummary) -> str:
    figure = step_figure(analysis, steps.typical_index)
    return image_html(figure, f"A typical {steps.noun}, with its critical path")


def _whole_run_html(timeline: TimelineData) -> str:
    return image_html(whole_run_figure(timeline), "Overview of the timeline")
