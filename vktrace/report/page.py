"""A summary as one self-contained web page."""

from vktrace.analysis.summary.summary import Summary, blocks_of
from vktrace.report.picture import distribution_figure, image_html, overview_html
from vktrace.report.tables import as_html, escape_html
from vktrace.timeline.model import TimelineData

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
h1 {{ font-size: 1.5em; margin: 0 }}
h3 {{ font-size: 1.05em; margin: 1.8em 0 0.4em }}
p {{ margin: 0.3em 0; white-space: pre-wrap }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 0.5em }}
td, th {{ padding: 0.15em 0.8em; white-space: pre; vertical-align: top }}
td:last-child {{ white-space: pre-wrap }}
th {{ border-bottom: 1px solid #8c959f }}
tbody tr:nth-child(even) {{ background: #f3f5f8 }}
</style>
<h1>{title}</h1>
{heading}
<h3>Timeline</h3>
{overview}
{tables}
{distributions}
</html>
"""


def html_report(timeline: TimelineData, summary: Summary, title: str) -> str:
    heading, *tables = blocks_of(summary)
    distributions = ""
    if any(row.median_ns is not None for row in summary.kernels):
        description = f"Distribution of times by {summary.by}"
        figure = distribution_figure(timeline, summary.by, summary.kernels)
        distributions = f"<h3>{description}</h3>\n{image_html(figure, description)}"
    return _PAGE.format(
        title=escape_html(title),
        heading=as_html([heading]),
        overview=overview_html(timeline),
        tables=as_html(tables),
        distributions=distributions,
    )
