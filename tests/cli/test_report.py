"""Users' text stays text in every output, and the page renders in a real browser."""

import base64
import csv
import html
import io
import json
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt

from tests.support import timelines
from tests.support.browser import chromium
from tests.support.runs import kernel, run_of, vktrace
from vktrace.analysis.summary.summary import summarise
from vktrace.formats.write import write_trace
from vktrace.report import picture
from vktrace.report.page import html_report
from vktrace.text import printable
from vktrace.timeline.model import Notice, TimelineData

HOSTILE = [
    "<script>ran=1</script>",
    '"><img src=x onerror=ran=1>',
    "$\\frac{1$ and $x$",
    "=1+1;@SUM(A1)",
    "a|b `c` **d** [e](f) @g #1",
    "_h_ &amp; :tada: {title}",
    "\x1b[2J[bold]red\nline\u202e",
    "模糊 \uffff",
]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    calls = [(number, 1000 * (20 - number)) for number in range(len(HOSTILE))] * 3
    path = tmp_path_factory.mktemp("report") / "<i>run.pftrace"
    write_trace(run_of([kernel(name, "1a2b3c4d") for name in HOSTILE], calls), path)
    return path


def texts_of_pictures(page):
    pictures = map(base64.b64decode, re.findall(r'base64,([^"]+)', page))
    return [{"".join(node.itertext()) for node in ElementTree.XML(svg).iter()} for svg in pictures]


def test_terminal_and_json(trace):
    for arguments in ("summary", trace), ("diff", trace, trace):
        text = vktrace(*arguments).stdout
        assert "\x1b" not in text and all(f"  {printable(name)}\n" in text for name in HOSTILE)
        kernels = json.loads(vktrace(*arguments, "--json").stdout)["kernels"]
        assert {row["name"] for row in kernels} == set(HOSTILE)


@pytest.mark.parametrize("separator", ",;")
def test_csv_holds_no_formula(trace, separator):
    text = vktrace("summary", trace, "--csv").stdout
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["name"].replace("'", "") for row in rows] == list(map(printable, HOSTILE))
    assert rows[0]["total_ns"] == "60000"


def test_markdown_holds_no_markup(trace):
    markdown = vktrace("diff", trace, trace, "--markdown").stdout
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    tags = " ".join(sorted(set(re.findall(r"<(\w+)", page))))
    assert tags == "code h4 li table tbody td th thead tr ul"
    cells = {
        html.unescape(cell) for cell in re.findall(r">(?:<code>)?([^<]*)(?:</code>)?</td>", page)
    }
    assert set(map(printable, HOSTILE)) <= cells


def test_the_page_renders_by_itself(trace, tmp_path):
    page = tmp_path / "report.html"
    done = vktrace("summary", trace, "--html", page)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, f"vktrace: wrote {page}")
    assert "Warning" not in done.stderr
    with chromium() as browser:
        tab = browser.visit(page.as_uri())
        browser.wait_for(tab, "document.images.length && document.readyState == 'complete'")
        widths = browser.evaluate(tab, "[...document.images].map((image) => image.naturalWidth)")
        assert len(widths) == 2 and min(widths) > 900
        assert browser.evaluate(tab, "document.querySelectorAll('script, i, link').length") == 0
        cells = browser.evaluate(
            tab, "[...document.querySelectorAll('td')].map((c) => c.innerText)"
        )
    assert set(map(printable, HOSTILE)) <= set(cells)
    assert all(set(HOSTILE[:6]) <= texts for texts in texts_of_pictures(page.read_text()))


def test_a_notebook_ignores_the_users_plot_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        fragment = picture.notebook_html(run_of([kernel(HOSTILE[2])], [(0, 10)]))
        assert matplotlib.rcParams["text.usetex"]
    assert f">{HOSTILE[2]}</td>" in fragment and HOSTILE[2] in texts_of_pictures(fragment)[0]


def test_the_overview_shows_each_kernel_where_it_ran():
    timeline = run_of(
        [kernel("long"), kernel("blip")], [(0, 6005 * 10**5), (1, 1), (0, 2995 * 10**5)]
    )
    (axes,) = picture.overview_figure(timeline).axes
    titles = [label.get_text() for label in axes.get_yticklabels()]
    opacity = np.asarray(axes.images[0].get_array())[4::8, :, 3]
    assert titles == ["compute queue 0", "long", "blip"]
    assert opacity[1].min() > 0.99 and np.flatnonzero(opacity[2]).tolist() == [600]


@pytest.mark.parametrize("by", ["kernel", "shape", "label"])
def test_a_pages_size_does_not_grow_with_the_run(by):
    for timeline in TimelineData(), timelines.workload(100, 2000, kernels=20, label_depth=1):
        assert len(html_report(timeline, summarise(timeline, by), "run")) < 500_000


def test_a_notebook_says_what_the_timeline_lacks():
    timeline = run_of([kernel("a")], [(0, 10)])
    timeline.partial, timeline.notices = True, [Notice("stopped", "It <stopped>.")]
    fragment = picture.notebook_html(timeline)
    assert "is partial" in fragment and "It &lt;stopped&gt;." in fragment
